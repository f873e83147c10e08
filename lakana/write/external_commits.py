"""Changes that another Iceberg engine has staged: what must hold before one is published."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache

from msgspec.structs import replace

from lakana import clock, names, storage
from lakana.access.scope import Scope
from lakana.errors import Conflict, ValidationError
from lakana.history.deployments import DEPLOYMENTS
from lakana.storage import patience
from lakana.tables import manifests, scan, staging
from lakana.tables.entries import TABLES
from lakana.tables.manifests import Content, DataFile
from lakana.tables.metadata import STATE, WITHHELD, Metadata, Snapshot
from lakana.tables.staging import CommitConflict
from lakana.write.updates import MetadataUpdate, TableUpdate, Target

_THREADS = 16


def staged(scope: Scope, target: Target, table: Metadata, opened: Mapping[str, int]) -> TableUpdate:
    """The table as the other engine has it. `opened` has when it began each file, where known."""
    if target.is_new and all(each.id != table.table_uuid for each in scope.state.all(TABLES)):
        target = replace(target, entry=replace(target.entry, id=table.table_uuid))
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
    _require_distinct_ids(target, table)
    known = {snapshot.snapshot_id for snapshot in target.metadata.snapshots}
    new = [snapshot for snapshot in table.snapshots if snapshot.snapshot_id not in known]
    for snapshot_id in (table.current_snapshot_id, *(each.parent_snapshot_id for each in new)):
        if (used := target.metadata.snapshot(snapshot_id)) and WITHHELD in used.summary:
            raise Conflict(
                f"The snapshot {snapshot_id} of {target.name} failed a check, so nothing may "
                "publish it or build on it. Correct the data and build again."
            )
    # Its files carry no stage, so the write is as old as the oldest of them.
    began = _began(target, table, new, opened)
    if began < staging.stage_time(target.stage):
        target = replace(target, stage=f"{began:013}-{clock.new_id()}")
    staging.require_intact(scope.state, target.stage)
    added = sum(int(snapshot.summary.get("added-records", 0)) for snapshot in new)
    table = _with_state(table, new)
    if any(names.key(target.name) in each.guarded for each in scope.state.all(DEPLOYMENTS)):
        table = _without_unchecked_steps(target.metadata, table, new)
    return MetadataUpdate(target, table, rows_written=added if new else None)


def _require_distinct_ids(target: Target, table: Metadata) -> None:
    """An id stands for one thing for good, or what was checked could be swapped for another."""
    lists = {each.snapshot_id: each.manifest_list for each in target.metadata.snapshots}
    if any(lists.get(s.snapshot_id, s.manifest_list) != s.manifest_list for s in table.snapshots):
        raise ValidationError(f"A new snapshot of {target.name} has an old one's id. Use another.")
    for ids in (
        [schema.schema_id for schema in table.schemas],
        [spec.spec_id for spec in table.partition_specs],
        [order.order_id for order in table.sort_orders],
    ):
        if len(set(ids)) < len(ids):
            raise CommitConflict(f"{target.name} has a newer schema, spec or order. Try again.")


def _without_unchecked_steps(
    before: Metadata, table: Metadata, new: Sequence[Snapshot]
) -> Metadata:
    """The guard checks where a transaction ends, so a step on the way may show no other rows."""

    def is_part_of(step: Snapshot, whole: Snapshot | None) -> bool:
        ours, theirs = (set(map(_identity, manifests.files_of(each))) for each in (step, whole))
        return all(is_data == ((path, is_data) in theirs) for path, is_data in ours ^ theirs)

    heads = {head.snapshot_id for head in table.heads_since(before)}
    gone = {
        step.snapshot_id
        for step in new
        if step.snapshot_id not in heads
        and not (is_part_of(step, table.current) or is_part_of(step, before.current))
    }
    log = tuple(entry for entry in table.snapshot_log if entry.snapshot_id not in gone)
    return replace(table, snapshot_log=log).without(gone)


def _identity(file: DataFile) -> tuple[str, bool]:
    return file.path, file.content == Content.DATA


def _with_state(table: Metadata, new: Sequence[Snapshot]) -> Metadata:
    """A new snapshot that keeps rows of its parent keeps its state, and says nothing for Lakana."""
    by_id: dict[int | None, Snapshot] = {each.snapshot_id: each for each in table.snapshots}
    for snapshot in sorted(new, key=lambda each: each.sequence_number):
        parent, summary = by_id.get(snapshot.parent_snapshot_id), snapshot.summary
        keeps_rows = summary.get("total-records", "0") != summary.get("added-records", "0")
        inherits = parent and (keeps_rows or summary.get("operation") in ("append", "replace"))
        state = {STATE + k: v for k, v in parent.state.items()} if parent and inherits else {}
        own = {key: value for key, value in summary.items() if not key.startswith("lakana.")}
        by_id[snapshot.snapshot_id] = replace(snapshot, summary=own | state)
    return replace(table, snapshots=tuple(by_id.values()))


def _began(target: Target, table: Metadata, new: list[Snapshot], opened: Mapping[str, int]) -> int:
    store = target.environment.lake.store

    def began(path: str) -> int:
        written = clock.millis(store.modified_at(storage.local(path)))
        return min(written, opened.get(path, written))

    try:
        with patience.pool(_THREADS) as pool:
            times = pool.map(began, set(_new_files(target, table, new)))
            return min(times, default=staging.stage_time(target.stage))
    except storage.Missing as error:
        raise CommitConflict(
            f"A new file of {target.name} is gone. Write the rows again."
        ) from error
    except manifests.Damaged as error:
        raise ValidationError(f"A new manifest of {target.name} cannot be read.") from error


def _new_files(target: Target, table: Metadata, new: list[Snapshot]) -> Iterator[str]:
    """The files that the snapshots add. No path is read before it is known to be the table's."""
    before, folder = target.metadata, storage.local(target.location)
    bases = {each.parent_snapshot_id for each in new} | {before.current_snapshot_id}
    listed = [m for base in bases for m in manifests.manifests_of(before.snapshot(base))]
    old_manifests = {manifest.manifest_path for manifest in listed}
    # In a clone, the table's older files lie in the environment that it came from.
    old_files = cache(lambda: {file.path for file in manifests.files_in_all(listed)})

    def own(path: str) -> str:
        if not storage.is_inside(storage.local(path), folder):
            raise ValidationError(
                f"{path} is outside {folder}, the only place for new files of {target.name}. "
                "Unset write.data.path and write.metadata.path."
            )
        return path

    old_statistics = (*before.statistics, *before.partition_statistics)
    for statistics in (*table.statistics, *table.partition_statistics):
        if statistics["statistics-path"] not in (s["statistics-path"] for s in old_statistics):
            yield own(statistics["statistics-path"])
    for snapshot in new:
        yield own(snapshot.manifest_list)
        for manifest in manifests.manifests_of(snapshot):
            if manifest.manifest_path in old_manifests:
                continue
            yield own(manifest.manifest_path)
            for file in manifests.stream(manifest):
                if file.format != "PARQUET":
                    raise ValidationError(f"{target.name} takes Parquet files, not {file.format}.")
                if file.snapshot_id == snapshot.snapshot_id or file.path not in old_files():
                    yield own(file.path)
