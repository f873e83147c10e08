"""Giving a table another name, which its grants and policies follow. No file moves."""

from collections.abc import Sequence

from msgspec.structs import replace

from lakana import clock, names
from lakana.access.records import GRANTS, POLICIES
from lakana.access.scope import Scope
from lakana.errors import Conflict, PermissionDenied
from lakana.history import deployments
from lakana.history.events import Event
from lakana.lake.state import Transaction
from lakana.results.access import Action
from lakana.results.tables import Written
from lakana.tables import entries, staging
from lakana.tables.entries import TABLES, TableEntry
from lakana.write import manual_writes
from lakana.write.commit import AppliedUpdate, Write, commit
from lakana.write.updates import TableUpdate, Target


class NameTaken(Conflict):
    """A table has that name already."""


def rename(scope: Scope, old: str, new: str) -> Written:
    """It keeps its id, and so its snapshots and history. Its quarantine table goes with it."""
    for name in (old, new) if names.is_system(old) else (new,):
        names.check_new_table(name)

    def attempt(scope: Scope) -> AppliedUpdate:
        moves = [(scope.table(old), new)]
        if quarantine := entries.lookup(scope.state, old + names.QUARANTINE_SUFFIX):
            moves.append((quarantine, new + names.QUARANTINE_SUFFIX))
        writes = [write for entry, name in moves for write in _moving(scope, entry, name)]

        def also(transaction: Transaction, applied: Sequence[AppliedUpdate]) -> AppliedUpdate:
            for entry, name in moves:
                _move_access(transaction, scope.at(transaction.state), entry, name, len(moves) == 1)
            return applied[0]

        return commit(scope, writes, also)

    written = manual_writes.written(scope, manual_writes.retrying(scope, attempt), None)
    return replace(written, warnings=(*written.warnings, *_left_behind(scope, old)))


def _moving(scope: Scope, entry: TableEntry, name: str) -> tuple[Write, Write]:
    scope.rights.require(Action.DROP_TABLE, entry.name)
    scope.rights.require(Action.CREATE_TABLE, name)
    if (taken := entries.lookup(scope.state, name)) and not taken.is_vacant:
        raise NameTaken(f"{taken.name} exists. Use another name.")
    moved = replace(entry, name=name, provenance=None, unchecked=True)
    arrival = TableUpdate(Target(scope.environment, staging.new_stage(scope.state), moved, True))
    return (
        Write(arrival, event=Event.TABLE_CREATED, details={"renamed_from": entry.name}),
        manual_writes.removal(scope, entry, renamed_to=name),
    )


def _move_access(
    transaction: Transaction, scope: Scope, entry: TableEntry, name: str, is_alone: bool
) -> None:
    old = names.key(entry.name)
    if scope.rights.policies_on(old):
        refusal = PermissionDenied(
            f"{entry.name} has a row filter or a column mask for {scope.caller.name}, and under "
            "another name others might read it. Ask someone who has none."
        )
        refusal._resource = entry.name
        raise refusal
    for policy in list(scope.state.all(POLICIES)):
        if names.key(policy.table) + names.QUARANTINE_SUFFIX == old and is_alone:
            raise Conflict(f"{entry.name} obeys the policies of its table. Rename that instead.")
        if names.key(policy.table) == old:
            transaction.put(POLICIES, policy.id, replace(policy, table=name))
            if old in deployments.owners(scope.state):  # its project will build it again
                copy = replace(policy, id=clock.new_id())
                transaction.put(POLICIES, copy.id, copy)
    for grant in list(scope.state.all(GRANTS)):
        if grant.table_id == entry.id:
            transaction.put(GRANTS, grant.id, replace(grant, table=name))


def _left_behind(scope: Scope, old: str) -> list[str]:
    key = names.key(old)
    found = [
        f"The view {entry.name} still reads {old}. Store it again with the new name."
        for entry in scope.state.all(TABLES)
        if entry.view
        and scope.rights.allows(Action.READ_TABLE, entry.name)
        and key in (names.key(use.name) for use in entry.view.query.tables)
    ]
    if owner := deployments.owners(scope.state).get(key):
        found.append(f"The project {owner} still builds {old}. Rename its asset too.")
    return found
