"""The rows of `system.*` at one commit: folded, unfolded and live, as the caller may see them."""

import functools
from collections.abc import Callable

import msgspec

import system_tables
from lakana import clock
from lakana.access.scope import Scope
from lakana.engines.duck import Session
from lakana.engines.plan import Plan
from lakana.history import events, notifications, runs, system
from lakana.query import activity, live, policies, visibility
from lakana.sql.parse import parse
from lakana.sql.query import Query

_LIVE: dict[str, Callable[[Scope], live.Rows]] = {
    "runs": lambda scope: runs.live_runs(scope.state),
    "tasks": lambda scope: runs.live_tasks(scope.state),
    "notifications": lambda scope: notifications.live(scope.state),
    "tables": live.tables,
    "columns": live.columns,
    "windows": live.windows,
    "loaded_files": live.loaded_files,
    "assets": live.assets,
    "checks": live.checks,
    "lineage": live.lineage,
}


@functools.cache
def view(name: str) -> Query:
    sql = system_tables.definition(name).sql
    return parse(sql, max_chars=len(sql))


def rows(scope: Scope, session: Session, name: str, *, is_own_sql: bool) -> Plan:
    engine = session.engine
    restriction = visibility.restriction(scope, name)
    hidden = restriction is not None and not is_own_sql
    log, stored = system.stored_as(scope.environment, name) or (scope.environment.log, name)
    state = scope.state if log is scope.environment.log else log.state
    whole = engine.scanning(system.folded_scan(state, stored))
    recent = system.tail_rows(state, stored)
    recent += map(msgspec.json.encode, _LIVE[name](scope) if name in _LIVE else ())
    if recent:
        spool = engine.private_path() if hidden else engine.scratch / clock.new_id()
        sql = f"{whole.sql} UNION ALL {system.rows_sql(name, recent, spool)}"
        whole = whole.selecting(sql).reaching({str(spool): None})
    if name == "table_reads":
        if not is_own_sql:
            activity.audit_query(scope)
        first = events.first_of(scope.settings.table_reads__keep_days)
        whole = whole.selecting(f"SELECT * FROM ({whole.sql}) WHERE day >= DATE '{first}'")
    if restriction is None:
        return whole
    visible = whole.selecting(f"WITH everything AS ({whole.sql}) {restriction}")
    return policies.copied(session, visible) if hidden else visible
