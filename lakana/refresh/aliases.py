"""What the names in a SELECT mean, for the rules that move its expressions elsewhere.

Where DuckDB's choice is in doubt a name is left as it is. The moved expression then fails to bind.
"""

from collections.abc import Sequence
from typing import Any

from lakana.refresh import syntax
from lakana.refresh.changes import Column
from lakana.refresh.planner import Planner
from lakana.sql import functions
from lakana.sql.tokens import fold
from lakana.sql.tree import Node
from lakana.sql.walking import name_read, walk, with_lambda_names

_PLAIN_STAR = {"class", "type", "columns", "relation_name", "exclude_list"}


class Resolver:
    """Writes out a SELECT's aliases. A column of its FROM outranks an alias of the same name."""

    def __init__(self, planner: Planner, node: Node) -> None:
        self._planner, source = planner, node["from_table"]
        self._tables = {fold(ref["alias"]) for ref in walk(source) if "alias" in ref}
        self._columns: set[str] = set()
        if source["type"] != "EMPTY" and any("alias" in item for item in node["select_list"]):
            columns = planner.bind(syntax.render(syntax.select([syntax.STAR], source)), node)
            self._columns = {fold(column.name) for column in columns}
        self._aliases: dict[str, list[Node]] = {}
        self.items: list[Node] = []
        """The select list, with no use of an alias."""
        for item in node["select_list"]:
            self.items.append(self.inlined(item))
            if "alias" in item:
                self._aliases.setdefault(fold(item["alias"]), []).append(self.items[-1])

    def inlined(self, root: Any) -> Any:
        return syntax.rewritten(root, lambda node: self._meaning(node, self._columns))

    def in_having(self, having: Node | None, key: list[Node]) -> Any:
        """Outside a call there, an aggregate's alias outranks a column that is not grouped."""
        grouped = {fold(part) for n in walk(key) for part in n.get("column_names", ())}
        totals = {name for name, items in self._aliases.items() if syntax.aggregates_in(items)}
        columns = self._columns - (totals - grouped)

        def meaning(node: Node) -> Any:
            is_call = syntax.function_of(node) in functions.AGGREGATES
            return self.inlined(node) if is_call else self._meaning(node, columns)

        return syntax.rewritten(having, meaning)

    def require_no_capture(self, moved: Any) -> None:
        """For expressions that lose their FROM, where a column's name would mean its alias."""
        for node, bound in with_lambda_names(moved):
            name = fold(name_read(node) or "")
            if name in self._columns and name not in bound:
                paths = (item.get("column_names", [""]) for item in self._aliases.get(name, ()))
                if any(fold(path[-1]) != name for path in paths):
                    raise self._planner.refusal(node, f"the name {name}, which has two meanings")

    def _meaning(self, node: Node, columns: set[str]) -> Node | None:
        if "node" in node or node.get("class") == "LAMBDA":
            return node
        name = syntax.bare_name(node)
        if name not in self._aliases or name in columns:
            return None
        if len(self._aliases[name]) > 1 or name in self._tables:
            raise self._planner.refusal(node, f"the name {name}, which has two meanings")
        return syntax.named_as(self._aliases[name][0], node)


def reads_columns(root: Node) -> bool:
    outside = {id(node) for node in walk(root)}
    return any(
        node.get("class") == "POSITIONAL_REFERENCE"
        or node.get("subquery", {}).get("node", {}).get("is_correlated")
        or ((name := name_read(node)) and fold(name) not in bound)
        for node, bound in with_lambda_names(root)
        if id(node) in outside
    )


def ordinal(expression: Node) -> int | None:
    """The position that a number in GROUP BY or ORDER BY stands for."""
    literal = expression.get("literal", {})
    return int(literal["text"]) - 1 if literal.get("kind") == "INTEGER" else None


def has_own_names(ref: Node, columns: Sequence[Column]) -> bool:
    """Whether a FROM calls them by their names. A second `id` becomes `id_1`, hiding another."""
    distinct = {fold(column.name) for column in columns}
    return "column_name_alias" not in ref and len(distinct) == len(columns)


def position_named(columns: Sequence[Column], name: str | None) -> int | None:
    found = [n for n, column in enumerate(columns) if name and fold(column.name) == fold(name)]
    return found[0] if len(found) == 1 else None


def position_of(node: Node, columns: Sequence[Column], expression: Node) -> int | None:
    """Which of a SELECT's columns has the value of an expression over its FROM, if that is sure."""
    items, path = node["select_list"], [fold(part) for part in expression.get("column_names", ())]
    if (index := syntax.index_of(expression, items)) is not None:
        if (
            len(items) == len(columns)
            and not syntax.has(items, "STAR")
            and not syntax.unnests(items)
        ):
            return index
        return position_named(columns, items[index].get("alias") or "".join(path[-1:]))
    only = (
        [fold(node["from_table"].get("alias", ""))] if syntax.slot_of(node["from_table"]) else None
    )
    for star in (syntax.canonical(item) for item in items if item["class"] == "STAR" and path):
        table = [fold(star["relation_name"])] if "relation_name" in star else []
        is_its_table = path[:-1] == table or (
            only and path[:-1] in ([], only) and table in ([], only)
        )
        is_left_out = path[-1] in map(fold, star.get("exclude_list", ()))
        if is_its_table and star.keys() <= _PLAIN_STAR and not star["columns"] and not is_left_out:
            return position_named(columns, path[-1])
    return None
