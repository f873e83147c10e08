"""The tables that a node's SQL names outright, with no `ref` or `source` to tell dbt of them."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping

import sqlglot
from msgspec.structs import replace
from sqlglot import exp

from lakana import names
from lakana.dbt.manifest import BUILT_IN_TESTS, Node, above

Parts = tuple[str, ...]
_OF_THE_ENGINE = ("information_schema", "pg_catalog", "recurring")
_FILE_OR_EPHEMERAL = re.compile(r"[./]|^__dbt__cte__")


def key(parts: Parts) -> Parts:
    return tuple(map(names.key, parts))


def declared(given: Mapping[str, Node], dialect: str) -> tuple[dict[str, Node], dict[Parts, str]]:
    """The nodes as if each had said what it reads, and the node for each short name in their SQL.

    A table that is no node becomes a source.
    """
    nodes, short = dict(given), {}
    known = {key(n.relation): k for k, n in given.items() if n.is_table}
    models = [node for node in given.values() if node.resource_type == "model"]
    databases = Counter(node.relation[0] for node in models)
    database = max(databases, key=databases.__getitem__, default="")
    # dbt's custom schemas are the target's with a suffix.
    schemas = [node.relation[1] for node in models if dialect != "duckdb"]
    usual = min(schemas, key=len, default="main")
    for unique_id, node in given.items():
        for _, _, parts in mentions(node.compiled_code or "", dialect) if _may_name(node) else ():
            is_of_database = len(parts) == 2 and key(parts[:1]) == key((database,))
            whole = (database, usual)[: 3 - len(parts)] + parts
            if is_of_database and key(whole) not in known:
                whole = (database, usual, parts[1])
            if not (read := known.get(key(whole)) or known.get(key(("", *whole[1:])))):
                read = known[key(whole)] = f"source.{node.package_name}.{'.'.join(parts)}"
                nodes[read] = Node(whole[2], database=whole[0], schema=whole[1])
            if len(parts) < 3:
                short[key(parts)] = read
            node = nodes[unique_id]
            is_known = read in above(node, nodes, lambda each: each.is_ephemeral)
            if not is_known and unique_id not in (read, *above(nodes[read], nodes, lambda _: True)):
                parents = replace(node.depends_on, nodes=[read, *node.depends_on.nodes])
                nodes[unique_id] = replace(node, depends_on=parents)
    return nodes, short


def mentions(sql: str, dialect: str) -> Iterator[tuple[int, int, Parts]]:
    """Where the SQL names a table, and by which parts. None, if it does not parse."""
    try:
        query = sqlglot.parse_one(sql, dialect)
    except (sqlglot.errors.SqlglotError, RecursionError):
        return
    ctes = list(query.find_all(exp.CTE))
    for table in query.find_all(exp.Table):
        parts = table.parts
        if not 0 < len(parts) <= 3 or not all(map(_is_written_name, parts)):
            continue
        words = tuple(part.name for part in parts)
        if len(words) == 1:
            is_other = _FILE_OR_EPHEMERAL.search(words[0]) or any(
                _names_cte(table, cte) for cte in ctes
            )
        else:
            is_other = names.key(words[-2]) in _OF_THE_ENGINE or _is_lateral(table, words[0])
        if not is_other:
            yield parts[0].meta["start"], parts[-1].meta["end"] + 1, words


def _may_name(node: Node) -> bool:
    if node.test_metadata:
        return node.test_metadata.name not in BUILT_IN_TESTS
    return node.resource_type in ("model", "snapshot", "test") and node.language == "sql"


def _is_written_name(part: exp.Expr) -> bool:
    return isinstance(part, exp.Identifier) and "start" in part.meta


def _names_cte(table: exp.Table, cte: exp.CTE) -> bool:
    """In `WITH orders AS (FROM orders)`, the second is a table."""
    if names.key(cte.alias) != names.key(table.name):
        return False
    is_recursive = cte.parent is not None and cte.parent.args.get("recursive")
    return bool(is_recursive) or not any(each is table for each in cte.find_all(exp.Table))


def _is_lateral(table: exp.Table, first: str) -> bool:
    """Whether it is a list in a column of an earlier table, as in `FROM orders o, o.items`."""
    select = table.parent_select
    others = select.find_all(exp.Table, exp.Subquery) if select else ()
    return isinstance(table.parent, exp.Join) and any(
        other.parent_select is select
        and other is not table
        and names.key(other.alias_or_name) == names.key(first)
        for other in others
    )
