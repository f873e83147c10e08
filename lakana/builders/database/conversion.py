"""The columns that a database sent, in their own types. A value that would change is refused."""

from collections.abc import Sequence

from lakana.builders.database import source
from lakana.builders.database.source import MEASURED, UNTYPED, Column
from lakana.engines.duck import Session
from lakana.sql import quoting
from lakana.tables import schema
from lakana.tables.schema import Schema

_TIMES = ("DATE", "TIMESTAMP", "TIMESTAMPTZ")


def selected(columns: Sequence[Column]) -> str:
    """What to put between SELECT and FROM."""
    chosen = []
    for column in columns:
        name = quoting.identifier(column.name)
        value = _value(column, "item" if column.is_list else name)
        value = f"list_transform({name}, lambda item: {value})" if column.is_list else value
        chosen.append(f"{value} AS {name}")
    return ", ".join(chosen)


def _value(column: Column, given: str) -> str:
    kind = column.type
    if kind == UNTYPED:
        return "NULL"
    if not column.is_text:
        if kind not in _TIMES:
            return f"{given}::{kind}"
        # PostgreSQL's driver turns infinity into a time before any that the database has.
        return f"if({given} < {kind} '4715-01-01 (BC)', {_error(column, 'infinity')}, {given})"
    value = f"TRY_CAST({given} AS {kind})"
    if kind == "TIMESTAMP":
        value = f"(TRY_CAST({given} AS TIMESTAMPTZ) AT TIME ZONE 'UTC')"
    fits = f"{value} NOTNULL"
    if kind == "DATE":
        fits = f"{value} = TRY_CAST({given} AS TIMESTAMP)"
    elif kind.startswith("TIME"):
        fits += rf" AND NOT regexp_matches({given}, '\.\d{{6}}0*[1-9]')"
    fault = _error(column, f"a value that is no {kind}")
    return f"CASE WHEN {fits} THEN {value} WHEN {given} NOTNULL THEN {fault} END"


def _error(column: Column, held: str) -> str:
    return f"error({quoting.text(str(source.unfit(column.name, held)))})"


def measured(session: Session, rows: str, column: Column, stored: Schema | None) -> str:
    """The decimal type that holds all of a column's values: the table's own, if that does."""
    if column.type != MEASURED:
        return column.type
    name = quoting.identifier(column.name)
    ((whole, scale, needed, is_plain),) = session.rows(
        "SELECT coalesce(max(strlen(ltrim(split_part(v, '.', 1), '-0'))), 0), "
        "coalesce(max(strlen(split_part(v, '.', 2))), 0), "
        "coalesce(max(strlen(rtrim(split_part(v, '.', 2), '0'))), 0), "
        r"coalesce(bool_and(regexp_full_match(v, '-?\d+(\.\d+)?')), true) "
        f"FROM (SELECT {f'unnest({name})' if column.is_list else name} AS v FROM ({rows}))"
    )
    if not is_plain:
        raise source.unfit(column.name, "a value that is no plain number, such as NaN")
    if whole + needed > 38:
        raise source.unfit(column.name, "numbers that need over 38 digits")
    kind = field.type if stored and (field := stored.find(column.name)) else None
    if isinstance(kind, schema.ListType):
        kind = kind.element
    if room := kind and schema.decimal_parts(kind):
        whole, scale = max(whole, room[0] - room[1]), max(needed, room[1])
        return f"DECIMAL({min(38, whole + scale)},{scale})"
    scale = scale if whole + scale <= 38 else needed
    return f"DECIMAL({18 if max(whole, 9) + scale <= 18 else 38},{scale})"
