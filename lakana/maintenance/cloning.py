"""Cloning an environment: a new log whose first entry points at the source's files.

Maintenance knows of a clone's needs only once it is registered. Until then a hold in the source's
log stands for it. A hold that is given up is first fenced, so that its clone can never register.
"""

from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from functools import partial

from lakana import clock, names
from lakana.access.records import POLICIES
from lakana.access.scope import Scope
from lakana.errors import Conflict, LakanaError
from lakana.history import events
from lakana.history.events import Event
from lakana.history.runs import LEASES
from lakana.lake.lake import ENVIRONMENTS, RETIRED, Environment, EnvironmentEntry
from lakana.lake.state import Keyspace, State, Transaction
from lakana.runs import presence
from lakana.tables import staging
from lakana.tables.entries import TABLES
from lakana.tables.namespaces import NAMESPACES
from lakana.tables.staging import HOLDS, Hold, Pin

ABANDONED_AFTER = timedelta(hours=1)
_FENCE = Keyspace("clone_fence", int)
"""In the lake's log. No clone that began at or before this time may register."""


def clone(
    source: Scope,
    entry: EnvironmentEntry,
    register: Callable[[Transaction], None],
    also: Callable[[Transaction], None] = lambda _: None,
) -> State:
    """Give the new environment the source's tables and policies, and then `register` it.

    `also` adds to its first entry. Returns the source's state as it was cloned.
    """
    origin, lake = source.environment, source.environment.lake
    register(Transaction(lake.log.state))  # what it refuses is refused before anything is written
    stage = staging.new_stage(source.state)

    def hold(transaction: Transaction) -> State:
        pins = tuple(Pin(table.id, table.snapshot_id) for table in transaction.state.all(TABLES))
        transaction.put(HOLDS, entry.id, Hold(stage, pins, for_clone=True))
        return transaction.state

    def fill(transaction: Transaction) -> None:
        transaction.copy(TABLES, held)
        transaction.copy(POLICIES, held)
        transaction.copy(NAMESPACES, held)
        also(transaction)
        # Even a clone of nothing has a first entry, so a clone without one has lost its log.
        transaction.put(staging.CUTOFF, "", 0)

    def finish(transaction: Transaction) -> None:
        now = transaction.state.get(ENVIRONMENTS, names.key(origin.name))
        if now is None or now.id != origin.entry.id:
            raise Conflict(f"{origin.name} was deleted while it was cloned. Clone another.")
        if staging.stage_time(stage) <= (transaction.state.get(_FENCE) or 0):
            raise Conflict(f"Cloning {origin.name} took so long that it was given up. Try again.")
        register(transaction)

    try:
        held = origin.log.commit(hold)
        lake.open(entry).log.commit(fill)
        lake.log.commit(finish)
    except LakanaError:
        with suppress(LakanaError):
            _give_up(origin, entry.id, fence=0)
        raise
    with suppress(LakanaError):  # maintenance releases a hold that is left
        _release(origin, entry.id)
    return held


def retire(transaction: Transaction, entry: EnvironmentEntry, who: str) -> None:
    """Delete the environment, unless that has been done. Maintenance removes its files."""
    now = transaction.state.get(ENVIRONMENTS, names.key(entry.name))
    if now and now.id == entry.id:
        transaction.delete(ENVIRONMENTS, names.key(entry.name))
        transaction.put(RETIRED, entry.id, clock.now())
        events.audit(transaction, Event.ENVIRONMENT_DELETED, who, entry.name, id=entry.id)


def _retire_abandoned_tries(origin: Environment) -> None:
    """Delete the clones of tries that were killed: on this machine, or long ago on any."""
    lake, now = origin.lake, clock.now()
    for entry in lake.log.state.all(ENVIRONMENTS):
        if not entry.is_temporary:
            continue
        is_old = entry.created_at < now - ABANDONED_AFTER
        leases = lake.open(entry).log.refresh().all(LEASES) if is_old else ()
        is_idle = is_old and all(lease.expires_at < now or not lease.held for lease in leases)
        if is_idle or presence.has_died(entry.id, 0):
            lake.log.commit(partial(retire, entry=entry, who=entry.tried_by or ""))
            presence.forget(entry.id, 0)


def release_stale(origin: Environment) -> None:
    """Release the holds of cloners that died, and delete the clones of tries that did."""
    _retire_abandoned_tries(origin)
    registered = {entry.id for entry in origin.lake.log.state.all(ENVIRONMENTS)}
    limit = clock.millis(clock.now() - ABANDONED_AFTER)
    for clone_id, hold in origin.log.state.items(HOLDS):
        if hold.for_clone and clone_id in registered:
            _release(origin, clone_id)
        elif hold.for_clone and (began := staging.stage_time(hold.stage)) < limit:
            _give_up(origin, clone_id, fence=began)


def _give_up(origin: Environment, clone_id: str, fence: int) -> None:
    def decide(transaction: Transaction) -> None:
        if all(entry.id != clone_id for entry in transaction.state.all(ENVIRONMENTS)):
            transaction.put(RETIRED, clone_id, clock.now())
            transaction.put(_FENCE, "", max(fence, transaction.state.get(_FENCE) or 0))

    origin.lake.log.commit(decide)
    _release(origin, clone_id)


def _release(origin: Environment, clone_id: str) -> None:
    origin.log.commit(lambda transaction: transaction.delete(HOLDS, clone_id))
    origin.log.write_head()
