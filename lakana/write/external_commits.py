"""Changes that another Iceberg engine has staged: what must hold before one is published."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace as with_fields

from msgspec.structs import replace

from lakana import clock, names, storage
from lakana.access.records import POLICIES
from lakana.access.scope import Scope
from lakana.errors import Conflict, ValidationError
from lakana.history import events
from lakana.history.events import Event
from lakana.lake.state import Transaction
from lakana.results.access import Action
from lakana.tables import entries, manifests, scan, staging
from lakana.tables.entries import TABLES
from lakana.tables.metadata import STATE, WITHHELD, Metadata, Snapshot
from lakana.tables.staging import CommitConflict
from lakana.write.updates import MetadataUpdate, TableUpdate, Target

_THREADS = 16


class NameTaken(Conflict):
    """A table has that name already."""


def staged(scope: Scope, target: Target, table: Metadata, opened: Mapping[str, int]) -> TableUpdate:
    """The table as the other engine has it. `opened` has when it began each file, where known."""
    if target.is_new and all(each.id != table.table_uuid for each in scope.state.all(TABLES)):
        target = with_fields(target, entry=replace(target.entry, id=table.table_uuid))
    if (table.table_uuid, table.location, table.format_version) != (
        target.entry.id,
        target.location,
        2,
    ):
        raise ValidationError(
            f"Lakana chooses the uuid and the location of {target.name}, and keeps it in format "
            "version 2. Leave those as they are."
        )
    if scan.NAME_MAPPING in table.properties:
        raise ValidationError(f"{target.name} cannot take files as they are. Append their rows.")
    known = {snapshot.snapshot_id for snapshot in target.metadata.snapshots}
    new = [snapshot for snapshot in table.snapshots if snapshot.snapshot_id not in known]
    for snapshot_id in (table.current_snapshot_id, *(each.parent_snapshot_id for each in new)):
        if (used := target.metadata.snapshot(snapshot_id)) and WITHHELD in used.summary:
            raise Conflict(
                f"The snapshot {snapshot_id} of {target.name} failed a check, so nothing may "
                "publish it or build on it. Correct the data and build again."
            )
    # Its files carry no stage, so the write is as old as the oldest of them.
    began = _began(target, new, opened)
    if began < staging.stage_time(target.stage):
        target = with_fields(target, stage=f"{began:013}-{clock.new_id()}")
    staging.require_intact(scope.state, target.stage)
    added = sum(int(snapshot.summary.get("added-records", 0)) for snapshot in new)
    return MetadataUpdate(target, _with_state(table, new), rows_written=added if new else None)


def _with_state(table: Metadata, new: Sequence[Snapshot]) -> Metadata:
    """A new snapshot that keeps rows of its parent keeps its state too, and has none of its own."""
    by_id: dict[int | None, Snapshot] = {each.snapshot_id: each for each in table.snapshots}
    for snapshot in sorted(new, key=lambda each: each.sequence_number):
        parent, summary = by_id.get(snapshot.parent_snapshot_id), snapshot.summary
        keeps_rows = summary.get("total-records", "0") != summary.get("added-records", "0")
        inherits = parent and (keeps_rows or summary.get("operation") in ("append", "replace"))
        state = {STATE + k: v for k, v in parent.state.items()} if parent and inherits else {}
        own = {key: value for key, value in summary.items() if not key.startswith(STATE)}
        by_id[snapshot.snapshot_id] = replace(snapshot, summary=own | state)
    return replace(table, snapshots=tuple(by_id.values()))


def rename(scope: Scope, old: str, new: str) -> None:
    """The table keeps its id, and so its files, its marks and the grants on it."""
    names.check_new_table(new)

    def decide(transaction: Transaction) -> None:
        now, caller = scope.at(transaction.state), scope.caller.name
        now.rights.require(Action.READ_TABLE, old)
        entry = now.table(old, Action.DROP_TABLE)
        now.rights.require(Action.CREATE_TABLE, new)
        if entries.lookup(now.state, new):
            raise NameTaken(f"{new} exists. Use another name.")
        governed = names.key(old).removesuffix(names.QUARANTINE_SUFFIX)
        if any(names.key(p.table) in (governed, names.key(old)) for p in now.state.all(POLICIES)):
            raise Conflict(f"{old} has policies, which go by its name. Revoke them first.")
        transaction.delete(TABLES, names.key(old))
        transaction.put(TABLES, names.key(new), replace(entry, name=new, provenance=None))
        events.audit(transaction, Event.TABLE_DELETED, caller, entry.name, renamed_to=new)
        events.audit(transaction, Event.TABLE_CREATED, caller, new, renamed_from=entry.name)

    scope.environment.log.commit(decide)


def _began(target: Target, new: list[Snapshot], opened: Mapping[str, int]) -> int:
    store, folder = target.environment.lake.store, storage.local(target.location)

    def began(path: str) -> int:
        if not storage.is_inside(storage.local(path), folder):
            raise ValidationError(
                f"{path} is outside {folder}, the only place for new files of {target.name}. "
                "Unset write.data.path and write.metadata.path."
            )
        written = clock.millis(store.modified_at(storage.local(path)))
        return min(written, opened.get(path, written))

    try:
        with ThreadPoolExecutor(_THREADS) as pool:
            times = pool.map(began, set(_new_files(new)))
            return min(times, default=staging.stage_time(target.stage))
    except storage.Missing as error:
        raise CommitConflict(
            f"A new file of {target.name} is gone. Write the rows again."
        ) from error


def _new_files(new: list[Snapshot]) -> Iterator[str]:
    for snapshot in new:
        yield snapshot.manifest_list
        for manifest in manifests.manifests_of(snapshot):
            if manifest.added_snapshot_id == snapshot.snapshot_id:
                yield manifest.manifest_path
                files = manifests.stream(manifest)
                yield from (f.path for f in files if f.snapshot_id == snapshot.snapshot_id)
