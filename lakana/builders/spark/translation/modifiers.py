"""The end of a SELECT: its list, with DISTINCT, ORDER BY and LIMIT."""

from collections.abc import Sequence

from lakana.builders.spark.translation import comparing, expressions
from lakana.builders.spark.translation.comparing import Order
from lakana.builders.spark.translation.refusals import Refused
from lakana.builders.spark.translation.scopes import Scope, Translation
from lakana.builders.spark.translation.values import Value
from lakana.sql.tree import Node


def selected(
    translation: Translation,
    rows: str,
    listed: Sequence[Value],
    orders: Sequence[Order],
    distinct: Sequence[Value] | None,
) -> tuple[str, list[Value]]:
    """The SELECT and its columns. `distinct` has the keys of a DISTINCT ON, or none of DISTINCT."""
    needed = {v.sql: v for v in (*listed, *(order.value for order in orders), *(distinct or ()))}
    held = {sql: translation.column(value.kind) for sql, value in needed.items()}
    select = ", ".join(f"{sql} AS {column}" for sql, column in held.items())
    if distinct is not None and not distinct:
        if needed.keys() - {comparing.groupable(value).sql for value in listed}:
            raise Refused("which is DISTINCT, and ordered by what it does not select")
        select = f"DISTINCT {select}"
    rows = f"(SELECT {select} FROM {rows}) AS {translation.name()}"
    order = ", ".join(str(order._replace(value=held[order.value.sql])) for order in orders)
    if distinct:
        keys, place = ", ".join(comparing.key(held[v.sql]) for v in distinct), translation.name()
        first = f"row_number() OVER (PARTITION BY {keys} ORDER BY {order or keys}) AS {place}"
        rows = f"{translation.extended(rows, [first])} WHERE {place} = 1"
    columns = [translation.column(value.kind) for value in listed]
    select = ", ".join(f"{held[v.sql]} AS {c}" for v, c in zip(listed, columns, strict=True))
    return f"SELECT {select} FROM {rows}{f' ORDER BY {order}' if order else ''}", columns


def limit(node: Node, scope: Scope) -> str:
    if node.get("limit_type", "ROW_COUNT") != "ROW_COUNT":
        raise Refused("with a LIMIT in per cent")
    counts = ((w, expressions.translated(node[w], scope)) for w in ("limit", "offset") if w in node)
    return "".join(
        f" {word.upper()} {count.known('CAST({} AS INTEGER)')}"
        for word, count in counts
        if count.family != "null"
    )
