"""A table's windows: the ranges that are built, and the gaps between them."""

from collections.abc import Iterable
from datetime import datetime

from lakana import names
from lakana.access.scope import Scope
from lakana.errors import ValidationError
from lakana.results.tables import TableWindows, WindowRange
from lakana.tables import windows


def _fixed(moment: datetime) -> datetime:
    """With an offset in place of its zone, as it is after a trip through JSON."""
    return datetime.fromisoformat(moment.isoformat())


def of_table(scope: Scope, name: str) -> TableWindows:
    entry = scope.table(name)
    if not (record := windows.record_in(windows.published_state(entry))):
        raise ValidationError(
            f"{entry.name} has no windows. Give its asset `window`, and build it. See `lakana "
            f"table get {names.for_shell(entry.name)}{scope.environment.flag}`."
        )
    grid, built = record.grid, [range(*each) for each in record.built]
    ends = (record.first, *(max(run.stop, record.first) for run in built))

    def spans(runs: Iterable[range]) -> tuple[WindowRange, ...]:
        found = ((grid.window(run), len(run)) for run in runs if run)
        return tuple(WindowRange(_fixed(w.start), _fixed(w.end), count) for w, count in found)

    return TableWindows(
        entry.name,
        record.column,
        str(grid.every),
        grid.timezone,
        built=spans(built),
        gaps=spans(range(end, run.start) for end, run in zip(ends, built, strict=False)),
        stale=spans(windows.runs(windows.numbers(record.stale) | record.unfinished.keys())),
    )
