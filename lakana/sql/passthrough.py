"""The columns that pass through a query unchanged. It is quick, and gives none where in doubt."""

from collections.abc import Mapping

from lakana.sql.query import Query, QueryRefused
from lakana.sql.tokens import Tokens, fold
from lakana.sql.tree import Node, tree

Labels = Mapping[str, str]
"""By a column's folded name, something that is true of it."""
_Tables = Mapping[str, Labels]


def carried(query: Query, tables: _Tables) -> Labels:
    """The labels of the output columns that are a labelled column of a table, renamed or not."""
    try:
        return _of_query(tree(Tokens(query.text)), {fold(name): tables[name] for name in tables})
    except (QueryRefused, RecursionError):
        return {}


def _of_query(node: Node, tables: _Tables) -> Labels:
    for cte in node["cte_map"].get("map", ()):
        body = cte["value"]
        inner = body.get("query_node") or body.get("query", {}).get("node")
        labels = _of_query(inner, tables) if inner and "aliases" not in body else {}
        tables = {**tables, fold(cte["key"]): labels}
    if node["type"] != "SELECT_NODE":
        return {}
    sources = _sources(node["from_table"], tables)
    found: dict[str, str] = {}
    for item in node["select_list"]:
        path = [fold(part) for part in item.get("column_names", ())]
        if path and (label := _visible(sources, path[-2] if path[1:] else None).get(path[-1])):
            found[fold(item.get("alias") or path[-1])] = label
        elif item["class"] == "STAR" and not item.get("columns") and "rename_list" not in item:
            left_out = _strings([item.get(key) for key in item if key.endswith("exclude_list")])
            left_out |= {fold(each["key"]) for each in item.get("replace_list", ())}
            visible = _visible(sources, fold(item.get("relation_name", "")) or None)
            found |= {name: label for name, label in visible.items() if name not in left_out}
    return found


def _sources(ref: Node, tables: _Tables) -> list[tuple[str, Labels]]:
    if ref["type"] == "JOIN":
        return _sources(ref["left"], tables) + _sources(ref["right"], tables)
    alias = fold(ref.get("alias") or ref.get("table_name", ""))
    if "column_name_alias" in ref:
        return [(alias, {})]
    if ref["type"] == "SUBQUERY":
        return [(alias, _of_query(ref["subquery"]["node"], tables))]
    name = fold(".".join(ref.get("qualified_name", {}).get("path", ())))
    return [(alias, tables.get(name, {}) if ref["type"] == "BASE_TABLE" else {})]


def _visible(sources: list[tuple[str, Labels]], alias: str | None) -> Labels:
    chosen = (labels for name, labels in reversed(sources) if alias in (None, name))
    return {column: label for labels in chosen for column, label in labels.items()}


def _strings(value: object) -> set[str]:
    if isinstance(value, list | dict):
        items = value.values() if isinstance(value, dict) else value
        return {text for item in items for text in _strings(item)}
    return {fold(value)} if isinstance(value, str) else set()
