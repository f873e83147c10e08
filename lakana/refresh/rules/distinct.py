"""DISTINCT and UNION group by every column."""

from lakana.refresh.groups import Groups
from lakana.refresh.planner import Planner
from lakana.refresh.relations import Relation
from lakana.sql.tree import Node


def distinct(planner: Planner, node: Node) -> Relation | None:
    if modifiers := node.get("modifiers"):
        if "distinct_on_targets" in modifiers[0]:
            raise planner.refusal(modifiers, "DISTINCT ON")
        source = planner.relation(node | {"modifiers": []})
    elif node.get("setop_type", "").startswith("UNION") and not node["setop_all"]:
        source = planner.relation(node | {"setop_all": True})
    else:
        return None
    planner.note(node, "distinct rows: new ones are added, and removed ones are looked for again")
    return Groups(source.columns, [source], range(len(source.columns)), ())
