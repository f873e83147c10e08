"""One walk over a parse tree: it refuses what may not run, and notes what the query reads."""

import functools
from collections.abc import Container
from typing import Any

from lakana.sql import functions
from lakana.sql.constants import evaluate
from lakana.sql.filters import filters
from lakana.sql.query import (
    RESERVED_NAMESPACES,
    CheckRowsUse,
    Comparison,
    FileUse,
    QueryRefused,
    Span,
    TableUse,
    TimeTravel,
)
from lakana.sql.tokens import Tokens, fold
from lakana.sql.tree import NOWHERE, READ_ONLY, Node
from lakana.sql.walking import walk

Scope = frozenset[tuple[str, ...]]
"""The folded names that mean a CTE."""

_QUERIES = frozenset({"SELECT_NODE", "SET_OPERATION_NODE", "RECURSIVE_CTE_NODE"})
_PLAIN_SOURCES = frozenset({"JOIN", "SUBQUERY", "EMPTY", "EXPRESSION_LIST", "PIVOT"})
_BEFORE_BARE_TABLE = frozenset({"describe", "desc", "show", "summarize", "table"})
_VIEW_PREFIXES = ("duckdb_", "pragma_", "sqlite_", "pg_")
_LEAVES = frozenset({"qualified_name", "literal", "column_names", "cte_map"})


class Inspection:
    """A kind of query, source or table function that is not known here is refused."""

    def __init__(
        self, tokens: Tokens, root: Node, *, may_be_policy: bool = False, named: Container[str] = ()
    ) -> None:
        """`named` are the parameters that it may have."""
        self.tables: list[TableUse] = []
        self.files: list[FileUse] = []
        self.check_rows: list[CheckRowsUse] = []
        self.volatile = False
        self._tokens, self._may_be_policy, self._named = tokens, may_be_policy, named
        self._filters: dict[int, tuple[Comparison, ...]] = {}
        self._bare_names: dict[tuple[str, ...], int] = {}
        self._pending: list[tuple[Any, Scope]] = [(root, frozenset())]
        while self._pending:
            self._walk(*self._pending.pop())

    def reserved(self) -> tuple[Span, ...]:
        tokens = self._tokens
        paths = {tuple(fold(table.name).split(".")) for table in self.tables}
        paths = {path for path in paths if len(path) > 1 and path[0] in RESERVED_NAMESPACES}
        if not paths:
            return ()
        starts = {table.span.start for table in self.tables if "." in table.name}
        return tuple(
            tokens.span(index, index)
            for index, word in enumerate(tokens.words)
            if word.strip('"') in RESERVED_NAMESPACES
            and tokens.word(index - 1) != "."
            and (
                tokens.starts[index] in starts
                or any(
                    tokens.word(index + 2 * len(path) - 1) == "." and tokens.spells(index, path)
                    for path in paths
                )
            )
        )

    def _walk(self, root: Any, scope: Scope) -> None:
        """Everything under `root` that is in the same scope."""
        stack = [root]
        while stack:
            node = stack.pop()
            if type(node) is list:
                stack += node
                continue
            if type(node) is not dict:
                continue
            if "class" in node:
                self._expression(node)
            elif "cte_map" in node:
                self._query(node, scope)
                continue
            elif "query_location" in node:
                node = self._source(node, scope)
            elif "sample_size" in node:
                self.volatile = True
            for key, value in node.items():
                if type(value) in (dict, list) and key not in _LEAVES:
                    stack.append(value)

    def _query(self, node: Node, scope: Scope) -> None:
        if node["type"] not in _QUERIES:
            verb = fold(node["type"]).partition("_")[0]
            words = self._tokens.words
            raise self._tokens.refusal(words.index(verb) if verb in words else 0, READ_ONLY)
        # A CTE sees those before it, and sees itself only after the UNION of a recursive one.
        for cte in node["cte_map"].get("map", ()):
            self._pending.append((cte["value"], scope))
            name = fold(cte.get("key", ""))
            if _names_something_else(name):
                raise self._tokens.refusal(
                    next(
                        (
                            n
                            for n in range(len(self._tokens.words))
                            if self._tokens.spells(n, [name])
                        ),
                        0,
                    ),
                    f"The CTE {name[:200]!r} is named like a file or a built-in view. Rename it.",
                )
            scope = scope | {(name,)}
        if "where_clause" in node:
            self._filters.update(filters(node))
        rest = {key: value for key, value in node.items() if key != "cte_map"}
        if node["type"] == "RECURSIVE_CTE_NODE":
            name = fold(node["cte_name"])
            self._pending.append((rest.pop("right"), scope | {(name,), ("recurring", name)}))
        self._pending.append((rest, scope))

    def _expression(self, node: Node) -> None:
        if "function_name" in node:
            name = fold(node["function_name"])
            if functions.is_forbidden(name):
                raise self._refusal(
                    node, f"{name}() is not allowed: it reaches into the engine. Remove the call."
                )
            if name in functions.OF_POLICIES and not self._may_be_policy:
                raise self._refusal(
                    node, f"{name}() works only in a row filter or a mask. Move the call into one."
                )
            if name in functions.VOLATILE or (name == "age" and _arity(node) == 1):
                self.volatile = True
        elif node["class"] == "COLUMN_REF":
            if fold(node["column_names"][-1]) in functions.CLOCK_WORDS:
                self.volatile = True
        elif node["class"] == "PARAMETER" and fold(node.get("identifier", "")) not in self._named:
            raise self._refusal(node, "The SQL has a parameter. Write its value in its place.")

    def _source(self, node: Node, scope: Scope) -> Node:
        """Returns what is left to walk."""
        kind = node["type"]
        if kind == "BASE_TABLE":
            self._table(node, scope)
        elif kind == "TABLE_FUNCTION":
            self._table_function(node)
            # Of the call only the name is done with: it is not that of a scalar function.
            return node | {"function": node["function"] | {"function_name": ""}}
        elif kind == "SHOW_REF":
            # SHOW with a bare name may mean a setting.
            bare = node["show_type"] == "SHOW" and len(node["qualified_name"].get("path", ())) == 1
            if "query" not in node or bare:
                raise self._refusal(
                    node,
                    "This SHOW is not allowed. Use SHOW TABLES by itself, or DESCRIBE a table.",
                )
        elif kind not in _PLAIN_SOURCES:
            raise self._refusal(node, READ_ONLY)
        return node

    def _table(self, node: Node, scope: Scope) -> None:
        tokens = self._tokens
        path = node["qualified_name"].get("path") or [""]
        folded = tuple(map(fold, path))
        if folded in scope and "at_clause" not in node:
            return
        bare = node["query_location"] == NOWHERE
        first = self._bare_name(folded) if bare else tokens.at(node["query_location"])
        if tokens.word(first + 1) == ":":
            first += 2
        if not tokens.spells(first, path) or any(
            not part or part[0] == "'" or "." in part or "/" in part for part in path
        ):
            raise self._refusal(
                node,
                f"{'.'.join(path)[:200]!r} is not a table's name. Write a table as raw.orders, or "
                "quote each part by itself. Load a file with `lakana table replace`, or read it in "
                "an asset with read_csv('…'), read_parquet('…') or read_json('…'), and list its "
                "folder under `sources:`.",
            )
        if folded in scope:
            raise self._refusal(node, f"{path[0]} is a CTE and has no past. Put AT on a table.")
        last = first + 2 * len(path) - 2
        self.tables.append(
            TableUse(
                ".".join(path),
                tokens.span(first, last),
                self._time_travel(node, last) if "at_clause" in node else None,
                self._filters.get(id(node), ()),
                aliased=bare or "alias" in node,
            )
        )

    def _bare_name(self, path: tuple[str, ...]) -> int:
        """The tree has no position for the name in `DESCRIBE t` or `TABLE t`."""
        tokens = self._tokens
        for index in range(self._bare_names.get(path, 0) + 1, len(tokens.words)):
            if (
                tokens.words[index - 1] in _BEFORE_BARE_TABLE
                and tokens.spells(index, path)
                and tokens.word(index + 2 * len(path) - 1) != "."
            ):
                self._bare_names[path] = index
                return index
        return len(tokens.words)

    def _time_travel(self, node: Node, last: int) -> TimeTravel:
        tokens, clause = self._tokens, node["at_clause"]
        at = next(
            index
            for index in tokens.level(last + 1)
            if (tokens.word(index), tokens.word(index + 1), tokens.word(index + 3))
            == ("at", "(", "=>")
            or index == len(tokens.words)
        )
        if at == len(tokens.words) or not _is_constant(clause["expr"]):
            raise self._refusal(
                node, "AT takes a constant, with no column or subquery. Write the value itself."
            )
        end = tokens.closing(at + 1)
        value = tokens.text[tokens.starts[at + 4] : tokens.ends[end - 1]]
        return TimeTravel(clause["unit"].upper(), value, tokens.span(at, end))

    def _table_function(self, node: Node) -> None:
        call = node["function"]
        name = fold(".".join(call["qualified_name"].get("path", ())))
        arguments = [argument["expression"] for argument in call.get("arguments", ())]
        if name in functions.FILE_READERS:
            self._files(node, name, arguments)
        elif name == "check_rows":
            values = [value for value in map(_string, arguments) if value is not None]
            if len(values) != 2 or len(arguments) != 2:
                raise self._refusal(node, "Write check_rows('RUN', 'CHECK'), with two strings.")
            first = self._tokens.at(node["query_location"])
            while self._tokens.word(first + 1) not in ("(", ""):
                first += 1
            span = self._tokens.span(first, self._tokens.closing(first + 1))
            self.check_rows.append(CheckRowsUse(values[0], values[1], span, "alias" in node))
        elif name not in functions.GENERATORS:
            raise self._refusal(
                node,
                f"The table function {name[:200]}() is not allowed. Read a table, or use range, "
                "generate_series, unnest, json_each, read_csv, read_json or read_parquet.",
            )

    def _files(self, node: Node, name: str, arguments: list[Node]) -> None:
        paths = arguments[:1]
        if paths and paths[0].get("function_name") == "list_value" and "alias" not in paths[0]:
            paths = [item["expression"] for item in paths[0].get("arguments", ())]
        for literal in paths or [{}]:
            path = _string(literal)
            if not path or literal["query_location"] == NOWHERE:
                raise self._refusal(
                    node, f"{name}() needs its paths written out. Give a string or a list of them."
                )
            start = literal["query_location"]
            last = self._tokens.at(start + literal["query_location_length"]) - 1
            self.files.append(FileUse(path, self._tokens.span(self._tokens.at(start), last)))
        for option in arguments[1:]:
            key = option.get("alias", "")
            if not key and option["type"] == "COMPARE_EQUAL":
                key = ".".join(option["left"].get("column_names", ()))
            if fold(key) not in functions.FILE_OPTIONS:
                what = f"The option {key[:200]}" if key else "An option with no name"
                raise self._refusal(node, f"{what} is not allowed in {name}(). Remove it.")

    def _refusal(self, node: Node, message: str) -> QueryRefused:
        position = node["query_location"]
        return self._tokens.refusal(
            0 if position == NOWHERE else self._tokens.at(position), message
        )


def _names_something_else(cte: str) -> bool:
    """CTEs are out of sight in parts of a PIVOT, and there the name would mean the other thing."""
    return "." in cte or (cte.startswith(_VIEW_PREFIXES) and cte in _built_in_views())


@functools.cache
def _built_in_views() -> frozenset[str]:
    return frozenset(name for (name,) in evaluate("SELECT view_name FROM duckdb_views()"))


def _arity(call: Node) -> int:
    """In `x.f()`, x is the first argument."""
    return len(call.get("arguments", ())) + ("schema" in call)


def _string(node: Node) -> str | None:
    if node.get("literal", {}).get("kind") != "STRING" or "alias" in node:
        return None
    return str(node["literal"].get("text", ""))


def _is_constant(root: Node) -> bool:
    return not any(
        node.get("class") in ("SUBQUERY", "STAR", "WINDOW")
        or (
            "column_names" in node
            and fold(".".join(node["column_names"])) not in functions.CLOCK_WORDS
        )
        for node in walk(root)
    )
