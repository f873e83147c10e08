"""Checks that are declared by name. Each kind becomes a query that returns the wrong rows."""

import math
import re
from collections.abc import Callable

from lakana import names
from lakana.project import values
from lakana.project.document import Node
from lakana.project.layout import CHECKS
from lakana.project.manifest import Asset, Check, Materialize
from lakana.project.problems import Fault, Report
from lakana.records import Record
from lakana.sql import quoting

_FRACTION = re.compile(r"'[+-]?\d*(?:\.\d+(?:[eE][+-]?\d+)?|[eE]-\d+)'")
_CALLED_BARE = re.compile(r"(?:session_)?user|current_\w+|localtime(?:stamp)?", re.IGNORECASE)
_NAME = r'(?:"(?:[^"]|"")*"\.?)+'
_SHAPES = {
    "unique": r"SELECT .* AS occurrences FROM .* HAVING count\(\*\) > 1",
    "row_count": r"SELECT count\(\*\) AS row_count FROM .* HAVING "
    r"(?:count\(\*\) > (?P<max>\d+))?(?: OR )?(?:count\(\*\) < (?P<min>\d+))?",
    "freshness": r"SELECT max\(.* < now\(\) - INTERVAL '(?P<within>\d+)' SECOND",
    "references": rf"SELECT \* FROM {_NAME} WHERE \((?P<column>{_NAME}) IS NOT NULL AND "
    rf"{_NAME} NOT IN \(SELECT referenced\.(?P<key>{_NAME}) FROM .*",
}


class Declared(Record, frozen=True):
    sql: str
    row_test: str | None = None
    expression: str | None = None
    """The user's own SQL, which must be proved to be one expression before `sql` is trusted."""
    identity: str | None = None
    """What the fingerprint is made of, if not `sql`: the text that the first release gave."""


def settings_of(check: Check, kind: str) -> dict[str, str | None] | None:
    """What the check was declared with, or None if it is of another kind.

    A manifest holds only the query, and this way those of every release are understood.
    """
    if check.path.startswith(CHECKS + "/"):
        return None
    found = re.fullmatch(_SHAPES[kind], check.query.text, re.DOTALL)
    return found.groupdict() if found else None


def rows_seen(asset: Asset | None, check: Check) -> dict[str, str]:
    """As `Reader.only`: the checks that a history declares see its current versions."""
    is_narrowed = asset and asset.materialize == Materialize.HISTORY and check.path == asset.path
    return {names.key(check.table): "valid_to IS NULL"} if is_narrowed else {}


def _rows(table: str, test: str, expression: str | None = None) -> Declared:
    return Declared(f"SELECT * FROM {table} WHERE {test}", test, expression)


def _not_null(node: Node, table: str, report: Report) -> Declared:
    columns = (_column(table, name) for name in values.columns(node))
    return _rows(table, "(" + " OR ".join(f"{column} IS NULL" for column in columns) + ")")


def _unique(node: Node, table: str, report: Report) -> Declared:
    key = ", ".join(_column(table, name) for name in values.columns(node))
    return Declared(
        f"SELECT {key}, count(*) AS occurrences FROM {table} GROUP BY {key} HAVING count(*) > 1"
    )


def _accepted_values(node: Node, table: str, report: Report) -> Declared | None:
    found = values.fields(node, {"column": values.name, "values": _accepted}, report)
    values.require(node, "column", "values")
    if len(found) < 2:
        return None
    column, accepted = _column(table, found["column"]), found["values"]
    test = f"{column} NOT IN ({', '.join(accepted)})"
    if any(map(_FRACTION.fullmatch, accepted)):
        # A value is cast to the column's type, and so '1.4' would accept the integer 1.
        numbers = ", ".join(f"TRY_CAST({value} AS DOUBLE)" for value in accepted)
        test = f"({test} OR (TRY_CAST({column}::VARCHAR AS DOUBLE) NOT IN ({numbers})) IS TRUE)"
    return _rows(table, f"({column} IS NOT NULL AND {test})")


def _accepted(node: Node) -> list[str]:
    items = values.items(node)
    if not items:
        raise values.wrong(node, "List at least one value.")
    for item in items:
        if item.value is None:
            raise Fault(
                item.line,
                "values has a null, which this check leaves to not_null. Remove it, or put it in "
                "quotes if it is text.",
            )
    return [quoting.text(values.literal(item)) for item in items]


def _references(node: Node, table: str, report: Report) -> Declared | None:
    found = values.fields(
        node, {"column": values.name, "table": values.table_name, "key": values.name}, report
    )
    values.require(node, "column", "table", "key")
    if len(found) < 3:
        return None
    # Unqualified, a key that the other table lacks would bind to this one's column, and pass.
    column, key = _column(table, found["column"]), f"referenced.{quoting.identifier(found['key'])}"
    keys = (
        f"SELECT {key} FROM {quoting.table(found['table'])} AS referenced WHERE {key} IS NOT NULL"
    )
    return _rows(table, f"({column} IS NOT NULL AND {column} NOT IN ({keys}))")


def _expect(node: Node, table: str, report: Report) -> Declared:
    condition = values.name(node).strip()
    return _rows(table, f"({quoting.subquery(condition)} IS NOT TRUE)", condition)


def _row_count(node: Node, table: str, report: Report) -> Declared | None:
    found = values.fields(node, {"min": values.whole, "max": values.whole}, report)
    if not node.value:
        raise values.wrong(node, "Give min, max or both.")
    if found.get("min", 0) > found.get("max", math.inf):
        raise Fault(node.line, "min is above max, so no table could pass. Swap them.")
    tests = [f"count(*) {'<' if key == 'min' else '>'} {found[key]}" for key in sorted(found)]
    sql = f"SELECT count(*) AS row_count FROM {table} HAVING {' OR '.join(tests)}"
    return Declared(sql) if found else None


def _freshness(node: Node, table: str, report: Report) -> Declared | None:
    found = values.fields(node, {"column": values.name, "within": values.positive_duration}, report)
    values.require(node, "column", "within")
    if len(found) < 2:
        return None
    time = f"CAST({_column(table, found['column'])} AS TIMESTAMPTZ)"
    oldest = f"now() - INTERVAL '{math.ceil(found['within'])}' SECOND"

    def stale(latest: str) -> str:
        older = f"{latest} IS NULL OR {latest} < {oldest}"
        return f"SELECT {latest} AS latest FROM {table} HAVING {older}"

    # A day allows for local times that are stored with no zone.
    past = f"CASE WHEN {time} <= now() + INTERVAL '86400' SECOND THEN {time} END"
    return Declared(stale(f"max({past})"), identity=stale(f"max({time})"))


def _anomaly(node: Node, table: str, report: Report) -> Declared:
    metric = values.name(node).strip()
    # HAVING makes a metric that is no aggregate fail to bind, instead of giving a row for each row.
    return Declared(
        f"SELECT {quoting.subquery(metric)}::DOUBLE AS value FROM {table} HAVING count(*) >= 0",
        None,
        metric,
    )


def _column(table: str, name: str) -> str:
    """If the table lacks it, DuckDB takes some names for a function or the row, and passes."""
    own, column = table.rpartition(".")[2], quoting.identifier(name)
    is_ambiguous = _CALLED_BARE.fullmatch(name) or column.lower() == own.lower()
    return f"{own}.{column}" if is_ambiguous else column


KINDS: dict[str, Callable[[Node, str, Report], Declared | None]] = {
    "not_null": _not_null,
    "unique": _unique,
    "accepted_values": _accepted_values,
    "references": _references,
    "expect": _expect,
    "row_count": _row_count,
    "freshness": _freshness,
    "anomaly": _anomaly,
}
"""Each takes its setting and the quoted table, and gives None once it has reported a problem."""
