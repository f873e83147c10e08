"""A unit test of dbt as one of Lakana."""

import re
from collections.abc import Collection, Mapping
from typing import Any

from lakana.dbt.drafts import CannotCarry
from lakana.dbt.manifest import Fixture, Node, UnitTest
from lakana.dbt.translation import to_duckdb


def unit_test(
    test: UnitTest, parents: Mapping[str, Node], variables: Collection[str], dialect: str
) -> dict[str, Any]:
    """The keys of its file. `parents` are the nodes that its model reads, by their tables."""
    overrides = test.overrides or {}
    macros, values = dict(overrides.get("macros") or {}), overrides.get("vars") or {}
    if macros.pop("is_incremental", False):
        raise CannotCarry("It tests the rows of one increment. Write it again, with `existing`.")
    if fixed := [*macros, *(overrides.get("env_vars") or ()), *(values.keys() - variables)]:
        raise CannotCarry(f"It overrides {', '.join(fixed)}, which the compiled SQL has fixed.")
    if any(parent.is_ephemeral for parent in parents.values()):
        raise CannotCarry("Its model reads an ephemeral one. Write it for the tables under that.")
    given = {}
    for fixture in test.given:
        words = re.findall(r"""[(,]\s*["']([^"']+)""", fixture.input)
        for table, parent in parents.items():
            name = [parent.source_name, parent.name] if parent.source_name else [parent.name]
            is_source = fixture.input.lstrip().startswith("source")
            if words[-len(name) :] == name and is_source == bool(parent.source_name):
                given[table] = _rows(fixture, dialect)
    if missing := sorted(parents.keys() - given.keys()):
        raise CannotCarry(f"It gives no rows for {missing[0]}. Add them.")
    optional = {"description": test.description, "vars": values}
    keys = {key: value for key, value in optional.items() if value}
    return keys | {"given": given, "expect": _rows(test.expect, dialect)}


def _rows(fixture: Fixture, dialect: str) -> object:
    if fixture.format == "sql":
        return {"query": to_duckdb(str(fixture.rows), dialect)}
    return fixture.rows or []
