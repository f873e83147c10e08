"""The Avro schemas of Iceberg v2's manifests and manifest lists, with the spec's field ids."""

import functools
import re
from typing import Any

import fastavro

from lakana.tables import schema

_PARTITION_TYPES: dict[str, Any] = {
    "date": {"type": "int", "logicalType": "date"},
    "time": {"type": "long", "logicalType": "time-micros"},
    "timestamp": {"type": "long", "logicalType": "timestamp-micros", "adjust-to-utc": False},
    "timestamptz": {"type": "long", "logicalType": "timestamp-micros", "adjust-to-utc": True},
    "binary": "bytes",
}


def _required(field_id: int, name: str, kind: Any) -> dict[str, Any]:
    return {"name": name, "type": kind, "field-id": field_id}


def _optional(field_id: int, name: str, kind: Any) -> dict[str, Any]:
    return {"name": name, "type": ["null", kind], "default": None, "field-id": field_id}


def _record(name: str, *fields: dict[str, Any]) -> dict[str, Any]:
    return {"type": "record", "name": name, "fields": list(fields)}


def _by_column(field_id: int, name: str, key_id: int, kind: str) -> dict[str, Any]:
    key, value = _required(key_id, "key", "int"), _required(key_id + 1, "value", kind)
    pair = _record(f"k{key_id}_v{key_id + 1}", key, value)
    return _optional(field_id, name, {"type": "array", "logicalType": "map", "items": pair})


def avro_name(name: str) -> str:
    return re.sub(r"^\d", r"_\g<0>", re.sub(r"(?a)\W", lambda m: f"_x{ord(m[0]):X}", name))


def _decimal_length(precision: int) -> int:
    return int((10**precision).bit_length() // 8 + 1)


def _partition_type(field_id: int, kind: str) -> Any:
    fixed = {"type": "fixed", "name": f"fixed_{field_id}"}
    if parts := schema.decimal_parts(kind):
        sizes = {"size": _decimal_length(parts[0]), "precision": parts[0], "scale": parts[1]}
        return {**fixed, "logicalType": "decimal", **sizes}
    if kind == "uuid":
        return {**fixed, "size": 16}
    if kind.startswith("fixed["):
        return {**fixed, "size": int(kind[6:-1])}
    return _PARTITION_TYPES.get(kind, kind)


@functools.lru_cache(maxsize=64)
def manifest(partition: tuple[tuple[int, str, str], ...]) -> Any:
    """For partition fields given as id, name and Iceberg type."""
    values = (
        _optional(i, avro_name(name), _partition_type(i, kind)) for i, name, kind in partition
    )
    data_file = _record(
        "r2",
        _required(134, "content", "int"),
        _required(100, "file_path", "string"),
        _required(101, "file_format", "string"),
        _required(102, "partition", _record("r102", *values)),
        _required(103, "record_count", "long"),
        _required(104, "file_size_in_bytes", "long"),
        _by_column(109, "value_counts", 119, "long"),
        _by_column(110, "null_value_counts", 121, "long"),
        _by_column(137, "nan_value_counts", 138, "long"),
        _by_column(125, "lower_bounds", 126, "bytes"),
        _by_column(128, "upper_bounds", 129, "bytes"),
        _optional(135, "equality_ids", {"type": "array", "element-id": 136, "items": "int"}),
        _optional(140, "sort_order_id", "int"),
    )
    entry = _record(
        "manifest_entry",
        _required(0, "status", "int"),
        _optional(1, "snapshot_id", "long"),
        _optional(3, "sequence_number", "long"),
        _optional(4, "file_sequence_number", "long"),
        _required(2, "data_file", data_file),
    )
    return fastavro.parse_schema(entry)


@functools.cache
def manifest_list() -> Any:
    summary = _record(
        "r508",
        _required(509, "contains_null", "boolean"),
        _optional(518, "contains_nan", "boolean"),
        _optional(510, "lower_bound", "bytes"),
        _optional(511, "upper_bound", "bytes"),
    )
    manifest_file = _record(
        "manifest_file",
        _required(500, "manifest_path", "string"),
        _required(501, "manifest_length", "long"),
        _required(502, "partition_spec_id", "int"),
        _required(517, "content", "int"),
        _required(515, "sequence_number", "long"),
        _required(516, "min_sequence_number", "long"),
        _required(503, "added_snapshot_id", "long"),
        _required(504, "added_files_count", "int"),
        _required(505, "existing_files_count", "int"),
        _required(506, "deleted_files_count", "int"),
        _required(512, "added_rows_count", "long"),
        _required(513, "existing_rows_count", "long"),
        _required(514, "deleted_rows_count", "long"),
        _optional(507, "partitions", {"type": "array", "element-id": 508, "items": summary}),
    )
    return fastavro.parse_schema(manifest_file)
