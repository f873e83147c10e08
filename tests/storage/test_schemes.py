"""A new kind of storage is one module and one line of the table. This module is such a one."""

import pyarrow as pa
import pytest

import lakana
from lakana import clock, storage
from lakana.errors import ValidationError
from lakana.storage.store import Listed, Missing, Version

FILES = {}


class MemoryStore:
    def get(self, location):
        return FILES.get(location, [None])[0]

    def get_range(self, location, start, stop, tag=None):
        return self.get(location)[start:stop]

    def version(self, location):
        if location not in FILES:
            raise Missing(location)
        return Version(len(FILES[location][0]), FILES[location][1])

    def create(self, location, data):
        new = (data, clock.now())
        return FILES.setdefault(location, new) is new

    def replace(self, location, data):
        FILES[location] = (data, clock.now())

    def put(self, files):
        for location, data in files.items():
            self.replace(location, data if isinstance(data, bytes) else data.read_bytes())

    def list(self, folder, after=""):
        for location, (data, at) in sorted(FILES.items()):
            if location.startswith(folder.rstrip("/") + "/") and location > after:
                yield Listed(location, len(data), at)

    def delete(self, locations):
        for location in locations:
            FILES.pop(location, None)


store = MemoryStore


def test_a_registered_scheme_holds_a_lake(monkeypatch):
    with pytest.raises(ValidationError, match="a folder or s3://bucket/prefix"):
        lakana.Client("mem://bucket/lake").sql("SELECT 1")
    monkeypatch.setitem(storage.SCHEMES, "mem", storage.Scheme(__name__))
    lakana.Client("mem://bucket/lake").tables.replace("dev", "s.t", pa.table({"id": [1, 2]}))
    found = lakana.Client("mem://bucket/lake").sql("FROM s.t ORDER BY id")
    assert found.to_pydict() == {"id": [1, 2]}
    assert any(location.endswith(".parquet") for location in FILES)


@pytest.mark.parametrize(
    ("given", "ours", "hadoop"),
    [
        ("s3n://b/k", "s3://b/k", "s3a://b/k"),
        ("s3://b/k", "s3://b/k", "s3a://b/k"),
        ("file:///a/b", "/a/b", "file:/a/b"),
    ],
)
def test_other_tools_spell_a_location_their_way(given, ours, hadoop):
    assert (storage.local(given), storage.hadoop(given)) == (ours, hadoop)
