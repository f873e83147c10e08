"""From a query to relations: names are resolved here, and each node is offered to the rules."""

import functools
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from msgspec import Struct, field

from lakana import names
from lakana.engines.duck import Session
from lakana.engines.failures import EngineError
from lakana.errors import LakanaError
from lakana.records import Record
from lakana.refresh import syntax
from lakana.refresh.changes import Column, Rebuild, empty
from lakana.refresh.relations import Input, Relation
from lakana.sql import functions
from lakana.sql.columns import mentioned_in
from lakana.sql.query import Query
from lakana.sql.tokens import Tokens, fold
from lakana.sql.tree import NOWHERE, Node, tree
from lakana.sql.walking import walk

Rule = Callable[["Planner", Node], Relation | None]
"""The relation for a query node, or None if the node is not of its kind."""
Scope = Mapping[str, Callable[[], Node]]
"""By name, what gives each CTE as a slot."""

_MOST_RELATIONS = 400
_EXPRESSIONS = frozenset(
    [
        "BETWEEN",
        "CASE",
        "CAST",
        "COLUMN_REF",
        "COMPARISON",
        "CONJUNCTION",
        "CONSTANT",
        "FUNCTION",
        "LAMBDA",
        "OPERATOR",
        "POSITIONAL_REFERENCE",
        "STAR",
        "SUBQUERY",
        "TYPE",
        "WINDOW",
    ]
)
_AS_THEY_ARE = ("EMPTY", "EXPRESSION_LIST", "TABLE_FUNCTION")


class Unbound(Rebuild):
    """A part of the query means nothing by itself, as it reads a column of the query around it."""


class Text(Record, frozen=True):
    """A query, and what to call the place where it is written."""

    query: Query
    origin: str

    def tree(self) -> Node:
        return tree(Tokens(self.query.text, self.query.first_line))

    def place(self, node: object) -> str:
        found = (each.get("query_location", NOWHERE) for each in walk(node))
        offset = next((at for at in found if at != NOWHERE), 0)
        line = self.query.first_line + self.query.text.encode().count(b"\n", 0, offset)
        return f"line {line} of {self.origin}"

    def require_repeatable(self) -> None:
        """Raise unless the same tables always give the same rows."""
        query = self.query
        travels = any(use.at for use in query.tables)
        if not (query.volatile or query.files or travels):
            return
        for node in walk(self.tree(), into_subqueries=True):
            name = syntax.function_of(node) or syntax.bare_name(node)
            if name in functions.VOLATILE or name in functions.FILE_READERS:
                raise Rebuild(f"{self.place(node)} calls {name}()")
            if "at_clause" in node or "sample" in node:
                what = "a sample" if "sample" in node else "a table's past"
                raise Rebuild(f"{self.place(node)} reads {what}")
        raise Rebuild(f"{self.origin} reads the clock")


class Planner(Struct):
    """Plans one query. It reads no rows: every part is bound to empty relations."""

    session: Session
    rules: Sequence[Rule]
    find: Callable[[str], Text | str]
    """From a table's name to its view, or to a SELECT that has its columns."""
    slots: dict[str, Relation] = {}
    steps: list[tuple[str, str]] = []
    """For `table explain`: a place in the query, and how a change gets through it."""
    mentions: frozenset[str] | None = frozenset()
    """The key of every name that may be a column in use. None if one may be used unnamed."""
    _named: dict[str, Relation] = {}
    _texts: list[Text] = []
    _numbers: Iterator[int] = field(default_factory=itertools.count)

    def plan(self, text: Text) -> Relation:
        with self._within(text):
            root = text.tree()
            self._require_known(root)
            found = mentioned_in(root)
            self.mentions = (
                None if found is None or self.mentions is None else found | self.mentions
            )
            return self._resolved(root, {})

    def relation(self, node: Node) -> Relation:
        """For a query node whose tables are slots."""
        found = next((made for rule in self.rules if (made := rule(self, node))), None)
        if found is None:
            raise self.refusal(node, _described(node))
        if found.size > _MOST_RELATIONS:
            raise Rebuild(f"the query has more than {_MOST_RELATIONS} steps")
        return found

    def slot(self, relation: Relation | None = None) -> str:
        name = f"{syntax.SLOT}{next(self._numbers)}"
        if relation:
            self.slots[name] = relation
        return name

    def bind(self, sql: str, near: Node) -> list[Column]:
        """The columns of a template or a query."""
        empties = {slot: empty(r.columns) for slot, r in self.slots.items() if slot in sql}
        try:
            found, kinds = self.session.describe(syntax.fill(sql, empties))
        except EngineError:
            what = "a subquery or an expression that cannot be taken apart"
            raise Unbound(*self.refusal(near, what).args) from None
        return [Column(name, str(kind)) for name, kind in zip(found, kinds, strict=True)]

    def place(self, node: object) -> str:
        return self._texts[-1].place(node)

    def refusal(self, node: object, what: str) -> Rebuild:
        return Rebuild(f"{self.place(node)} has {what}")

    def note(self, node: object, how: str) -> None:
        if (step := (self.place(node), how)) not in self.steps:
            self.steps.append(step)

    @contextmanager
    def _within(self, text: Text) -> Iterator[None]:
        self._texts.append(text)
        try:
            yield
        except RecursionError:
            raise Rebuild(f"{text.origin} is nested too deeply") from None
        except LookupError:  # a node lacks a part that every one seen so far had
            raise Rebuild(f"{text.origin} has a form that no rule knows") from None
        finally:
            self._texts.pop()

    def _require_known(self, root: Node) -> None:
        """Parts of the tree are run as DuckDB prints them, so its print must mean the same."""
        for node in walk(root, into_subqueries=True):
            kind = node.get("class", "CONSTANT")
            if kind not in _EXPRESSIONS or node.get("type") in ("PIVOT", "RECURSIVE_CTE_NODE"):
                raise self.refusal(node, _described(node))
        try:
            printed = syntax.render(root)
            again = Text(Query(printed), "").tree()
        except LakanaError:
            printed, again = "", {}
        if syntax.SLOT in fold(printed) or _meaning(again) != _meaning(root):
            raise Rebuild(f"DuckDB cannot print {self._texts[-1].origin} as it is written")

    def _resolved(self, node: Node, scope: Scope) -> Relation:
        return self.relation(self._with_slots(node, scope))

    def _with_slots(self, node: Node, scope: Scope) -> Node:
        """The query node with a slot for each table, CTE and subquery that stands by itself."""
        for cte in node["cte_map"].get("map", ()):
            made = functools.partial(self._cte, cte["value"], scope)
            scope = {**scope, fold(cte["key"]): functools.cache(made)}
        node = node | {"cte_map": {}}
        if node["type"] == "SET_OPERATION_NODE":
            return node | {"children": [self._with_slots(c, scope) for c in node["children"]]}
        tables = {
            tuple(map(fold, ref["qualified_name"]["path"]))
            for ref in walk(node.get("from_table"))
            if ref.get("type") == "BASE_TABLE" and "schema_name" in ref and "alias" not in ref
        }

        def resolve(part: Node) -> Node | None:
            if part.get("class") == "SUBQUERY":
                inner = {"node": self._subquery(part["subquery"]["node"], scope)}
                child = (
                    {"child": syntax.rewritten(part["child"], resolve)} if "child" in part else {}
                )
                return part | child | {"subquery": inner}
            if path := part.get("column_names"):  # a slot has no namespace to be named by
                own = next((t for t in tables if tuple(map(fold, path[: len(t)])) == t), None)
                return part | {"column_names": path[len(own) - 1 :]} if own else None
            if part.keys() & {"class", "cte_map"} or "query_location" not in part:
                return None
            return self._source(part, scope)

        found: Node = syntax.rewritten(node, resolve)
        return found

    def _source(self, ref: Node, scope: Scope) -> Node | None:
        if ref["type"] == "SUBQUERY":
            inner = ref["subquery"]["node"]
            return syntax.in_slot(ref, self.slot(self._resolved(inner, scope)))
        if ref["type"] == "BASE_TABLE":
            path = ref["qualified_name"]["path"]
            cte = scope.get(fold(path[0])) if len(path) == 1 else None
            relation = self.slots[cte()["table_name"]] if cte else self._table(".".join(path))
            return syntax.in_slot({"alias": path[-1]} | ref, self.slot(relation))
        if ref["type"] not in ("JOIN", *_AS_THEY_ARE):
            raise self.refusal(ref, _described(ref))
        return None

    def _cte(self, cte: Node, scope: Scope) -> Node:
        ref = syntax.table(self.slot(self._resolved(cte["query_node"], scope)))
        if "aliases" not in cte:
            return ref
        ref |= {"alias": "renamed", "column_name_alias": cte["aliases"]}
        return syntax.table(self.slot(self.relation(syntax.select([syntax.STAR], ref))))

    def _subquery(self, node: Node, scope: Scope) -> Node:
        """One that reads the query around it stays in place, for `rules.subqueries` to judge."""
        noted = len(self.steps)
        try:
            ref = syntax.table(self.slot(self._resolved(node, scope)))
        except Unbound:
            del self.steps[noted:]
            return self._with_slots(node, scope) | {"is_correlated": True}
        return syntax.select([syntax.STAR], ref)

    def _table(self, name: str) -> Relation:
        if (key := names.key(name)) not in self._named:
            found = self.find(name)
            self._named[key] = (
                self.plan(found)
                if isinstance(found, Text)
                else Input(self.bind(found, {}), (), key)
            )
        return self._named[key]


def _meaning(root: Node) -> object:
    """The tree less the wrapping that each print of VALUES adds."""

    def unwrapped(node: Node) -> Node | None:
        inner = node.get("subquery", {}).get("node", {})
        if node.get("alias") == "valueslist" and inner.get("select_list"):
            found: Node = syntax.rewritten(inner["from_table"], unwrapped)
            return found
        return None

    return syntax.canonical(syntax.rewritten(root, unwrapped))


def _described(node: Node) -> str:
    kind = str(node.get("setop_type") or node["type"])
    return "a recursive CTE" if kind == "RECURSIVE_CTE_NODE" else kind.replace("_", " ")
