"""UNION ALL: the change is the union of its branches' changes."""

from collections.abc import Sequence

from lakana.refresh.changes import Delta, empty
from lakana.refresh.planner import Planner
from lakana.refresh.relations import Flow, Relation, Rows, Stateless
from lakana.sql.tree import Node

_OPERATORS = {"UNION": " UNION ALL ", "UNION_BY_NAME": " UNION ALL BY NAME "}


class Union(Stateless, frozen=True, eq=False):
    operator: str

    def sql(self, rows: Rows) -> str:
        return self.operator.join(f"({rows(source)})" for source in self.sources)

    def delta(self, flow: Flow) -> Delta:
        deltas = [flow.delta(source) for source in self.sources]
        return Delta(self._of([d.plus for d in deltas]), self._of([d.minus for d in deltas]))

    def _of(self, branches: Sequence[str | None]) -> str | None:
        """A branch with no rows stays, as it has a say in the types."""
        pairs = zip(branches, self.sources, strict=True)
        selects = (f"({sql or empty(source.columns)})" for sql, source in pairs)
        return self.operator.join(selects) if any(branches) else None


def union(planner: Planner, node: Node) -> Relation | None:
    if not (operator := _OPERATORS.get(node.get("setop_type", ""))):
        return None
    sources = [planner.relation(child) for child in node["children"]]
    shape = Union((), sources, operator).sql(lambda source: empty(source.columns))
    return Union(planner.bind(shape, node), sources, operator)
