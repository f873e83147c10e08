"""The files that a snapshot's summary names beside its data files, for Lakana alone.

Some hold values of the table and of its inputs: whatever copies, erases or expires rows needs them.
"""

import re
from collections.abc import Iterator, Mapping
from typing import TypeVar

import msgspec

from lakana.records import Stored
from lakana.tables.manifests import DataFile
from lakana.tables.metadata import STATE_FILE, Metadata, Snapshot

T = TypeVar("T")

PARTIAL_RESULTS, CHANGED_ROWS = "partial-results", "changed-rows"
"""Keys of `Snapshot.state`."""


class ExtraFile(Stored, frozen=True, array_like=True):
    path: str
    rows: int
    size: int
    checksum: int = 0
    """For partial results, the CRC-32."""

    @property
    def as_data(self) -> DataFile:
        return DataFile(self.path, self.rows, self.size)


class ChangedRows(Stored, frozen=True):
    """The rows by which a snapshot differs from its parent, in the table's columns."""

    snapshot_id: int
    """Whose they are, since later snapshots inherit the state."""
    added: tuple[ExtraFile, ...]
    removed: tuple[ExtraFile, ...]


PartialResults = tuple[tuple[ExtraFile, ...], ...]
"""The files of each step that an automatic refresh stores."""


def extra_files(table: Metadata, snapshot: Snapshot) -> Iterator[str]:
    """The path of each that is needed while the table has the snapshot."""
    yield from (value for key, value in snapshot.state.items() if key.endswith(STATE_FILE))
    stored = partial_results(snapshot.state) or ()
    changed = changed_rows(table, snapshot)
    for files in (*stored, *((changed.added, changed.removed) if changed else ())):
        yield from (file.path for file in files if _is_inside(table, file))


def partial_results(state: Mapping[str, str]) -> PartialResults | None:
    return _decoded(state, PARTIAL_RESULTS, tuple[tuple[ExtraFile, ...], ...])


def changed_rows(table: Metadata, snapshot: Snapshot) -> ChangedRows | None:
    """They end with the parent, so that no removed row outlasts the snapshots that have it."""
    found = _decoded(snapshot.state, CHANGED_ROWS, ChangedRows)
    if not found or found.snapshot_id != snapshot.snapshot_id:
        return None
    is_sound = all(_is_inside(table, file) for file in (*found.added, *found.removed))
    return found if is_sound and table.snapshot(snapshot.parent_snapshot_id) else None


def _is_inside(table: Metadata, file: ExtraFile) -> bool:
    """Any writer of the table can write a summary. A clone's files have the same last folders."""
    own = re.escape(table.location.rpartition("/")[2])
    return bool(re.search(rf"/tables/{own}/data/[\w-]+\.parquet\Z", file.path))


def _decoded(state: Mapping[str, str], key: str, kind: type[T]) -> T | None:
    try:
        return msgspec.json.decode(state[key], type=kind) if key in state else None
    except msgspec.DecodeError:
        return None
