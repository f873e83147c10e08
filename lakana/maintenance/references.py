"""Which files are needed, by any environment's tables, runs and unfinished clones.

A table's files lie in folders named by its id, which its clones share. So references are gathered
one table at a time, and only that table's are in memory.
"""

from collections import defaultdict
from collections.abc import Iterator

from msgspec import Struct

from lakana import storage
from lakana.lake.lake import ENVIRONMENTS, Lake
from lakana.lake.state import State
from lakana.tables import artifacts, manifests, metadata
from lakana.tables.entries import TABLES, TableEntry
from lakana.tables.extra_files import extra_files
from lakana.tables.metadata import Metadata
from lakana.tables.staging import HOLDS

_CLOCK_SKEW_MILLIS = 300_000


class Needed(Struct):
    """Of one table's files."""

    everything: bool = False
    files: set[str] = set()
    artifacts: bool = False
    """A run may be reading a version of what is no artifact any more."""
    metadata_since: int | None = None
    """A run's task may be about to open any metadata file that was current since the run began."""

    def has(self, file: storage.Listed, inside: str) -> bool:
        """`inside` is the file's path within the table's folder."""
        if self.everything or file.location in self.files:
            return True
        if inside.startswith("/artifacts/"):
            return self.artifacts
        return (
            self.metadata_since is not None
            and inside.endswith(".metadata.json")
            and file.modified_at.timestamp() * 1000 >= self.metadata_since - _CLOCK_SKEW_MILLIS
        )


class Census:
    """The state of every environment. Taking one raises unless all of them can be read."""

    def __init__(self, lake: Lake) -> None:
        self.states: dict[str, State] = {}
        # A clone's hold goes only after it is registered, so a later listing shows what a
        # source's state no longer does.
        while unread := [
            entry for entry in self._look(lake).all(ENVIRONMENTS) if entry.id not in self.states
        ]:
            for entry in unread:
                log = lake.open(entry).log
                self.states[entry.id] = log.verified()
                if entry.cloned_from and not self.states[entry.id].position:
                    raise storage.Missing(log.entry_location(1))
        self._entries: dict[str, dict[str, TableEntry]] = defaultdict(dict)
        self._pins: dict[str, set[tuple[str, int | None]]] = defaultdict(set)
        self._being_cloned: set[str] = set()
        self.held_stages: set[str] = set()
        for environment_id, state in self.states.items():
            for table in state.all(TABLES):
                self._entries[table.id][environment_id] = table
            for hold in state.all(HOLDS):
                self.held_stages.add(hold.stage)
                for pin in hold.pins:
                    self._pins[pin.table_id].add((environment_id, pin.snapshot_id))
                    if hold.for_clone:
                        self._being_cloned.add(pin.table_id)

    def _look(self, lake: Lake) -> State:
        self.lake = lake.log.verified()
        return self.lake

    def needed(self, table_id: str, foreseen: dict[str, Metadata] | None = None) -> Needed:
        """`foreseen` has, by environment id, what to take in place of the table's metadata."""
        entries, tables = self._entries[table_id], dict(foreseen or {})
        needed = Needed(
            everything=table_id in self._being_cloned,
            artifacts=bool(self._pins[table_id]),
        )
        for environment_id, entry in entries.items():
            if entry.artifact:
                needed.files.update(artifacts.locations(entry.artifact, entry.first_version))
            if entry.metadata_location and environment_id not in tables:
                tables[environment_id] = metadata.read(entry.metadata_location)
                needed.files.add(storage.local(entry.metadata_location))
        since = []
        for environment_id, snapshot_id in self._pins[table_id]:
            table = tables.get(environment_id)
            pinned = table.snapshot(snapshot_id) if table else None
            since.append(pinned.timestamp_ms if pinned else 0)
            # A pin of a table that was deleted, or became a view, leads to no list of files.
            needed.everything |= environment_id not in entries or bool(snapshot_id and not pinned)
        needed.metadata_since = min(since, default=None)
        if not needed.everything:
            needed.files.update(files_of(*tables.values()))
        return needed


def files_of(*tables: Metadata) -> Iterator[str]:
    """Every file that their snapshots lead to."""
    seen = set()
    for table in tables:
        for described in (*table.statistics, *table.partition_statistics):
            yield storage.local(described["statistics-path"])
        for snapshot in table.snapshots:
            yield storage.local(snapshot.manifest_list)
            yield from map(storage.local, extra_files(table, snapshot))
            for manifest in manifests.manifests_of(snapshot):
                if manifest.manifest_path not in seen:
                    seen.add(manifest.manifest_path)
                    yield storage.local(manifest.manifest_path)
                    yield from (storage.local(file.path) for file in manifests.stream(manifest))
