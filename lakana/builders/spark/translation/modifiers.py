"""The end of a SELECT: its list, with DISTINCT, ORDER BY and LIMIT."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from lakana.builders.spark.translation import comparing, expressions
from lakana.builders.spark.translation.comparing import Order
from lakana.builders.spark.translation.grouping import names_in, replaced
from lakana.builders.spark.translation.refusals import Refused
from lakana.builders.spark.translation.scopes import Scope, Translation
from lakana.builders.spark.translation.values import Value
from lakana.sql.tree import Node


class Stage(NamedTuple):
    """An ORDER BY and its LIMIT. A query in brackets may be followed by more."""

    orders: Sequence[Order] = ()
    limit: str = ""


def stages(
    nodes: Sequence[Node], orders_of: Callable[[Node], list[Order]], scope: Scope
) -> list[Stage]:
    found = [Stage()]
    for node in nodes:
        if node["type"] == "ORDER_MODIFIER":
            found.append(Stage(orders_of(node)))
        elif node["type"] != "DISTINCT_MODIFIER":
            last = found[-1] if found[-1].limit else found.pop()
            found.append(Stage(last.orders, _limit(node, scope)))
    return [stage for stage in found if any(stage)] or [Stage()]


def selected(
    translation: Translation,
    rows: str,
    listed: Sequence[Value],
    stages: Sequence[Stage],
    distinct: Sequence[Value] | None,
) -> tuple[str, list[Value]]:
    """The SELECT and its columns. `distinct` has the keys of a DISTINCT ON, or none of DISTINCT."""
    ordering = [order.value for stage in stages for order in stage.orders]
    held = {value.sql: value for value in (*listed, *ordering, *(distinct or ()))}
    if ordering or distinct is not None:
        held = {sql: translation.column(value.kind) for sql, value in held.items()}
        select = ", ".join(f"{sql} AS {column}" for sql, column in held.items())
        if distinct is not None and not distinct:
            listed = list(map(comparing.groupable, listed))
            if held.keys() == {value.sql for value in listed}:
                select = f"DISTINCT {select}"
            else:
                _require_to_follow(ordering, listed)
                distinct = listed
        rows = f"(SELECT {select} FROM {rows}) AS {translation.name()}"
    orders = [", ".join(str(o._replace(value=held[o.value.sql])) for o in s.orders) for s in stages]
    if distinct:
        if len(stages) > 1:
            raise Refused("with this DISTINCT, and an ORDER BY or LIMIT after its brackets")
        keys, place = ", ".join(comparing.key(held[v.sql]) for v in distinct), translation.name()
        first = f"row_number() OVER (PARTITION BY {keys} ORDER BY {orders[0] or keys}) AS {place}"
        rows = f"{translation.extended(rows, [first])} WHERE {place} = 1"
    *earlier, last = (
        (order and f" ORDER BY {order}") + stage.limit
        for order, stage in zip(orders, stages, strict=True)
    )
    for end in earlier:
        rows = f"(SELECT * FROM {rows}{end}) AS {translation.name()}"
    columns = [translation.column(value.kind) for value in listed]
    select = ", ".join(f"{held[v.sql]} AS {c}" for v, c in zip(listed, columns, strict=True))
    return f"SELECT {select} FROM {rows}{last}", columns


def _require_to_follow(ordering: Sequence[Value], listed: Sequence[Value]) -> None:
    gone = {value.sql: "" for value in listed}
    if any(names_in(replaced(value.sql, gone)) for value in ordering):
        raise Refused("which is DISTINCT, and ordered by what it does not select")


def _limit(node: Node, scope: Scope) -> str:
    if node.get("limit_type", "ROW_COUNT") != "ROW_COUNT":
        raise Refused("with a LIMIT in per cent")
    counts = ((w, expressions.translated(node[w], scope)) for w in ("limit", "offset") if w in node)
    return "".join(
        f" {word.upper()} {count.known('CAST({} AS INTEGER)')}"
        for word, count in counts
        if count.family != "null"
    )
