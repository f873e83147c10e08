"""A scope: one caller in one environment at one commit. Every operation works inside one."""

from collections.abc import Callable, Iterable
from functools import cached_property, partial
from pathlib import Path

from msgspec.structs import replace

from lakana import names
from lakana.access.callers import Actor, Caller, resolve
from lakana.access.rights import Rights
from lakana.errors import NotFound
from lakana.lake.lake import Environment
from lakana.lake.state import State
from lakana.records import Record
from lakana.results.access import Action
from lakana.settings import Settings
from lakana.tables import entries
from lakana.tables.entries import TABLES, TableEntry


class Checkout(Record, frozen=True):
    """A project's folder on this machine, from which its relative sources are read."""

    repository: str
    folder: Path


class Scope(Record, frozen=True, dict=True):
    environment: Environment
    state: State
    caller: Caller
    settings: Settings
    checkout: Checkout | None = None
    skips_checks: bool = False
    """Its writes pass no guard. Each then needs ADMIN, and is audited."""

    @cached_property
    def rights(self) -> Rights:
        return Rights(self.caller, self.state, f"the environment {self.environment.name}")

    def at(self, state: State) -> "Scope":
        return replace(self, state=state)

    def refreshed(self) -> "Scope":
        return self.at(self.environment.log.refresh())

    def acting_as(self, actor: Actor, lake: State) -> "Scope":
        """The same scope for that actor, with the rights that this lake-wide state gives."""
        return replace(self, caller=resolve(lake, actor))

    def with_every_right(self) -> "Scope":
        """For Lakana's own lookups. Whoever asks must hand on only what the caller may see."""
        return replace(self, caller=Caller(Actor(self.caller.name, holds_storage=True)))

    def with_lake(self) -> "Scope":
        """The same scope, once the lake exists."""
        lake = self.environment.lake
        lake.create()
        return replace(self, environment=lake.environment(self.environment.name)).refreshed()

    def table(self, name: str, action: Action = Action.READ_TABLE) -> TableEntry:
        """The table's entry. A caller who lacks the action does not learn whether it exists."""
        self.rights.require(action, name)
        if entry := entries.lookup(self.state, name):
            return entry
        raise self.unknown_table(name)

    def readable_tables(self) -> list[TableEntry]:
        found = self.state.all(TABLES)
        readable = (entry for entry in found if self.rights.allows(Action.READ_TABLE, entry.name))
        return sorted(readable, key=lambda entry: names.key(entry.name))

    def beneath(self, name: str) -> dict[str, TableEntry | None]:
        return with_tables_under_views([name], partial(entries.lookup, self.state))

    def may_see_sql(self, table: str, reads: Iterable[str]) -> bool:
        """SQL names what it reads, and its constants may be the values that a policy hides."""
        rights = self.rights
        return not rights.policies_on(table) and all(
            rights.allows(Action.READ_TABLE, name) for name in reads
        )

    def unknown_table(self, name: str) -> NotFound:
        if names.is_system(name):
            return NotFound(
                f"{name} is no ordinary table. Those under system.* take only `lakana sql` and "
                "`lakana table get`."
            )
        known = [entry.name for entry in self.readable_tables()]
        return entries.unknown_table(self.environment, name, known)


def with_tables_under_views(
    tables: Iterable[str], find: Callable[[str], TableEntry | None]
) -> dict[str, TableEntry | None]:
    """By key, these tables and all that the views among them read. No right is checked."""
    found: dict[str, TableEntry | None] = {}
    waiting = list(tables)
    while waiting:
        if (key := names.key(waiting.pop())) not in found:
            entry = found[key] = find(key)
            if entry and entry.view:
                waiting += [use.name for use in entry.view.query.tables]
    return found
