"""Finds every kind of value that each column holds, in one pass over all the rows.

The first rows are sorted into kinds in full. After that a cheap test passes over the values that
could not change the column's type, so the rest of a large file costs little more than reading it.
"""

import re
from collections.abc import Mapping, Sequence

import duckdb

from lakana.formats.kinds import Kind, all_tests, matches, plain_number
from lakana.formats.options import LoadOptions
from lakana.records import Record
from lakana.sql.quoting import text

INTEGERS = ("BIGINT", "INTEGER")
_FIRST_ROWS = 4096
_NUMBERS = (Kind.INTEGER, Kind.PLUS, Kind.DECIMAL, Kind.GROUPED, Kind.POINT_THREE)
_MEASURED = (*_NUMBERS, Kind.COMMA_THREE, Kind.EXPONENT, Kind.GIVEN_DIGITS)


class Column(Record, frozen=True):
    name: str
    value: str
    """SQL for its text in one row, or for a list of texts if it is `listed`."""
    listed: bool = False
    existing: str | None = None
    is_declared: bool = False
    """Whether the user gave its type, which then may not widen."""

    @staticmethod
    def of(name: str, value: str, options: LoadOptions, existing: Mapping[str, str]) -> "Column":
        key = name.lower()
        return Column(name, value, existing=existing.get(key), is_declared=key in options.types)

    @property
    def decimal(self) -> tuple[int, int] | None:
        """The digits that the existing column has room for before and after the point."""
        found = re.fullmatch(r"DECIMAL\((\d+), ?(\d+)\)", self.existing or "")
        return (int(found[1]) - int(found[2]), int(found[2])) if found else None


class Seen(Record, frozen=True):
    """The values of one kind. Past the first rows, only those that matter are counted."""

    count: int
    example: str
    whole: int
    scale: int
    fits_double: bool
    fits_bigint: bool
    fits_integer: bool
    timed: bool
    padded: bool
    least_scale: int
    zero_ended: str | None
    """Of the fractions that end in 0, one with the most decimals."""


Found = Mapping[Kind, Seen]


class Survey(Record, frozen=True):
    found: Sequence[Found]
    tallies: Mapping[str, int]
    unusual: Sequence[str] = ()
    """After a guess, SQL for each column that is NULL unless a value could change its type."""


def whole_digits(column: Column, found: Found) -> int:
    """An upper bound, with room to spare so that a growing id stays on the cheap path."""
    spare = min(9, column.decimal[0]) if column.decimal else 9
    return max([spare, *(seen.whole for seen in found.values())])


def scale(found: Found) -> int:
    return max((seen.scale for seen in found.values()), default=0)


def survey(
    connection: duckdb.DuckDBPyConnection,
    rows: str,
    columns: Sequence[Column],
    options: LoadOptions,
    *,
    tally: str = "NULL",
    guess: bool = False,
) -> Survey:
    """Also counts the rows by their value of `tally`, which is NULL for most.

    With `guess`, it stops after the first rows if they show every column's type.
    """
    tests = all_tests(options)

    def sort(source: str, values: Sequence[str], mark: str) -> list[dict[Kind, Seen]]:
        found: list[dict[Kind, Seen]] = [{} for _ in range(len(columns) + 1)]
        query = _sorting(source, values, columns, mark, tests, options)
        for position, kind, *seen in connection.sql(query).fetchall():
            if kind != Kind.BLANK:
                found[position][kind if position == len(columns) else Kind(kind)] = Seen(*seen)
        return found

    head = f"(FROM {rows} LIMIT {_FIRST_ROWS})"
    *found, marks = sort(head, [c.value for c in columns], f"['row', {tally}]")
    if "row" in marks and marks.pop("row").count == _FIRST_ROWS:  # type: ignore[call-overload]
        unusual = [_unusual(*pair, tests, options) for pair in zip(columns, found, strict=True)]
        if (
            guess
            and not marks
            and all(f or c.existing for c, f in zip(columns, found, strict=True))
        ):
            return Survey(found, {}, unusual)
        *later, marks = sort(rows, unusual, f"CASE WHEN {tally} IS NOT NULL THEN [{tally}] END")
        found = list(map(_merged, found, later))
    return Survey(found, {mark: seen.count for mark, seen in marks.items()})


def _sorting(
    rows: str,
    values: Sequence[str],
    columns: Sequence[Column],
    mark: str,
    tests: Mapping[Kind, str],
    options: LoadOptions,
) -> str:
    names = [f"v{position}" for position in range(len(values) + 1)]
    chosen = ", ".join(map("{} AS {}".format, [*values, mark], names))
    listed = [column.listed for column in columns]
    # Zeros at the end of a fraction do not count against a table's fixed number of decimals.
    fixed = [-1, *(n for n, column in enumerate(columns) if column.decimal)]
    whole = [-1, *(n for n, column in enumerate(columns) if column.existing in INTEGERS)]
    lists = (n if is_list else f"[{n}]" for n, is_list in zip(names, [*listed, True], strict=True))
    is_whole = values == [column.value for column in columns]
    wanted = "true" if is_whole else " OR ".join(f"{name} IS NOT NULL" for name in names)
    cases = " ".join(f"WHEN {test} THEN '{kind}'" for kind, test in tests.items())
    measured = ", ".join(map(text, _MEASURED))
    return rf"""
        WITH chosen AS (SELECT {chosen} FROM {rows}),
        lists AS (
            SELECT unnest(range({len(names)})) AS position, unnest([{", ".join(lists)}]) AS cells
            FROM chosen WHERE {wanted}),
        cells AS (SELECT position, unnest(cells) AS cell FROM lists),
        trimmed AS (SELECT position, cell, trim(cell) AS v FROM cells WHERE cell IS NOT NULL),
        sorted AS (
            SELECT *, CASE WHEN position = {len(values)} THEN v {cases} ELSE 'text' END AS kind
            FROM trimmed),
        numbers AS (
            SELECT *, if(kind IN ({measured}), {plain_number("v", options.decimal)}, '0') AS n,
                regexp_extract(n, '^[^eE]*') AS digits,
                split_part(digits, '.', 2) AS fraction,
                strlen(if(position IN {fixed} OR position IN {whole} AND rtrim(fraction, '0') = '',
                    rtrim(fraction, '0'), fraction)) AS decimals
            FROM sorted)
        SELECT position, kind, count(*), min((-decimals, v))[2],
            max(strlen(ltrim(split_part(digits, '.', 1), '+-0'))),
            max(decimals),
            bool_and(strlen(trim(replace(digits, '.', ''), '+-0')) <= 15 AND NOT strlen(
                split_part(digits, '.', 1)) > 16 OR n::DOUBLE::VARCHAR = n),
            bool_and(TRY_CAST(n AS BIGINT) IS NOT NULL),
            bool_and(TRY_CAST(n AS INTEGER) IS NOT NULL),
            bool_or(contains(v, ':')),
            bool_or(cell <> v),
            min(decimals),
            min(if(suffix(fraction, '0'), (-decimals, v), NULL))[2]
        FROM numbers GROUP BY ALL"""


def _unusual(column: Column, found: Found, tests: Mapping[Kind, str], options: LoadOptions) -> str:
    """The column without the values that are like those already found."""
    if Kind.TEXT in found or column.existing == "VARCHAR":
        return "NULL::VARCHAR[]" if column.listed else "NULL::VARCHAR"
    whole, usual = whole_digits(column, found), ["false"]
    if found.keys() & (set(_NUMBERS) - {Kind.PLUS}) and whole and not options.date_format:
        usual.append(f"TRY_CAST(v AS INTEGER)::VARCHAR = v AND strlen(v) <= {whole}")
    if Kind.INTEGER in found and not found[Kind.INTEGER].fits_integer:
        digits = min(whole, 15 if found[Kind.INTEGER].fits_double else 18)
        usual.append(f"TRY_CAST(v AS BIGINT)::VARCHAR = v AND strlen(v) <= {digits}")
    if Kind.DECIMAL in found and 0 < whole <= 38 and 0 < scale(found) <= 38:
        point = re.escape(options.decimal or ".")
        fits = matches(rf"-?(0|[1-9]\d{{0,{whole - 1}}}){point}\d{{1,{scale(found)}}}")
        exact = "strlen(v) <= 16 OR TRY_CAST(v AS DOUBLE)::VARCHAR = v"
        usual[1:1] = [f"{fits} AND ({exact})" if found[Kind.DECIMAL].fits_double else fits]
    for kind, seen in found.items():
        if kind not in _MEASURED:
            usual.append(tests[kind] + ("" if seen.timed else " AND NOT contains(v, ':')"))
    usual.append("v = ''")
    kept = "CASE " + " ".join(f"WHEN {test} THEN NULL" for test in usual) + " ELSE v END"
    if column.listed:
        return f"nullif(list_filter({column.value}, lambda v: {kept} IS NOT NULL), [])"
    # A string literal is matched as a whole, so that a `v` within one is left alone.
    return re.sub(r"('[^']*')|\bv\b", lambda token: token[1] or column.value, kept)


def _merged(first: dict[Kind, Seen], later: dict[Kind, Seen]) -> dict[Kind, Seen]:
    both = {
        kind: Seen(
            a.count + b.count,
            (b if b.scale > a.scale else a).example,
            max(a.whole, b.whole),
            max(a.scale, b.scale),
            a.fits_double and b.fits_double,
            a.fits_bigint and b.fits_bigint,
            a.fits_integer and b.fits_integer,
            a.timed or b.timed,
            a.padded or b.padded,
            min(a.least_scale, b.least_scale),
            (b.zero_ended or a.zero_ended) if b.scale > a.scale else (a.zero_ended or b.zero_ended),
        )
        for kind, a in first.items()
        if (b := later.get(kind))
    }
    return first | later | both
