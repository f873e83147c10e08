"""A dbt model as an asset."""

import re
from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from lakana.dbt import increments, python_models, template
from lakana.dbt.drafts import AssetDraft, CannotCarry
from lakana.dbt.manifest import Node
from lakana.dbt.relations import Relations
from lakana.dbt.translation import column_named, to_duckdb

_MERGING = (None, "default", "merge", "delete+insert")
_WINDOWS_IN_A_QUERY = 100
_AFRESH = "run `dbt compile --full-refresh` and import again."
_UNUSUAL = "Its is_incremental() logic is not a plain filter on a column of the result."
_HIDDEN = f"Its is_incremental() logic needs Jinja. If any is left in the asset, {_AFRESH}"
_REBUILT = "It is rebuilt as a table on each run, and so keeps no row that its inputs have lost."


def model(
    node: Node, table: str, parents: Mapping[str, Node], relations: Relations, dialect: str
) -> AssetDraft:
    """`parents` are the nodes that it reads, by their tables."""
    is_incremental = node.config.get("materialized") == "incremental"
    if node.language != "sql":
        python_models.require_convertible(node, parents, dialect)
        doubt = _UNUSUAL if "is_incremental" in node.raw_code else None
        draft = _incremental(node, "", None, doubt, dialect) if is_incremental else AssetDraft("")
        return replace(draft, suffix="py")
    if is_incremental and node.config.get("incremental_strategy") == "microbatch":
        return _by_windows(node, parents, relations, dialect)
    this = node.relation_name or relations.sql(table)
    branches = template.branches(node.raw_code, node.compiled_code or "", this)
    materialized = node.config.get("materialized", "view")
    written = branches.full if materialized == "incremental" else node.compiled_code or ""
    spliced, read = relations.rewritten(written)
    query = to_duckdb(spliced, dialect)
    if table in read:
        # A macro rendered the filter, so only the compiled SQL shows it.
        is_whole = materialized == "incremental" and not template.has_first_branch(node.raw_code)
        if is_whole and (found := increments.recognise(query, table)):
            return _incremental(node, found.rest, found, None, dialect)
        if is_whole and (rest := increments.without_own_filters(query, table)):
            return _incremental(node, rest, None, _UNUSUAL, dialect)
        raise CannotCarry(f"It reads its own table. If that is under is_incremental(), {_AFRESH}")
    if materialized == "table":
        return AssetDraft(query)
    if materialized == "view":
        return AssetDraft(query, {"materialize": "view"})
    if materialized != "incremental":
        loss = f"Lakana has no {materialized} materialization. It is built as a table."
        return AssetDraft(query, losses=(loss,))
    later = branches.incremental
    if later is not None and later.split() != written.split():
        found = increments.recognise(to_duckdb(relations.spliced(later), dialect), table, query)
        return _incremental(node, query, found, None if found else _UNUSUAL, dialect)
    is_hidden = later is None or "macro.dbt.is_incremental" in node.depends_on.macros
    return _incremental(node, query, None, _HIDDEN if is_hidden else None, dialect)


def _by_windows(
    node: Node, parents: Mapping[str, Node], relations: Relations, dialect: str
) -> AssetDraft:
    """A microbatch model. dbt narrows each input that has an event_time to the batch."""
    config, sql = node.config, template.NARROWED.sub(r"\1", node.compiled_code or "")
    times = {t: time for t, each in parents.items() if (time := each.config.get("event_time"))}
    narrowed = {
        table: f"(SELECT * FROM {relations.sql(table)} "
        f"WHERE {time} >= lakana_start AND {time} < lakana_end)"
        for table, time in times.items()
    }
    # The bounds are plain names until the query is translated.
    query = to_duckdb(relations.spliced(sql, narrowed), dialect)
    query = re.sub(r"\blakana_(start|end)\b", r"$\1", query)
    column, begin = str(config.get("event_time")), str(config.get("begin"))
    window = {
        "column": column_named(column, dialect) or column,
        "every": config.get("batch_size"),
        "start": begin.removesuffix("T00:00:00"),
        "lookback": config.get("lookback", 1),
        "partial": True,
    }
    whole = to_duckdb(relations.spliced(sql), dialect)
    if list(times.values()) == [column] and increments.is_by_time(whole, column):
        window["batch"] = _WINDOWS_IN_A_QUERY
    loss = (
        "Its windows are built from its inputs, so rows that only dbt's table holds are not in it."
    )
    return AssetDraft(query, {"materialize": "incremental", "window": window}, (loss,))


def _replaces_groups(node: Node, key: list[str], dialect: str) -> bool:
    """Whether its unique_key may repeat. Where delete+insert is the default, an id does not."""
    strategy = node.config.get("incremental_strategy")
    if strategy in (None, "default") and dialect in ("duckdb", "postgres", "redshift"):
        return not any(re.search(r"(?i)(^|_)(uu)?(id|key|pk|sk)$", name) for name in key)
    return strategy == "delete+insert"


def _incremental(
    node: Node, query: str, found: increments.Filter | None, doubt: str | None, dialect: str
) -> AssetDraft:
    """`doubt` says why the model's own logic was not taken over, if it has any."""
    strategy = node.config.get("incremental_strategy")
    if strategy not in (*_MERGING, "append"):
        return AssetDraft(query, losses=(f"Lakana has no {strategy} strategy. {_REBUILT}",))
    given = node.config.get("unique_key") if strategy in _MERGING else None
    parts = re.split(r",(?![^(]*\))", given) if isinstance(given, str) else given or []
    key = [column_named(part, dialect) for part in parts]
    if None in key:
        return AssetDraft(query, losses=(f"Its unique_key is an expression. {_REBUILT}",))
    replaces = _replaces_groups(node, list(filter(None, key)), dialect)
    by = "replace_by" if replaces else "unique_key"
    settings: dict[str, Any] = {"materialize": "incremental", by: key}
    if found and (key or not (found.takes_ties or found.lookback)):
        settings |= {"incremental_key": found.column, "lookback": found.lookback}
    if node.config.get("on_schema_change") == "sync_all_columns":
        settings["evolve_schema"] = True
    if key:
        does = "replaces every group" if replaces else "merges all rows on the unique_key"
        return AssetDraft(query, settings, (f"{doubt} Each run {does}.",) if doubt else ())
    if "incremental_key" in settings:
        return AssetDraft(query, settings)
    cause = doubt or "With no unique_key, dbt appends the same rows again on each run."
    return AssetDraft(query, losses=(f"{cause} {_REBUILT}",))
