"""Left, right, semi and anti joins: the rows whose match may have changed are done again.

Those are the rows of the kept side that a changed row of the other side matches, which a semi join
with the same condition finds.
"""

from collections.abc import Iterator, Sequence

from lakana.refresh import syntax
from lakana.refresh.changes import Rebuild
from lakana.refresh.planner import Planner
from lakana.sql.tree import Node

_MATCHED_SIDE = {"INNER": None, "LEFT": "right", "SEMI": "right", "ANTI": "right", "RIGHT": "left"}
_OTHER = {"left": "right", "right": "left"}


def redone(planner: Planner, node: Node, changed: str) -> dict[str, Node | Rebuild]:
    """See `Select.redone`. This has the slots of the SELECT's FROM."""
    found: dict[str, Node | Rebuild] = {}
    for ref, above in tables_of(planner, node["from_table"]):
        if len(above) == 1:
            join = above[0]
            side = _MATCHED_SIDE[join["join_type"]] or ""
            matched = syntax.replaced(join[side], ref, syntax.in_slot(ref, changed))
            kept = syntax.semi_join(join[_OTHER[side]], matched, join)
            found[ref["table_name"]] = syntax.replaced(node, join, join | {_OTHER[side]: kept})
            planner.note(ref, "an outer, semi or anti join: rows whose match changed are redone")
        elif above:
            what = "a table within two outer joins, and it changed"
            found[ref["table_name"]] = planner.refusal(ref, what)
            planner.note(ref, "a table within two outer joins: in full, if it changes")
    return found


def tables_of(
    planner: Planner, ref: Node, above: Sequence[Node] = ()
) -> Iterator[tuple[Node, Sequence[Node]]]:
    """Each slot of a FROM, with the joins that only match its rows and do not keep them."""
    if syntax.slot_of(ref):
        yield ref, above
    elif ref["type"] == "JOIN":
        if ref["ref_type"] not in ("REGULAR", "CROSS", "NATURAL"):
            raise planner.refusal(ref["right"], f"a join of the kind {ref['ref_type']}")
        if ref["join_type"] not in _MATCHED_SIDE:
            raise planner.refusal(ref["right"], f"a {ref['join_type']} join")
        if ref["join_type"] == "INNER":
            planner.note(ref["right"], "an inner join: each side's change against the other")
        for side in _OTHER:
            is_matched = _MATCHED_SIDE[ref["join_type"]] == side
            yield from tables_of(planner, ref[side], (*above, ref) if is_matched else above)
