"""GROUP BY and HAVING in three steps: the rows to group, their `Groups`, and what is made of those.

The last step works on the written key. What it needs that is spelled otherwise, such as `t.k` for
`k`, joins the key. The query binds only if the written key decides that, so no group splits.
"""

from typing import Any

from msgspec import Struct

from lakana.refresh import aliases, syntax
from lakana.refresh.changes import FLOATS, Column, empty, place
from lakana.refresh.groups import Aggregate, Groups, Merge
from lakana.refresh.planner import Planner
from lakana.refresh.relations import Relation
from lakana.refresh.rules.order_by import require_unordered
from lakana.sql import functions
from lakana.sql.tree import Node
from lakana.sql.walking import walk

_MERGES = {
    **dict.fromkeys(("count", "count_star"), Merge.COUNT),
    **dict.fromkeys(("sum", "avg", "mean"), Merge.SUM),
    **dict.fromkeys(("min", "bool_and"), Merge.MIN),
    **dict.fromkeys(("max", "bool_or"), Merge.MAX),
}
_AVERAGE = "CAST({} AS DOUBLE) / nullif({}, 0)"
"""As DuckDB itself works it out in most plans, so that the last digit agrees."""


def aggregate(planner: Planner, node: Node) -> Relation | None:
    if node["type"] != "SELECT_NODE" or not syntax.is_aggregated(node):
        return None
    _require_plain(planner, node)
    wanted = planner.bind(syntax.render(node), node)
    resolver = aliases.Resolver(planner, node)
    written = _written_key(planner, node, resolver)
    split = _Split(planner, node["from_table"], [])
    for expression in written:
        _interned(split.keys, expression)
    count = len(split.keys)
    items = split.over_groups(resolver.items)
    having = split.over_groups(resolver.in_having(node.get("having"), written))
    qualify = split.over_groups(resolver.inlined(node.get("qualify")))
    if len(items) != len(wanted) or syntax.unnests(split.keys) or not (split.keys or split.calls):
        raise planner.refusal(node, "an UNNEST or a constant as its grouping")
    resolver.require_no_capture([items, having, qualify])
    if more := split.keys[count:]:
        grouped = {"group_expressions": written, "group_sets": [list(range(len(written)))]}
        keys = planner.bind(syntax.render(syntax.select(split.keys, split.source) | grouped), node)
        are_computed = any(each["class"] != "COLUMN_REF" for each in more)
        if not count or (are_computed and any(key.is_loose for key in keys[:count])):
            raise planner.refusal(more, "an expression that is not spelled as in its GROUP BY")

    groups = split.groups(node, resolver.inlined(node.get("where_clause")))
    named = [item | {"alias": column.name} for item, column in zip(items, wanted, strict=True)]
    last = syntax.select(named, syntax.table(planner.slot(groups)), having)
    found = planner.relation(last | ({"qualify": qualify} if qualify else {}))
    if list(found.columns) != wanted:
        raise planner.refusal(node, "a grouping whose types would change")
    return found


class _Split(Struct):
    """Gathers the keys of a SELECT, its calls of aggregates and their arguments."""

    planner: Planner
    source: Node
    keys: list[Node]
    arguments: list[Node] = []
    calls: list[tuple[Merge, int | None] | Node] = []
    """How one merges, and its argument. Or, for one that does not merge, the call."""

    def over_groups(self, root: Any) -> Any:
        """The expressions, over the columns of the `Groups`."""
        return syntax.rewritten(root, self._over_groups)

    def groups(self, node: Node, where: Node | None) -> Groups:
        planner, width = self.planner, len(self.keys)
        aggregates = [self._aggregate(call) for call in self.calls]
        rows = syntax.select([*self.keys, *self.arguments] or [syntax.TRUE], self.source, where)
        source = planner.relation(rows)
        if unmerged := next((call for call in self.calls if isinstance(call, dict)), None):
            if not width:
                raise planner.refusal(unmerged, f"{unmerged['function_name']}() with no GROUP BY")
            require_unordered(planner, source, unmerged)
            planner.note(unmerged, "a grouping: the groups touched are computed again")
        else:
            planner.note(node, "a grouping: the change is merged into each group's results")
        shape = Groups((), [source], range(width), aggregates)
        kinds = planner.bind(shape.sql(lambda _: empty(source.columns)), node)
        names = [*map(place, range(width)), *map(_value, range(len(aggregates)))]
        columns = [Column(name, kind.type) for name, kind in zip(names, kinds, strict=True)]
        return Groups(columns, [source], range(width), aggregates)

    def _over_groups(self, node: Node) -> Node | None:
        if syntax.function_of(node) in functions.AGGREGATES:
            return syntax.named_as(self._call(node), node)
        if "class" not in node or syntax.aggregates_in(node) or syntax.has(node, "WINDOW"):
            return node if "node" in node else None
        if not aliases.reads_columns(node):
            return node
        if syntax.index_of(node, self.keys) is None:
            if node["class"] == "LAMBDA":
                return node
            if not aliases.reads_columns(syntax.rewritten(node, self._without_keys)):
                return None
        return syntax.named_as(syntax.column(place(_interned(self.keys, node))), node)

    def _without_keys(self, node: Node) -> Node | None:
        if "node" in node or node.get("class") == "LAMBDA":
            return node
        return None if syntax.index_of(node, self.keys) is None else syntax.TRUE

    def _call(self, call: Node) -> Node:
        name = syntax.function_of(call)
        given = [each["expression"] for each in call.get("arguments", ())]
        merge = _MERGES.get(name)
        if not merge or call["distinct"] or len(given) > 1 or "orders" in call["order_bys"]:
            return self._column(call)
        if merge is not Merge.COUNT:
            selected = syntax.render(syntax.select(given, self.source))
            if not _merges(name, self.planner.bind(selected, call)[0]):
                return self._column(call)
        if "filter" in call:
            checks = [{"when_expr": call["filter"], "then_expr": (given or [syntax.TRUE])[0]}]
            null = syntax.parse_expression("NULL")
            given = [
                {"class": "CASE", "type": "CASE_EXPR", "case_checks": checks, "else_expr": null}
            ]
        argument = _interned(self.arguments, given[0]) if given else None
        own = self._column((merge, argument))
        if name not in ("avg", "mean"):
            return own
        parts = (own, self._column((Merge.COUNT, argument)))
        return syntax.parse_expression(_AVERAGE.format(*(p["column_names"][0] for p in parts)))

    def _column(self, call: tuple[Merge, int | None] | Node) -> Node:
        if call not in self.calls:
            self.calls.append(call)
        return syntax.column(_value(self.calls.index(call)))

    def _aggregate(self, call: tuple[Merge, int | None] | Node) -> Aggregate:
        if isinstance(call, tuple):
            merge, index = call
            argument = "*" if index is None else place(len(self.keys) + index)
            return Aggregate(f"{merge}({argument})", merge)

        def as_column(part: Node) -> Node | None:
            if "class" not in part:
                return None
            if not aliases.reads_columns(part) and not syntax.has(part, "SUBQUERY"):
                return part  # some arguments must be constants
            index = len(self.keys) + _interned(self.arguments, part)
            return syntax.named_as(syntax.column(place(index)), part)

        inside = syntax.rewritten(syntax.without(call, "class"), as_column)
        return Aggregate(syntax.render_expression(inside | {"class": "FUNCTION"}), None)


def _merges(name: str, argument: Column) -> bool:
    if name.startswith("bool"):
        return argument.type == "BOOLEAN"
    if name in ("min", "max"):
        return argument.is_plain
    return argument.is_exact_number or argument.type in FLOATS


def _written_key(planner: Planner, node: Node, resolver: aliases.Resolver) -> list[Node]:
    if node["aggregate_handling"] != "STANDARD_HANDLING":  # GROUP BY ALL
        plain = (
            i for i in resolver.items if not syntax.aggregates_in(i) and not syntax.has(i, "WINDOW")
        )
        found = list(filter(aliases.reads_columns, plain))
    else:
        found = [
            resolver.inlined(each) if (n := aliases.ordinal(each)) is None else resolver.items[n]
            for each in node.get("group_expressions", ())
        ]
    return [syntax.without(each, "alias") for each in found]


def _require_plain(planner: Planner, node: Node) -> None:
    sets, count = node.get("group_sets", [[]]), len(node.get("group_expressions", ()))
    if len(sets) > 1 or len(sets[0]) != count:
        raise planner.refusal(node.get("group_expressions"), "ROLLUP, CUBE or GROUPING SETS")
    for part in walk(syntax.without(node, "from_table", "where_clause")):
        name = syntax.function_of(part)
        if part.get("class") in ("STAR", "POSITIONAL_REFERENCE"):
            raise planner.refusal(part, "a star or a position in a query that groups")
        if name in functions.AGGREGATES and (
            part.get("schema", "main") != "main" or part["export_state"]
        ):
            raise planner.refusal(part, f"{name}() in an unusual form")
        if name == "alias" or (
            name == "struct_pack" and not all("name" in a for a in part["arguments"])
        ):
            raise planner.refusal(part, f"{name}(), which takes a name from its argument")


def _interned(known: list[Node], node: Node) -> int:
    if (index := syntax.index_of(node, known)) is None:
        index = len(known)
        known.append(syntax.without(node, "alias"))
    return index


def _value(index: int) -> str:
    return f"lakana_v{index}"
