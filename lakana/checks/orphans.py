"""Rows that refer to their own table, and lose their parent when it is quarantined."""

from collections.abc import Sequence
from typing import NamedTuple

from lakana import names
from lakana.checks import declared
from lakana.project.manifest import Check
from lakana.sql import quoting


class Link(NamedTuple):
    """A `references` check within one table. Both names are SQL."""

    column: str
    key: str
    alias: str


def links(checks: Sequence[Check]) -> list[Link]:
    return [
        Link(str(found["column"]), str(found["key"]), check.table.rpartition(".")[2])
        for check in checks
        if (found := declared.settings_of(check, "references"))
        and all(names.key(use.name) == names.key(check.table) for use in check.query.tables)
    ]


def without(links: Sequence[Link], rows: str, is_bad: str, existing: str) -> str:
    """A query of the rows that are neither bad nor, at any depth, below a bad one.

    It follows only keys that one row has, so checking the result may find more orphans.
    """
    tests = [f"NOT {is_bad}"]
    for column, key, alias in links:
        lost = f"""WITH RECURSIVE sole AS MATERIALIZED (
            SELECT own, any_value(parent) AS parent, bool_and(is_bad) AS is_gone FROM (
                SELECT {key} AS own, {column} AS parent, {is_bad} AS is_bad
                FROM {rows} AS {quoting.identifier(alias)}
                UNION ALL SELECT {key}, NULL, false FROM ({existing})
            ) WHERE own IS NOT NULL GROUP BY own HAVING is_gone OR count(*) = 1
        ), lost AS (
            SELECT own FROM sole WHERE is_gone
            UNION SELECT sole.own FROM lost JOIN sole ON sole.parent = lost.own
        ) FROM lost"""
        tests.append(f"({key} IN ({lost})) IS NOT TRUE")
    return f"SELECT * FROM {rows} WHERE {' AND '.join(tests)}"
