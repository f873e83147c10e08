"""A change to a table's rows, and the manifests and metadata that make it a snapshot."""

import itertools
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from msgspec.structs import replace

from lakana import clock, storage
from lakana.tables import layout, manifests, metadata
from lakana.tables.manifests import Content, DataFile, ManifestFile
from lakana.tables.metadata import STATE, UNIFORM, Metadata, PartitionSpec, Ref, Snapshot
from lakana.tables.scan import Scan
from lakana.tables.schema import Schema

_MAX_MANIFESTS = 8
_FILES_IN_A_MANIFEST = 5000


def new_snapshot_id() -> int:
    """Below 2**53, so that it survives any reader of JSON."""
    return int.from_bytes(os.urandom(7)) % (2**53 - 1) + 1


@dataclass(frozen=True)
class Change:
    schema: Schema
    spec: PartitionSpec
    added: tuple[DataFile, ...]
    removed: frozenset[str] = frozenset()
    replaces_all: bool = False
    keeps_rows: bool = False
    """A compaction."""
    is_exact: bool = False
    """The added files have just the schema's names and types, as DuckDB reads them."""
    state: Mapping[str, str | None] = field(default_factory=dict)
    """Keys of `Snapshot.state` to set or, with None, to remove. The others last as the rows do."""
    snapshot_id: int = field(default_factory=new_snapshot_id)

    def applied_to(self, existing: Scan | None) -> Scan:
        if existing is None or self.replaces_all:
            return Scan(self.schema, self.added, is_uniform=self.is_exact)
        kept = (file for file in existing.files if file.path not in self.removed)
        is_uniform = existing.is_uniform and self.fits(existing.schema)
        return Scan(self.schema, (*kept, *self.added), existing.deletes, is_uniform)

    def fits(self, schema: Schema) -> bool:
        return self.is_exact and schema.fields == self.schema.fields


@dataclass(frozen=True)
class Revision:
    """New metadata, and the files that must be written before anything points to it."""

    location: str
    metadata: Metadata
    files: dict[str, bytes]


def revise(table: Metadata, stage: str, files: Mapping[str, bytes] | None = None) -> Revision:
    table = layout.fitted(table)
    location = storage.local(_new_file(table, stage, ".metadata.json"))
    others = {storage.local(path): data for path, data in (files or {}).items()}
    return Revision(location, table, {**others, location: metadata.encode(location, table)})


def add_snapshot(
    table: Metadata,
    change: Change,
    stage: str,
    summary: Mapping[str, str] | None = None,
    tag: str | None = None,
) -> tuple[Metadata, dict[str, bytes]]:
    """The table with the change as its current snapshot or, given a tag, as that tag alone."""
    parent, now = table.current, table.next_timestamp()
    is_uniform = change.is_exact
    if parent and not change.replaces_all:
        is_uniform = table.is_uniform() and change.fits(table.schema())
    inherits = parent and (change.keeps_rows or not change.replaces_all)
    state = {**(parent.state if parent and inherits else {}), **change.state}
    summary = {
        **(summary or {}),
        **({UNIFORM: "true"} if is_uniform else {}),
        **{STATE + key: value for key, value in state.items() if value is not None},
    }
    table, schema = _with_schema(table.with_spec(change.spec), change)
    snapshot = Snapshot(
        change.snapshot_id,
        now,
        _new_file(table, stage, "-list.avro"),
        sequence_number=table.last_sequence_number + 1,
        schema_id=schema.schema_id,
        parent_snapshot_id=parent.snapshot_id if parent else None,
    )
    existing = () if change.replaces_all else manifests.manifests_of(parent)
    listed, unlisted = _carry_over(existing, change.removed)
    unlisted += [
        replace(file, snapshot_id=snapshot.snapshot_id, sequence_number=snapshot.sequence_number)
        for file in change.added
    ]
    # Counted now: the new manifests are not saved yet, and a cache need not keep them.
    carried = (file for manifest in listed for file in manifests.files_in(manifest))
    summary = {**_summary(change, parent, itertools.chain(carried, unlisted)), **summary}
    files = {}
    for spec_id in sorted({file.spec_id for file in unlisted}):
        of_spec = [file for file in unlisted if file.spec_id == spec_id]
        for start in range(0, len(of_spec), _FILES_IN_A_MANIFEST):
            location, batch = (
                _new_file(table, stage, ".avro"),
                of_spec[start:][:_FILES_IN_A_MANIFEST],
            )
            manifest, files[location] = manifests.encode_manifest(
                location, batch, table, schema, table.spec(spec_id), snapshot
            )
            listed.append(manifest)
    snapshot = replace(snapshot, summary=summary)
    files[snapshot.manifest_list] = manifests.encode_list(snapshot, listed)
    table = replace(
        table,
        last_updated_ms=now,
        last_sequence_number=snapshot.sequence_number,
        snapshots=(*table.snapshots, snapshot),
    )
    if tag:
        tagged = replace(table, refs={**table.refs, tag: Ref(snapshot.snapshot_id, "tag")})
        # With nothing published, the columns to show are those of the latest try.
        return tagged if parent else replace(tagged, current_schema_id=schema.schema_id), files
    table = replace(table.with_current(snapshot, now), default_spec_id=change.spec.spec_id)
    if change.replaces_all:
        table = replace(table, default_sort_order_id=0)
    return table, files


def _new_file(table: Metadata, stage: str, ending: str) -> str:
    return f"{table.location}/metadata/{stage}-{clock.new_id()}{ending}"


def _with_schema(table: Metadata, change: Change) -> tuple[Metadata, Schema]:
    # The current one first: another engine may have given it identifier fields.
    known = sorted(table.schemas, key=lambda s: s.schema_id != table.current_schema_id)
    schema = next((s for s in known if s.fields == change.schema.fields), None)
    if schema is None:
        next_id = max((s.schema_id for s in table.schemas), default=-1) + 1
        schema = replace(change.schema, schema_id=next_id)
        last_id = max(table.last_column_id, schema.highest_id())
        table = replace(table, schemas=(*table.schemas, schema), last_column_id=last_id)
    return table, schema


def _carry_over(
    existing: tuple[ManifestFile, ...], removed: frozenset[str]
) -> tuple[list[ManifestFile], list[DataFile]]:
    """The manifests that stay as they are, and the surviving files of those that do not."""

    def is_small(manifest: ManifestFile) -> bool:
        count = (manifest.added_files_count or 0) + (manifest.existing_files_count or 0)
        return count < _FILES_IN_A_MANIFEST // 2

    merging = sum(map(is_small, existing)) >= _MAX_MANIFESTS
    listed, unlisted = [], []
    for manifest in existing:
        if manifest.content == Content.DATA and (
            (merging and is_small(manifest))
            or (removed and any(file.path in removed for file in manifests.files_in(manifest)))
        ):
            unlisted += [f for f in manifests.files_in(manifest) if f.path not in removed]
        else:
            listed.append(manifest)
    return listed, unlisted


def _summary(change: Change, parent: Snapshot | None, files: Iterable[DataFile]) -> dict[str, str]:
    totals = dict.fromkeys(
        ("data-files", "records", "files-size", "delete-files", "position-deletes"), 0
    )
    for file in files:
        is_data = file.content == Content.DATA
        totals["data-files" if is_data else "delete-files"] += 1
        totals["records" if is_data else "position-deletes"] += file.rows
        totals["files-size"] += file.size
    overwrites = change.removed or (change.replaces_all and parent)
    return {
        "operation": "replace" if change.keeps_rows else "overwrite" if overwrites else "append",
        "added-data-files": str(len(change.added)),
        "added-records": str(sum(file.rows for file in change.added)),
        "added-files-size": str(sum(file.size for file in change.added)),
        **{f"total-{name}": str(total) for name, total in totals.items()},
        "total-equality-deletes": "0",
    }
