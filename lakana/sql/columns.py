"""The columns that a query may read from its tables, and the conditions of a lone expression."""

from collections.abc import Iterator
from typing import Any

from lakana import names
from lakana.sql.filters import filters
from lakana.sql.query import Comparison, Form, Query
from lakana.sql.tokens import Tokens
from lakana.sql.tree import Node, tree

_READING_UNNAMED = ("STAR", "POSITIONAL_REFERENCE", "NATURAL", "PIVOT", "SHOW_REF")


def mentioned(query: Query) -> frozenset[str] | None:
    """Keys of names, among which is every column that it reads. None if it may read any."""
    return mentioned_in(tree(Tokens(query.text))) if query.form is Form.SELECT else None


def mentioned_in(root: Node) -> frozenset[str] | None:
    words, rows, values = set[str](), set[str](), set[str]()
    for node in _parts(root):
        if isinstance(node, str):
            words.add(names.key(node))
            continue
        if any(node.get(key) in _READING_UNNAMED for key in ("class", "type", "ref_type")):
            return None
        if node.get("type") in ("BASE_TABLE", "JOIN"):
            if "column_name_alias" in node:
                return None
            rows.add(names.key(node.get("alias") or node.get("table_name", "")))
        # A table's name stands for its whole row in `t`, and in `t.f()`.
        path = node["qualified_name"]["path"][:-1] if "function_name" in node else ()
        values.update(map(names.key, node.get("column_names", path)[-1:]))
    return None if rows & values else frozenset(words)


def comparisons(condition: str) -> tuple[Comparison, ...]:
    """What a row must meet for this condition, which has passed the gate, to be true."""
    select = tree(Tokens(condition), before='FROM "lakana.rows" WHERE (', after="\n)")
    return next(iter(filters(select).values()), ())


def _parts(root: Node) -> Iterator[Node | str]:
    pending: list[Any] = [root]
    while pending:
        part = pending.pop()
        if isinstance(part, dict | str):
            yield part
        if isinstance(part, dict | list):
            pending += part.values() if isinstance(part, dict) else part
