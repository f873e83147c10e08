"""A unit test's rows as SQL, in the types of their table. No value is rounded or cut to fit."""

import functools
import re
from collections.abc import Mapping
from decimal import Decimal, InvalidOperation

from lakana import names
from lakana.compiler import variables
from lakana.engines.duck import Session
from lakana.errors import QueryFailed
from lakana.project import values
from lakana.project.document import Node
from lakana.project.problems import Fault
from lakana.records import Record
from lakana.sql import constants, quoting
from lakana.trials.definitions import Rows

_EXACT = re.compile(r"U?(?:TINY|SMALL|BIG|HUGE)INT|U?INTEGER|DECIMAL\(\d+,\s*(\d+)\)")
_TIME_OF_DAY = re.compile(r"[T ][0:.]*[1-9]")


class Shape(Record, frozen=True):
    """What is known of a table's columns."""

    table: str
    types: Mapping[str, str | None]
    """By column, DuckDB's type. With None, the values show it."""
    is_complete: bool = True

    def with_columns(self, named: Mapping[str, int]) -> dict[str, str | None]:
        """Its columns and these, which come with their lines, where it may have more."""
        found, known = dict(self.types), set(map(names.key, self.types))
        for name, line in named.items():
            if names.key(name) not in known and self.is_complete:
                hint = names.suggestion(name, self.types)
                raise Fault(line, f"{self.table} has no column {name!r}.{hint} Correct the name.")
            if names.key(name) not in known:
                found[name] = None
                known.add(names.key(name))
        return found


def of_cells(rows: Rows, columns: Mapping[str, str | None], *, is_expected: bool = False) -> str:
    """An expected number that is finer than its column widens it, and so matches nothing."""
    if not columns:
        raise Fault(rows.line, "These columns are not known. Name them in a row or a CSV header.")
    named = [name for name in columns if names.key(name) in set(map(names.key, rows.columns))]
    cells = [{names.key(name): cell for name, cell in row.items()} for row in rows.cells]
    by_column = [
        _column([row.get(names.key(name)) for row in cells], columns[name], is_expected)
        for name in named
    ]
    records = [f"({', '.join(row)})" for row in zip(["0"] * len(cells), *by_column, strict=True)]
    source = f"(VALUES {', '.join(records)}) t({quoting.identifiers(['.', *named])})"
    given = named if records else []
    return f"SELECT {_selected(columns, given, {})} FROM {source if records else 'range(0)'}"


def of_query(session: Session, sql: str, line: int, shape: Shape, *, is_expected: bool) -> str:
    """The session must be using the query's plan."""
    columns, kinds = session.describe(sql)
    own = {names.key(name): str(kind) for name, kind in zip(columns, kinds, strict=True)}
    wanted = shape.with_columns(dict.fromkeys(columns, line))
    given = [name for name in wanted if names.key(name) in own]
    casts = {
        name: kind for name in given if (kind := wanted[name]) not in (None, own[names.key(name)])
    }
    for name, kind in list(casts.items()):
        column = quoting.identifier(name)
        test = f"TRY_CAST({column} AS {kind}) IS NULL AND {column} IS NOT NULL"
        if own[names.key(name)] != "VARCHAR" and (_EXACT.fullmatch(kind or "") or kind == "DATE"):
            test = f"TRY_CAST({column} AS {kind}) IS DISTINCT FROM {column}"
        unfit = f"SELECT {column}::VARCHAR FROM {quoting.subquery(sql)} WHERE {test} LIMIT 1"
        for (value,) in session.rows(unfit):
            if not is_expected or own[names.key(name)] == "VARCHAR":
                raise _unfit(Node(value, line, name), kind or "")
            casts[name] = re.sub(r"^DECIMAL\(\d+", "DECIMAL(38", own[names.key(name)])
    chosen = {name: wanted[name] for name in given} if is_expected else wanted
    return f"SELECT {_selected(chosen, given, casts)} FROM {quoting.subquery(sql)}"


def _selected(
    columns: Mapping[str, str | None], given: list[str], casts: Mapping[str, str | None]
) -> str:
    def value(name: str) -> str:
        if name not in given:
            return f"CAST(NULL AS {columns[name] or 'VARCHAR'})"
        column = quoting.identifier(name)
        return f"CAST({column} AS {casts[name]})" if name in casts else column

    return ", ".join(f"{value(name)} AS {quoting.identifier(name)}" for name in columns)


def _column(cells: list[Node | None], kind: str | None, is_expected: bool) -> list[str]:
    if is_expected and kind and _EXACT.fullmatch(kind):
        texts = [cell.value for cell in cells if cell and isinstance(cell.value, str)]
        if finer := [text for text in texts if _is_finer(text, kind)]:
            kind = f"DECIMAL(38,{min(max(len(text.partition('.')[2]) for text in finer), 30)})"
    return [_cell(cell, kind) for cell in cells]


def _cell(node: Node | None, kind: str | None) -> str:
    if node is None or node.value is None:
        return f"NULL::{kind}" if kind else "NULL"
    if kind is None:
        return _untyped(node)
    if not isinstance(node.value, str):
        sql = f"to_json({_untyped(node)})" if kind in ("VARCHAR", "JSON") else _untyped(node)
    elif kind == "VARCHAR":
        return quoting.text(node.value)
    elif _is_finer(node.value, kind):
        raise _unfit(node, kind)
    else:
        sql = quoting.text(node.value)
    is_plain = kind in ("INTEGER", "BIGINT", "DOUBLE") and re.fullmatch(r"'-?[0-9]{1,9}'", sql)
    if not is_plain and not _can_cast(sql, kind):
        raise _unfit(node, kind)
    return f"{sql}::{kind}"


def _untyped(node: Node) -> str:
    if isinstance(node.value, dict):
        fields = (f"{quoting.text(name)}: {_untyped(each)}" for name, each in node.value.items())
        return f"{{{', '.join(fields)}}}"
    if isinstance(node.value, list):
        return f"[{', '.join(map(_untyped, node.value))}]"
    return variables.of_node(node).sql


def _is_finer(text: str, kind: str) -> bool:
    """Whether a cast would drop its last digits, or its time of day."""
    if not (exact := _EXACT.fullmatch(kind)):
        return kind == "DATE" and bool(_TIME_OF_DAY.search(text))
    try:
        _, digits, exponent = Decimal(text).as_tuple()
    except InvalidOperation:
        return False
    extra = -exponent - int(exact[1] or 0) if isinstance(exponent, int) else 0
    return 0 < extra < 100 and any(digits[-extra:])


@functools.lru_cache(maxsize=4096)
def _can_cast(sql: str, kind: str) -> bool:
    try:
        return bool(constants.evaluate(f"SELECT CAST({sql} AS {kind})::VARCHAR"))
    except QueryFailed:
        return False


def _unfit(node: Node, kind: str) -> Fault:
    return values.wrong(node, f"Its column is {kind}, which cannot hold that. Correct the value.")
