"""A unit test's file: `unit_tests/NAMESPACE/TABLE/NAME.yaml`."""

import csv
import io
from datetime import UTC, datetime

from lakana import names
from lakana.compiler import schemas, variables
from lakana.project import document, text, values
from lakana.project.document import Node
from lakana.project.problems import Fault, Problem, Report
from lakana.records import Record
from lakana.results.runs import Outcome
from lakana.tables import grid


class Rows(Record, frozen=True):
    """A table's rows, as written: the cells of each by column, or a query."""

    line: int
    columns: dict[str, int]
    """Each one that is named, with the line where it first is."""
    cells: tuple[dict[str, Node], ...] = ()
    query: Node | None = None


class UnitTest(Record, frozen=True):
    given: dict[str, Rows] = {}
    expect: Rows | None = None
    existing: Rows | None = None
    now: datetime | None = None
    vars: dict[str, str] = {}
    window: tuple[datetime, datetime] | None = None
    checks: dict[str, tuple[Outcome, int]] = {}
    """By name, the outcome that each must have, and the line that says so."""
    description: str | None = None


def read(path: str, data: bytes) -> UnitTest:
    """Raises a `Fault` for the first problem."""
    problems: list[Problem] = []
    report = Report(path, problems)
    root = document.load(text.decode(data), "the test", report)
    found = values.fields(root, _KEYS, report)
    if problems:
        raise Fault(problems[0].line, problems[0].message)
    if "expect" not in found and not found.get("checks"):
        raise Fault(1, "The test expects nothing. Add expect, with [] for no rows, or checks.")
    return UnitTest(**found)


def schema() -> values.Shape:
    return schemas.document("A unit test", values.object_of(_KEYS))


_FORMS = 'Write rows as a list like [{id: 1}], as CSV text after "|", or as {query: ...}.'
_ROWS = {
    "anyOf": [
        {"type": "array", "items": {"type": "object"}},
        {"type": "string"},
        values.object_of({"query": values.prose}),
    ]
}


@values.shaped(_ROWS)
def _rows(node: Node) -> Rows:
    if isinstance(node.value, str):
        return _from_csv(node.value, node.line + ("\n" in node.value))
    if isinstance(node.value, list):
        cells = tuple(map(_row, values.items(node)))
        named = {name: row[name].line for row in reversed(cells) for name in row}
        first = {name: named[name] for row in cells for name in row}
        return Rows(node.line, first, cells)
    if (query := node.get("query")) and len(values.entries(node)) == 1:
        return Rows(node.line, {}, query=Node(values.prose(query), query.line, query.label))
    raise values.wrong(node, _FORMS)


def _row(node: Node) -> dict[str, Node]:
    if not isinstance(node.value, dict):
        raise values.wrong(node, _FORMS)
    _require_distinct(list(node.value), node.line)
    return node.value


def _from_csv(source: str, first_line: int) -> Rows:
    reader = csv.reader(io.StringIO(source), skipinitialspace=True, strict=True)
    try:
        records = [(first_line + reader.line_num - 1, record) for record in reader if record]
    except csv.Error as error:
        line = first_line + reader.line_num - 1
        raise Fault(line, f"This is not valid CSV ({error}). Check its quotes.") from None
    if not records:
        raise Fault(first_line, "The CSV has no header. Write [] for no rows.")
    header = [name.strip() for name in records[0][1]]
    _require_distinct(header, first_line)
    cells = []
    for line, record in records[1:]:
        if len(record) != len(header):
            counts = f"{names.counted(len(record), 'value')} and the header {len(header)}"
            raise Fault(line, f"The row has {counts}. Add quotes around text with a comma.")
        cells.append({n: Node(v or None, line, n) for n, v in zip(header, record, strict=True)})
    return Rows(first_line, dict.fromkeys(header, first_line), tuple(cells))


def _require_distinct(columns: list[str], line: int) -> None:
    if len(set(map(names.key, columns))) < len(columns):
        raise Fault(line, "A column is named twice. Keep one.")


@values.shaped(values.mapping_of(_ROWS))
def _given(node: Node) -> dict[str, Rows]:
    tables = values.entries(node)
    if len(set(map(names.key, tables))) < len(tables):
        raise Fault(node.line, "A table is given twice. Keep one.")
    return {name: _rows(entry) for name, entry in tables.items()}


@values.shaped(values.TEXT)
def _time(node: Node) -> datetime:
    try:
        return grid.parse_time(values.literal(node))
    except ValueError as error:
        raise values.wrong(node, str(error)) from None


@values.shaped(values.TEXT)
def _now(node: Node) -> datetime:
    now = _time(node)
    return now.replace(tzinfo=now.tzinfo or UTC).astimezone(UTC)


@values.shaped(values.object_of({"start": _time, "end": _time}) | {"required": ["start", "end"]})
def _window(node: Node) -> tuple[datetime, datetime]:
    if (bounds := values.entries(node)).keys() != {"start", "end"}:
        raise values.wrong(node, "Write it like {start: 2026-01-05, end: 2026-01-06}.")
    return _time(bounds["start"]), _time(bounds["end"])


@values.shaped(values.shape_of(variables.read_variables))
def _vars(node: Node) -> dict[str, str]:
    return {name: variables.as_given(entry) for name, entry in values.entries(node).items()}


_outcome = values.choice(Outcome)


@values.shaped(values.mapping_of(values.shape_of(_outcome)))
def _checks(node: Node) -> dict[str, tuple[Outcome, int]]:
    return {name: (_outcome(entry), entry.line) for name, entry in values.entries(node).items()}


_KEYS: dict[str, values.Reader] = {
    "description": values.prose,
    "given": _given,
    "expect": _rows,
    "existing": _rows,
    "now": _now,
    "vars": _vars,
    "window": _window,
    "checks": _checks,
}
