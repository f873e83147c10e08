"""IN, EXISTS and correlated subqueries: the rows whose answer may have changed are done again.

Those are the rows for which the same subquery, asked of the changed rows alone, finds something.
"""

from lakana.refresh import syntax
from lakana.refresh.changes import Rebuild
from lakana.refresh.planner import Planner
from lakana.refresh.rules import joins
from lakana.sql.tree import Node
from lakana.sql.walking import walk

_REPEATABLE = ("count", "count_star", "min", "max", "sum", "avg")


def redone(planner: Planner, node: Node, changed: str) -> dict[str, Node | Rebuild]:
    """See `Select.redone`. This has the slots of the SELECT's subqueries."""
    found: dict[str, Node | Rebuild] = {}
    where = node.get("where_clause", {})
    conditions = where["children"] if where.get("type") == "CONJUNCTION_AND" else [where]
    in_from = list(walk(node["from_table"]))
    for subquery in (each for each in walk(node) if each.get("class") == "SUBQUERY"):
        inner, own = subquery["subquery"]["node"], {}
        _require_repeatable(planner, node, subquery)
        is_simple = subquery["subquery_type"] == "ANY" and not syntax.is_aggregated(inner)
        if (is_simple or "where_clause" in inner) and not any(subquery is n for n in in_from):
            is_condition = any(subquery is condition for condition in conditions)
            for ref, above in joins.tables_of(planner, inner["from_table"]):
                asked = syntax.replaced(subquery, ref, syntax.in_slot(ref, changed))
                test = _may_match(asked, is_condition) if is_simple else _finds_a_row(asked)
                if not above:
                    own[ref["table_name"]] = syntax.filtered(node, test)
        for each in walk(inner, into_subqueries=True):
            if (slot := syntax.slot_of(each) or "") in own:
                found[slot] = own[slot]
                planner.note(subquery, "a subquery: rows whose answer may have changed are redone")
            elif slot:
                what = "a subquery that every row depends on, and it changed"
                found[slot] = planner.refusal(subquery, what)
                planner.note(
                    subquery, "a subquery that every row depends on: in full, if it changes"
                )
    return found


def require_no_sums(planner: Planner, node: Node) -> None:
    """For a SELECT that gives floating-point numbers, which a second sum may round otherwise."""
    for each in walk(node["select_list"], into_subqueries=True):
        if syntax.function_of(each) in ("sum", "avg"):
            raise planner.refusal(each, "a floating-point sum in a correlated subquery")


def _may_match(asked: Node, is_condition: bool) -> Node:
    """A NULL on either side turns `IN` from false to NULL, which a WHERE takes alike."""
    test = syntax.without(asked, "alias")
    either = {"class": "OPERATOR", "type": "OPERATOR_COALESCE", "children": [test, syntax.TRUE]}
    return test if is_condition else either


def _finds_a_row(asked: Node) -> Node:
    inner = asked["subquery"]["node"]
    if syntax.is_aggregated(inner):
        named = [  # its WHERE may use them
            item
            for item in inner["select_list"]
            if "alias" in item
            and not (
                syntax.aggregates_in(item) or syntax.unnests(item) or syntax.has(item, "WINDOW")
            )
        ]
        inner = syntax.select([syntax.TRUE, *named], inner["from_table"], inner["where_clause"])
    return syntax.without(asked, "alias", "child") | {
        "subquery_type": "EXISTS",
        "comparison_type": "INVALID",
        "subquery": {"node": inner},
    }


def _require_repeatable(planner: Planner, node: Node, subquery: Node) -> None:
    """A correlated subquery is computed again, so its rows must decide its answer."""
    for each in walk(subquery["subquery"], into_subqueries=True):
        if "cte_map" not in each:
            continue
        if (
            each["type"] != "SELECT_NODE"
            or any(
                modifier["type"] != "DISTINCT_MODIFIER" for modifier in each.get("modifiers", ())
            )
            or any("distinct_on_targets" in modifier for modifier in each.get("modifiers", ()))
            or syntax.has(each, "WINDOW")
            or any(syntax.function_of(a) not in _REPEATABLE for a in syntax.aggregates_in(each))
        ):
            raise planner.refusal(
                subquery, "a correlated subquery that is more than a plain SELECT"
            )
        if syntax.aggregates_in(each):  # one of the outer columns alone would group the outer query
            starred = node | {"select_list": [*node["select_list"], syntax.STAR]}
            planner.bind(syntax.render(starred), subquery)
