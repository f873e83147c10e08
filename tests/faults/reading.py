"""Every state that a lake has published. Tables are read by no code of Lakana's, and no DuckDB."""

import gzip
import io
import json

import fastavro
import msgspec
import pyarrow as pa
from pyarrow.parquet import ParquetFile

from lakana import storage
from lakana.history.runs import RUNS
from lakana.lake.lake import Lake
from lakana.lake.state import Entry, State
from lakana.tables.entries import TABLES
from tests.support.project import tuples


class Reader:
    def __init__(self, root):
        self.root, self.state = root, State()
        self._decoded, self.runs = {}, set()

    def news(self):
        """The tables' entries after each commit since the last call, and whether it is the last."""
        lake = Lake(self.root)
        if not lake.refresh().position:
            return
        log, states = lake.environment("dev").log, []
        while data := lake.store.get(log.entry_location(self.state.position + 1)):
            entry = msgspec.json.decode(data, type=Entry)
            position = self.state.position + 1
            self.state = log.refresh() if entry.emptied else self.state.after(entry, position)
            self.runs.update(run.id for run in self.state.all(RUNS))
            if entry.emptied or TABLES.name in entry.set:
                states.append(self.state)
        for state in states:
            yield published(state), state is states[-1]

    def latest(self):
        lake = Lake(self.root)
        return published(lake.environment("dev").log.refresh()) if lake.refresh().position else {}

    def forget_what_is_gone(self):
        present = {file.location for file in storage.at(self.root).list(self.root)}
        self._decoded = {path: v for path, v in self._decoded.items() if path in present}
        return present

    def rows(self, entry):
        """Sorted. It raises `Missing` if a file is."""
        snapshots = self._read(entry.metadata_location, _json)["snapshots"]
        current = next(each for each in snapshots if each["snapshot-id"] == entry.snapshot_id)
        rows = []
        for manifest in self._read(current["manifest-list"], _avro):
            for listed in self._read(manifest["manifest_path"], _avro):
                if listed["status"] != 2:
                    assert listed["data_file"]["content"] == 0, "Lakana writes no delete files."
                    rows += self.parquet(listed["data_file"]["file_path"])
        return sorted(rows, key=repr)

    def parquet(self, location):
        return self._read(location, _parquet)

    def _read(self, location, decode):
        if (path := storage.local(location)) not in self._decoded:
            self._decoded[path] = decode(storage.read(path))
        return self._decoded[path]


def published(state):
    return {e.name: e for e in state.all(TABLES) if e.snapshot_id and not e.not_published}


def _json(data):
    return json.loads(gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data)


def _avro(data):
    return list(fastavro.reader(io.BytesIO(data)))


def _parquet(data):
    return tuples(ParquetFile(pa.BufferReader(data), pre_buffer=False).read(use_threads=False))
