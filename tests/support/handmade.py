"""Iceberg tables put together file by file, for what only Flink, Spark or a migration writes."""

import json
import zlib
from pathlib import Path

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq
from pyroaring import BitMap64


def column(field_id, name, kind, **more):
    return {"id": field_id, "name": name, "type": kind, "required": False} | {
        key.replace("_", "-"): value for key, value in more.items()
    }


class Handmade:
    """Each file has a manifest of its own. Spec 0 has no fields, and spec 1 has `partition`."""

    def __init__(self, folder, columns, partition=None, location=None, **metadata):
        """`partition` is the id of an identity field's column, and its Avro type."""
        self.folder, self._columns, self._partition = Path(folder), columns, partition
        self._location, self._metadata, self._manifests = location or str(folder), metadata, []
        (self.folder / "metadata").mkdir(parents=True)

    def rows(self, columns, sequence=1, partition=(), **entry):
        """A Parquet file. A column's key is its field id or, in a file with none, its name."""
        table = pa.table({str(key): values for key, values in columns.items()})
        if all(isinstance(key, int) for key in columns):
            fields = (f.with_metadata({"PARQUET:field_id": f.name}) for f in table.schema)
            table = table.cast(pa.schema(fields))
        pq.write_table(table, self.folder / (name := f"{len(self._manifests)}.parquet"))
        return self._list(name, table.num_rows, sequence, partition, entry)

    def equality_deletes(self, columns, sequence, partition=(), by=None):
        self.rows(columns, sequence, partition, content=2, equality_ids=by or list(columns))

    def position_deletes(self, path, positions, sequence, partition=()):
        columns = {"file_path": [path] * len(positions), "pos": positions}
        self.rows(columns, sequence, partition, content=1)

    def deletion_vector(self, path, positions, sequence, partition=()):
        body = bytes.fromhex("d1d33964") + BitMap64(positions).serialize()
        blob = len(body).to_bytes(4) + body + zlib.crc32(body).to_bytes(4)
        (self.folder / (name := f"{len(self._manifests)}.puffin")).write_bytes(b"PFA1" + blob)
        entry = {"content": 1, "file_format": "PUFFIN", "referenced_data_file": path}
        entry |= {"content_offset": 4, "content_size_in_bytes": len(blob)}
        self._list(name, len(positions), sequence, partition, entry)

    def commit(self, name="v1", **changes):
        self._avro("list.avro", self._manifests)
        fields = [
            {"source-id": source, "field-id": 1000, "name": "p", "transform": "identity"}
            for source, _ in filter(None, [self._partition])
        ]
        listed = f"{self._location.removeprefix('./')}/metadata/list.avro"
        document = {
            "format-version": 3,
            "location": self._location,
            "schemas": [{"type": "struct", "schema-id": 0, "fields": self._columns}],
            "partition-specs": [{"spec-id": 0, "fields": []}, {"spec-id": 1, "fields": fields}],
            "current-snapshot-id": 1,
            "snapshots": [{"snapshot-id": 1, "timestamp-ms": 0, "manifest-list": listed}],
        }
        document |= {key.replace("_", "-"): v for key, v in (self._metadata | changes).items()}
        (self.folder / f"metadata/{name}.metadata.json").write_text(json.dumps(document))

    def _list(self, name, rows, sequence, partition, entry):
        file = {
            "file_path": f"{self._location}/{name}",
            "file_format": "PARQUET",
            "record_count": rows,
            "file_size_in_bytes": (self.folder / name).stat().st_size,
            "partition": {"p": partition[0]} if partition else {},
        } | entry
        self._avro(f"{name}.avro", [{"status": 1, "snapshot_id": 1, "data_file": file}])
        self._manifests.append(
            {
                "manifest_path": f"{self._location}/metadata/{name}.avro",
                "manifest_length": 0,
                "partition_spec_id": len(partition),
                "content": min(entry.get("content", 0), 1),
                "sequence_number": sequence,
            }
        )
        return file["file_path"]

    def _avro(self, name, records):
        def kind(key, value):
            if isinstance(value, dict):
                fields = [{"name": k, "type": kind(k, v)} for k, v in value.items()]
                return {"type": "record", "name": key, "fields": fields}
            if key == "p":
                return ["null", self._partition[1]]
            return {int: "long", str: "string", list: {"type": "array", "items": "int"}}[
                type(value)
            ]

        with open(self.folder / "metadata" / name, "wb") as out:
            fastavro.writer(out, kind("entry", records[0]), records)
