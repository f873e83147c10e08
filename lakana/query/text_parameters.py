"""A parameter given as text keeps its value, where DuckDB would round it to fit its place.

DuckDB reads `id > '5.6'` as `id > 6`. Its bound plan shows the type that each text is read as.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from lakana.engines.duck import Session
from lakana.engines.plan import Plan, spelled
from lakana.errors import ValidationError
from lakana.query import policies
from lakana.sql import binding, quoting
from lakana.sql.parse import parse, plannable
from lakana.sql.query import Query

_CUTS_NUMBERS = frozenset(
    sign + kind
    for sign in ("", "U")
    for kind in ("TINYINT", "SMALLINT", "INTEGER", "BIGINT", "HUGEINT")
)
_CUTS_TIMES = {"DATE": "DATE", "TIMESTAMP_SEC": "TIMESTAMP_S", "TIMESTAMP_MS": "TIMESTAMP_MS"}


def unrounded(session: Session, query: Query, plan: Plan, macros: Iterable[str]) -> Query:
    """The query with a typed constant for each text that its plan would round."""
    travels = [use.at.span for use in query.tables if use.at]  # The plan has none of their text.
    given = [
        each
        for each in binding.loose(query.text)
        if not any(span.start < each.span.start < span.end for span in travels)
    ]
    if not given:
        return query
    session.use(plan)
    # DuckDB gives no plan that reads a file.
    blanks = {parts: _blank(session, parts) for parts in plan.relations}
    sql = session.use(Plan(plannable(plan.sql), blanks))
    for macro in macros:
        session.rows(macro)
    found = msgspec.json.decode(session.value(f"SELECT json_serialize_plan({quoting.text(sql)})"))
    if found["error"]:
        session.describe(session.use(plan))  # A fault of the query's own is told first.
        raise ValidationError(
            "This query does not show which type its text parameters have. Cast each, as in "
            "$1::DOUBLE or $1::TIMESTAMP."
        )
    kinds = defaultdict[tuple[int, str], set[str | None]](set)
    anywhere = defaultdict[str, set[str | None]](set)
    for place, text, kind in _texts(found):
        kinds[place, text].add(kind)
        anywhere[text].add(kind)
    edits = []
    for written, bound in zip(given, binding.loose(sql), strict=True):
        place, text = len(sql[: bound.span.start].encode()), bound.text
        # Of two equal expressions, as in SELECT and GROUP BY, the plan has only one.
        own = kinds.get((place, text)) or anywhere[text]
        exact, read = binding.exact(text), quoting.text(text)
        tests = [f"TRY_CAST({read} AS {kind}) <> TRY({exact})" for kind in own if kind]
        if tests and session.value(f"SELECT {' OR '.join(tests)}"):
            edits.append((written.span, exact))
    text = query.spliced(edits)
    return parse(text, max_chars=len(text), first_line=query.first_line) if edits else query


def _blank(session: Session, table: tuple[str, ...]) -> str:
    columns = zip(*session.describe(f"FROM {spelled(table)}"), strict=True)
    nulls = (f"NULL::{policies.typed(kind)} {quoting.identifier(name)}" for name, kind in columns)
    return f"SELECT {', '.join(nulls)}"


def _texts(plan: Any) -> Iterator[tuple[int, str, str | None]]:
    """Each text constant's place and value, and the type that it is cast to if that may round."""
    pending: list[tuple[Any, str | None]] = [(plan, None)]
    while pending:
        node, kind = pending.pop()
        match node:
            case {"type": "VALUE_CONSTANT", "value": {"value": str(text)}}:
                yield node["query_location"], text, kind
            case {"type": "OPERATOR_CAST", "children": [child]}:
                pending.append((child, _rounding(node["return_type"])))
            case dict():
                pending += [(each, None) for each in node.values()]
            case list():
                pending += [(each, None) for each in node]


def _rounding(kind: dict[str, Any]) -> str | None:
    if kind["id"] == "DECIMAL":
        return "DECIMAL({width}, {scale})".format_map(kind["type_info"])
    return kind["id"] if kind["id"] in _CUTS_NUMBERS else _CUTS_TIMES.get(kind["id"])
