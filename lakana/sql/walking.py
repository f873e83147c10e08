"""Walks over a parse tree: parents first, and in the order of the text."""

from collections.abc import Iterator
from typing import Any

from lakana.sql import functions
from lakana.sql.tokens import fold
from lakana.sql.tree import Node


def walk(root: Any, *, into_subqueries: bool = False, without: str = "") -> Iterator[Node]:
    """What stands under the key `without` is left out."""
    stack, left_out = [root], (without,) if into_subqueries else (without, "subquery")
    while stack:
        node = stack.pop()
        if type(node) is list:
            stack += reversed(node)
        elif type(node) is dict:
            yield node
            stack += (v for k, v in reversed(node.items()) if k not in left_out)


def with_lambda_names(root: Any) -> Iterator[tuple[Node, frozenset[str]]]:
    """Each node, even in a subquery, with the folded parameters of the lambdas that it is in."""
    stack: list[tuple[Any, frozenset[str]]] = [(root, frozenset())]
    lambdas = set[int]()
    while stack:
        node, bound = stack.pop()
        if type(node) is list:
            stack += ((item, bound) for item in reversed(node))
        if type(node) is not dict:
            continue
        # Anywhere else, `a -> b` reads from JSON.
        if fold(node.get("function_name", "")) in functions.TAKE_LAMBDAS:
            lambdas |= {id(each["expression"]) for each in node.get("arguments", ())[-2:]}
        if node.get("class") == "LAMBDA" and (
            id(node) in lambdas or node["syntax_type"] != "SINGLE_ARROW"
        ):
            heads = [each["expression"] for each in node["lhs"].get("arguments", ())]
            bound |= {fold(head.get("column_names", [""])[0]) for head in heads or [node["lhs"]]}
        yield node, bound
        stack += ((value, bound) for value in reversed(node.values()))


def name_read(node: Node) -> str | None:
    """The first part of a column's name, or the `x` of `x.f()`."""
    path = node.get("column_names", ())
    if "function_name" in node and node.get("schema", "main") != "main":
        path = node["qualified_name"]["path"]
    return str(path[0]) if path else None
