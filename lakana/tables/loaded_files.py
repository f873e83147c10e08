"""Which files a table has loaded. The record is in files of the snapshot that has their rows.

It is a pile of layers, each far smaller than the one below. A run adds what it changed, and the
next snapshot shares the layers that stay, so no run but a rare one writes the whole record again.
"""

import gzip
import re
from collections.abc import Mapping
from datetime import datetime
from enum import StrEnum
from functools import cached_property

import msgspec
from msgspec import Struct

from lakana import storage
from lakana.records import Stored, decode
from lakana.tables import metadata

RECORD = "loaded" + metadata.STATE_FILE
"""The key of the top layer in a snapshot's state."""
COLUMN = "_file"
_SMALLEST_LAYER, _STEP = 64, 4


class Status(StrEnum):
    LOADED = "loaded"
    SKIPPED = "skipped"


class LoadedFile(Stored, frozen=True, array_like=True):
    stamp: str
    """What a listing said of it. While that stays, the file is not opened."""
    digest: str
    status: Status
    row_count: int | None
    run_id: str
    loaded_at: datetime


_Layer = dict[str, LoadedFile | None]
"""By path. None takes back what a lower layer says."""


class Record(Struct, frozen=True, dict=True):
    layers: tuple[tuple[str, _Layer], ...] = ()
    """From the bottom up, each with its location."""

    @cached_property
    def files(self) -> dict[str, LoadedFile]:
        """By path."""
        merged: _Layer = {}
        for _, layer in self.layers:
            merged |= layer
        return {path: file for path, file in merged.items() if file}

    def saving(
        self, files: Mapping[str, LoadedFile]
    ) -> tuple[dict[str, str | None], dict[str, bytes]]:
        """The changes to the state, and the state files, that make these files the record."""
        top: _Layer = dict.fromkeys(self.files.keys() - files.keys())
        top |= {path: file for path, file in files.items() if file is not self.files.get(path)}
        below = list(self.layers)
        while below and len(below[-1][1]) < max(_SMALLEST_LAYER, _STEP * len(top)):
            top = below.pop()[1] | top
        state: dict[str, str | None] = dict.fromkeys(map(_key, range(len(self.layers))))
        state |= {_key(depth): location for depth, (location, _) in enumerate(below)}
        # A release that knows no layers refuses the pair, and so loads no file a second time.
        saved = (len(below), top) if below else files
        return state, {RECORD: gzip.compress(msgspec.json.encode(saved), 1)}


def record_in(state: Mapping[str, str], table_id: str) -> Record | None:
    """None if the table is not one of loaded files."""

    def is_own(key: str) -> bool:
        """Any writer of the table can write a summary, so it may name no other table's file."""
        return bool(re.search(rf"/{re.escape(table_id)}/metadata/[\w-]+\.state\Z", state[key]))

    if RECORD not in state or not is_own(RECORD):
        return None
    depth, top = _read(state[RECORD])
    below = []
    for key in map(_key, range(depth)):
        if key not in state or not is_own(key):
            raise storage.Missing(f"that {state[RECORD]} adds to")
        below.append((state[key], _read(state[key])[1]))
    return Record((*below, (state[RECORD], top)))


def _key(depth: int) -> str:
    return f"loaded-{depth}{metadata.STATE_FILE}"


def _read(location: str) -> tuple[int, _Layer]:
    """A layer, and how many lie below it."""
    data = storage.read_gzipped(storage.local(location))
    if data.startswith(b"{"):
        return 0, decode(data, _Layer, "The record of loaded files")
    return decode(data, tuple[int, _Layer], "The record of loaded files")
