"""Deleting a table's superseded metadata files as it is written.

Each repeats every snapshot, so to keep them all would cost the square of the number of writes.
Time travel needs only the current one.
"""

from collections.abc import Iterator
from contextlib import suppress

from lakana import storage
from lakana.errors import LakanaError
from lakana.external.mirroring import MIRRORED
from lakana.lake.lake import ENVIRONMENTS, Environment
from lakana.tables import staging
from lakana.tables.change import number_of
from lakana.tables.entries import TABLES, TableEntry
from lakana.tables.staging import HOLDS

_FIRST, _EVERY, _KEPT = 64, 16, 10


def delete_if_due(environment: Environment, before: TableEntry | None, after: TableEntry) -> None:
    """After a commit, which a failure here does not undo."""
    current = after.metadata_location or ""
    is_new = not before or before.metadata_location != current
    if is_new and (number := number_of(current)) >= _FIRST and number % _EVERY == 0:
        with suppress(LakanaError):
            environment.lake.delete(_unneeded(environment, current))


def _unneeded(environment: Environment, current: str) -> Iterator[str]:
    """The last few stay for readers that have just learnt of them, as do those of active runs."""
    lake, state = environment.lake, environment.log.refresh()
    holds = state.all(HOLDS)
    if any(hold.for_clone for hold in holds):
        return
    # A clone's hold goes only after it is registered, so this later look shows the clone.
    clones = [entry for entry in lake.refresh().all(ENVIRONMENTS) if entry.cloned_from]
    states = [state, *(lake.open(entry).log.refresh() for entry in clones)]
    needed = {table.metadata_location for each in states for table in each.all(TABLES)}
    needed |= {storage.local(m.location or "") for each in states for m in each.all(MIRRORED)}
    first_stage = min([staging.stage_of(current) or "", *(hold.stage for hold in holds)])
    earlier = sorted(
        (number_of(file.location), file.location)
        for file in lake.store.list(current.rpartition("/")[0])
        if file.location.endswith(".metadata.json")
        and 0 < number_of(file.location) < number_of(current)
        and (staging.stage_of(file.location) or first_stage) < first_stage
    )
    yield from (location for _, location in earlier[:-_KEPT] if location not in needed)
