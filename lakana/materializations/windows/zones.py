"""Windows in a zone, built by a query that runs in UTC and may date its rows there."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from lakana import names
from lakana.builders.sql import query_of
from lakana.engines.plan import Plan
from lakana.materializations.materialization import Build
from lakana.materializations.windows import rows
from lakana.materializations.windows.watching import Watched
from lakana.project.manifest import Asset, Engine
from lakana.sql import pushdown
from lakana.sql.query import Comparison
from lakana.tables.grid import Every, Grid
from lakana.tables.schema import Field


def warn_of_spills(build: Build, plan: Plan, column: Field, grid: Grid, numbers: range) -> None:
    """Rows that are picked by the zone's bounds and dated in UTC are partly lost."""
    asset, attempt, window = build.asset, build.attempt, grid.window(numbers)
    if not numbers or not (window.start.utcoffset() or window.end.utcoffset()):
        return
    if asset.function:
        source, advice = "function", f"Take each date in {grid.timezone}, as run.start is"
    elif _uses(asset, "start") and not (_uses(asset, "start_date") or _names(asset, column, grid)):
        source = "query"
        advice = (
            f"Queries run in UTC, so the day in {grid.timezone} is $start_date or "
            f"timezone('{grid.timezone}', TIME)::DATE"
        )
    else:
        return
    message = (
        f"The {source} gives rows whose {column.name!r} is just outside their window, and they are "
        f"dropped. {advice}, and a TIMESTAMP must be UTC. If you mean to drop them, filter them "
        "out."
    )
    if message not in attempt.warnings and rows.spills(
        attempt.session, plan, column, grid, numbers
    ):
        attempt.warn(message)


def keeps_to_the_zone(asset: Asset, column: Field, grid: Grid, watched: Watched) -> bool:
    """Whether it is plain that a row of the input bears on no window but the one that it is in."""
    if watched.column.type == column.type == "date":
        return True
    if _uses(asset, "start") or _names(asset, column, grid):
        return True
    if not asset.query or asset.dialect is not Engine.DUCKDB:
        return False
    probe, key = Comparison(column.name, "", ()), names.key(watched.version.entry.name)
    return any(
        not each.operator and names.key(each.column) == names.key(watched.column.name)
        for use in pushdown.narrowed(query_of(asset), probe).tables
        if names.key(use.name) == key
        for each in use.filters
    )


def if_dated_in_utc(column: Field, grid: Grid, start: datetime, end: datetime) -> Iterator[range]:
    """The windows that rows of that stretch reach if their dates and times are read as UTC's."""
    last = end - timedelta.resolution
    if column.type == "date":
        low, high = (grid.number(grid.midnight(time.date())) for time in (start, last))
        yield range(low, high + 1)
        return
    for every in {grid.every, Every.HOUR if grid.every is Every.HOUR else Every.DAY}:
        utc = Grid(every)  # as date_trunc cuts them
        low, high = (grid.number(utc.start(utc.number(time))) for time in (start, last))
        yield range(low, high + 1)
    low, high = (grid.number(grid.zoned(t).replace(tzinfo=start.tzinfo)) for t in (start, last))
    yield range(low, high + 1)


def _uses(asset: Asset, parameter: str) -> bool:
    return any(each.name == parameter for each in (asset.query.parameters if asset.query else ()))


def _names(asset: Asset, column: Field, grid: Grid) -> bool:
    """Whether its query names the zone, for a DATE."""
    return bool(asset.query and column.type == "date" and grid.timezone in asset.query.text)
