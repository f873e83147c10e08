"""A dbt snapshot as a history table, and the queries between dbt's columns and a history's."""

from typing import Any

import sqlglot
from sqlglot import exp

from lakana.dbt.drafts import AssetDraft, CannotCarry
from lakana.dbt.manifest import Node
from lakana.dbt.relations import Relations, column_sql
from lakana.dbt.translation import column_named, to_duckdb


def history(node: Node, relations: Relations, dialect: str) -> AssetDraft:
    config, losses = node.config, []
    if config.get("strategy") not in ("timestamp", "check"):
        raise CannotCarry(f"Lakana has no snapshot strategy {config.get('strategy')}.")
    if node.compiled_code is None:
        raise CannotCarry("It has no compiled SQL. Run `dbt compile`, then import again.")
    parts = [sqlglot.parse_one(part, dialect) for part in _key(node)]
    key = [column.name for part in parts for column in part.find_all(exp.Column, bfs=False)]
    if not all(isinstance(part, exp.Column) for part in parts):
        losses.append(f"Its unique_key is an expression. The key is now {', '.join(key)}.")
    deletes = config.get("hard_deletes") or config.get("invalidate_hard_deletes") or "ignore"
    settings: dict[str, Any] = {
        "materialize": "history",
        "unique_key": list(dict.fromkeys(key)),
        "on_missing": "keep" if deletes == "ignore" else "close",
    }
    if deletes == "new_record":
        losses.append("A key that is gone has its version closed, and gets no row of its own.")
    if config["strategy"] == "timestamp":
        settings["updated_at"] = column_named(str(config.get("updated_at")), dialect)
        if not settings["updated_at"]:
            raise CannotCarry("Its updated_at is an expression. Make that a column of its query.")
    elif isinstance(tracked := config.get("check_cols"), list):
        settings["track"] = [column_named(name, dialect) or name for name in tracked]
        losses.append("Columns other than its check_cols are now updated in the current version.")
    if config["strategy"] == "check" and config.get("updated_at"):
        losses.append("New versions are dated by the run's clock, and not by its updated_at.")
    query = to_duckdb(relations.spliced(node.compiled_code), dialect)
    return AssetDraft(query, settings, tuple(losses))


def with_dbt_columns(node: Node, table: str, dialect: str) -> AssetDraft:
    """The view that the snapshot's readers and tests read. `table` is the history, as SQL."""
    scd_id, updated_at, start, end, is_deleted = _meta_columns(node)
    cast = "::TIMESTAMP" if node.config["strategy"] == "check" else ""
    since, until = f"valid_from{cast}", f"valid_to{cast}"
    if current := node.config.get("dbt_valid_to_current"):
        until = f"coalesce({until}, {_expression(current, dialect)})"
    hashed = " || '|' || ".join(
        f"coalesce(({part})::VARCHAR, '')"
        for part in (*(_expression(each, dialect) for each in _key(node)), since)
    )
    added = {scd_id: f"md5({hashed})", updated_at: since, start: since, end: until}
    if _marks_deletes(node):
        added[is_deleted] = "'False'"
    columns = "".join(f",\n    {value} AS {name}" for name, value in added.items())
    query = f"SELECT\n    * EXCLUDE (valid_from, valid_to){columns}\nFROM {table}"
    return AssetDraft(query, {"materialize": "view"})


def as_versions(node: Node, relation: str) -> str:
    """The rows of dbt's table, as a history has them."""
    *always, is_deleted = _meta_columns(node)
    start, end = always[2:]
    if current := node.config.get("dbt_valid_to_current"):
        end = f"nullif({end}, {current})"
    dropped, where = ", ".join(always), ""
    if _marks_deletes(node):
        dropped, where = f"{dropped}, {is_deleted}", f" WHERE {is_deleted} <> 'True'"
    # dbt closes a deleted key's version by the clock, which may widen that column's type.
    times = f"{start} AS valid_from, cast_to_type({end}, {start}) AS valid_to"
    return f"SELECT * EXCLUDE ({dropped}), {times} FROM {relation}{where}"


def _marks_deletes(node: Node) -> bool:
    return node.config.get("hard_deletes") == "new_record"


def _key(node: Node) -> list[str]:
    given = node.config.get("unique_key") or []
    return [given] if isinstance(given, str) else given


def _meta_columns(node: Node) -> list[str]:
    renamed = node.config.get("snapshot_meta_column_names") or {}
    usual = ("dbt_scd_id", "dbt_updated_at", "dbt_valid_from", "dbt_valid_to", "dbt_is_deleted")
    return [column_sql(renamed.get(name) or name) for name in usual]


def _expression(sql: str, dialect: str) -> str:
    return sqlglot.parse_one(sql, dialect).sql("duckdb")
