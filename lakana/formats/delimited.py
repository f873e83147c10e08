"""CSV and TSV: read as text, matched by column name, then typed from all their rows."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from typing import TypeVar

import duckdb
from msgspec.structs import replace

from lakana.formats.evening import evened
from lakana.formats.files import FILE_NUMBER, File, Load, arguments
from lakana.formats.headers import distinct
from lakana.formats.kinds import Kind
from lakana.formats.layout import LONGEST_ROW, TOO_LONG, Layout, records
from lakana.formats.options import LoadOptions
from lakana.formats.rules import Refusal, decide
from lakana.formats.survey import Column, Found, survey
from lakana.sql.quoting import identifier, text, texts

T = TypeVar("T")
_TOTAL = r"(?i)^ *(grand |sub)?(totals?|sum|summe|gesamt):? *$"
_TALLY = f"""CASE WHEN empty THEN 'empty' WHEN c0 BETWEEN '!' AND 'A' THEN NULL
    WHEN regexp_matches(c0, '{_TOTAL}') THEN 'total' END"""
_WRONG = "error('A row is unlike the first ones.')"
_DECIMAL_COMMAS = "Numbers were read with a decimal comma. If they are text, give --decimal ."
_DATUM = re.compile(r"(?!(19|20)\d\d$)-?\d+([.,]\d+)?|\d{4}-\d\d-\d\d.*")
TOTALS = "Rows that look like totals were loaded like any other"
_TALLIES = {
    "empty": "Rows with no value at all were left out: {}.",
    "total": TOTALS + ": {}. Remove them if they are.",
}


def plan_delimited(
    connection: duckdb.DuckDBPyConnection,
    layouts: Sequence[Layout],
    options: LoadOptions,
    existing: Mapping[str, str],
    scratch: Path,
    guess: bool,
) -> Load:
    def plan(layouts: Sequence[Layout]) -> Load:
        return _plan(connection, layouts, options, existing, guess and layouts[0].parallel)

    return read_through(layouts, scratch, plan)


def read_through(
    layouts: Sequence[Layout], scratch: Path, read: Callable[[Sequence[Layout]], T]
) -> T:
    """What `read` makes of the files, or a refusal that names the first malformed line.

    DuckDB refuses some sound files: those with mixed line ends or lines of spaces, and on several
    threads those with very long quoted values.
    """
    given = [layout if layout.is_plain else evened(layout, scratch) for layout in layouts]
    with suppress(duckdb.InvalidInputException, duckdb.NotImplementedException):
        return read(given)
    even = [
        layout
        if layout.is_even and layout.may_have_blanks
        else evened(replace(layout, may_have_blanks=True), scratch)
        for layout in given
    ]
    with suppress(duckdb.InvalidInputException, duckdb.NotImplementedException):
        return read(even)
    for layout in even:
        _refuse_malformed(layout)
    try:
        return read([replace(layout, parallel=False) for layout in even])
    except duckdb.InvalidInputException as error:
        reason = f"cannot be read as CSV: {str(error).splitlines()[0]}. Save it again."
        raise layouts[0].file.refusal(TOO_LONG if "line size" in str(error) else reason) from None


def _plan(
    connection: duckdb.DuckDBPyConnection,
    layouts: Sequence[Layout],
    options: LoadOptions,
    existing: Mapping[str, str],
    guess: bool,
) -> Load:
    names = {name.lower(): name for layout in layouts[::-1] for name in names_of(layout)}
    order = list(dict.fromkeys(name.lower() for layout in layouts for name in names_of(layout)))
    columns = [Column.of(names[key], f"c{n}", options, existing) for n, key in enumerate(order)]
    rows = texts_of(layouts, order, options)
    seen = survey(connection, rows, columns, options, tally=_TALLY, guess=guess)
    if options.skip is None:
        _refuse_headerless(layouts[0], seen.found)

    commas = any(layout.delimiter == ";" for layout in layouts) and not any(
        Kind.DECIMAL in kinds and Kind.TEXT not in kinds for kinds in seen.found
    )
    if commas and not options.decimal and _has_decimal_commas(seen.found):
        if seen.unusual:  # only all the rows can rule out the other reading
            return _plan(connection, layouts, options, existing, False)
        load = _plan(connection, layouts, replace(options, decimal=","), existing, False)
        return replace(load, hints=(_DECIMAL_COMMAS, *load.hints))
    named = {name.lower() for layout in layouts for name in distinct(layout.header)}
    hints = [_TALLIES[mark].format(count) for mark, count in sorted(seen.tallies.items())]
    hints += _second_header(layouts[0], seen.found)
    chosen, casts, untyped = [], [], []
    for place, (column, kinds) in enumerate(zip(columns, seen.found, strict=True)):
        is_unnamed = column.name.lower() not in named and column.name.startswith("column")
        if is_unnamed and not kinds and not seen.unusual:
            continue
        typed = decide(column, column.value, kinds, options, commas=commas)
        if isinstance(typed, Refusal):
            raise typed.error(_located(layouts, column.name, typed.value), column.name)
        value = typed.sql
        if seen.unusual:
            casts.append(f"{value} AS t{place}")
            value = _verified(column.value, f"t{place}", typed.type, seen.unusual[place])
        chosen.append(f"{value} AS {identifier(column.name)}")
        hints += filter(None, [typed.hint])
        untyped += [] if kinds or column.existing else [column.name]
    chosen += [FILE_NUMBER] if layouts[0].file.number else []
    if seen.unusual:
        rows = (
            f"(SELECT *, {', '.join(casts)} FROM {rows} WHERE if({_TALLY} ISNULL, true, {_WRONG}))"
        )
    elif "empty" in seen.tallies:
        rows += " WHERE NOT empty"
    sql = f"SELECT {', '.join(chosen)} FROM {rows}"
    return Load(sql, tuple(hints), tuple(untyped), bool(seen.unusual))


def _has_decimal_commas(found: Sequence[Found]) -> bool:
    """Whether some number can only have one, and no number could be read in two ways."""
    numbers = [kinds for kinds in found if Kind.TEXT not in kinds]
    return not any(kinds.keys() & {Kind.POINT_THREE, Kind.GROUPED} for kinds in numbers) and any(
        "," in kinds[Kind.COMMA].example for kinds in numbers if Kind.COMMA in kinds
    )


def _verified(value: str, cast: str, type_: str, unusual: str) -> str:
    """A value that is spelled as its cast prints is surely whole, and that is the quickest test."""
    same = f"WHEN {cast}::VARCHAR = {value} THEN {cast}" if type_ != "VARCHAR" else ""
    return f"CASE {same} WHEN ({unusual}) IS NULL THEN {cast} ELSE {_WRONG} END"


def names_of(layout: Layout) -> list[str]:
    return distinct([name or f"column{n}" for n, name in enumerate(layout.header, 1)])


def _reading(layout: Layout, files: Sequence[File]) -> str:
    fields = ", ".join(f"f{position}: 'VARCHAR'" for position in range(len(layout.header)))
    line_end = r"new_line = '\n', " if layout.is_even else ""
    return f"""read_csv({arguments(files)}, auto_detect = false, header = true,
        skip = {layout.skip}, delim = {text(layout.delimiter)},
        quote = {text(layout.quote)}, escape = {text(layout.quote)},
        {line_end}columns = {{{fields}}}, allow_quoted_nulls = {layout.all_quoted},
        max_line_size = {LONGEST_ROW}, buffer_size = {LONGEST_ROW}, parallel = {layout.parallel})"""


def texts_of(layouts: Sequence[Layout], order: Sequence[str], options: LoadOptions) -> str:
    """A subquery of these columns' text as c0, c1 and so on, and of whether the row is `empty`."""

    def shared(layout: Layout) -> Layout:
        """One scan of many files saves half the time, but in it DuckDB lets an open quote pass."""
        return replace(layout, file=layouts[0].file, first_row=()) if layout.is_closed else layout

    alike = groupby(layouts, shared)
    scans = (_texts(layout, [each.file for each in run], order, options) for layout, run in alike)
    return f"({' UNION ALL '.join(scans)})"


def _texts(
    layout: Layout, files: Sequence[File], order: Sequence[str], options: LoadOptions
) -> str:
    fields = {name.lower(): f"f{position}" for position, name in enumerate(names_of(layout))}
    cells = [fields.get(name, "NULL::VARCHAR") for name in order]
    if layout.spaced:
        cells = [f"nullif(ltrim({cell}), '')" for cell in cells]
    if options.null:
        markers = texts(options.null)[1:-1]
        cells = [f"if({cell} IN ({markers}), NULL, {cell})" for cell in cells]
    chosen = ", ".join(f"{cell} AS c{position}" for position, cell in enumerate(cells))
    empty = f"coalesce({', '.join(fields.values())}) IS NULL"
    if files[0].number:
        chosen += f", {[file.number for file in files]}[file_index::BIGINT + 1] AS {FILE_NUMBER}"
    return f"SELECT {chosen}, {empty} AS empty FROM {_reading(layout, files)}"


def _refuse_headerless(layout: Layout, found: Sequence[Found]) -> None:
    """A first line that has numbers wherever the rows do is a row itself."""
    typed = [
        name
        for name, kinds in zip(layout.header, found, strict=False)
        if name and kinds and Kind.TEXT not in kinds and Kind.BOOLEAN not in kinds
    ]
    if typed and all(map(_DATUM.fullmatch, typed)):
        raise layout.file.refusal(
            f"{typed[0]!r} looks like a value, not a column's name. Add a header line, "
            f"or give --skip {layout.skip} if this is one.",
            layout.skip + 1,
        )


def _second_header(layout: Layout, found: Sequence[Found]) -> list[str]:
    """A hint, if the first row has the only words of several columns."""
    alone = [
        cell
        for cell, kinds in zip(layout.first_row, found, strict=False)
        if len(kinds) > 1 and (words := kinds.get(Kind.TEXT))
        if (words.count, words.example) == (1, cell)
    ]
    hint = (
        f"The first row of {layout.file.label} looks like a second header. If it has the "
        f"columns' names, give --skip {layout.skip + 1}. If it has units, remove it."
    )
    return [hint] if len(alone) > 1 else []


def _located(layouts: Sequence[Layout], name: str, value: str) -> str:
    """The file and line of a value."""
    for layout in layouts:
        positions = [n for n, each in enumerate(names_of(layout)) if each.lower() == name.lower()]
        with layout.file.text() as lines:
            for line, cells in records(lines, layout.delimiter, layout.quote, layout.skip):
                if any(cells[n : n + 1] == [value.strip()] for n in positions):
                    return f"{layout.file.label}:{line}"
    return layouts[0].file.label


def _refuse_malformed(layout: Layout) -> None:
    """DuckDB counts rows where users count lines, and does not always name the file."""
    file, width = layout.file, len(layout.header)
    with file.text() as lines:
        for number, cells in records(lines, layout.delimiter, layout.quote, layout.skip, file):
            if len(cells) < width or any(cells[width:]):
                raise file.refusal(
                    f"{layout.delimiter.join(cells)[:60]!r} has {len(cells)} values, but the "
                    f"header has {width}. Correct the line, with quotes around a value that has "
                    f"{layout.delimiter!r} in it. If the header is not line {layout.skip + 1} or "
                    "that is not the delimiter, give --skip or --delimiter.",
                    number,
                )
