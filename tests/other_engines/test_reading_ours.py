"""Spark, ClickHouse and DuckDB's extension read the same rows as Lakana from its tables."""

import functools

import pytest

from lakana.catalog import LakanaCatalog
from tests.other_engines import comparing, tables

pytestmark = [pytest.mark.engines, pytest.mark.timeout(900)]

ENGINES = ("duckdb", "clickhouse", "spark")
NOW, FIRST = "now", "first snapshot"
READS = [
    *(
        (f"dev.s.{name}", asked)
        for name, case in tables.CASES.items()
        for asked in (NOW, *case.filters, *[FIRST] * (not name.startswith(("by", "buck", "trunc"))))
    ),
    *((f"dev.s.{name}", NOW) for name in tables.BY_HAND),
    *((f"clone.s.{name}", NOW) for name in ("cloned", "merged")),
    *((f"dev.system.{name}", NOW) for name in ("runs", "tasks", "deploys")),
]
LIMITS = {
    ("spark", "time_of_day", None): "Spark has no type for a time",
    ("spark", "partition_to_long", FIRST): "it gives a partition's value the column's latest type",
    ("clickhouse", "null_nested", NOW): "ClickHouse has no NULL list, struct or map",
    ("clickhouse", "null_nested", FIRST): "ClickHouse has no NULL list, struct or map",
}


@pytest.fixture(scope="session")
def answers(bench):
    """From an engine to each read's rows in Lakana and its own."""
    queries, ours = {}, {}
    for name, asked in READS:
        environment, _, table = name.partition(".")
        catalog = LakanaCatalog(
            "lake", warehouse=str(bench.folder / "lake"), environment=environment
        )
        where = "" if asked in (NOW, FIRST) else f" WHERE {asked}"
        location = catalog.load_table(table).metadata_location
        query, at = {"sql": "SELECT * FROM {table}" + where, "name": name, "location": location}, ""
        if asked == FIRST:
            query["snapshot"] = bench.client.tables.history(environment, table)[-1].snapshot_id
            at = f" AT (VERSION => {query['snapshot']})"
        queries[name, asked] = query
        ours[name, asked] = bench.client.sql(f"FROM {table}{at}{where}", environment)

    @functools.cache
    def of(engine):
        return {read: (ours[read], file) for read, file in bench.ask(engine, queries).items()}

    return of


@pytest.mark.parametrize(("name", "asked"), READS)
@pytest.mark.parametrize("engine", ENGINES)
def test_an_engine_reads_the_rows_that_lakana_does(answers, request, engine, name, asked):
    table = name.rpartition(".")[2]
    if limit := LIMITS.get((engine, table, asked)) or LIMITS.get((engine, table, None)):
        request.applymarker(pytest.mark.xfail(reason=limit, strict=True))
    ours, theirs = answers(engine)[name, asked]
    assert comparing.differences(ours, theirs) == []
