"""What a dbt model or source promises: its columns' types, its constraints and its freshness."""

from typing import Any

from sqlglot import exp

from lakana.dbt.drafts import CheckDraft
from lakana.dbt.manifest import Node
from lakana.dbt.relations import column_sql
from lakana.dbt.translation import column_named, to_duckdb

_SECONDS = {"minute": 60, "hour": 3600, "day": 86400}


def types(node: Node, dialect: str) -> dict[str, str]:
    """By column, DuckDB's type, if the contract is enforced."""
    if not (node.config.get("contract") or {}).get("enforced"):
        return {}
    return {
        name: exp.DataType.build(column.data_type, dialect=dialect).sql("duckdb")
        for name, column in node.columns.items()
        if column.data_type
    }


def with_casts(query: str, kinds: dict[str, str]) -> str:
    """dbt inserts into a table of the contract's columns, which orders and casts them."""
    casts = ",\n".join(f"    {column_sql(n)}::{k} AS {column_sql(n)}" for n, k in kinds.items())
    return f"SELECT\n{casts}\nFROM (\n{query.strip()}\n) AS model"


def constraints(node: Node, table: str, dialect: str) -> tuple[dict[str, CheckDraft], list[str]]:
    """A check for each constraint, by name, and sentences on those that have none."""
    found: dict[str, CheckDraft] = {}
    losses = []
    of_columns = [
        each | {"columns": [name]} for name, c in node.columns.items() for each in c.constraints
    ]
    for each in (*node.constraints, *of_columns):
        kind, columns = each.get("type"), each.get("columns") or []
        name, listed = "_".join([str(kind), *columns]), list(map(column_sql, columns))
        filled = " AND ".join(f"{column} IS NOT NULL" for column in listed)
        if kind in ("not_null", "primary_key") and columns:
            query = f"SELECT *\nFROM {table}\nWHERE NOT ({filled})"
            found[f"{name}_is_given"] = CheckDraft(query, {}, {"not_null": columns})
        if kind in ("unique", "primary_key") and columns:
            key = ", ".join(listed)
            query = f"SELECT {key}\nFROM {table}\nWHERE {filled}\nGROUP BY ALL\nHAVING count(*) > 1"
            found[name] = CheckDraft(query, {})
        elif kind == "check" and each.get("expression"):
            query = f"SELECT *\nFROM {table}\nWHERE NOT ({each['expression']}\n)"
            found[f"{name}_{len(found) + 1}"] = CheckDraft(to_duckdb(query, dialect), {})
        elif kind != "not_null":
            losses.append(f"Its {kind} constraint is not enforced. Declare it as a check.")
    return found, losses


def freshness(node: Node, table: str, dialect: str) -> tuple[dict[str, CheckDraft], list[str]]:
    """As `constraints`. The checks only warn, since a stale source never stops `dbt build`."""
    given: dict[str, Any] = node.freshness or {}
    limits = {
        level: limit["count"] * _SECONDS[limit["period"]]
        for level in ("warn", "error")
        if (limit := given.get(f"{level}_after") or {}).get("count") and limit.get("period")
    }
    if not limits:
        return {}, []
    if not (field := node.loaded_at_field):
        return {}, ["Its freshness names no loaded_at_field. Declare a freshness check."]
    found, where = {}, f"\nWHERE {given['filter']}" if given.get("filter") else ""
    for level, seconds in limits.items():
        query = (
            f"SELECT max({field}) AS latest\nFROM {table}{where}\nHAVING max({field}) IS NULL "
            f"OR max({field}) < CURRENT_TIMESTAMP - INTERVAL '{seconds}' SECOND"
        )
        column = None if where else column_named(field, dialect)
        within = f"{seconds // 60}m" if seconds % 3600 else f"{seconds // 3600}h"
        declared = {"freshness": {"column": column, "within": within}} if column else None
        draft = CheckDraft(to_duckdb(query, dialect), {"on_failure": "warn"}, declared)
        found[f"freshness_{level}_after"] = draft
    loss = "Its error_after only warns. To have it stop the readers, set on_failure: block."
    return found, [loss] if "error" in limits else []
