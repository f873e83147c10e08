"""A whole query: its CTEs, and its SELECT or the set operation of several."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial

from lakana.builders.spark.translation import casts, comparing, sources
from lakana.builders.spark.translation.refusals import Refused, require_only
from lakana.builders.spark.translation.scopes import Column, Rows, Source, Surroundings, only
from lakana.builders.spark.translation.selects import Select
from lakana.sql.tokens import fold
from lakana.sql.tree import Node


def query(node: Node, around: Surroundings) -> Rows:
    used: list[str] = []
    for entry in node.get("cte_map", {}).get("map", ()):
        rows = cache(partial(_cte, entry["value"], around, used))
        around = replace(around, ctes={**around.ctes, fold(entry["key"]): rows})
    match node["type"]:
        case "SELECT_NODE":
            found = Select(node, around).rows()
        case "SET_OPERATION_NODE":
            found = _combined(node, around)
        case _:
            raise Refused("which is recursive, or no SELECT")
    return found._replace(sql=f"WITH {', '.join(used)} {found.sql}") if used else found


def _cte(node: Node, around: Surroundings, used: list[str]) -> Rows:
    """Like DuckDB, it looks at a CTE only when something names it."""
    require_only(node, "aliases materialized query_node")
    rows, name = query(node["query_node"], around), around.translation.name()
    used.append(f"{name} AS ({rows.sql})")
    return Rows(f"TABLE {name}", sources.renamed(rows.columns, node.get("aliases", ())))


def _combined(node: Node, around: Surroundings) -> Rows:
    require_only(node, "setop_type setop_all children modifiers cte_map")
    parts, translation = [query(child, around) for child in node["children"]], around.translation
    operation = node["setop_type"].removesuffix("_BY_NAME") + " ALL" * node.get("setop_all", False)
    aligned = (
        _by_name(parts) if node["setop_type"] == "UNION_BY_NAME" else [p.columns for p in parts]
    )
    stacks = [casts.stacked([c.value for c in same]) for same in zip(*aligned, strict=True)]
    columns = [
        c._replace(held=translation.column(s[0].kind))
        for c, s in zip(aligned[0], stacks, strict=True)
    ]
    if operation != "UNION ALL":
        for column in columns:
            comparing.groupable(column.value)
    selects = []
    for part, given in zip(parts, zip(*stacks, strict=True), strict=True):
        listed = ", ".join(f"{v} AS {c.value}" for v, c in zip(given, columns, strict=True))
        selects.append(f"(SELECT {listed} FROM ({part.sql}) AS {translation.name()})")
    source = Source(f"({f' {operation} '.join(selects)}) AS {translation.name()}", columns)
    whole = {"select_list": [{"class": "STAR"}], "modifiers": node.get("modifiers", ())}
    return Select(whole, around, source).rows()


def _by_name(parts: Sequence[Rows]) -> list[list[Column]]:
    names: dict[str, str] = {}
    for part in parts:
        for column in part.columns:
            names.setdefault(fold(column.name), column.name)
    if "" in names:
        raise Refused("which unites by name a column that has none")
    absent = casts.constant("NULL")
    return [[only(p.columns, n) or Column(n, absent) for n in names.values()] for p in parts]
