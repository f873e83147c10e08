"""Subqueries within expressions."""

from collections.abc import Callable
from dataclasses import replace

from lakana.builders.spark.translation import comparing, values
from lakana.builders.spark.translation.grouping import names_in, own_names
from lakana.builders.spark.translation.refusals import Refused
from lakana.builders.spark.translation.scopes import Scope
from lakana.builders.spark.translation.values import Value, truth
from lakana.sql.tree import Node


def subquery(
    node: Node, scope: Scope, translated: Callable[[Node, Scope], Value], *, is_filter: bool = False
) -> Value:
    """With `is_filter`, it or its negation is one of the conditions of a WHERE."""
    query, kind = node["subquery"]["node"], node["subquery_type"]
    if scope.parameters:
        raise Refused("within a lambda")
    if kind == "ANY" and (items := _only_list(query)):
        sought, listed = translated(node["child"], scope), translated(items, scope)
        operator = comparing.OPERATORS[node["comparison_type"]]
        test = values.each(listed, lambda item: comparing.comparison(sought, operator, item))
        return truth(f"{listed} IS NOT NULL AND exists({listed}, {test})")
    translation = scope.around.translation.within(query)
    rows = translation.query(query, replace(scope.inner(), translation=translation))
    if kind == "EXISTS":
        return truth(f"EXISTS ({rows.sql})")
    columns = [column.value for column in rows.columns]
    if kind == "SCALAR":
        return Value(f"({rows.sql})", columns[0].kind)
    operator, sought = (
        comparing.OPERATORS[node["comparison_type"]],
        translated(node["child"], scope),
    )
    if len(columns) > 1 and operator != "=":
        raise Refused("on rows")
    parts = [sought.field(i) for i in range(len(columns))] if len(columns) > 1 else [sought]
    pairs = [comparing.comparable(pair) for pair in zip(parts, columns, strict=True)]
    left, right = (", ".join(side) for side in zip(*pairs, strict=True))
    source = f"FROM ({rows.sql}) AS {translation.name()}"
    test = " AND ".join(f"{a} {operator} {b}" for a, b in pairs)
    holds, is_unknown = (
        f"EXISTS (SELECT 1 {source} WHERE ({test}){end})" for end in ("", " IS NULL")
    )
    if operator == "=":
        holds = f"({left}) IN (SELECT {right} {source})"
        if is_filter:
            return truth(holds)
        if len(pairs) == 1:  # with no loop over both sides
            is_unknown = (
                f"{left} IS NULL AND EXISTS (SELECT 1 {source}) "
                f"OR EXISTS (SELECT 1 {source} WHERE {right} IS NULL)"
            )
        elif sought.has_subquery and names_in(sought) & own_names(scope.source):
            # Within another, that subquery could not name the row's columns.
            fields = ", ".join(f"{b} AS f{n}" for n, (_, b) in enumerate(pairs))
            test = " AND ".join(f"{a} = e.f{n}" for n, (a, _) in enumerate(pairs))
            others = f"(SELECT collect_set(struct({fields})) {source})"
            is_unknown = f"exists({others}, e -> ({test}) IS NULL)"
    # Anywhere else, Spark's IN is false where it should be NULL.
    return truth(f"CASE WHEN {holds} THEN true WHEN {is_unknown} THEN NULL ELSE false END")


def _only_list(query: Node) -> Node | None:
    """The list in `x = ANY(list)`, which DuckDB's parser makes a query of."""
    clauses = {key for key, part in query.items() if part} - {"type", "aggregate_handling"}
    if clauses != {"select_list", "from_table"} or query["from_table"]["type"] != "EMPTY":
        return None
    call, *others = query["select_list"]
    if others or call.get("function_name") != "unnest" or len(call["arguments"]) != 1:
        return None
    items: Node = call["arguments"][0]["expression"]
    return items
