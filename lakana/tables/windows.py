"""Which windows of a table are built. The record is state of the snapshot that has their rows.

Each snapshot repeats the ranges, so they stay small. What is known of each single window is in
files beside the snapshot, which no decision reads.
"""

import gzip
import math
from collections.abc import Iterable, Mapping
from datetime import datetime
from itertools import groupby

import msgspec

from lakana import storage
from lakana.records import Stored, decode
from lakana.tables import metadata
from lakana.tables.entries import TableEntry
from lakana.tables.grid import Grid

RECORD, WRITTEN = "windows", "windows.snapshot"
"""Keys of a snapshot's state. The second has the id of the last snapshot that a run wrote."""
_BUILDS = {
    "windows.latest" + metadata.STATE_FILE: 32,
    "windows.recent" + metadata.STATE_FILE: 1024,
    "windows" + metadata.STATE_FILE: math.inf,
}
"""The files, newest first, each with the most windows that it holds before they move to the next.

So a commit writes a few dozen of them on average, however many the table has.
"""
KEYS = (RECORD, WRITTEN, *_BUILDS)
Ranges = tuple[tuple[int, int], ...]
"""Of window numbers, each with its first and the one after its last."""


class Seen(Stored, frozen=True):
    """The state of a watched input up to which its changes are accounted for."""

    column: str
    table_id: str
    snapshot_id: int | None
    compacted_from: int | None = None


class WindowRecord(Stored, frozen=True, forbid_unknown_fields=True):
    column: str
    grid: Grid
    first: int
    built: Ranges = ()
    stale: Ranges = ()
    """Built, and to be built again."""
    unfinished: dict[int, datetime] = {}
    """Built while they were open, each with the clock of that run."""
    inputs: dict[str, Seen] = {}
    run_id: str | None = None
    """The run that wrote this. It has marked as stale all that it means to build again."""
    logic: str | None = None
    outdated: Ranges = ()
    """The windows that another logic than that one built."""


class WindowBuild(Stored, frozen=True, array_like=True):
    row_count: int
    run_id: str
    built_at: datetime


def record_in(state: Mapping[str, str]) -> WindowRecord | None:
    text = state.get(RECORD)
    return decode(text.encode(), WindowRecord, "The record of windows") if text else None


def builds_in(state: Mapping[str, str]) -> dict[int, WindowBuild]:
    """By number."""
    return {n: build for key in reversed(_BUILDS) for n, build in _builds_at(state, key).items()}


def with_builds(
    state: Mapping[str, str], builds: dict[int, WindowBuild]
) -> tuple[list[str], dict[str, bytes]]:
    """To add these to the state: the keys to remove, and the file to write by its key."""
    emptied = []
    for key, most in _BUILDS.items():
        builds = _builds_at(state, key) | builds
        if len(builds) <= most:
            break
        emptied.append(key)
    return emptied, {key: gzip.compress(msgspec.json.encode(builds), 1)}


def _builds_at(state: Mapping[str, str], key: str) -> dict[int, WindowBuild]:
    """Empty if the file is gone, as after an earlier release's maintenance."""
    try:
        data = storage.read_gzipped(storage.local(state[key]))
    except (KeyError, storage.Missing):
        return {}
    return decode(data, dict[int, WindowBuild], "The record of windows")


def published_state(entry: TableEntry) -> Mapping[str, str]:
    if entry.metadata_location is None or entry.not_published:
        return {}
    snapshot = metadata.read(entry.metadata_location).snapshot(entry.snapshot_id)
    return snapshot.state if snapshot else {}


def numbers(ranges: Ranges) -> set[int]:
    return {number for each in ranges for number in range(*each)}


def runs(found: Iterable[int]) -> list[range]:
    """The numbers in order, with those in a row as one range."""
    rows = (list(row) for _, row in groupby(enumerate(sorted(found)), lambda at: at[1] - at[0]))
    return [range(row[0][1], row[-1][1] + 1) for row in rows]


def ranges(found: Iterable[int]) -> Ranges:
    return tuple((each.start, each.stop) for each in runs(found))
