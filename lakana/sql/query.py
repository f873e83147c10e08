"""A parsed query: its text as written, and the places in it that Lakana must know about."""

from collections.abc import Iterable
from enum import StrEnum

from lakana.errors import TooLarge, ValidationError
from lakana.records import Stored

RESERVED_NAMESPACES = frozenset({"system", "temp", "memory", "information_schema", "pg_catalog"})
"""DuckDB's own catalogs and schemas. Lakana's namespaces of these names are spliced aside."""


class Span(Stored, frozen=True, array_like=True):
    """`text[start:end]` of a query, in characters."""

    start: int
    end: int


class Comparison(Stored, frozen=True):
    """`column operator value`, with an operator of `= < <= > >=`, or `IN` with several values.

    Each value is a constant SQL expression.
    """

    column: str
    operator: str
    values: tuple[str, ...]
    or_unordered: bool = False
    """NULL and minus infinity meet it too."""


class TimeTravel(Stored, frozen=True):
    """`AT (VERSION => value)` or `AT (TIMESTAMP => value)`; the value is constant SQL."""

    unit: str
    value: str
    span: Span


class TableUse(Stored, frozen=True):
    """One mention of a table that is not a CTE. The name is unquoted and joined by dots."""

    name: str
    span: Span
    at: TimeTravel | None = None
    filters: tuple[Comparison, ...] = ()
    """If the table has the column, a row that fails one of these cannot affect the result."""
    aliased: bool = False
    """Whether a replacement must come with no alias: it has one, or none may stand there."""


class FileUse(Stored, frozen=True):
    """A path or glob given to a file function. The span is that of its string literal."""

    path: str
    span: Span


class CheckRowsUse(Stored, frozen=True):
    """`check_rows('RUN', 'CHECK')`. The span is that of the whole call, without its alias."""

    run: str
    check: str
    span: Span
    aliased: bool = False


class Parameter(Stored, frozen=True):
    """`$name`, with the name folded. It is filled in before the query runs."""

    name: str
    span: Span


class Form(StrEnum):
    SELECT = "select"
    """Anything that can stand in brackets as a subquery, DESCRIBE and SUMMARIZE included."""
    EXPLAIN = "explain"
    SHOW_TABLES = "show_tables"


class Query(Stored, frozen=True):
    text: str
    """One statement, with no closing semicolon. It may end in a comment."""
    first_line: int = 1
    """The line of its file on which the text begins."""
    form: Form = Form.SELECT
    tables: tuple[TableUse, ...] = ()
    files: tuple[FileUse, ...] = ()
    check_rows: tuple[CheckRowsUse, ...] = ()
    reserved: tuple[Span, ...] = ()
    """Each first part, quotes included, of a table's name (also as the qualifier of a column)
    that is one of `RESERVED_NAMESPACES`."""
    volatile: bool = False
    """Whether it reads the clock, randomness or a sample, so that two runs may differ."""
    parameters: tuple[Parameter, ...] = ()

    def line_of(self, offset: int) -> int:
        return self.first_line + self.text.count("\n", 0, offset)

    def spliced(self, edits: Iterable[tuple[Span, str]]) -> str:
        """The text with each span replaced. An edit inside an earlier one is dropped."""
        pieces, done = [], 0
        for span, replacement in sorted(edits, key=lambda edit: (edit[0].start, -edit[0].end)):
            if span.start >= done:
                pieces += [self.text[done : span.start], replacement]
                done = span.end
        return "".join(pieces) + self.text[done:]


class Expression(Stored, frozen=True):
    """One scalar expression, safe inside `quoting.subquery`."""

    text: str
    columns: tuple[str, ...] = ()
    """The first part of each column name that it mentions, once each."""
    volatile: bool = False


class QueryRefused(ValidationError):
    """The message has the cause and the next step. The caller adds the file and `line`."""

    def __init__(self, message: str, line: int = 1) -> None:
        super().__init__(message)
        self.line = line


class QueryTooLarge(QueryRefused, TooLarge):
    """The text is longer than the limit."""
