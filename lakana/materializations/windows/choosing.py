"""Which windows a run builds, and what the record says afterwards. Nothing here does any I/O."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import datetime

from msgspec.structs import replace

from lakana.materializations.windows.settings import WindowSettings
from lakana.tables import windows
from lakana.tables.grid import Grid
from lakana.tables.windows import WindowRecord


def with_stale(record: WindowRecord, more: Iterable[int]) -> WindowRecord:
    stale = windows.numbers(record.stale) | (windows.numbers(record.built) & set(more))
    return replace(record, stale=windows.ranges(stale))


def looked_back(settings: WindowSettings, record: WindowRecord, allowed: range) -> list[int]:
    """The latest built windows that had closed."""
    closed = windows.numbers(record.built) - record.unfinished.keys()
    return sorted((n for n in closed if n in allowed), reverse=True)[: settings.lookback]


def due(record: WindowRecord, asked: range) -> list[int]:
    """Those that are missing, stale or unfinished."""
    done = windows.numbers(record.built) - windows.numbers(record.stale) - record.unfinished.keys()
    return [number for number in asked if number not in done]


def covered(grid: Grid, numbers: Sequence[int], source: WindowRecord, clock: datetime) -> list[int]:
    """Those for which an input has all its rows. It has none before its first window."""
    theirs, built = source.grid, windows.numbers(source.built)
    is_open, theirs_open = grid.number(clock), theirs.start(theirs.number(clock))

    def is_covered(number: int) -> bool:
        start = grid.start(number)
        end = theirs_open if number == is_open else grid.start(number + 1)
        needed = theirs.overlapping(start, end) if start < end else range(0)
        return all(
            each in built and source.unfinished.get(each, end) >= end
            for each in range(max(needed.start, source.first), needed.stop)
        )

    return list(filter(is_covered, numbers))


def batches(numbers: Sequence[int], size: int) -> Iterator[range]:
    """The windows of each query: in a row, and at most `size`."""
    for run in windows.runs(numbers):
        yield from (run[at : at + size] for at in range(0, len(run), size))


def with_built(record: WindowRecord, done: Collection[int], clock: datetime) -> WindowRecord:
    unfinished = {n: at for n, at in record.unfinished.items() if n not in done}
    if (is_open := record.grid.number(clock)) in done:
        unfinished[is_open] = clock
    return replace(
        record,
        built=windows.ranges(windows.numbers(record.built).union(done)),
        stale=windows.ranges(windows.numbers(record.stale).difference(done)),
        unfinished=unfinished,
    )


def with_logic(record: WindowRecord, done: Collection[int], logic: str | None) -> WindowRecord:
    older = windows.numbers(record.outdated if record.logic == logic else record.built)
    return replace(record, logic=logic, outdated=windows.ranges(older.difference(done)))
