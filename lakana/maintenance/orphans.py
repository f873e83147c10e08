"""Deleting files that nothing needs: first the cutoff, then the references, then the listing."""

import itertools
import time
from collections.abc import Callable, Iterable, Iterator
from datetime import timedelta
from functools import partial
from typing import TypeVar

from msgspec.structs import replace

from lakana import clock, storage
from lakana.history import fold
from lakana.history.system import FOLDED
from lakana.lake.lake import RETIRED
from lakana.lake.log import Log
from lakana.lake.state import Transaction
from lakana.maintenance import references
from lakana.maintenance.call import Call, Tally
from lakana.maintenance.references import Census, Needed
from lakana.storage import Listed
from lakana.tables import entries, metadata, staging
from lakana.tables.entries import TABLES
from lakana.tables.staging import CUTOFF

T = TypeVar("T")
_BATCH = 1000
_TRIES = 5


def commit_cutoff(call: Call, log: Log, at_least: int = 0) -> int:
    """From this commit on, no write that began before the returned time can land unless held."""
    grace = timedelta(hours=call.keeping.older_than_hours)
    cutoff = clock.millis(clock.now() - grace) + 1
    if storage.is_remote(log.folder):
        # S3 gives a file's time in whole seconds. Only a cutoff that is one too parts the files
        # written before it from those written after.
        ahead = -cutoff % 1000 if not grace else -(cutoff % 1000)
        time.sleep(max(ahead, 0) / 1000)
        cutoff, at_least = cutoff + ahead, at_least + -at_least % 1000
    cutoff = max(cutoff, at_least)

    def decide(transaction: Transaction) -> None:
        if cutoff > (transaction.state.get(CUTOFF) or 0):
            transaction.put(CUTOFF, "", cutoff)

    if not call.dry_run:
        log.commit(decide)
    return cutoff


class Collector:
    """Making one commits the environment's cutoff and reads every environment's state."""

    def __init__(self, call: Call, past: Iterable[str] = ()) -> None:
        """The cutoff is `past` every file of those folders, even one by a clock that is ahead."""
        self._call, self._environment = call, call.scope.environment
        self._lake = self._environment.lake
        self._lake.require_writable()
        times = (
            _time_of(file, folder) for folder in past for file in self._lake.store.list(folder)
        )
        self.cutoff = commit_cutoff(call, self._environment.log, max(times, default=0) + 1)
        self._census = Census(self._lake)
        self.held: set[str] = set()
        """The ids of tables that kept all their files, for a run or an unfinished clone."""

    def clear_table(self, tally: Tally) -> None:
        assert tally.entry
        folder = entries.folder_of(self._environment, tally.entry.id)
        files = self._lake.store.list(folder)
        if self._call.keeping.older_than_hours:  # a reader may be about to open one
            files = (file for file in files if file.location not in tally.superseded)
        self._delete(tally, self._unneeded(folder, files, tally))

    def clear_deleted_tables(self, tally: Tally) -> None:
        existing = {table.id for table in self._environment.log.state.all(TABLES)}
        self._clear_tables(self._environment.folder, existing, tally)

    def clear_retired_environments(self, tally: Tally) -> None:
        """No write needs a cutoff here: only a registered environment can be cloned."""
        retired = [environment_id for environment_id, _ in self._lake.log.state.items(RETIRED)]
        self._census = Census(self._lake) if retired else self._census
        for environment_id in retired:
            folder = self._lake.folder_of(environment_id)
            self._clear_tables(folder, set(), tally)
            listed = self._lake.store.list(folder)
            others = (f for f in listed if not f.location.startswith(f"{folder}/tables/"))
            self._delete(tally, (f for f in others if clock.millis(f.modified_at) < self.cutoff))
            if not self._call.dry_run and not any(self._lake.store.list(folder)):
                self._lake.store.prune(folder)
                self._lake.log.commit(partial(_forget, environment_id))

    def clear_system_tables(self, log: Log, cutoff: int, tally: Tally) -> None:
        """What a fold left that died or lost its race."""

        def needed() -> set[str]:
            found = set[str]()
            for folded in log.verified().all(FOLDED):
                found.update(references.files_of(metadata.read(folded.metadata_location)))
                found.update(map(storage.local, itertools.chain(*folded.superseded)))
                found.add(folded.metadata_location)
            return found

        folder, kept = fold.folder_of(log), _persisting(needed, lambda: None)
        files = (file for file in self._lake.store.list(folder) if file.location not in kept)
        self._delete(tally, (file for file in files if _time_of(file, folder) < cutoff))

    def _clear_tables(self, environment_folder: str, but: set[str], tally: Tally) -> None:
        root = f"{environment_folder}/tables/"
        for table_id, files in itertools.groupby(
            self._lake.store.list(root.rstrip("/")),
            lambda file: file.location.removeprefix(root).partition("/")[0],
        ):
            if table_id not in but:
                before = tally.files_deleted
                self._delete(tally, self._unneeded(root + table_id, files, tally))
                if tally.files_deleted > before and not self._call.dry_run:
                    self._lake.store.prune(root + table_id)

    def _unneeded(self, folder: str, files: Iterable[Listed], tally: Tally) -> Iterator[Listed]:
        foreseen = {self._environment.entry.id: tally.foreseen} if tally.foreseen else None
        table_id, needed = folder.rpartition("/")[2], None
        for file in files:
            if file.location in tally.released or _time_of(file, folder) < self.cutoff:
                needed = needed or self._needed(table_id, foreseen)
                inside = file.location.removeprefix(folder)
                is_held = staging.stage_of(inside) in self._census.held_stages
                if not is_held and not needed.has(file, inside):
                    yield file

    def _needed(self, table_id: str, foreseen: dict[str, metadata.Metadata] | None) -> Needed:
        def count_again() -> None:
            self._census = Census(self._lake)

        needed = _persisting(lambda: self._census.needed(table_id, foreseen), count_again)
        if needed.everything:
            self.held.add(table_id)
        return replace(needed, metadata_since=None) if self._call.is_erasing else needed

    def _delete(self, tally: Tally, files: Iterator[Listed]) -> None:
        while batch := list(itertools.islice(files, _BATCH)):
            self._call.safe_point()
            if not self._call.dry_run:
                self._lake.delete(file.location for file in batch)
                self._call.has_advanced = True
            tally.files_deleted += len(batch)
            tally.bytes_deleted += sum(file.size for file in batch)


def _time_of(file: Listed, folder: str) -> int:
    stage = staging.stage_of(file.location.removeprefix(folder))
    return staging.stage_time(stage) if stage else clock.millis(file.modified_at)


def _persisting(read: Callable[[], T], look_again: Callable[[], None]) -> T:
    """A file may be missing only because someone else has moved on from the state that had it."""
    for _ in range(_TRIES - 1):
        try:
            return read()
        except storage.Missing:
            look_again()
    return read()


def _forget(environment_id: str, transaction: Transaction) -> None:
    transaction.delete(RETIRED, environment_id)
