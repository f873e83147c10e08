"""A condition on a query's result as one on the table that its column comes from, unchanged.

The table's files that fail it can then be skipped. When in doubt, there is none.
"""

from collections import Counter
from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from lakana.sql.filters import filters
from lakana.sql.query import Comparison, Query, QueryRefused
from lakana.sql.tokens import Tokens, fold
from lakana.sql.tree import Node, tree
from lakana.sql.walking import walk

_STAND_IN = {"class": "CONSTANT", "literal": {"kind": "STRING"}}


def narrowed(query: Query, wanted: Comparison) -> Query:
    """The query, for a reader that keeps only the rows of its result that meet `wanted`."""
    try:
        root = tree(Tokens(query.text))
        nodes = list(walk(root, into_subqueries=True))
    except (QueryRefused, RecursionError):
        return query
    uses = Counter(_name(node) for node in nodes if node.get("type") == "BASE_TABLE")
    defined = [cte for node in nodes for cte in node.get("cte_map", {}).get("map", ())]
    uses.update({name: n - 1 for name, n in Counter(fold(c["key"]) for c in defined).items()})
    # What is read twice may be needed whole in its other place.
    ctes = {fold(cte["key"]): cte["value"] for cte in defined}
    found = dict(_origins(root, wanted.column, ctes, {n for n in uses if uses[n] == 1}))
    tables = (
        replace(use, filters=(*use.filters, replace(wanted, column=column)))
        if (column := found.get(fold(use.name)))
        else use
        for use in query.tables
    )
    return replace(query, tables=tuple(tables))


def _origins(
    select: Node, column: str, ctes: Mapping[str, Node], single: set[str]
) -> Iterator[tuple[str, str]]:
    """Each table, with its column, whose rows only lead to rows with that value in `column`."""
    if not _treats_rows_apart(select) or not (path := _source(select, column)):
        return
    source = select["from_table"]
    if source["type"] == "SUBQUERY" and source.keys().isdisjoint(("sample", "column_name_alias")):
        if [fold(part) for part in path[:-1]] in ([], [fold(source.get("alias", ""))]):
            yield from _origins(source["subquery"]["node"], path[-1], ctes, single)
        return
    where = {"type": "COMPARE_EQUAL", "class": "COMPARISON", "right": _STAND_IN}
    where["left"] = {"class": "COLUMN_REF", "column_names": path}
    reached = filters(select | {"where_clause": where})
    for table in walk(source):
        if not reached.get(id(table)) or (name := _name(table)) not in single:
            continue
        if name not in ctes:
            yield name, path[-1]
        elif "aliases" not in (cte := ctes[name]):
            inner = cte.get("query_node") or cte["query"]["node"]
            yield from _origins(inner, path[-1], ctes, single - {name})


def _treats_rows_apart(select: Node) -> bool:
    """Whether a result with some value of a plain column depends only on rows with that value."""
    return (
        select["type"] == "SELECT_NODE"
        and select.keys().isdisjoint(("qualify", "sample"))
        and len(select.get("group_sets", ())) <= 1
        and all(
            each["type"] in ("ORDER_MODIFIER", "DISTINCT_MODIFIER")
            and "distinct_on_targets" not in each
            for each in select.get("modifiers", ())
        )
        and all(node.get("class") != "WINDOW" for node in walk(select["select_list"]))
    )


def _source(select: Node, column: str) -> list[str] | None:
    """The qualified name of the input column that the result's `column` is."""
    found: list[list[str] | None] = []
    for item in select["select_list"]:
        path = item.get("column_names")
        if item["class"] == "STAR":
            qualifier = [item["relation_name"]] if "relation_name" in item else []
            lists = [value for key, value in item.items() if key.endswith("_list")]
            is_plain = "expr" not in item and fold(column) not in fold(str(lists))
            is_of_one = qualifier or select["from_table"]["type"] != "JOIN"
            found.append([*qualifier, column] if is_plain and is_of_one else None)
        elif not (name := item.get("alias") or (path and path[-1])):
            return None  # such as an unnest, whose names are not known here
        elif fold(name) == fold(column):
            found.append(path)
    return found[0] if len(found) == 1 else None


def _name(table: Node) -> str:
    return fold(".".join(table.get("qualified_name", {}).get("path", ())))
