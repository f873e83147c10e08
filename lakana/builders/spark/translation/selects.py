"""A SELECT, as one step on Spark after another: groups, windows, `unnest`, its list, its order."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

from lakana.builders.spark.translation import comparing, expressions, modifiers, sources
from lakana.builders.spark.translation.comparing import Order
from lakana.builders.spark.translation.grouping import Grouping, names_in, own_names
from lakana.builders.spark.translation.refusals import Refused, placed, require_only
from lakana.builders.spark.translation.scopes import (
    Column,
    Rows,
    Scope,
    Source,
    Steps,
    Surroundings,
    only,
)
from lakana.builders.spark.translation.values import Value
from lakana.sql.tokens import fold
from lakana.sql.tree import Node


@dataclass(frozen=True)
class _Item:
    """A column of the list. It is translated once, when something first asks for it."""

    name: str
    value: Callable[[], Value]
    is_alias: bool = False


class Select:
    def __init__(
        self,
        node: Node,
        around: Surroundings,
        source: Source | None = None,
        rolled_up: Mapping[str, Value] | None = None,
    ) -> None:
        """`source` stands in for its FROM."""
        self.node, self.steps, self.translation = node, Steps(), around.translation
        self.source = source or sources.source_of(node["from_table"], around)
        self.items: list[_Item] = []
        self.scope = Scope(around, self.source, self.steps, self._alias, rolled_up=rolled_up or {})
        for item in node["select_list"]:
            with placed(item):
                self.items += list(self._items(item))

    def rows(self) -> Rows:
        node, scope = self.node, self.scope
        require_only(
            node,
            "select_list from_table where_clause group_expressions group_sets aggregate_handling "
            "having qualify modifiers cte_map",
        )
        listed = [item.value() for item in self.items]
        keys, sets = self._keys(listed)
        if len(sets) > 1 and (constants := [key for key in keys if not names_in(key)]):
            return self._with_columns_for(constants).rows()
        rows = self.source.sql
        if where := node.get("where_clause"):
            rows += f" WHERE {expressions.filtering(where, replace(scope, rolled_up={}))}"
        having = node.get("having") and self._having(node["having"], keys)
        qualify = node.get("qualify") and expressions.filtering(node["qualify"], scope)
        orders_of, distinct = partial(self._orders, listed), self._distinct()
        stages = modifiers.stages(node.get("modifiers", ()), orders_of, Scope(scope.around))
        after: Callable[[str], str] = str
        if sets or having or self.steps.aggregates:
            columns = {key.sql: self.translation.column(key.kind) for key in keys}
            grouping = Grouping(self.source, columns, sets or [[]])
            rows, after = grouping.of(rows, self.steps, self.translation), grouping.after
            rows += f" WHERE {after(having.sql)}" if having else ""
        rows = self.translation.extended(
            rows, [f"{after(sql)} AS {c}" for sql, c in self.steps.windows.items()]
        )
        rows += f" WHERE {after(qualify.sql)}" if qualify else ""
        rows = self.translation.extended(rows, self._unnested(after))

        def late(value: Value) -> Value:
            return replace(value, sql=after(value.sql))

        stages = [
            stage._replace(orders=[o._replace(value=late(o.value)) for o in stage.orders])
            for stage in stages
        ]
        distinct = distinct and list(map(late, distinct))
        sql, held = modifiers.selected(
            self.translation, rows, list(map(late, listed)), stages, distinct
        )
        return Rows(sql, [Column(item.name, c) for item, c in zip(self.items, held, strict=True)])

    def _with_columns_for(self, constants: Sequence[Value]) -> "Select":
        """The same again, where a ROLLUP can make NULL of these wherever they stand."""
        columns = {value.sql: self.translation.column(value.kind) for value in constants}
        added = [f"{sql} AS {column}" for sql, column in columns.items()]
        source = replace(self.source, sql=self.translation.extended(self.source.sql, added))
        return Select(self.node, self.scope.around, source, columns)

    def _items(self, node: Node) -> Iterator[_Item]:
        if node["class"] == "STAR":
            yield from self._star(node)
            return
        value = self._lazily(node, len(self.items))
        name, nodes = (
            expressions.name_and_arguments(node) if node["class"] == "FUNCTION" else ("", [])
        )
        if name == "unnest" and len(nodes) == 1 and nodes[0]["class"] == "COLUMN_REF":
            struct = expressions.translated(nodes[0], self.scope)
            if struct.family == "struct":
                for index, (part, _) in enumerate(struct.kind.parts):
                    yield _Item(part, partial(struct.field, index))
                return
        alias = node.get("alias", "")
        yield _Item(alias or node.get("column_names", [""])[-1], value, bool(alias))

    def _lazily(self, node: Node, place: int) -> Callable[[], Value]:
        scope = replace(self.scope, alias=partial(self._alias, before=place))
        return cache(lambda: replace(expressions.translated(node, scope), is_literal=False))

    def _star(self, node: Node) -> Iterator[_Item]:
        require_only(
            node, "relation_name exclude_list qualified_exclude_list replace_list rename_list"
        )
        table = node.get("relation_name")
        columns = self.source.of_table([table]) if table else self.source.columns
        if table and not columns:
            struct = expressions.translated(
                {"class": "COLUMN_REF", "column_names": [table]}, self.scope
            )
            columns = [Column(n, struct.field(i)) for i, (n, _) in enumerate(struct.kind.parts)]
        left_out = set(map(fold, node.get("exclude_list", ())))
        replaced = {fold(each["key"]): each["value"] for each in node.get("replace_list", ())}
        renamed = {fold(each["key"]["column"]): each for each in node.get("rename_list", ())}
        named = [
            only(self.source.of_table([e["table"]]), e["column"])
            for e in node.get("qualified_exclude_list", ())
        ]
        if any(each["key"].get("table") for each in renamed.values()):
            raise Refused()
        for column in columns:
            key = fold(column.name)
            if key in left_out or column in named:
                continue
            if key in replaced:
                yield _Item(column.name, self._lazily(replaced[key], len(self.items)), True)
            else:
                name = renamed[key]["value"] if key in renamed else column.name
                yield _Item(name, partial(_placed_value, column, node), key in renamed)

    def _alias(self, name: str, before: int | None = None) -> Value | None:
        found = [i for i in self.items[:before] if i.is_alias and fold(i.name) == fold(name)]
        return found[-1].value() if found else None

    def _having(self, node: Node, keys: Sequence[Value]) -> Value:
        scope = replace(self.scope, preferred=partial(self._before_column, keys))
        if any(key.has_subquery for key in keys):  # which a filter would spell in another way
            return comparing.condition(expressions.translated(node, scope))
        return expressions.filtering(node, scope)

    def _before_column(self, keys: Sequence[Value], name: str) -> Value | None:
        if not (alias := self._alias(name)) or not (column := only(self.source.columns, name)):
            return None
        return None if any(key.sql == str(column.held) for key in keys) else alias

    def _referred(self, node: Node, *, alias_first: bool) -> Value:
        """In GROUP BY and ORDER BY, a number or a name may stand for a column of the list."""
        if node.get("literal", {}).get("kind") == "INTEGER":
            return self.items[int(node["literal"]["text"]) - 1].value()
        if alias_first and len(path := node.get("column_names", ())) == 1:
            own = [item for item in self.items if fold(item.name) == fold(path[0])]
            if found := self._alias(path[0]) or (own[0].value() if len(own) == 1 else None):
                return found
        return expressions.translated(node, self.scope)

    def _keys(self, listed: Sequence[Value]) -> tuple[list[Value], list[list[str]]]:
        """The keys of the GROUP BY, and the texts of those in each of its sets."""
        node = self.node
        keys = [self._referred(n, alias_first=False) for n in node.get("group_expressions", ())]
        sets = [
            list(dict.fromkeys(keys[i].sql for i in each)) for each in node.get("group_sets", ())
        ]
        if node.get("aggregate_handling") == "FORCE_AGGREGATES":
            late = names_in([*self.steps.aggregates.values(), *self.steps.windows.values()])
            named = ((value, names_in(value)) for value in listed)
            keys = [v for v, names in named if names & own_names(self.source) and not names & late]
            sets = [list(dict.fromkeys(key.sql for key in keys))]
            if self.steps.unnested or not (keys or self.steps.aggregates):
                raise Refused("with this GROUP BY ALL")
        if names_in(keys) & names_in(list(self.steps.unnested.values())):
            raise Refused("which groups by an unnest")
        for key in keys:
            comparing.groupable(comparing.in_order(key))
        return keys, sets

    def _orders(self, listed: Sequence[Value], node: Node) -> list[Order]:
        orders = []
        for order in node["orders"]:
            if (by := order["expression"])["class"] == "STAR":  # ORDER BY ALL
                require_only(by, "columns")
            given = listed if by["class"] == "STAR" else [self._referred(by, alias_first=True)]
            orders += [expressions.order_of(order, value) for value in given]
        return orders

    def _distinct(self) -> list[Value] | None:
        for each in self.node.get("modifiers", ()):
            if each["type"] == "DISTINCT_MODIFIER":
                nodes = each.get("distinct_on_targets", ())
                return [self._referred(node, alias_first=True) for node in nodes]
        return None

    def _unnested(self, after: Callable[[str], str]) -> list[str]:
        """Several lists go side by side, and the shorter ones end in NULLs."""
        lists, names = list(map(after, self.steps.unnested)), list(self.steps.unnested.values())
        if names_in([*lists, *self.steps.aggregates, *self.steps.windows]) & names_in(names):
            raise Refused("with an unnest within another step")
        zipped = ", ".join(f"coalesce({items}, array())" for items in lists)
        return [f"inline(arrays_zip({zipped})) AS ({', '.join(map(str, names))})"] if lists else []


def _placed_value(column: Column, node: Node) -> Value:
    with placed(node):
        return column.value
