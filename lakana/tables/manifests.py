"""Reading and writing manifests and manifest lists, which say what files a snapshot has."""

import io
import itertools
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from enum import IntEnum
from typing import Any

import fastavro
import msgspec
from msgspec.structs import asdict, replace

from lakana import storage
from lakana.errors import LakanaError
from lakana.records import Record
from lakana.storage import patience
from lakana.tables import cache, manifest_schemas, partitioning, values
from lakana.tables.metadata import Metadata, PartitionSpec, Snapshot
from lakana.tables.schema import Field, Schema

_EXISTING, _ADDED, _DELETED = range(3)
_THREADS = 16
STATISTICS = (
    "value_counts",
    "null_value_counts",
    "nan_value_counts",
    "lower_bounds",
    "upper_bounds",
)


class Content(IntEnum):
    DATA = 0
    POSITION_DELETES = 1
    EQUALITY_DELETES = 2


class DataFile(Record, frozen=True):
    path: str
    rows: int
    size: int
    spec_id: int = 0
    partition: tuple[Any, ...] = ()
    value_counts: dict[int, int] = {}
    null_value_counts: dict[int, int] = {}
    nan_value_counts: dict[int, int] = {}
    lower_bounds: dict[int, bytes] = {}
    upper_bounds: dict[int, bytes] = {}
    content: int = Content.DATA
    format: str = "PARQUET"
    snapshot_id: int | None = None
    """The snapshot that added it. Like the sequence number, None until there is one."""
    sequence_number: int | None = None
    written_as: str | None = None
    """Its path as delete files have it, in another writer's table that has been moved."""
    file_sequence_number: int | None = None
    sort_order_id: int | None = None
    equality_ids: tuple[int, ...] = ()
    equality_columns: tuple[Field, ...] = ()
    """The table's columns that hold those fields, for a scan."""
    referenced_data_file: str | None = None
    vector: tuple[int, int] | None = None
    """Where in its Puffin file a deletion vector starts, and its length."""
    constants: dict[int, Any] = {}
    """By field id, the identity partition's values, in a file that may lack their columns."""
    names: dict[int, str] | None = None
    """By field id, what the columns are called in a file that has no ids."""


class Damaged(LakanaError):
    """A manifest or a manifest list cannot be decoded."""


class ManifestFile(Record, frozen=True):
    manifest_path: str
    manifest_length: int
    partition_spec_id: int
    content: int = Content.DATA
    sequence_number: int = 0
    min_sequence_number: int = 0
    added_snapshot_id: int | None = None
    added_files_count: int | None = None
    existing_files_count: int | None = None
    deleted_files_count: int | None = None
    added_rows_count: int | None = None
    existing_rows_count: int | None = None
    deleted_rows_count: int | None = None
    partitions: Any = None
    """For each partition field, its bounds and whether it has a NULL."""

    @property
    def live_files(self) -> int | None:
        if self.added_files_count is None or self.existing_files_count is None:
            return None
        return self.added_files_count + self.existing_files_count


def manifests_of(snapshot: Snapshot | None) -> tuple[ManifestFile, ...]:
    def decode(location: str) -> tuple[tuple[ManifestFile, ...], int]:
        listed = read_list(location)
        with _decoding(location):
            if snapshot and snapshot.total("data-files") and not listed:
                raise EOFError("it is cut short")
        return listed, 1500 + 100 * len(listed)

    return cache.cached(snapshot.manifest_list, decode) if snapshot else ()


def read_list(location: str) -> tuple[ManifestFile, ...]:
    """A manifest list, not cached."""
    with _decoding(location):
        listed = [  # early writers counted `added_data_files` and so on
            {name.replace("_data_files", "_files"): value for name, value in record.items()}
            for record in records(location, storage.read(storage.local(location)))
        ]
        return msgspec.convert(listed, tuple[ManifestFile, ...])


def files_of(snapshot: Snapshot | None) -> list[DataFile]:
    """Its live data files and delete files."""
    return files_in_all(manifests_of(snapshot))


def files_in_all(listed: Iterable[ManifestFile]) -> list[DataFile]:
    live = [manifest for manifest in listed if manifest.live_files != 0]
    if len(live) > 1 and storage.is_remote(storage.local(live[0].manifest_path)):
        with patience.pool(_THREADS) as pool:
            return [file for files in pool.map(files_in, live) for file in files]
    return [file for manifest in live for file in files_in(manifest)]


def files_in(manifest: ManifestFile) -> tuple[DataFile, ...]:
    def decode(_: str) -> tuple[tuple[DataFile, ...], int]:
        files = tuple(stream(manifest))
        return files, _weight(files)

    return cache.cached(manifest.manifest_path, decode)


def stream(manifest: ManifestFile) -> Iterator[DataFile]:
    """The manifest's live files, one at a time and not cached."""
    with _decoding(manifest.manifest_path):
        count = 0
        for file in _live_files(manifest):
            count += 1
            yield file
        if count < (manifest.live_files or 0):  # Avro has no end mark.
            raise EOFError("it is cut short")


def _live_files(manifest: ManifestFile) -> Iterator[DataFile]:
    location = manifest.manifest_path
    for entry in records(location, storage.read(storage.local(location))):
        if entry["status"] == _DELETED:
            continue
        file, sequence_number = entry["data_file"], entry.get("sequence_number")
        statistics: dict[str, Any] = {
            name: {pair["key"]: pair["value"] for pair in file.get(name) or ()}
            for name in STATISTICS
        }
        start = file.get("content_offset")
        yield DataFile(
            file["file_path"],
            file["record_count"],
            file["file_size_in_bytes"],
            manifest.partition_spec_id,
            tuple(map(values.from_avro, file["partition"].values())),
            content=file.get("content", Content.DATA),
            format=file["file_format"].upper(),
            snapshot_id=entry["snapshot_id"] or manifest.added_snapshot_id,
            sequence_number=manifest.sequence_number
            if sequence_number is None
            else sequence_number,
            file_sequence_number=entry.get("file_sequence_number"),
            sort_order_id=file.get("sort_order_id"),
            equality_ids=tuple(file.get("equality_ids") or ()),
            referenced_data_file=file.get("referenced_data_file"),
            vector=None if start is None else (start, file["content_size_in_bytes"]),
            **statistics,
        )


def encode_manifest(
    location: str,
    files: Sequence[DataFile],
    deleted: Sequence[DataFile],
    table: Metadata,
    schema: Schema,
    spec: PartitionSpec,
    snapshot: Snapshot,
) -> tuple[ManifestFile, bytes]:
    """A manifest of the files that the snapshot has, and of those that it `deleted`.

    They are all data files or all delete files, of one spec, with their snapshot ids set.
    """
    # Readers bind the header's spec to its schema, and an older spec's column may be dropped.
    sources = [field.source_id for field in spec.fields]
    schema = next((s for s in (schema, *reversed(table.schemas)) if s.has(sources)), schema)
    spec = spec.named_beside(schema)
    partition = partitioning.result_fields(spec, (*table.schemas, schema))
    names = [manifest_schemas.avro_name(name) for _, name, _ in partition]
    if any(field.transform == "void" for field in spec.fields):
        files, deleted = ([_voided(file, spec) for file in each] for each in (files, deleted))
    is_data = (files or deleted)[0].content == Content.DATA
    header = {
        "schema": msgspec.json.encode(schema).decode(),
        "schema-id": str(schema.schema_id),
        "partition-spec": msgspec.json.encode(spec.fields).decode(),
        "partition-spec-id": str(spec.spec_id),
        "content": "data" if is_data else "deletes",
    }
    entries = itertools.chain(
        (_entry(f, names, snapshot, is_deleted=False) for f in files),
        (_entry(f, names, snapshot, is_deleted=True) for f in deleted),
    )
    data = _encode(manifest_schemas.manifest(partition), entries, header)
    cache.remember(location, tuple(files), _weight(files))
    added = [file.rows for file in files if file.snapshot_id == snapshot.snapshot_id]
    numbers = (file.sequence_number or 0 for file in files)
    described = ManifestFile(
        location,
        len(data),
        spec.spec_id,
        content=0 if is_data else 1,
        sequence_number=snapshot.sequence_number,
        min_sequence_number=min(numbers, default=snapshot.sequence_number),
        added_snapshot_id=snapshot.snapshot_id,
        added_files_count=len(added),
        existing_files_count=len(files) - len(added),
        deleted_files_count=len(deleted),
        added_rows_count=sum(added),
        existing_rows_count=sum(file.rows for file in files) - sum(added),
        deleted_rows_count=sum(file.rows for file in deleted),
        partitions=[
            _summary(kind, [file.partition[index] for file in (*files, *deleted)])
            for index, (_, _, kind) in enumerate(partition)
        ],
    )
    return described, data


def encode_list(snapshot: Snapshot, manifests: Sequence[ManifestFile]) -> bytes:
    header = {
        "snapshot-id": str(snapshot.snapshot_id),
        "parent-snapshot-id": str(snapshot.parent_snapshot_id or "null"),
        "sequence-number": str(snapshot.sequence_number),
    }
    data = _encode(manifest_schemas.manifest_list(), map(asdict, manifests), header)
    cache.remember(snapshot.manifest_list, tuple(manifests), len(data))
    return data


def _voided(file: DataFile, spec: PartitionSpec) -> DataFile:
    pairs = zip(spec.fields, file.partition, strict=True)
    return replace(file, partition=tuple(None if f.transform == "void" else v for f, v in pairs))


def _summary(kind: str, partitions: Sequence[Any]) -> dict[str, Any]:
    known = [value for value in set(partitions) if value is not None]
    numbers = [values.of_partition(kind, value) for value in known if value == value]  # not NaN
    low, high = min(numbers, default=None), max(numbers, default=None)
    if kind in ("float", "double"):  # Iceberg orders -0.0 before 0.0
        low, high = -0.0 if low == 0 else low, 0.0 if high == 0 else high
    return {
        "contains_null": None in partitions,
        "contains_nan": len(numbers) < len(known),
        "lower_bound": None if low is None else values.to_bytes(kind, low),
        "upper_bound": None if high is None else values.to_bytes(kind, high),
    }


def _entry(
    file: DataFile, partition_names: list[str], snapshot: Snapshot, *, is_deleted: bool
) -> dict[str, Any]:
    statistics = {
        name: [{"key": key, "value": value} for key, value in getattr(file, name).items()]
        for name in STATISTICS
    }
    status = _ADDED if file.snapshot_id == snapshot.snapshot_id else _EXISTING
    return {
        "status": _DELETED if is_deleted else status,
        "snapshot_id": snapshot.snapshot_id if is_deleted else file.snapshot_id,
        "sequence_number": file.sequence_number,
        "file_sequence_number": file.file_sequence_number or file.sequence_number,
        "data_file": {
            "content": file.content,
            "file_path": file.path,
            "file_format": file.format,
            "partition": dict(zip(partition_names, file.partition, strict=True)),
            "record_count": file.rows,
            "file_size_in_bytes": file.size,
            "equality_ids": file.equality_ids or None,
            "sort_order_id": file.sort_order_id,
            **statistics,
        },
    }


def _weight(files: Sequence[DataFile]) -> int:
    return sum(300 + 80 * len(file.value_counts) for file in files)


def _encode(schema: Any, records: Iterable[dict[str, Any]], header: dict[str, str]) -> bytes:
    buffer = io.BytesIO()
    fastavro.writer(buffer, schema, records, "deflate", metadata={**header, "format-version": "2"})
    return buffer.getvalue()


def records(location: str, data: bytes) -> Iterator[Any]:
    with _decoding(location):
        yield from fastavro.reader(io.BytesIO(data))


@contextmanager
def _decoding(location: str) -> Iterator[None]:
    """A damaged file can give any error, since it brings the schema by which it is read."""
    try:
        yield
    except LakanaError:
        raise
    except Exception as error:
        raise Damaged(
            f"The manifest {location} is damaged ({error}). Restore it from a backup."
        ) from error
