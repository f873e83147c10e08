"""Filters, projections, UNNEST and inner joins: the query of one source's changed rows.

With several sources changed, each in turn meets the new rows of those before it and the old rows
of those after it. The terms add up to the whole change.
"""

from collections.abc import Mapping, Sequence
from functools import cached_property

from lakana.refresh import aliases, syntax
from lakana.refresh.changes import FLOATS, Delta, Rebuild, union
from lakana.refresh.planner import Planner
from lakana.refresh.ranges import Range
from lakana.refresh.relations import Flow, Relation, Rows, Stateless
from lakana.refresh.rules import join_keys, joins, subqueries
from lakana.refresh.rules.join_keys import Key
from lakana.sql.tree import Node
from lakana.sql.walking import walk


class Select(Stateless, frozen=True, eq=False, dict=True):
    node: Node
    template: str
    slots: Sequence[str]
    """One for each source."""
    redone: Mapping[str, Node | Rebuild]
    """For a source whose rows are matched and not joined: the SELECT of just the rows that its
    changed rows, in the slot `changed`, may affect. Or why there is none."""
    changed: str
    equalities: Sequence[tuple[Key, Key]]

    def sql(self, rows: Rows) -> str:
        texts = dict(zip(self.slots, map(rows, self.sources), strict=True))
        return syntax.fill(self.template, texts)

    def delta(self, flow: Flow) -> Delta:
        plus, minus = [], []
        for index, (slot, source) in enumerate(zip(self.slots, self.sources, strict=True)):
            redone = self.redone.get(slot)
            if not (change := flow.net(source) if redone else flow.delta(source)):
                continue
            if isinstance(redone, Rebuild):
                raise redone
            template, texts = self.template, self._around(flow, index)
            if redone:
                template, texts[self.changed] = syntax.render(redone), change.touched
                sides = Delta(flow.new(source), flow.old(source))
            else:
                sides = change
            plus.append(sides.plus and syntax.fill(template, texts | {slot: sides.plus}))
            minus.append(sides.minus and syntax.fill(template, texts | {slot: sides.minus}))
        return Delta(union(plus), union(minus))

    def passes(self, position: int) -> int | None:
        if not self._reads_one_table:
            return None
        columns, ref = self.sources[0].columns, self.node["from_table"]
        name = columns[position].name
        if not aliases.has_own_names(ref, columns):
            return None
        paths = (syntax.column(name), syntax.column(ref.get("alias", ""), name))
        found = (aliases.position_of(self.node, self.columns, path) for path in paths)
        return next((each for each in found if each is not None), None)

    @property
    def keeps_every_row(self) -> bool:
        node = self.node
        return self._reads_one_table and "where_clause" not in node and not syntax.unnests(node)

    @cached_property
    def _reads_one_table(self) -> bool:
        return len(self.slots) == 1 and bool(syntax.slot_of(self.node["from_table"]))

    def _around(self, flow: Flow, index: int) -> dict[str, str]:
        """By slot, the rows that the change of that source may meet."""
        changed, ranges = self.slots[index], {slot: dict[int, Range]() for slot in self.slots}
        for own, other in () if changed in self.redone else self.equalities:
            if own.slot == changed and (
                found := flow.range_of_delta(self.sources[index], own.position)
            ):
                ranges[other.slot][other.position] = found
        return {
            slot: (flow.new if n < index else flow.old)(source, ranges[slot])
            for n, (slot, source) in enumerate(zip(self.slots, self.sources, strict=True))
        }


def select(planner: Planner, node: Node) -> Relation | None:
    if node["type"] != "SELECT_NODE":
        return None

    def apart(ref: Node) -> Node | None:  # another rule may have copied an expression
        slot = syntax.slot_of(ref)
        return syntax.in_slot(ref, planner.slot(planner.slots[slot])) if slot else None

    node, changed = syntax.rewritten(node, apart), planner.slot()
    slots = slots_in(node)
    template = syntax.render(node)
    columns = planner.bind(template, node)
    redone = joins.redone(planner, node, changed) | subqueries.redone(planner, node, changed)
    if any(column.type in FLOATS for column in columns):
        subqueries.require_no_sums(planner, node)
    sources = [planner.slots[slot] for slot in slots]
    equalities = join_keys.equalities(node, planner.slots)
    return Select(columns, sources, node, template, slots, redone, changed, equalities)


def slots_in(node: Node) -> list[str]:
    return [slot for n in walk(node, into_subqueries=True) if (slot := syntax.slot_of(n))]
