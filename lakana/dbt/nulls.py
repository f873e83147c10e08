"""Columns that are a bare NULL. Iceberg has no such type, and a warehouse takes it for a number."""

import re
from collections.abc import Mapping

import sqlglot
from sqlglot import exp

from lakana import names
from lakana.dbt.relations import column_sql


def typed(query: str) -> str:
    """The query, with each such column of its result cast to INTEGER."""
    if not re.search(r"(?i)(,|\bselect)\s*null\s+[\w\"]", query):
        return query
    try:
        parsed = sqlglot.parse_one(query, "duckdb")
    except sqlglot.ParseError:
        return query
    ctes = {names.key(cte.alias): cte.this for cte in parsed.find_all(exp.CTE)}
    casts = ", ".join(f"{c}::INTEGER AS {c}" for c in map(column_sql, _bare(parsed, ctes)))
    return f"SELECT * REPLACE ({casts})\nFROM (\n{query.strip()}\n) AS model" if casts else query


def _bare(select: exp.Expr, ctes: Mapping[str, exp.Expr]) -> list[str]:
    if not isinstance(select, exp.Select):
        return []
    source = select.args["from_"].this if select.args.get("from_") else None
    below: list[str] = []
    if isinstance(source, exp.Table) and not source.db and not select.args.get("joins"):
        rest = dict(ctes)
        below = _bare(rest.pop(names.key(source.name), source), rest)
    found = []
    for item in select.selects:
        value = item.unalias()
        is_passed = isinstance(value, exp.Column) and value.name in below
        if isinstance(item, exp.Star) and not any(item.args.values()):
            found += below
        elif is_passed or (isinstance(value, exp.Null) and item.alias):
            found.append(item.alias_or_name)
    return found
