"""The key `window`: reading it, and what it asks of a column and of a run."""

from datetime import datetime

from lakana import names
from lakana.errors import ValidationError
from lakana.history.runs import RunOptions
from lakana.project import cron, values
from lakana.project.document import Node
from lakana.project.problems import Fault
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
    slice: dict[str, str] = {}
    """Like `watch`."""

    @property
    def grid(self) -> Grid:
        return Grid(self.every, self.timezone)

    @property
    def first(self) -> int:
        return self.grid.number(parse_time(self.start))

    def asked(self, options: RunOptions, clock: datetime) -> range:
        """The windows that may be built at that time, and that `--start` and `--end` touch."""
        grid, first = self.grid, self.first
        stop = grid.number_after(clock) if self.partial else grid.number(clock)
        start, end = (
            grid.zoned(parse_time(text)) if text else None
            for text in (options.window_start, options.window_end)
        )
        if start and end and end.timestamp() <= start.timestamp():
            raise ValidationError(
                f"--end ({end}) is not after --start ({start}). The end is never included: give "
                "the time at which the last window ends."
            )
        found = range(
            max(first, grid.number(start)) if start else first,
            min(stop, grid.number_after(end)) if end else stop,
        )
        if len(found) > MAX_WINDOWS:
            raise ValidationError(
                f"A run would span {grid.describe(found)}, and the limit is {MAX_WINDOWS:,}. Give "
                "window a later start or longer windows, or run with --start and --end."
            )
        return found

    def column_in(self, columns: Schema, name: str | None = None, key: str = "window") -> Field:
        """The result's time column, or that one of an input."""
        column = time_column(columns, name or self.column, key)
        if column.type == "date" and self.every is Every.HOUR:
            raise ValidationError(
                f"window has hours, and the column {column.name!r} is a DATE, which cannot tell "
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
def _time_columns(node: Node) -> dict[str, str]:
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
    "watch": _time_columns,
    "batch": _batch,
    "partial": values.flag,
    "slice": _time_columns,
}


@values.shaped(values.object_of(_READERS) | {"required": ["column", "every", "start"]})
def read(node: Node) -> WindowSettings:
    found = values.sound_fields(node, _READERS)
    values.require(node, "column", "every", "start")
    return WindowSettings(**found)
