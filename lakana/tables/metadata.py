"""A table's metadata file, as the Iceberg spec has it, and questions about its snapshots."""

import gzip
import re
import zlib
from collections.abc import Iterable
from typing import Any, NoReturn

import msgspec
from msgspec.structs import replace

from lakana import clock, storage
from lakana.errors import LakanaError, ValidationError
from lakana.tables import cache
from lakana.tables.schema import Schema

FAILED_CHECK_TAG = "lakana-check-failed-"
RUN_ID, WITHHELD = "lakana.run-id", "lakana.withheld"
"""Keys of a snapshot's summary. A withheld snapshot stays so after its tag is gone."""
PUBLISHED = "lakana.published"
"""Put in the summary of a snapshot that the snapshot log no longer shows."""
UNIFORM = "lakana.uniform"
"""In the summary of a snapshot whose files all have exactly its schema."""
ERASED = "lakana.erased"
"""In the summary of a snapshot that has lost rows since it was written."""
STATE = "lakana.state."
"""What the keys of `Snapshot.state` begin with in its summary."""
KEPT_AS = "materialize"
"""The key of the state that names the materialization of a table that keeps rows between runs."""
STATE_FILE = ".file"
"""The ending of a key of the state whose value is a file, which lasts as long as the snapshot."""


class _Part(msgspec.Struct, frozen=True, rename="kebab", omit_defaults=True):
    pass


class PartitionField(_Part, frozen=True):
    source_id: int
    name: str
    transform: str
    field_id: int = 0


class PartitionSpec(_Part, frozen=True):
    spec_id: int
    fields: tuple[PartitionField, ...]

    def named_beside(self, columns: Schema) -> "PartitionSpec":
        """No field may have the name of a column other than its source. Its id stays."""

        def named(field: PartitionField) -> PartitionField:
            while any(c.name == field.name and c.id != field.source_id for c in columns.fields):
                field = replace(field, name=f"{field.name}_{field.field_id}")
            return field

        return replace(self, fields=tuple(map(named, self.fields)))


class SortField(_Part, frozen=True):
    transform: str
    source_id: int
    direction: str
    null_order: str


class SortOrder(_Part, frozen=True):
    order_id: int
    fields: tuple[SortField, ...]


UNSORTED = SortOrder(0, ())


class Snapshot(_Part, frozen=True):
    snapshot_id: int
    timestamp_ms: int
    manifest_list: str
    summary: dict[str, str] = {}
    sequence_number: int = 0
    schema_id: int | None = None
    parent_snapshot_id: int | None = None

    def total(self, of: str) -> int | None:
        """None where another writer left it out, or left nonsense."""
        text = self.summary.get(f"total-{of}", "")
        return int(text) if re.fullmatch("[0-9]{1,18}", text) else None

    @property
    def state(self) -> dict[str, str]:
        """What the table's builder and materialization recorded of these rows, such as a mark."""
        return {k.removeprefix(STATE): v for k, v in self.summary.items() if k.startswith(STATE)}

    @property
    def added_all_rows(self) -> bool:
        """Whether it has just the rows that it added, and none from earlier snapshots."""
        return str(self.total("records")) == self.summary.get("added-records", "0")


class Ref(_Part, frozen=True):
    snapshot_id: int
    type: str
    max_ref_age_ms: int | None = None
    max_snapshot_age_ms: int | None = None
    min_snapshots_to_keep: int | None = None


class LoggedSnapshot(_Part, frozen=True):
    snapshot_id: int
    timestamp_ms: int


class Metadata(msgspec.Struct, frozen=True, rename="kebab"):
    location: str
    table_uuid: str = ""
    format_version: int = 2
    last_sequence_number: int = 0
    last_updated_ms: int = 0
    last_column_id: int = 0
    schemas: tuple[Schema, ...] = ()
    current_schema_id: int = 0
    partition_specs: tuple[PartitionSpec, ...] = (PartitionSpec(0, ()),)
    default_spec_id: int = 0
    last_partition_id: int = 999
    sort_orders: tuple[SortOrder, ...] = (UNSORTED,)
    default_sort_order_id: int = 0
    properties: dict[str, str] = {}
    current_snapshot_id: int | None = -1
    snapshots: tuple[Snapshot, ...] = ()
    snapshot_log: tuple[LoggedSnapshot, ...] = ()
    refs: dict[str, Ref] = {}
    statistics: tuple[dict[str, Any], ...] = ()
    partition_statistics: tuple[dict[str, Any], ...] = ()

    @property
    def current(self) -> Snapshot | None:
        return self.snapshot(self.current_snapshot_id)

    def snapshot(self, snapshot_id: int | None) -> Snapshot | None:
        return next((s for s in reversed(self.snapshots) if s.snapshot_id == snapshot_id), None)

    def schema(self, snapshot: Snapshot | None = None) -> Schema:
        """The snapshot's schema, or the current one."""
        wanted = self.current_schema_id
        if snapshot and snapshot.schema_id is not None:
            wanted = snapshot.schema_id
        return next((s for s in self.schemas if s.schema_id == wanted), None) or self._lacks(
            f"schema {wanted}"
        )

    def is_uniform(self, snapshot: Snapshot | None = None) -> bool:
        read = snapshot or self.current
        return bool(read and UNIFORM in read.summary and self.schema(read) is self.schema(snapshot))

    def spec(self, spec_id: int) -> PartitionSpec:
        found = (spec for spec in self.partition_specs if spec.spec_id == spec_id)
        return next(found, None) or self._lacks(f"partition spec {spec_id}")

    @property
    def order(self) -> SortOrder | None:
        return next((o for o in self.sort_orders if o.order_id == self.default_sort_order_id), None)

    def _lacks(self, part: str) -> NoReturn:
        raise LakanaError(
            f"The metadata of the table at {self.location} is damaged: it names a {part} that it "
            "does not have. Restore it from a backup."
        )

    def rows(self, snapshot: Snapshot) -> int | None:
        """None where only a scan can tell.

        An equality delete may take any number of rows, and a position delete takes none once its
        data file is gone.
        """
        records, deleted = snapshot.total("records"), snapshot.total("position-deletes")
        if records is None or snapshot.total("equality-deletes"):
            return None
        by_id = {each.snapshot_id: each for each in self.snapshots} if deleted else {}
        while snapshot.total("position-deletes") and snapshot.parent_snapshot_id is not None:
            parent = by_id.pop(snapshot.parent_snapshot_id, None)
            lost_files = snapshot.summary.get("deleted-data-files", "0") != "0"
            if parent is None or (lost_files and parent.total("position-deletes")):
                return None
            snapshot = parent
        return max(records - (deleted or 0), 0)

    def was_published(self, snapshot: Snapshot) -> bool:
        if PUBLISHED in snapshot.summary:
            return True
        if RUN_ID in snapshot.summary:
            return WITHHELD not in snapshot.summary
        logged = any(entry.snapshot_id == snapshot.snapshot_id for entry in self.snapshot_log)
        return logged or snapshot.snapshot_id == self.current_snapshot_id

    def heads_since(self, earlier: "Metadata") -> list[Snapshot]:
        """The new snapshots, but for those that were only a step on the way to another."""
        known = {snapshot.snapshot_id for snapshot in earlier.snapshots}
        new = [snapshot for snapshot in self.snapshots if snapshot.snapshot_id not in known]
        named = {self.current_snapshot_id, *(ref.snapshot_id for ref in self.refs.values())}
        steps = {snapshot.parent_snapshot_id for snapshot in new} - named
        return [snapshot for snapshot in new if snapshot.snapshot_id not in steps]

    def published_at(self, millis: int) -> Snapshot | None:
        earlier = [entry for entry in self.snapshot_log if entry.timestamp_ms <= millis]
        return self.snapshot(earlier[-1].snapshot_id) if earlier else None

    def next_timestamp(self) -> int:
        """Never behind the last, whatever the clock says: readers refuse a log out of order."""
        return max(clock.millis(clock.now()), self.last_updated_ms + 1)

    def with_current(self, snapshot: Snapshot, millis: int) -> "Metadata":
        main = self.refs.get("main") or Ref(0, "branch")
        return replace(
            self,
            last_updated_ms=millis,
            current_snapshot_id=snapshot.snapshot_id,
            current_schema_id=self.schema(snapshot).schema_id,
            snapshot_log=(*self.snapshot_log, LoggedSnapshot(snapshot.snapshot_id, millis)),
            refs={**self.refs, "main": replace(main, snapshot_id=snapshot.snapshot_id)},
        )

    def with_spec(self, spec: PartitionSpec) -> "Metadata":
        if spec in self.partition_specs:
            return self
        last_id = max([self.last_partition_id, *(field.field_id for field in spec.fields)])
        specs = (*self.partition_specs, spec)
        return replace(self, partition_specs=specs, last_partition_id=last_id)

    def with_order(self, order: SortOrder) -> "Metadata":
        if order in self.sort_orders:
            return self
        return replace(self, sort_orders=(*self.sort_orders, order))

    def without(self, expired: Iterable[int]) -> "Metadata":
        """Without those snapshots, or the part of the log that would skip over one of them."""
        gone = set(expired)
        log = self.snapshot_log
        last = max((i for i, entry in enumerate(log) if entry.snapshot_id in gone), default=-1)
        unlogged = {e.snapshot_id for e in log} - {e.snapshot_id for e in log[last + 1 :]}
        kept = (
            replace(s, summary={**s.summary, PUBLISHED: "true"}) if s.snapshot_id in unlogged else s
            for s in self.snapshots
            if s.snapshot_id not in gone
        )
        return replace(
            self,
            snapshots=tuple(kept),
            snapshot_log=log[last + 1 :],
            refs={name: ref for name, ref in self.refs.items() if ref.snapshot_id not in gone},
            statistics=tuple(s for s in self.statistics if s["snapshot-id"] not in gone),
            partition_statistics=tuple(
                s for s in self.partition_statistics if s["snapshot-id"] not in gone
            ),
        )


def read(location: str) -> Metadata:
    return cache.cached(location, _decode)


def encode(location: str, metadata: Metadata) -> bytes:
    data = msgspec.json.encode(metadata)
    cache.remember(location, metadata, len(data))
    return data


def decode(location: str, data: bytes) -> Metadata:
    """Any writer's metadata, of format version 1, 2 or 3."""
    what = f"The table metadata {location}"
    try:
        data = gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data
        header = msgspec.json.decode(data, type=_Header)
        if header.format_version not in (1, 2, 3):
            raise ValidationError(
                f"{location} is Iceberg format version {header.format_version}, which Lakana "
                "does not read. Write the table as version 2 or 3."
            )
        what += f", of format version {header.format_version},"
        if header.format_version > 1:
            table = msgspec.json.decode(data, type=Metadata)
        else:
            table = _of_version_1(location, msgspec.json.decode(data))
        if table.current_snapshot_id not in (None, -1) and not table.current:  # It is not empty.
            raise ValueError("it lacks its current snapshot")
        return table
    except (ValueError, TypeError, LookupError, OSError, EOFError, zlib.error) as error:
        raise LakanaError(f"{what} is damaged ({error}). Restore it from a backup.") from error


class _Header(_Part, frozen=True):
    format_version: int


def _of_version_1(location: str, document: dict[str, Any]) -> Metadata:
    """Version 1 may have one schema and one spec in place of the lists."""
    if any("manifests" in snapshot for snapshot in document.get("snapshots") or ()):
        raise ValidationError(
            f"{location} has snapshots with no manifest list, which Lakana does not read. "
            "Write to the table with a current engine, and expire those snapshots."
        )
    lists = {
        "schemas": [document.get("schema")],
        "partition-specs": [{"spec-id": 0, "fields": document.get("partition-spec", [])}],
    }
    table = msgspec.convert(lists | document, Metadata)
    if "current-schema-id" in document:
        return table
    return replace(table, current_schema_id=table.schemas[-1].schema_id)


def _decode(location: str) -> tuple[Metadata, int]:
    data = storage.read(storage.local(location))
    return decode(location, data), len(data)
