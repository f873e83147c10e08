"""ORDER BY changes no row. With LIMIT it would, and no rule knows how."""

from lakana.refresh import aliases, syntax
from lakana.refresh.changes import Delta
from lakana.refresh.planner import Planner
from lakana.refresh.relations import Flow, Relation, Rows, Stateless
from lakana.sql.tree import Node

_WORDS = {"DESCENDING": " DESC", "NULLS FIRST": " NULLS FIRST", "NULLS_FIRST": " NULLS FIRST"}


class Ordered(Stateless, frozen=True, eq=False):
    order: str
    """The ORDER BY over its columns' positions, as far as it can be said so. It is not applied."""

    def sql(self, rows: Rows) -> str:
        return rows(self.sources[0])

    def delta(self, flow: Flow) -> Delta:
        return flow.delta(self.sources[0])

    def passes(self, position: int) -> int | None:
        return position

    @property
    def keeps_every_row(self) -> bool:
        return True


def order_by(planner: Planner, node: Node) -> Relation | None:
    orders, others = [], []
    for modifier in node.get("modifiers", ()):
        if modifier["type"] == "ORDER_MODIFIER":
            orders += modifier["orders"]
        elif modifier["type"] == "DISTINCT_MODIFIER":
            others.append(modifier)
        else:
            raise planner.refusal(modifier, "a LIMIT or an OFFSET")
    if not orders:
        return None
    if "select_list" in node and syntax.aggregates_in(orders) and not syntax.is_aggregated(node):
        raise planner.refusal(orders, "an aggregate in its ORDER BY alone")
    if syntax.unnests(orders):
        raise planner.refusal(orders, "an UNNEST in its ORDER BY")
    source = planner.relation(node | {"modifiers": others})
    terms = []
    for order in orders:
        if not (target := _target(node, source, order["expression"])):
            break
        terms.append(target + _WORDS.get(order["type"], "") + _WORDS.get(order["null_order"], ""))
    return Ordered(source.columns, [source], ", ".join(terms))


def require_unordered(planner: Planner, source: Relation, reader: Node) -> None:
    """For what may depend on the order in which its rows come."""
    if any(isinstance(each, Ordered) for each in source.walk()):
        raise planner.refusal(reader, "a function that may depend on an earlier ORDER BY")


def _target(node: Node, source: Relation, expression: Node) -> str | None:
    if expression["class"] == "STAR":
        return "ALL" if expression["columns"] and "expr" not in expression else None
    position = aliases.ordinal(expression)
    if position is None:
        position = aliases.position_named(source.columns, syntax.bare_name(expression))
    if position is None and "select_list" in node:
        position = aliases.position_of(node, source.columns, expression)
    return None if position is None else str(position + 1)
