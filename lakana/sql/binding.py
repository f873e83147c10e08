"""A caller's parameters: each `$name`, `$1` or `?` of a query becomes one typed constant.

The parser's gate then sees the whole query, and scans skip files by the values.
"""

import re
from collections.abc import Mapping, Sequence
from datetime import date, time, timedelta
from decimal import Decimal
from typing import Any, NamedTuple
from uuid import UUID

from lakana import names
from lakana.errors import ValidationError
from lakana.sql import parameters, quoting
from lakana.sql.query import Parameter, Query, Span
from lakana.sql.tokens import Tokens, fold

Values = Mapping[str, Any] | Sequence[Any]
_DIGITS, _DEEPEST = 38, 32
LOOSE = "/*text*/"
"""Before a text that another type might round. The reader finds out which type it meets."""
_FRACTION = r"[-+]?(?=\.?\d)[\d_]*+(?:\.[\d_]++(?:[eE][-+]?\d{1,3})?|\.?[eE]-\d{1,3})"
_MOMENT = r"\d++[-/ ]\d\d?[-/ ]\d\d?(?:T|\s++)(?=[0:.]*+[1-9])\d\d?:[^']*+"
_ROUNDABLE = re.compile(rf"'\s*+(?:({_FRACTION})\s*+|{_MOMENT})'", re.ASCII)


class Loose(NamedTuple):
    span: Span
    text: str


def places(tokens: Tokens) -> list[Parameter]:
    """Each parameter. The name of the nth `?` is n."""
    marks = [index for index, word in enumerate(tokens.words) if word == "?"]
    written = [
        Parameter(name, tokens.span(index, index + 1))
        for index, word in enumerate(tokens.words)
        if word == "$" and ((name := tokens.word(index + 1)).isidentifier() or name.isdecimal())
    ]
    if marks and written:
        raise tokens.refusal(marks[0], "The SQL has both ? and $ parameters. Use one kind.")
    return written or [Parameter(str(n), tokens.span(i, i)) for n, i in enumerate(marks, start=1)]


def bound(text: str, values: Values | None) -> str:
    """The text with these values, by name or by position, in place of its parameters."""
    if values is None:
        return text
    if isinstance(values, str | bytes) or not isinstance(values, Mapping | Sequence):
        raise ValidationError("The parameters must be a list, or a dict by name. Give one.")
    named = values.items() if isinstance(values, Mapping) else enumerate(values, start=1)
    return filled(text, [(str(name), constant(value)) for name, value in named])


def filled(text: str, constants: Sequence[tuple[str, str]]) -> str:
    """The same for values that are SQL already. Each needs a parameter, and each parameter one."""
    tokens, given = Tokens(text), dict[str, str]()
    found = places(tokens)
    wanted = {each.name for each in found}
    for name, sql in constants:
        if fold(name) not in wanted:
            raise ValidationError(
                f"The SQL has no parameter ${name[:80]}.{names.suggestion(name, wanted)} "
                "Use its value, or leave it out."
            )
        if fold(name) in given:
            raise ValidationError(f"The parameter ${name[:80]} has two values. Give one.")
        given[fold(name)] = sql
    for each in found:
        if each.name not in given:
            raise ValidationError(f"The parameter ${each.name[:80]} has no value. Give it one.")
    cast_ends = {end for index, end in enumerate(tokens.ends) if tokens.word(index + 1) == "::"}

    def placed(each: Parameter) -> str:
        sql = given[each.name]
        if _ROUNDABLE.fullmatch(sql) and each.span.end not in cast_ends:
            sql = LOOSE + sql
        # A list gets no brackets around it, so that `IN $list` asks for its items.
        return sql if sql[0] == "[" else f"({sql})"

    return Query(tokens.text).spliced((each.span, placed(each)) for each in found)


def loose(text: str) -> list[Loose]:
    """The strings that `filled` has marked."""
    tokens = Tokens(text)
    return [
        Loose(Span(start, end), text[start + 1 : end - 1])
        for start, end in zip(tokens.starts, tokens.ends, strict=True)
        if text.endswith(LOOSE, 0, start) and _ROUNDABLE.fullmatch(text, start, end)
    ]


def exact(text: str) -> str:
    """SQL for the number or the time that such a string has."""
    found = _ROUNDABLE.fullmatch(quoting.text(text))
    if not (found and found[1]):
        return cast(text, "TIMESTAMP")
    try:
        return _decimal(Decimal(found[1].replace("_", "")))
    except ValidationError:
        return cast(text, "DOUBLE")


def constant(value: object, depth: int = 0) -> str:
    """SQL for a Python value. A number is cast, or after ORDER BY it would mean a column."""
    match value:
        case None:
            return "NULL"
        case bool() | float() | str() | date():
            return parameters.constant(float(value) if isinstance(value, float) else value)
        case int() if (size := value.bit_length()) < 128:
            kind = "INTEGER" if size < 32 else "BIGINT" if size < 64 else "HUGEINT"
            return cast(f"{value:d}", kind)
        case int() | Decimal():
            return _decimal(Decimal(value))
        case time():
            return cast(value.isoformat(), "TIME WITH TIME ZONE" if value.tzinfo else "TIME")
        case timedelta():
            micros = value.seconds * 10**6 + value.microseconds
            return cast(f"{value.days} days {micros} microseconds", "INTERVAL")
        case UUID():
            return cast(str(value), "UUID")
        case bytes() | bytearray() | memoryview():
            return f"unhex('{value.hex()}')"
        case list() | tuple() if depth < _DEEPEST:
            return f"[{', '.join(constant(item, depth + 1) for item in value)}]"
    raise ValidationError(
        f"A parameter cannot be this {type(value).__name__}. Give text, a number, a date or time, "
        "bytes, null, or a list of those."
    )


def cast(text: str, kind: str) -> str:
    return f"CAST({quoting.text(text)} AS {kind})"


def _decimal(value: Decimal) -> str:
    _, digits, exponent = value.as_tuple()
    if not isinstance(exponent, int):  # NaN or infinity
        return cast(str(value), "DOUBLE")
    scale = max(-exponent, 0)
    precision = max(len(digits) + exponent, 0) + scale
    if precision > _DIGITS:
        raise ValidationError(
            f"A parameter has over {_DIGITS} digits. Round it, or give it as a float."
        )
    return cast(f"{value:f}", f"DECIMAL({precision}, {scale})")
