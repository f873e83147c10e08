"""Window functions and QUALIFY: the partitions that a change touches are computed again."""

from collections.abc import Sequence

from lakana.refresh import aliases, syntax
from lakana.refresh.changes import Keys, by_place, place
from lakana.refresh.planner import Planner
from lakana.refresh.relations import Flow, Keyed, Relation, Rows, RowsWithin
from lakana.refresh.rules.order_by import require_unordered
from lakana.refresh.rules.select import slots_in
from lakana.sql.tree import Node
from lakana.sql.walking import walk


class Partitions(Keyed, frozen=True, eq=False):
    """Its first source has the key of each row that reaches the windows."""

    node: Node
    slots: Sequence[str]
    """One for each other source."""
    expressions: Sequence[Node]
    """Of the key."""
    spare: tuple[str, str]
    """Slots for the keys and for the condition on them."""

    def sql(self, rows: Rows) -> str:
        return syntax.fill(syntax.render(self.node), self._filled(rows))

    def touched(self, flow: Flow) -> Keys | None:
        # Not netted: a row that changed and kept its key touches its partition too.
        if not (change := flow.delta(self.sources[0])):
            return None
        found, _ = flow.scratch.table(
            f"SELECT DISTINCT * FROM {by_place(change.touched, len(self.key))}"
        )
        return flow.scratch.keys(f"FROM {found}", self.key_columns)

    def groups(self, keys: Keys, rows: RowsWithin) -> str:
        table, condition = self.spare
        source = syntax.rewritten(self.node["from_table"], _without_commas)
        source = syntax.semi_join(
            source, syntax.table(table), {"condition": syntax.column(condition)}
        )
        matching = keys.matching([syntax.render_expression(each) for each in self.expressions])
        texts = self._filled(rows) | {table: f"FROM {keys.source}", condition: matching}
        return syntax.fill(syntax.render(self.node | {"from_table": source}), texts)

    def _filled(self, rows: Rows) -> dict[str, str]:
        return dict(zip(self.slots, map(rows, self.sources[1:]), strict=True))


def window(planner: Planner, node: Node) -> Relation | None:
    late = [node.get("select_list"), node.get("qualify")]
    windows = [each for each in walk(late) if each.get("class") == "WINDOW"]
    if not windows:
        return None
    if subquery := syntax.has(late, "SUBQUERY"):
        raise planner.refusal(subquery, "a subquery beside a window function")
    resolver = aliases.Resolver(planner, node)
    partitions = [resolver.inlined(each.get("partitions", [])) for each in windows]
    shared = [
        e for e in partitions[0] if all(syntax.index_of(e, p) is not None for p in partitions)
    ]
    if not shared or syntax.has(shared, "STAR") or syntax.unnests(shared):
        whole = next((each for each in windows if "partitions" not in each), None)
        what = "a window with no PARTITION BY" if whole else "windows that share no PARTITION BY"
        raise planner.refusal(whole or windows[-1], what)
    where = resolver.inlined(node.get("where_clause"))
    keys = planner.relation(syntax.select(shared, node["from_table"], where))
    require_unordered(planner, keys, windows[0])
    planner.note(windows[0], "a window: the partitions touched are computed again")

    shown = planner.bind(syntax.render(node), node)
    items, key = list(node["select_list"]), []
    for expression in shared:
        position = aliases.position_of(node | {"select_list": resolver.items}, shown, expression)
        if position is None:
            position = len(shown) + len(items) - len(node["select_list"])
            items.append(expression | {"alias": f"lakana_key{position}"})
        key.append(position)
    node = node | {"select_list": items}
    slots = list(dict.fromkeys(slots_in(node)))
    found = Partitions(
        planner.bind(syntax.render(node), node),
        [keys, *(planner.slots[slot] for slot in slots)],
        key,
        node,
        slots,
        shared,
        (planner.slot(), planner.slot()),
    )
    if len(found.columns) == len(shown):
        return found
    placed = [place(n) for n in range(len(found.columns))]
    ref = syntax.table(planner.slot(found)) | {"alias": "windowed", "column_name_alias": placed}
    kept = [syntax.column(name) | {"alias": c.name} for name, c in zip(placed, shown, strict=False)]
    return planner.relation(syntax.select(kept, ref))


def _without_commas(node: Node) -> Node | None:
    """A join that follows a comma would take only the last table for its left side."""
    if not node.get("is_implicit"):
        return None
    found: Node = syntax.rewritten(node | {"is_implicit": False}, _without_commas)
    return found
