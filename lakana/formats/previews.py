"""A result's first rows as text, for a screen."""

from typing import NamedTuple

import duckdb

from lakana.formats.rendering import as_text, is_number


class Preview(NamedTuple):
    header: list[str]
    is_numeric: list[bool]
    rows: list[tuple[str | None, ...]]
    has_more: bool


def of(relation: duckdb.DuckDBPyRelation, limit: int) -> Preview:
    cells = ", ".join(
        as_text(f"#{at}", type_) if type_.id in ("list", "struct", "map") else f"#{at}::VARCHAR"
        for at, type_ in enumerate(relation.types, start=1)
    )
    rows = relation.limit(limit + 1).project(cells).fetchall()
    numeric = [is_number(type_) for type_ in relation.types]
    return Preview(relation.columns, numeric, rows[:limit], len(rows) > limit)
