"""The key `window`: reading it, and what it asks of a column and of a run."""

from datetime import datetime
from typing import Any

from lakana import names
from lakana.errors import ValidationError
from lakana.history.runs import RunOptions
from lakana.project import cron, values
from lakana.project.document import Node
from lakana.project.problems import Fault, Problem, Report
from lakana.records import Stored
from lakana.tables import schema
from lakana.tables.grid import Every, Grid, parse_time
from lakana.tables.schema import Field, Schema

MAX_WINDOWS = 100_000


class WindowSettings(Stored, frozen=True, forbid_unknown_fields=True):
    column: str
    every: Every
    start: str
    timezone: str = "UTC"
    lookback: int = 0
    watch: dict[str, str] = {}
    """From an input's key to its time column."""
    batch: int = 1
    partial: bool = False

    @property
    def grid(self) -> Grid:
        return Grid(self.every, self.timezone)

    @property
    def first(self) -> int:
        return self.grid.number(parse_time(self.start))

    def until(self, clock: datetime) -> range:
        """The windows that may be built at that time. Raises if they are too many."""
        stop = self.grid.number_after(clock) if self.partial else self.grid.number(clock)
        if (count := stop - self.first) > MAX_WINDOWS:
            raise ValidationError(
                f"window has {count:,} {self.every}s from its start to {clock:%Y-%m-%d}, and the "
                f"limit is {MAX_WINDOWS:,}. Use a later start, or longer windows."
            )
        return range(self.first, stop)

    def asked(self, options: RunOptions, clock: datetime) -> range:
        """Those of them that the run's `--start` and `--end` touch."""
        grid, allowed = self.grid, self.until(clock)
        start, end = (
            grid.zoned(parse_time(text)) if text else None
            for text in (options.window_start, options.window_end)
        )
        if start and end and end.timestamp() <= start.timestamp():
            raise ValidationError(
                f"--end ({end}) is not after --start ({start}). The end is never included: give "
                "the time at which the last window ends."
            )
        return range(
            max(allowed.start, grid.number(start)) if start else allowed.start,
            min(allowed.stop, grid.number_after(end)) if end else allowed.stop,
        )

    def column_in(self, columns: Schema) -> Field:
        column = time_column(columns, self.column, "window")
        if column.type == "date" and self.every is Every.HOUR:
            raise ValidationError(
                f"window has hours, and its column {column.name!r} is a DATE, which cannot tell "
                "them apart. Use a timestamp, or every: day."
            )
        return column


def time_column(columns: Schema, name: str, key: str) -> Field:
    column = columns.column(name, key)
    if column.type not in ("date", "timestamp", "timestamptz"):
        raise ValidationError(
            f"{key} names the column {column.name!r}, which is {schema.describe(column.type)}. "
            "Use a DATE, a TIMESTAMP or a TIMESTAMPTZ."
        )
    return column


@values.shaped(values.TEXT)
def _start(node: Node) -> str:
    try:
        return parse_time(values.literal(node)).isoformat()
    except ValueError as error:
        raise values.wrong(node, str(error)) from None


@values.shaped(values.TEXT)
def _zone(node: Node) -> str:
    try:
        return cron.zone(values.literal(node)).key
    except ValidationError as error:
        raise Fault(node.line, str(error)) from None


@values.shaped(values.mapping_of(values.TEXT))
def _watch(node: Node) -> dict[str, str]:
    if not isinstance(node.value, dict):
        raise values.wrong(node, "Map each input to its time column, like {raw.events: ts}.")
    return {names.key(table): values.name(column) for table, column in node.value.items()}


@values.shaped(values.shape_of(values.whole))
def _batch(node: Node) -> int:
    if not (count := values.whole(node)):
        raise values.wrong(node, "Use 1 or more.")
    return count


_READERS: dict[str, values.Reader] = {
    "column": values.name,
    "every": values.choice(Every),
    "start": _start,
    "timezone": _zone,
    "lookback": values.whole,
    "watch": _watch,
    "batch": _batch,
    "partial": values.flag,
}


@values.shaped(values.object_of(_READERS) | {"required": ["column", "every", "start"]})
def read(node: Node) -> WindowSettings:
    problems: list[Problem] = []
    found: dict[str, Any] = values.fields(node, _READERS, Report("", problems))
    if problems:
        raise Fault(problems[0].line, problems[0].message)
    values.require(node, "column", "every", "start")
    return WindowSettings(**found)
