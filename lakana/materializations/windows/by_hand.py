"""The windows whose stored rows someone has changed since a run last wrote the table."""

from lakana import names
from lakana.materializations.materialization import Build
from lakana.materializations.windows import rows, watching
from lakana.materializations.windows.watching import Watched
from lakana.tables import windows
from lakana.tables.changelog import Unknown
from lakana.tables.entries import TableVersion
from lakana.tables.grid import Grid
from lakana.tables.schema import Field
from lakana.tables.windows import Seen, WindowRecord
from lakana.write.updates import Target


def has_written(target: Target) -> bool:
    """Whether the rows are no longer those of the run's snapshot, or of a compaction of it."""
    entry = target.entry
    return target.state.get(windows.WRITTEN) not in (
        None,
        str(entry.snapshot_id),
        str(entry.compacted_from),
    )


def to_build_again(build: Build, record: WindowRecord, *, accepts: bool) -> set[int]:
    """Those windows, with a warning. With `accepts`, their rows stay."""
    target, attempt, grid = build.target, build.attempt, record.grid
    column = target.existing and target.existing.schema.find(record.column)
    if not column or not has_written(target):
        return set()
    own = Watched(TableVersion(target.entry, target.existing), column, None)
    seen = Seen(names.key(column.name), target.entry.id, int(target.state[windows.WRITTEN]))
    found = watching.changed(attempt.reader(), attempt.session, own, seen, grid)
    built = {number for number in windows.numbers(record.built) if number >= record.first}
    if isinstance(found, Unknown):
        attempt.warn(
            f"It was written by hand or by another engine, and {found.reason}, so only changed "
            "counts of rows show. If values were changed, run with --start and --end."
        )
        changed = _with_other_counts(build, column, grid, built)
    else:
        changed = built.intersection(n for span in found for n in grid.overlapping(*span))
    if changed:
        step = "It has `on_change: keep`, so they stay as they are."
        if not accepts:
            step = "They are built again. To keep such changes, set `on_change: keep`."
        attempt.warn(f"Rows of {grid.describe(sorted(changed))} were changed by hand. {step}")
    return set() if accepts else changed


def _with_other_counts(build: Build, column: Field, grid: Grid, built: set[int]) -> set[int]:
    stored, builds = build.target.existing, windows.builds_in(build.target.state)
    assert stored
    counts = rows.counts(build.attempt.session, stored, column, grid, sorted(built & builds.keys()))
    return {number for number, count in counts.items() if count != builds[number].row_count}
