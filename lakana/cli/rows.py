"""Sends a query's rows where the options say: to a file, down a pipe, or to the screen."""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from lakana import names
from lakana.cli import layout, terminal
from lakana.cli.invocation import Invocation
from lakana.cli.layout import Cell

if TYPE_CHECKING:
    import pyarrow as pa

    from lakana.formats.previews import Preview

SHOWN = 50
_WIDEST_CELL = 72
_PLAN_COLUMNS = ["explain_key", "explain_value"]
_Cells = Sequence[str | None]


class Destination:
    """The options for rows. Those that clash are refused before any query runs."""

    def __init__(
        self,
        call: Invocation,
        out: str | None,
        format: str | None,
        spreadsheet: bool,
        max_rows: int | None,
        flag: str = "--max-rows, or use --out",
    ) -> None:
        """`flag` is what gives more rows."""
        if out == "-":
            out, format = None, format or ("json" if call.wants_json else "csv")
        if out is not None:
            from lakana.formats.export import format_of

            format = format or format_of(out)
            if format is None:
                call.fail(f"The name {out} suggests no format. Add --format csv, json or parquet.")
        elif call.wants_json:
            if format not in (None, "json"):
                call.fail(
                    f"--output json and --format {format} both claim standard output. "
                    "Add --out FILE, or leave one out."
                )
            format = "json"
        elif format == "parquet" and sys.stdout.isatty():
            call.fail("A terminal cannot show Parquet. Add --out FILE.")
        if spreadsheet and format != "csv":
            call.fail("--spreadsheet is for CSV. Add --format csv, or --out FILE.csv.")
        self.call, self.out, self.format = call, out, format
        self.spreadsheet, self.max_rows, self.flag = spreadsheet, max_rows, flag

    def send(
        self,
        read: Callable[[int | None], "pa.RecordBatchReader"],
        preview: Callable[[int], "Preview"] | None = None,
    ) -> None:
        """`read` starts the query, given the most rows wanted. `preview` serves a screen sooner."""
        if self.format is None:
            most = SHOWN if self.max_rows is None else min(self.max_rows, sys.maxsize - 1)
            _show(preview(most) if preview else _previewed(read(most + 1), most), self.flag)
            return
        from lakana.formats.export import export

        reader = read(self.max_rows)
        if self.out is not None:
            count = self._save(reader, self.out, self.format)
            self.call.tell(
                {"path": self.out, "format": self.format, "rows_written": count},
                f"Wrote {names.counted(count, 'row')} to {self.out}.",
            )
        elif self.call.wants_json or sys.stdout.isatty():
            self._send_when_whole(reader, self.format)
        else:
            export(reader, sys.stdout.buffer, self.format, spreadsheet=self.spreadsheet)

    def _save(self, reader: "pa.RecordBatchReader", out: str, format: str) -> int:
        """An object is uploaded once it is whole, with this machine's credentials."""
        from lakana import storage
        from lakana.formats.export import export
        from lakana.storage.scratch import Scratch

        if not storage.is_remote(out):
            return export(reader, Path(out), format, spreadsheet=self.spreadsheet)
        with Scratch() as folder:
            count = export(reader, folder / "rows", format, spreadsheet=self.spreadsheet)
            storage.at(out).put({out: folder / "rows"})
        return count

    def _send_when_whole(self, reader: "pa.RecordBatchReader", format: str) -> None:
        """A query that fails late must not leave half a JSON document before its error."""
        import shutil
        import tempfile

        from lakana.formats.export import export

        with tempfile.TemporaryFile() as held:
            export(reader, held, format, spreadsheet=self.spreadsheet)
            held.seek(0)
            self.call.shared.answered = True
            if sys.stdout.isatty():
                for line in held:
                    terminal.write(terminal.clean(line.decode().removesuffix("\n")) + "\n")
            else:
                shutil.copyfileobj(held, sys.stdout.buffer)


def _previewed(reader: "pa.RecordBatchReader", most: int) -> "Preview":
    from lakana.formats.export import preview

    # A query is counted as read only when its reader is exhausted.
    return preview(reader.read_all().to_reader(), most)


def _show(first: "Preview", flag: str) -> None:
    if first.header == _PLAN_COLUMNS:
        terminal.verbatim("\n".join(plan or "" for _, plan in first.rows))
        return
    _draw(first.header, first.rows, first.is_numeric)
    count = names.counted(len(first.rows), "row")
    if first.has_more:
        terminal.say(f"The first {count}; there are more. Raise {flag}.")
    else:
        terminal.say(f"({count})", colour="dim")


def _draw(header: Sequence[str], rows: Sequence[_Cells], right: Sequence[bool]) -> None:
    """Columns that do not fit side by side go on in further blocks, with the rows numbered."""
    room = terminal.columns()
    widest = room if len(header) == 1 else max(min(_WIDEST_CELL, room - 4), room // 2)
    columns = [
        (_column(name, [row[at] for row in rows], widest), right[at])
        for at, name in enumerate(header)
    ]
    blocks = [columns]
    if _span(columns) > room:
        numbers = _column("#", [str(at + 1) for at in range(len(rows))], widest), True
        blocks = [[numbers]]
        for column in columns:
            if _span([*blocks[-1], column]) > room:
                blocks.append([numbers])
            blocks[-1].append(column)
    for block in blocks:
        if block is not blocks[0]:
            terminal.say()
        cells, sides = zip(*block, strict=True)
        layout.draw(list(zip(*cells, strict=True)), sides)


def _span(columns: Sequence[tuple[list[Cell], bool]]) -> int:
    return sum(len(rule.text) + layout.GAP for (_, rule, *_), _ in columns) - layout.GAP


def _column(name: str, values: _Cells, widest: int) -> list[Cell]:
    """Its heading, a rule of its whole width, and its values."""
    heading = Cell(terminal.shorten(name, widest), "bold")
    cells = [
        Cell("NULL", "dim") if v is None else Cell(terminal.shorten(v, widest)) for v in values
    ]
    width = max(terminal.width(cell.text) for cell in [heading, *cells])
    return [heading, Cell("-" * width, "dim"), *cells]
