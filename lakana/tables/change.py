"""A change to a table's rows, and the manifests and metadata that make it a snapshot."""

import itertools
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from msgspec import field
from msgspec.structs import replace

from lakana import clock, storage
from lakana.records import Record
from lakana.tables import layout, manifests, metadata, summaries
from lakana.tables.manifests import Content, DataFile, ManifestFile
from lakana.tables.metadata import STATE, UNIFORM, Metadata, PartitionSpec, Ref, Snapshot, SortOrder
from lakana.tables.scan import Scan
from lakana.tables.schema import Schema

_MAX_MANIFESTS = 8
_FILES_IN_A_MANIFEST = 1000
_NONE: dict[int, Any] = {}


def new_snapshot_id() -> int:
    """Below 2**53, so that it survives any reader of JSON."""
    return int.from_bytes(os.urandom(7)) % (2**53 - 1) + 1


class Change(Record, frozen=True):
    schema: Schema
    spec: PartitionSpec
    added: tuple[DataFile, ...]
    removed: frozenset[str] = frozenset()
    """The paths of data files and of delete files."""
    replaces_all: bool = False
    keeps_rows: bool = False
    """A compaction."""
    is_exact: bool = False
    """The added files have just the schema's names and types, as DuckDB reads them."""
    state: Mapping[str, str | None] = {}
    """Keys of `Snapshot.state` to set or, with None, to remove. The others last as the rows do."""
    snapshot_id: int = field(default_factory=new_snapshot_id)
    order: SortOrder | None = None
    """The table's sort order from now on. None leaves it."""
    state_files: Mapping[str, bytes] = {}
    """State that is too large for the summary, by keys that end in `metadata.STATE_FILE`."""

    def applied_to(self, existing: Scan | None) -> Scan:
        if existing is None or self.replaces_all:
            return Scan(self.schema, self.added, is_uniform=self.is_exact)
        kept = (file for file in existing.files if file.path not in self.removed)
        is_uniform = existing.is_uniform and self.fits(existing.schema)
        deletes = tuple(file for file in existing.deletes if file.path not in self.removed)
        return Scan(self.schema, (*kept, *self.added), deletes, is_uniform)

    def fits(self, schema: Schema) -> bool:
        return self.is_exact and schema.fields == self.schema.fields


class Revision(Record, frozen=True):
    """New metadata, and the files that must be written before anything points to it."""

    location: str
    metadata: Metadata
    files: dict[str, bytes]


def number_of(location: str) -> int:
    """The number of a metadata file, or 0 if its name has none."""
    found = re.search(r"/([0-9]{5,9})-[^/]*$", location)
    return int(found[1]) if found else 0


def revise(
    table: Metadata, stage: str, files: Mapping[str, bytes] | None = None, after: str | None = None
) -> Revision:
    """`after` is the metadata file that this one follows. Readers parse the number in the name."""
    table = layout.fitted(table)
    number = number_of(after or "") + 1
    location = storage.local(new_file(table, f"{number:05}-{stage}", ".metadata.json"))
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
    saved = {key: new_file(table, stage, ".state") for key in change.state_files}
    state = {**(parent.state if parent and inherits else {}), **change.state, **saved}
    summary = {
        **(summary or {}),
        **({UNIFORM: "true"} if is_uniform else {}),
        **{STATE + key: value for key, value in state.items() if value is not None},
    }
    table, schema = _with_schema(table.with_spec(change.spec), change)
    table = table.with_order(change.order) if change.order else table
    specs, table = table.partition_specs, table if tag else layout.voided(table, schema)
    outdated = {spec.spec_id for spec in table.partition_specs if spec not in specs}
    snapshot = Snapshot(
        change.snapshot_id,
        now,
        new_file(table, stage, "-list.avro"),
        sequence_number=table.last_sequence_number + 1,
        schema_id=schema.schema_id,
        parent_snapshot_id=parent.snapshot_id if parent else None,
    )
    listed, unlisted, deleted = _carry_over(parent, change, outdated)
    added = [
        replace(
            file,
            snapshot_id=snapshot.snapshot_id,
            sequence_number=snapshot.sequence_number,
            file_sequence_number=None,
        )
        for file in change.added
    ]
    # Counted now: the new manifests are not saved yet, and a cache need not keep them.
    live = itertools.chain(_each_file(listed), unlisted, added)
    figures = summaries.figures(added, deleted, live)
    summary = {"operation": _operation(change, parent), **figures, **summary}
    files = {location: change.state_files[key] for key, location in saved.items()}
    for spec_id, kept, gone in _batches([*unlisted, *added], deleted):
        location = new_file(table, stage, ".avro")
        manifest, files[location] = manifests.encode_manifest(
            location, kept, gone, table, schema, table.spec(spec_id), snapshot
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
    if change.order:
        table = replace(table, default_sort_order_id=change.order.order_id)
    return table, files


def new_file(table: Metadata, stage: str, ending: str) -> str:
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
    parent: Snapshot | None, change: Change, outdated_specs: set[int]
) -> tuple[list[ManifestFile], list[DataFile], list[DataFile]]:
    """The manifests that stay as they are and, of the others, the files that stay and that go."""
    if change.replaces_all:
        try:
            return [], [], [_bare(file) for file in _each_file(manifests.manifests_of(parent))]
        except (storage.Missing, manifests.Damaged):
            return [], [], []  # a full refresh is the way to mend such a table

    def is_small(manifest: ManifestFile) -> bool:
        return (manifest.live_files or 0) < _FILES_IN_A_MANIFEST // 2

    existing = [each for each in manifests.manifests_of(parent) if each.live_files != 0]
    merging, removed = sum(map(is_small, existing)) >= _MAX_MANIFESTS, change.removed
    listed, staying, going = [], list[DataFile](), list[DataFile]()
    for manifest in existing:
        if (
            (merging and is_small(manifest))
            or manifest.partitions is None
            or manifest.partition_spec_id in outdated_specs
            or (removed and any(file.path in removed for file in manifests.files_in(manifest)))
        ):
            files = manifests.files_in(manifest)
            staying += (file for file in files if file.path not in removed)
            going += (_bare(file) for file in files if file.path in removed)
        else:
            listed.append(manifest)
    return listed, staying, going


def _each_file(listed: Sequence[ManifestFile]) -> Iterator[DataFile]:
    """One manifest at a time, so that a table's statistics are never all in memory."""
    return (file for each in listed if each.live_files != 0 for file in manifests.files_in(each))


def _bare(file: DataFile) -> DataFile:
    """A deleted file's entry has no bounds, as they would keep some of its values in the table."""
    return replace(file, **dict.fromkeys(manifests.STATISTICS, _NONE))


def _batches(
    live: Sequence[DataFile], deleted: Sequence[DataFile]
) -> Iterator[tuple[int, list[DataFile], list[DataFile]]]:
    """For each new manifest, its spec, its live files and its deleted ones.

    Neighbouring partitions lie together, so that a scan of one can skip the other manifests.
    """
    kinds = defaultdict(list)
    for is_live, files in ((True, live), (False, deleted)):
        for file in files:
            kinds[file.spec_id, file.content == Content.DATA].append((file, is_live))
    for (spec_id, _), entries in sorted(kinds.items()):
        entries.sort(key=lambda e: (not e[1], [(v is not None, v) for v in e[0].partition]))
        for start in range(0, len(entries), _FILES_IN_A_MANIFEST):
            batch = entries[start : start + _FILES_IN_A_MANIFEST]
            yield (
                spec_id,
                [f for f, lives in batch if lives],
                [f for f, lives in batch if not lives],
            )


def _operation(change: Change, parent: Snapshot | None) -> str:
    if change.keeps_rows:
        return "replace"
    return "overwrite" if change.removed or (change.replaces_all and parent) else "append"
