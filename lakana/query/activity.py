"""Looking at who reads a table is itself audited. With no event there is no answer."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from lakana import clock
from lakana.access.scope import Scope
from lakana.errors import LakanaError, Unavailable
from lakana.history import events
from lakana.history.events import Event
from lakana.lake.log import Decision
from lakana.lake.state import Keyspace, Transaction
from lakana.records import Stored
from lakana.tables.entries import TableEntry


class Viewed(Stored, frozen=True):
    at: datetime


VIEWED = Keyspace("activity_viewed", Viewed)


def audit_query(scope: Scope, name: str = "system.table_reads", view: str = "table_reads") -> None:
    """Every look at read counts or running queries is an event, since each may ask anything."""
    who = scope.caller.name
    if scope.environment.exists:
        _commit(scope, lambda t: events.audit(t, Event.ACTIVITY_VIEWED, who, name, view=view))


def audit_readers(scope: Scope, table: TableEntry, days: int, readers: Sequence[str]) -> None:
    """One event covers a person and a table for the window. It names no reader."""
    who = scope.caller.name
    if all(reader == who for reader in readers):
        return
    key = f"{table.id}/{who}"
    window = timedelta(minutes=scope.settings.view_audit__window_minutes)

    def decide(transaction: Transaction) -> None:
        now, existing = clock.now(), dict(transaction.state.items(VIEWED))
        lapsed = {each for each, viewed in existing.items() if abs(now - viewed.at) >= window}
        if key in existing and key not in lapsed:
            return
        for each in lapsed:
            transaction.delete(VIEWED, each)
        transaction.put(VIEWED, key, Viewed(now))
        details = {"table": table.name, "days": days, "readers": len(readers)}
        events.audit(
            transaction, Event.ACTIVITY_VIEWED, who, table.name, view="table_readers", **details
        )

    _commit(scope, decide)


def _commit(scope: Scope, decide: Decision[None]) -> None:
    try:
        scope.environment.log.commit(decide)
    except LakanaError as error:
        raise Unavailable(
            f"Looking at who reads tables is audited, and the event could not be written. {error}"
        ) from error
