"""DuckDB's parse trees, as the rules search and rewrite them, and their way back to SQL."""

import re
from collections.abc import Callable, Mapping
from typing import Any

import msgspec

from lakana.sql import functions, quoting
from lakana.sql.constants import evaluate
from lakana.sql.tokens import Tokens, fold
from lakana.sql.tree import Node, tree
from lakana.sql.walking import walk

SLOT = "lakana_slot_"
"""With a number, a name that stands in a template for a relation or a condition."""
TRUE: Node = {
    "class": "CONSTANT",
    "type": "VALUE_CONSTANT",
    "literal": {"kind": "BOOLEAN", "text": "true"},
}
STAR: Node = {"class": "STAR", "type": "STAR", "columns": False}
_PLACES = ("query_location", "query_location_length")


def rewritten(root: Any, rewrite: Callable[[Node], Node | None]) -> Any:
    """A copy, with each outermost node that `rewrite` has a replacement for replaced."""
    if type(root) is list:
        return [rewritten(item, rewrite) for item in root]
    if type(root) is not dict:
        return root
    return rewrite(root) or {key: rewritten(value, rewrite) for key, value in root.items()}


def replaced(root: Node, old: Node, new: Node) -> Node:
    found: Node = rewritten(root, lambda node: new if node is old else None)
    return found


def without(node: Node, *keys: str) -> Node:
    return {key: value for key, value in node.items() if key not in keys}


def named_as(new: Node, old: Node) -> Node:
    return without(new, "alias") | ({"alias": old["alias"]} if "alias" in old else {})


def canonical(root: Any) -> Any:
    """Equal for two trees that differ only in their place in the text."""
    if type(root) is list:
        return [canonical(item) for item in root]
    if type(root) is not dict:
        return root
    return {key: canonical(value) for key, value in root.items() if key not in _PLACES}


def index_of(expression: Node, among: list[Node]) -> int | None:
    """Where the same expression is, whatever its alias."""
    wanted = canonical(without(expression, "alias"))
    found = (n for n, each in enumerate(among) if canonical(without(each, "alias")) == wanted)
    return next(found, None)


def column(*path: str) -> Node:
    return {"class": "COLUMN_REF", "type": "COLUMN_REF", "column_names": list(path)}


def table(name: str) -> Node:
    return {"type": "BASE_TABLE", "table_name": name, "qualified_name": {"path": [name]}}


def select(items: list[Node], source: Node, where: Node | None = None) -> Node:
    node = {"type": "SELECT_NODE", "cte_map": {}, "select_list": items, "from_table": source}
    node["aggregate_handling"] = "STANDARD_HANDLING"
    return node | ({"where_clause": where} if where else {})


def filtered(node: Node, condition: Node) -> Node:
    """The SELECT with one more condition in its WHERE."""
    if "where_clause" in node:
        both = [node["where_clause"], condition]
        condition = {"class": "CONJUNCTION", "type": "CONJUNCTION_AND", "children": both}
    return node | {"where_clause": condition}


def semi_join(left: Node, right: Node, like: Node) -> Node:
    """`like` has the `condition`, the `using_columns` or the `ref_type` NATURAL."""
    join = {"type": "JOIN", "ref_type": "REGULAR", **without(like, "alias")}
    return join | {"left": left, "right": right, "join_type": "SEMI"}


def slot_of(node: Node) -> str | None:
    name = node.get("table_name", "") if node.get("type") == "BASE_TABLE" else ""
    return name if name.startswith(SLOT) else None


def in_slot(ref: Node, slot: str) -> Node:
    """A table or subquery of a FROM, as that slot under the same aliases."""
    return table(slot) | {k: ref[k] for k in ("alias", "column_name_alias", *_PLACES) if k in ref}


def bare_name(node: Node) -> str | None:
    path = node.get("column_names", ())
    return fold(path[0]) if len(path) == 1 else None


def function_of(node: Node) -> str:
    return fold(node["function_name"]) if node.get("class") == "FUNCTION" else ""


def has(root: Any, *classes: str) -> Node | None:
    return next((node for node in walk(root) if node.get("class") in classes), None)


def aggregates_in(root: Any) -> list[Node]:
    return [node for node in walk(root) if function_of(node) in functions.AGGREGATES]


def unnests(root: Any) -> bool:
    return any(function_of(node) in functions.UNNESTING for node in walk(root))


def is_aggregated(node: Node) -> bool:
    """Whether a SELECT groups its rows."""
    return bool(
        node.keys() & {"group_sets", "group_expressions", "having"}
        or node["aggregate_handling"] != "STANDARD_HANDLING"
        or aggregates_in([node["select_list"], node.get("qualify")])
    )


def render(node: Node) -> str:
    """A query's SQL."""
    statement = msgspec.json.encode({"error": False, "statements": [{"node": node}]}).decode()
    return str(evaluate(f"SELECT json_deserialize_sql({quoting.text(statement)}) AS text")[0][0])


def parse_expression(text: str) -> Node:
    found: Node = tree(Tokens(f"SELECT {text}"))["select_list"][0]
    return found


def render_expression(expression: Node) -> str:
    text = render(select([without(expression, "alias")], {"type": "EMPTY"}))
    return f"({text.removeprefix('SELECT ')})"


def fill(template: str, texts: Mapping[str, str]) -> str:
    """The template with each of those slots' SQL, in brackets."""
    return re.sub(
        rf"\b{SLOT}\d+\b", lambda m: f"({texts[m[0]]})" if m[0] in texts else m[0], template
    )
