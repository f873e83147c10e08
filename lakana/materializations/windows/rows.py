"""The rows of windows, in DuckDB: picking them out, putting them in place, and counting them."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from datetime import UTC, datetime, time, timedelta

from lakana.engines.duck import Session
from lakana.engines.plan import Plan
from lakana.sql import parameters, quoting
from lakana.sql.query import Comparison
from lakana.tables import pruning, windows
from lakana.tables.grid import Grid
from lakana.tables.scan import FILE_COLUMN, Scan
from lakana.tables.schema import Field
from lakana.write.batch import Batch
from lakana.write.merging import Rewrite

_MOST_RANGES_TO_PRUNE_BY = 50


def within(rows: Plan, column: Field, grid: Grid, numbers: range) -> Plan:
    """Those in the windows. A NULL belongs to none, and fails the query."""
    name = quoting.identifier(column.name)
    start, end = bounds(column, grid, numbers)
    message = (
        f"The column {column.name!r} is the window's, and a row has NULL in it. "
        "Filter such rows out, or fill it in."
    )
    return rows.selecting(
        f"SELECT * REPLACE (coalesce({name}, error({quoting.text(message)})) AS {name}) "
        f"FROM ({rows.sql}) WHERE {name} >= {start} AND {name} < {end} OR {name} IS NULL"
    )


def spills(session: Session, rows: Plan, column: Field, grid: Grid, numbers: range) -> bool:
    """Whether some lie just outside the windows and none further, as when zones are mixed up."""
    name, day = quoting.identifier(column.name), timedelta(days=1).total_seconds()
    ((low, high),) = session.rows(
        f"SELECT epoch(min({name})), epoch(max({name})) FROM ({session.use(rows)})"
    )
    edges = (numbers.start - 1, numbers.start, numbers.stop, numbers.stop + 1)
    before, start, end, after = (_seconds(column, grid, edge) for edge in edges)
    if (
        low is None
        or high is None
        or low < min(before, start - day)
        or high >= max(after, end + day)
    ):
        return False
    # A time at the very end is what BETWEEN lets through, and the next window has it.
    return bool(low < start or high > end or (high == end and column.type == "date"))


def replacing(batch: Batch, column: Field, grid: Grid, done: Sequence[int]) -> Rewrite:
    """The batch in place of the stored rows of those windows."""
    session, rows, existing = batch.session, batch.plan, batch.existing
    if not existing or not done:
        return Rewrite(rows, deleted=0)
    spans = [bounds(column, grid, run) for run in windows.runs(done)]
    ends = spans if len(spans) <= _MOST_RANGES_TO_PRUNE_BY else [(spans[0][0], spans[-1][1])]
    tests = [
        [Comparison(column.name, ">=", (start,)), Comparison(column.name, "<", (end,))]
        for start, end in ends
    ]
    candidates, name = pruning.prune(existing, tests), quoting.identifier(column.name)
    if not candidates.files:
        return Rewrite(rows, deleted=0)
    listed = ", ".join(f"({start}, {end})" for start, end in spans)
    inside = (
        f"JOIN (VALUES {listed}) AS span(low, high) "
        f"ON old.{name} >= span.low AND old.{name} < span.high"
    )
    old = session.use(session.engine.scanning(candidates, with_file=True))
    hit = session.rows(
        f'SELECT old."{FILE_COLUMN}", count(*) FROM ({old}) AS old SEMI {inside} '
        "GROUP BY ALL ORDER BY ALL"
    )
    touched = [(candidates.files[index], count) for index, count in hit]
    removed, gone = frozenset(file.path for file, _ in touched), sum(count for _, count in hit)
    if not (mixed := [(file, count) for file, count in touched if count < file.rows]):
        return Rewrite(rows, removed, deleted=gone)
    kept = session.engine.scanning(candidates.only(file for file, _ in mixed))
    carried = session.value(f"SELECT count(*) FROM ({kept.sql})") - sum(n for _, n in mixed)
    sql = f"SELECT old.* FROM ({kept.sql}) AS old ANTI {inside} UNION ALL {rows.sql}"
    return Rewrite(rows.selecting(sql).reaching(kept.files), removed, carried, gone)


def counts(
    session: Session, written: Scan, column: Field, grid: Grid, done: Sequence[int]
) -> dict[int, int]:
    """By window, the rows that the files have in it."""
    edges = sorted({edge for number in done for edge in (number, number + 1)})
    seconds = [_seconds(column, grid, edge) for edge in edges]
    found, step = dict.fromkeys(done, 0), math.gcd(*seconds)
    if not written.files or not step:
        return found
    rows, name = session.use(session.engine.scanning(written)), quoting.identifier(column.name)
    for at, count in session.rows(
        f"SELECT floor(epoch({name}) / {step}) * {step} AS tick, count(*) "
        f"FROM ({rows}) GROUP BY ALL HAVING tick >= {seconds[0]} AND tick < {seconds[-1]}"
    ):
        if (number := edges[bisect_right(seconds, at) - 1]) in found:
            found[number] += count
    return found


def bounds(column: Field, grid: Grid, numbers: range) -> tuple[str, str]:
    """SQL for the start and the end, in the column's own type."""
    given = grid.window(numbers).parameters
    start, end = given["start_date"], given["end_date"]
    if column.type != "date":
        zone = UTC if column.type == "timestamptz" else None
        start, end = (grid.start(n).replace(tzinfo=zone) for n in (numbers.start, numbers.stop))
    return parameters.constant(start), parameters.constant(end)


def _seconds(column: Field, grid: Grid, number: int) -> int:
    """What DuckDB's `epoch` gives for the column's value at the window's start."""
    start = grid.start(number)
    if column.type == "date":
        start = datetime.combine(start.astimezone(grid.zone), time(), UTC)
    return int(start.timestamp())
