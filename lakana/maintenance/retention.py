"""Maintaining the tables that have a `retention`, when they need it."""

import hashlib
from collections.abc import Iterator
from datetime import datetime, timedelta

import msgspec

from lakana import clock
from lakana.access.scope import Scope
from lakana.history import deployments
from lakana.history.deployments import DEPLOYMENTS
from lakana.history.runs import RUNS
from lakana.lake.state import Keyspace, State
from lakana.records import Stored
from lakana.tables import entries
from lakana.tables.change import number_of
from lakana.tables.entries import TableEntry


class Look(Stored, frozen=True):
    """A worker's last look, which spares the next one reading any table while nothing changes."""

    digest: str
    at: datetime


_LOOK = Keyspace("retention_look", Look)
_LOOK_AGAIN = timedelta(hours=6)
_BACKLOG_OF_A_RUN = 50


def apply_if_due(scope: Scope) -> None:
    """A worker's turn. An active run holds the snapshots that it may read, so it ends first."""
    state = scope.state
    if not any(each.has_retention for each in state.all(DEPLOYMENTS)):
        return
    last, digest = state.get(_LOOK), _digest(state)
    if last and last.digest == digest and clock.now() - last.at < _LOOK_AGAIN:
        return
    is_settled = not any(run.started_at for run in state.all(RUNS))
    if _apply(scope, backlog=1 if is_settled else _BACKLOG_OF_A_RUN) and is_settled:
        scope.environment.log.commit(lambda t: t.put(_LOOK, "", Look(digest, clock.now())))
        scope.environment.log.write_head()


def after_run(scope: Scope) -> None:
    """For a lake that has no worker. It waits for a backlog, so that few runs pay for it."""
    _apply(scope.refreshed(), backlog=_BACKLOG_OF_A_RUN)


def _apply(scope: Scope, backlog: int) -> bool:
    """False if something is left for another try."""
    if not (needy := [entry.name for entry in _needy(scope, backlog)]):
        return True
    from lakana.maintenance import maintaining

    return maintaining.unattended(scope.with_every_right(), needy)


def _needy(scope: Scope, backlog: int) -> Iterator[TableEntry]:
    for key, retention in deployments.retentions(scope.environment, scope.state).items():
        entry = entries.lookup(scope.state, key)
        if entry and _most_versions(entry) >= backlog:
            from lakana.maintenance import expiry

            if expiry.backlog(scope.state, entry, retention) >= backlog:
                yield entry


def _most_versions(entry: TableEntry) -> float:
    if entry.artifact:
        return entry.artifact.number
    return (number_of(entry.metadata_location) or float("inf")) if entry.metadata_location else 0


def _digest(state: State) -> str:
    versions = [each.version_id for each in state.all(DEPLOYMENTS)]
    tables = [(t.metadata_location, t.artifact) for t in state.all(entries.TABLES)]
    return hashlib.sha256(msgspec.json.encode([versions, tables])).hexdigest()[:16]
