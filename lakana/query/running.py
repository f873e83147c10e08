"""The queries under way in this process. A caller sees and stops their own, and an admin all."""

from collections.abc import Iterator
from contextlib import contextmanager

from lakana import clock, names
from lakana.access.scope import Scope
from lakana.engines.watchdog import Watchdog
from lakana.errors import NotFound, QueryFailed
from lakana.query import activity
from lakana.results.access import Action
from lakana.results.tables import RunningQuery

_running: dict[RunningQuery, tuple[str, Watchdog]] = {}
"""Each with the folder of its environment."""


@contextmanager
def listed(scope: Scope, sql: str, watchdog: Watchdog) -> Iterator[None]:
    query = RunningQuery(clock.new_id(), scope.caller.name, clock.now(), sql)
    _running[query] = (scope.environment.folder, watchdog)
    try:
        yield
    finally:
        _running.pop(query, None)


def queries(scope: Scope) -> list[RunningQuery]:
    return _shown(scope, list(_visible(scope)))


def stop(scope: Scope, query_id: str) -> RunningQuery:
    for query, watchdog in _visible(scope).items():
        if query.id == query_id:
            _shown(scope, [query])
            watchdog.stop(QueryFailed(f"{scope.caller.name} stopped the query."))
            _running.pop(query, None)  # One whose rows nobody fetches would stay listed.
            return query
    raise NotFound(f"No query {query_id[:80]!r} is running. See `lakana query list`.")


def _visible(scope: Scope) -> dict[RunningQuery, Watchdog]:
    scope.rights.require(Action.SUBMIT_QUERY)
    return {
        query: watchdog
        for query, (folder, watchdog) in _running.copy().items()
        if folder == scope.environment.folder
        and (_is_own(scope, query) or scope.rights.allows(Action.ADMIN))
    }


def _shown(scope: Scope, found: list[RunningQuery]) -> list[RunningQuery]:
    """Another's query tells who reads what, so seeing it is audited."""
    if not all(_is_own(scope, query) for query in found):
        activity.audit_query(scope, "queries", "running_queries")
    return found


def _is_own(scope: Scope, query: RunningQuery) -> bool:
    return names.key(query.principal) == names.key(scope.caller.name)
