"""`$name` in a query: finding it by tokens, and putting a typed constant in its place."""

from bisect import bisect_left
from collections.abc import Iterable, Mapping
from datetime import UTC, date, datetime
from decimal import Decimal

from lakana.sql import quoting
from lakana.sql.query import Parameter, Query
from lakana.sql.tokens import Tokens

Value = bool | int | float | Decimal | str | date
_COMPARISONS = frozenset({"<", "<=", ">", ">="})
_BIND_TIGHTER = frozenset({"::", ".", "[", "||", "at", "collate"})


def found_in(tokens: Tokens) -> tuple[Parameter, ...]:
    """Each `$name`. One in a string, a quoted name or a comment is no token, so it is left out."""
    return tuple(
        Parameter(tokens.word(index + 1), tokens.span(index, index + 1))
        for index, word in enumerate(tokens.words)
        if word == "$" and tokens.word(index + 1).isidentifier()
    )


def constant(value: Value) -> str:
    """SQL for the value, in its own type and in a form by which scans skip files."""
    match value:
        case bool() | int():
            return str(value).lower()
        case Decimal():
            return f"{value:f}"
        case float():
            return f"CAST('{value!r}' AS DOUBLE)"
        case datetime():
            return f"CAST('{value.isoformat(' ')}' AS TIMESTAMP{'TZ' if value.tzinfo else ''})"
        case date():
            return f"CAST('{value}' AS DATE)"
    return quoting.text(value)


def filled(text: str, found: Iterable[Parameter], constants: Mapping[str, str]) -> str:
    """The text with SQL in place of each parameter that has some. It must be parsed again."""
    edits = ((each.span, f"({constants[each.name]})") for each in found if each.name in constants)
    return Query(text).spliced(edits)


def with_constants(tokens: Tokens, values: Mapping[str, Value]) -> str:
    """The text with these values in place.

    A moment that is only compared with something is written as a TIMESTAMP, which means the same
    since queries run in UTC. Against a TIMESTAMPTZ, DuckDB would convert every row of a TIMESTAMP
    or DATE column and skip no row group.
    """
    edits = []
    for each in (found for found in found_in(tokens) if found.name in values):
        value, index = values[each.name], bisect_left(tokens.starts, each.span.start)
        before, after = tokens.word(index - 1), tokens.word(index + 2)
        is_compared = (before in _COMPARISONS and after not in _BIND_TIGHTER) or (
            after in _COMPARISONS and before in ("where", "on", "and", "or", "(")
        )
        if isinstance(value, datetime) and value.tzinfo and is_compared:
            value = value.astimezone(UTC).replace(tzinfo=None)
        edits.append((each.span, f"({constant(value)})"))
    return Query(tokens.text).spliced(edits)
