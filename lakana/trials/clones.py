"""The clone in which a change is tried. Its maker has there the grants that they have outside."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from msgspec.structs import replace

from lakana import clock, names
from lakana.access.records import GRANTS
from lakana.access.scope import Scope
from lakana.errors import Conflict, LakanaError
from lakana.history import events
from lakana.history.events import Event
from lakana.lake.lake import ENVIRONMENTS, EnvironmentEntry
from lakana.lake.state import Transaction
from lakana.maintenance import cloning
from lakana.results.access import Action
from lakana.runs import presence


@contextmanager
def cloned(source: Scope, keep: str | None) -> Iterator[tuple[Scope, Scope]]:
    """The clone, and the source as it was cloned. The clone is removed at the end, unless kept."""
    for action in (Action.DEPLOY, Action.RUN):
        source.rights.require(action)
    lake, who, new_id = source.environment.lake, source.caller.name, clock.new_id()
    if keep is not None:
        names.check_label("an environment", keep)
    name, origin = keep or f"try-{new_id[:8]}", source.environment.name
    entry = EnvironmentEntry(
        name,
        new_id,
        clock.now(),
        cloned_from=origin,
        tried_by=who,
        is_temporary=keep is None,
        configured_as=source.environment.configured_as,
    )

    def register(transaction: Transaction) -> None:
        if old := transaction.state.get(ENVIRONMENTS, names.key(name)):
            if old.tried_by != who or old.protected or old.id == source.environment.entry.id:
                raise Conflict(f"The environment {name} exists. Give --keep another name.")
            cloning.retire(transaction, old, who)
        transaction.put(ENVIRONMENTS, names.key(name), entry)
        events.audit(transaction, Event.ENVIRONMENT_CREATED, who, name, source=origin)

    def grant(transaction: Transaction) -> None:
        for key, each in source.environment.log.state.items(GRANTS):
            if source.caller.is_(each.subject):
                transaction.put(GRANTS, key, each)

    with presence.shown(new_id, 0, lambda: False):
        try:
            held = cloning.clone(source, entry, register, grant)
            yield replace(source, environment=lake.open(entry)).refreshed(), source.at(held)
        finally:
            if entry.is_temporary:
                with suppress(LakanaError):  # maintenance removes one that is left
                    lake.log.commit(lambda transaction: cloning.retire(transaction, entry, who))
