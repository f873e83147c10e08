"""Bringing a table's files to another lake, with every path inside them rewritten.

A file keeps its name, and is written after those that it names. So one that is there is finished.
"""

import io
import re
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import fastavro
import msgspec
from msgspec.structs import replace

from lakana import clock, storage
from lakana.errors import LakanaError
from lakana.storage import patience
from lakana.storage.folder import explained, make_folder, sync
from lakana.storage.scratch import Scratch
from lakana.tables import artifacts, manifests, metadata
from lakana.tables.entries import ArtifactVersion
from lakana.tables.extra_files import CHANGED_ROWS, PARTIAL_RESULTS, extra_files
from lakana.tables.manifests import Content
from lakana.tables.metadata import STATE, STATE_FILE, Snapshot

_IN_A_LAKE = (r".*/(environments/[0-9a-f]+/(?:tables|system)/.+)", r".*/(system/audit_events.*)")
_DELETED, _FILE_PATH_ID = 2, 2147483546
_THREADS = 8


class Outside(LakanaError):
    """Any writer of a table can write its metadata, so a path in it may lead anywhere."""


def under(root: str, path: str) -> str:
    """The place in the lake at `root` of what has this path in any copy of that lake."""
    found = next(filter(None, (re.fullmatch(form, path) for form in _IN_A_LAKE)), None)
    if not found or ".." in found[1].split("/"):
        raise Outside(f"A table names {path}, which is in no lake. Build that table again.")
    return f"{root}/{found[1]}"


class Relocation:
    """Files are read under `source`, whatever their paths say, and written under `target`."""

    def __init__(self, source: str, target: str, present: Mapping[str, int]) -> None:
        """`present` has the sizes of the target's files. With one root, it rewrites in place."""
        self._source, self._target, self._present = source, target, dict(present)
        self._store = storage.at(target)
        self.needed: dict[str, int] = {}
        """The size of each file of the target that has been asked for."""
        self.written: dict[str, int] = {}

    def place(self, path: str) -> str:
        return under(self._target, path)

    def table(self, location: str) -> str:
        """Bring a metadata file with all that it leads to. Returns where it is."""
        if self.place(location) not in self.needed:
            table = metadata.decode(location, self._read(location))
            statistics = (*table.statistics, *table.partition_statistics)
            self.files(each["statistics-path"] for each in statistics)
            for snapshot in table.snapshots:
                self._manifest_list(snapshot.manifest_list)
                self.files(extra_files(table, snapshot))
            table = replace(
                table,
                location=self._uri(table.location),
                snapshots=tuple(map(self._snapshot, table.snapshots)),
                statistics=tuple(map(self._statistics, table.statistics)),
                partition_statistics=tuple(map(self._statistics, table.partition_statistics)),
            )
            self._rewrite(location, lambda: msgspec.json.encode(table))
        return self.place(location)

    def artifact(self, latest: ArtifactVersion, first: int) -> ArtifactVersion:
        for version in artifacts.versions(latest, first, partial(under, self._source)):
            index, *files = artifacts.own_locations(version)
            self.files(files)
            self._rewrite(index, partial(artifacts.index_moved, version, self.place))
        return replace(latest, folder=self.place(latest.folder))

    def files(self, paths: Iterable[str]) -> None:
        """Bring files of tables that hold no path."""
        self.copy({under(self._source, path): self.place(path) for path in paths})

    def copy(self, places: Mapping[str, str]) -> None:
        """Copy each file to its place, unless it is there."""
        for place in places.values():
            if place in self._present:
                self.needed[place] = self._present[place]
        if absent := {old: new for old, new in places.items() if new not in self.needed}:
            with patience.pool(min(_THREADS, len(absent))) as pool:
                for place, size in zip(
                    absent.values(), pool.map(self._transfer, absent, absent.values()), strict=True
                ):
                    self._note(place, size)

    def _transfer(self, source: str, place: str) -> int:
        if not storage.is_remote(place):
            draft = Path(f"{place}.{clock.new_id()}.tmp")
            with explained(place):
                make_folder(str(draft.parent))
                storage.at(source).download(source, draft)
                sync(draft)
                size = draft.replace(place).stat().st_size
                sync(draft.parent)
            return size
        with Scratch() as folder:
            file = Path(source)
            if storage.is_remote(source) or not file.exists():
                storage.at(source).download(source, file := folder / "file")
            self._store.put({place: file})
            return file.stat().st_size

    def _manifest_list(self, path: str) -> None:
        def move(records: list[dict[str, Any]]) -> None:
            for listed in records:
                listed["manifest_length"] = self._manifest(listed["manifest_path"])
                listed["manifest_path"] = self._uri(listed["manifest_path"])

        self._avro(path, move)

    def _manifest(self, path: str) -> int:
        def move(records: list[dict[str, Any]]) -> None:
            live = [each["data_file"] for each in records if each["status"] != _DELETED]
            positions = [f for f in live if f.get("content") == Content.POSITION_DELETES]
            self.files(f["file_path"] for f in live if f.get("content") != Content.POSITION_DELETES)
            for file in positions:
                file["file_size_in_bytes"] = self._position_deletes(file["file_path"])
                file["split_offsets"] = file["column_sizes"] = None
            for file in (each["data_file"] for each in records):
                for key in ("file_path", "referenced_data_file"):
                    file[key] = file.get(key) and self._uri(file[key])
                for key in ("lower_bounds", "upper_bounds"):
                    if file.get(key) and file.get("content") == Content.POSITION_DELETES:
                        file[key] = [pair for pair in file[key] if pair["key"] != _FILE_PATH_ID]

        return self._avro(path, move)

    def _position_deletes(self, path: str) -> int:
        """Their rows name data files by their whole paths."""

        def moved() -> bytes:
            import pyarrow as pa
            import pyarrow.compute as pc
            import pyarrow.parquet as pq

            rows = pq.read_table(pa.BufferReader(self._read(path)))
            old = pc.unique(rows["file_path"])
            new = pa.array(map(self._uri, old.to_pylist()), pa.string())
            column = new.take(pc.index_in(rows["file_path"], old))
            field = rows.field("file_path").with_type(pa.string())
            rows = rows.set_column(rows.schema.get_field_index("file_path"), field, column)
            out = io.BytesIO()
            pq.write_table(
                rows.sort_by([("file_path", "ascending"), ("pos", "ascending")]),
                out,
                store_schema=False,
            )
            return out.getvalue()

        return self._rewrite(path, moved)

    def _avro(self, path: str, edit: Callable[[list[dict[str, Any]]], object]) -> int:
        """Whoever wrote the file, it keeps its own schema and header. Returns its size."""
        if (place := self.place(path)) in self.needed:
            return self.needed[place]
        data = self._read(path)
        records = list(manifests.records(path, data))
        edit(records)

        def encoded() -> bytes:
            old, out = fastavro.reader(io.BytesIO(data)), io.BytesIO()
            header = {k: v for k, v in old.metadata.items() if not k.startswith("avro.")}
            schema = msgspec.json.decode(old.metadata["avro.schema"])
            fastavro.writer(out, schema, records, "deflate", metadata=header)
            return out.getvalue()

        return self._rewrite(path, encoded)

    def _snapshot(self, snapshot: Snapshot) -> Snapshot:
        def paths_in(value: Any) -> Any:
            if isinstance(value, dict):
                return {key: paths_in(each) for key, each in value.items()}
            if isinstance(value, list):
                return list(map(paths_in, value))
            return self._uri(value) if isinstance(value, str) else value

        moved = {}
        for key, value in snapshot.state.items():
            if key.endswith(STATE_FILE):
                moved[STATE + key] = self._uri(value)
            elif key in (PARTIAL_RESULTS, CHANGED_ROWS):
                moved[STATE + key] = msgspec.json.encode(
                    paths_in(msgspec.json.decode(value))
                ).decode()
        listed = self._uri(snapshot.manifest_list)
        return replace(snapshot, manifest_list=listed, summary=snapshot.summary | moved)

    def _statistics(self, described: dict[str, Any]) -> dict[str, Any]:
        return described | {"statistics-path": self._uri(described["statistics-path"])}

    def _rewrite(self, path: str, content: Callable[[], bytes]) -> int:
        place = self.place(path)
        if place in self._present and self._source != self._target:
            self.needed[place] = self._present[place]
        elif place not in self.needed:
            self._store.replace(place, data := content())
            self._note(place, len(data))
        return self.needed[place]

    def _note(self, place: str, size: int) -> None:
        self.needed[place] = self.written[place] = size

    def _read(self, path: str) -> bytes:
        return storage.read(under(self._source, path))

    def _uri(self, path: str) -> str:
        return storage.uri(self.place(path))
