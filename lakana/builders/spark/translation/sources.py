"""What may stand after FROM: tables, subqueries, VALUES, `unnest`, `range` and their joins."""

from collections.abc import Sequence

from lakana.builders.spark.translation import (
    casts,
    chains,
    comparing,
    expressions,
    functions,
    kinds,
)
from lakana.builders.spark.translation.refusals import Refused, placed, require_only
from lakana.builders.spark.translation.scopes import Column, Rows, Scope, Source, Surroundings, only
from lakana.builders.spark.translation.values import Value, typed
from lakana.sql.tokens import fold
from lakana.sql.tree import Node

_JOINS = {"INNER": "", "LEFT": "LEFT", "RIGHT": "RIGHT", "FULL": "FULL", "OUTER": "FULL"}
_JOINS |= {"SEMI": "LEFT SEMI", "ANTI": "LEFT ANTI"}


def source_of(node: Node, around: Surroundings) -> Source:
    with placed(node):
        if node["type"] not in KINDS:
            raise Refused()
        return KINDS[node["type"]](node, around)


def renamed(columns: Sequence[Column], aliases: Sequence[str]) -> list[Column]:
    """With these names first, and a number after any name that an earlier column has."""
    named, seen = [], dict[str, int]()
    for index, column in enumerate(columns):
        name = first = aliases[index] if index < len(aliases) else column.name
        while name and fold(name) in seen:
            seen[fold(first)] += 1
            name = f"{first}_{seen[fold(first)]}"
        seen[fold(name)] = 0
        named.append(column._replace(name=name))
    return named


def _named(rows: Rows, node: Node, path: Sequence[str], around: Surroundings) -> Source:
    """Each use of a table has columns of its own."""
    translation = around.translation
    columns = [
        c if isinstance(c.held, str) else c._replace(held=translation.column(c.held.kind))
        for c in renamed(rows.columns, node.get("column_name_alias", ()))
    ]
    listed = ", ".join(c.held.sql for c in columns if isinstance(c.held, Value))
    name = tuple(map(fold, [node["alias"]] if node.get("alias") else path))
    sql = f"({rows.sql}) AS {translation.name()}{f'({listed})' if listed else ''}"
    return Source(sql, columns, [(name, columns)])


def _nothing(node: Node, around: Surroundings) -> Source:
    return Source(f"(SELECT 1 AS {around.translation.name()}) AS {around.translation.name()}")


def _table(node: Node, around: Surroundings) -> Source:
    require_only(node, "table_name schema_name catalog_name column_name_alias at_clause")
    path = node["qualified_name"]["path"]
    cte = around.ctes.get(fold(path[0])) if len(path) == 1 else None
    return _named(cte() if cte else around.translation.table(node), node, path, around)


def _subquery(node: Node, around: Surroundings) -> Source:
    require_only(node, "subquery column_name_alias")
    rows = around.translation.query(node["subquery"]["node"], around)
    return _named(rows, node, ["unnamed_subquery"], around)


def _values(node: Node, around: Surroundings) -> Source:
    require_only(node, "values")
    given = ([expressions.translated(n, Scope(around)) for n in row] for row in node["values"])
    stacks = [casts.stacked(column) for column in zip(*given, strict=True)]
    rows = [", ".join(map(str, row)) for row in zip(*stacks, strict=True)]
    sql = chains.shallow(f"VALUES ({'), ('.join(rows)})")
    if any(word in sql for word in ("`_c", " -> ", "raise_error")):  # which Spark's VALUES refuses
        sql = "SELECT " + " UNION ALL SELECT ".join(rows)
    columns = [Column(f"col{index}", stack[0]) for index, stack in enumerate(stacks)]
    return _named(Rows(sql, columns), node, ["valueslist"], around)


def _generated(node: Node, around: Surroundings) -> Source:
    require_only(node, "function column_name_alias with_ordinality")
    name, nodes = expressions.name_and_arguments(node["function"])
    if name not in ("unnest", "range", "generate_series") or any(n.get("alias") for n in nodes):
        raise Refused()
    given = [expressions.translated(each, Scope(around)) for each in nodes]
    items = given[0] if name == "unnest" else functions.called(name, given)
    if items.family != "list" or (name == "unnest" and len(given) > 1):
        raise Refused(f"on {items.kind.name}")
    # With no name for its column, the table's alias may stand for it too.
    columns, count = [Column(name, Value("", items.kind.element))], kinds.named("BIGINT")
    sql = f"SELECT explode({items})"
    if node.get("with_ordinality") == "WITH_ORDINALITY":
        columns.append(Column("ordinality", Value("", count)))
        sql = f"SELECT inline(transform({items}, (e, n) -> struct(e, {typed('n + 1', count)})))"
    elif name != "unnest" and all(v.constant and v.family == "integer" for v in given):
        start, stop, step = (
            [0, given[0].known(), 1] if len(given) == 1 else [*(v.known() for v in given), 1][:3]
        )
        stop += (name == "generate_series") * (1 if step > 0 else -1)
        sql = f"SELECT id FROM range({start}, {stop}, {step})"
    if node.get("alias") and not node.get("column_name_alias") and len(columns) == 1:
        source = _named(Rows(sql, columns), node, [name], around)
        return Source(
            source.sql,
            source.columns,
            source.tables,
            [source.columns[0]._replace(name=node["alias"])],
        )
    return _named(Rows(sql, columns), node, [name], around)


def _join(node: Node, around: Surroundings) -> Source:
    require_only(
        node,
        "left right condition join_type ref_type using_columns is_implicit nearest_count "
        "nearest_order_type",
    )
    if (
        node["ref_type"] not in ("REGULAR", "CROSS", "NATURAL")
        or node["join_type"] not in _JOINS
        or node.get("alias")
    ):
        raise Refused()
    kind, left = _JOINS[node["join_type"]], source_of(node["left"], around)
    right = source_of(node["right"], Scope(around, left, is_beside=True).inner())
    is_lateral = any(str(column.held) in right.sql for _, own in left.tables for column in own)
    is_nested = node["right"]["type"] == "JOIN"
    if is_lateral and is_nested and node["ref_type"] == "CROSS" and _follows(node["right"]):
        # In `a, b JOIN c ON a.x = c.x`, the comma binds last.
        return _join({**node["right"], "left": {**node, "right": node["right"]["left"]}}, around)
    if is_lateral and (is_nested or kind not in ("", "LEFT")):
        raise Refused("whose right side names a column of its left")
    both = Source(
        "",
        [*left.columns, *right.columns],
        [*left.tables, *right.tables],
        [*left.hidden, *right.hidden],
    )
    shared, columns, tests = node.get("using_columns", []), list(both.columns), []
    if node["ref_type"] == "NATURAL":
        shared = [c.name for c in left.columns if not c.name or only(right.columns, c.name)]
    for name in dict.fromkeys(map(fold, shared)):
        if not (
            name and (ours := only(left.columns, name)) and (theirs := only(right.columns, name))
        ):
            raise Refused()
        tests.append(comparing.comparison(ours.value, "=", theirs.value))
        columns[columns.index(ours)] = ours._replace(held=_merged(kind, ours.value, theirs.value))
        columns.remove(theirs)
    if condition := node.get("condition"):
        tests.append(comparing.condition(expressions.translated(condition, Scope(around, both))))
    joined = f"({right.sql})" if is_nested else "LATERAL " * is_lateral + right.sql
    sql = f"{left.sql} CROSS JOIN {joined}"
    if tests:
        sql = f"{left.sql} {kind} JOIN {joined} ON {' AND '.join(map(str, tests))}"
    if kind in ("LEFT SEMI", "LEFT ANTI"):
        return Source(sql, left.columns, left.tables, left.hidden)
    return Source(sql, columns, both.tables, both.hidden)


def _follows(join: Node) -> bool:
    """Whether it gives the same rows after a cross join of its left side as before it."""
    is_by_name = join["ref_type"] == "NATURAL" or join.get("using_columns")
    return not is_by_name and _JOINS[join["join_type"]] not in ("RIGHT", "FULL")


def _merged(kind: str, left: Value, right: Value) -> Value:
    """The one column that USING makes of two."""
    if kind != "FULL":
        return right if kind == "RIGHT" else left
    return casts.first_present([left, right])


KINDS = {
    "EMPTY": _nothing,
    "BASE_TABLE": _table,
    "SUBQUERY": _subquery,
    "EXPRESSION_LIST": _values,
    "TABLE_FUNCTION": _generated,
    "JOIN": _join,
}
