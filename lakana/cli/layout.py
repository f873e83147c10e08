"""Lists as aligned columns and records as labelled lines, with values shown by their type.

rich draws them on a terminal. A pipe gets plain text, in which no name is ever broken, and does not
wait for rich to load.
"""

import os
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from enum import Enum
from itertools import accumulate
from typing import NamedTuple

from lakana import clock, durations
from lakana.cli import terminal

GAP = 2
_NARROWEST_NOTE = 28
_NARROWEST_COLUMN = 8
_SHORT_ID = 8
_MOST_CELLS_FOR_RICH = 2_000  # It is too slow for the summary of a large run.
_STATES = {
    "green": ("succeeded", "passed", "published", "delivered", "complete"),
    "red": ("failed", "errored", "not_published"),
    "yellow": ("warned", "kept", "upstream_failed", "cancelled", "retrying", "paused", "stopped"),
    "cyan": ("running", "queued"),
    "dim": ("pending", "skipped"),
}
COLOURS = {state: colour for colour, states in _STATES.items() for state in states}


class Cell(NamedTuple):
    text: str
    colour: str | None = None


class Amount(str):
    """Text that lines up on the right, like a number."""


def short(identifier: str | None) -> str | None:
    """Enough of a run's id, a version's id or a commit to name it."""
    return identifier and identifier[:_SHORT_ID]


def elapsed(start: datetime | None, end: datetime | None) -> Amount | None:
    if start is None or end is None:
        return None
    return Amount(durations.describe(max(0, (end - start).total_seconds())))


def ago(moment: datetime | None) -> Amount | None:
    if moment is None:
        return None
    return Amount(
        f"{durations.describe(max(1, round((clock.now() - moment).total_seconds())))} ago"
    )


def size(count: int | None) -> Amount | None:
    if count is None:
        return None
    for power, unit in ((4, "TB"), (3, "GB"), (2, "MB"), (1, "kB")):
        if count >= 1000**power:
            return Amount(f"{count / 1000**power:,.1f} {unit}")
    return Amount(f"{count} B")


def text(value: object) -> str:
    match value:
        case None:
            return ""
        case bool():
            return "yes" if value else "no"
        case int():
            return f"{value:,}"
        case datetime():
            return f"{value.astimezone(UTC):%Y-%m-%d %H:%M:%S}Z"
        case tuple() | list():
            return ", ".join(map(text, value))
        case _:
            return str(value)


def _cell(value: object) -> Cell:
    # Only a state is coloured, not a user's text that happens to spell one.
    return Cell(text(value), COLOURS.get(value.value) if isinstance(value, Enum) else None)


def table(
    header: Sequence[str] | None,
    rows: Iterable[Sequence[object]],
    *,
    empty: str = "",
    note: bool = False,
    indent: int = 0,
) -> None:
    """Print rows in columns, or the sentence `empty`. Columns with no value are left out.

    With `note`, the last column is prose, which wraps.
    """
    body = list(rows)
    if not body:
        if empty:
            terminal.say(empty, indent=indent)
        return
    columns = list(zip(*body, strict=True))
    used = [at for at, column in enumerate(columns) if any(map(text, column))]
    right = [any(type(value) in (int, Amount) for value in columns[at]) for at in used]
    heading = [[Cell(header[at], "dim") for at in used]] if header else []
    cells = [[_cell(row[at]) for at in used] for row in body]
    note = note and len(columns) - 1 in used
    draw([*heading, *cells], right, note=note, indent=indent, headed=bool(header))


def fields(pairs: Iterable[tuple[str, object]]) -> None:
    """Print a label and its value on each line, leaving out those with no value."""
    rows = [(Cell(label, "dim"), _cell(value)) for label, value in pairs if value not in (None, ())]
    # Not with rich, which would break a long path that someone wants to copy.
    _write(_plain(rows, [False], terminal.columns(), headed=False))


def draw(
    rows: Sequence[Sequence[Cell]],
    right: Sequence[bool],
    *,
    note: bool = False,
    indent: int = 0,
    headed: bool = False,
) -> None:
    """Print cells in columns that fit the screen. Nothing is cut off."""
    count = len(right) - note
    if terminal.is_terminal() and len(rows) * len(right) <= _MOST_CELLS_FOR_RICH:
        lines = _with_rich(rows, right[:count], terminal.columns() - indent)
    else:
        lines = _plain(rows, right[:count], terminal.columns() - indent, headed)
    _write(lines, indent)


def _write(lines: Iterable[str], indent: int = 0) -> None:
    terminal.write("".join(f"{' ' * indent}{line}".rstrip() + "\n" for line in lines))


def _with_rich(rows: Sequence[Sequence[Cell]], right: Sequence[bool], room: int) -> Iterable[str]:
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    columns = (Column(justify="right" if each else "left", overflow="fold") for each in right)
    grid = Table.grid(*columns, padding=(0, GAP))
    if rows and len(rows[0]) > len(right):
        grid.add_column(overflow="fold")
    for row in rows:
        shown = [terminal.clean(cell.text) for cell in row[: len(right)]]
        shown += ["\n".join(terminal.lines(cell.text)) for cell in row[len(right) :]]
        grid.add_row(*(Text(s, cell.colour or "") for s, cell in zip(shown, row, strict=True)))
    console = Console(width=room, color_system=None if os.environ.get("NO_COLOR") else "auto")
    with console.capture() as drawn:
        console.print(grid)
    return drawn.get().splitlines()


def _plain(
    rows: Sequence[Sequence[Cell]], right: Sequence[bool], room: int, headed: bool
) -> Iterator[str]:
    """After a cell that is too wide, the row goes on in the next line. A note, which is any cell
    past `right`, wraps beside the row or, if there is no room, below it."""
    cells = [[terminal.clean(cell.text) for cell in row[: len(right)]] for row in rows]
    notes = ["".join(cell.text for cell in row[len(right) :]) for row in rows]
    widths = [min(room, max(map(terminal.width, column))) for column in zip(*cells, strict=True)]
    while sum(widths) + GAP * (len(widths) - 1) > room and max(widths) > _NARROWEST_COLUMN:
        widths[widths.index(max(widths))] -= 1
    starts = [0, *accumulate(width + GAP for width in widths)]
    longest = max(map(terminal.width, notes[headed:]), default=0)
    beside = room - starts[-1] >= min(longest, _NARROWEST_NOTE)
    margin = starts[-1] if beside else GAP
    for number, (row, note) in enumerate(zip(cells, notes, strict=True)):
        lines = [""]
        for at, cell in enumerate(row):
            filling = " " * (widths[at] - terminal.width(cell))
            shown = terminal.paint(cell, rows[number][at].colour)
            lines[-1] += (filling + shown if right[at] else shown + filling) + " " * GAP
            if terminal.width(cell) > widths[at]:
                lines.append(" " * starts[at + 1])
        if note and (beside or number >= headed):
            colour = rows[number][-1].colour
            wrapped = [terminal.paint(line, colour) for line in terminal.wrap(note, room - margin)]
            if beside:
                lines[-1] += wrapped.pop(0)
            lines += [" " * margin + more for more in wrapped]
        yield from (line for at, line in enumerate(lines) if line.strip() or not at)
