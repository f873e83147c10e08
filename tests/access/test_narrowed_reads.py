"""Under a policy a query reads only what it needs, and learns nothing from what it skips."""

import random
from pathlib import Path

import duckdb
import pyarrow as pa
import pytest

from lakana.errors import LakanaError, QueryFailed
from tests.access.people import outcome
from tests.support.serving import Caller, token_for

FILES = [
    {"id": [1, 2], "region": ["EU", "US"], "pay": [10, 900], "code": ["1", "x"], "pin": [5, 6]},
    {"id": [3, 4], "region": ["EU", "EU"], "pay": [20, None], "code": ["1", "1"], "pin": [7, 8]},
    {"id": [5, 6], "region": ["US", "US"], "pay": [30, 40], "code": ["1", "1"], "pin": [9, 9]},
]
SELECTED = [
    *("id", "count(*)", "*", "p", "p.to_json()", "#3", "COLUMNS('p.*')", "sum(pin), max(PAY)"),
    *("code.upper()", "(SELECT max(pay) FROM raw.p q WHERE q.id = 3)", "[x + pay FOR x IN [id]]"),
]
SOURCES = [
    *("raw.p", "raw.p", "raw.p AS p(pay, region, id)", "raw.p NATURAL JOIN (SELECT 10 AS pay)"),
    *("raw.p JOIN (SELECT 'EU' AS region) USING (region)", "(FROM raw.p WHERE id < 4) p"),
]
CONDITIONS = [
    *("true", "id = 3", "id > 1", "pay > 100", "pay BETWEEN 5 AND 25", "id IN (1, 2, 6)"),
    *("pin = 0", "pin = 5", "region = 'US'", "id = '4'", "pay < 10.5", "(id = 1 OR pay = 20)"),
]


@pytest.fixture
def ana(client, lake):
    for rows in FILES:
        client.tables.append("dev", "raw.p", pa.table(rows))
    return Caller(token_for(client, "ana", "ANALYST"), lake=lake)


def rows(caller, sql):
    return outcome(lambda: caller.sql(sql))


def test_any_query_answers_as_over_the_visible_rows(client, ana):
    client.policies.create_filter("dev", "raw.p", "region = 'EU'", principal="ana")
    client.policies.create_mask("dev", "raw.p", "pin", "0", principal="ana")
    everything, oracle = client.sql("FROM raw.p"), duckdb.connect()
    oracle.register("everything", everything)
    oracle.execute(
        "CREATE SCHEMA raw; CREATE TABLE raw.p AS "
        "SELECT * REPLACE (0 AS pin) FROM everything WHERE region = 'EU'"
    )
    pick = random.Random(1).choice
    for selected in SELECTED * 4:
        sql = f"SELECT {selected} FROM {pick(SOURCES)} WHERE {pick(CONDITIONS)}"
        sql += pick(["", f" AND {pick(CONDITIONS)}"])
        expected = outcome(oracle.sql(sql).to_arrow_table)
        assert sorted(rows(ana, sql), key=repr) == sorted(expected, key=repr), sql


def test_files_that_the_filter_or_the_query_rules_out_are_not_opened(client, ana, lake):
    client.policies.create_filter("dev", "raw.p", "region = 'EU'", principal="ana")
    first, _, third = sorted(Path(lake).glob("environments/*/tables/*/data/*.parquet"))
    third.unlink()
    assert rows(ana, "SELECT count(*) FROM raw.p") == [(3,)]
    first.unlink()
    assert ana.sql("SELECT pay FROM raw.p WHERE id = ?", parameters=[3])[0].to_pylist() == [20]
    with pytest.raises(LakanaError):
        ana.sql("SELECT count(*) FROM raw.p")


def test_a_column_that_the_query_does_not_name_is_not_read(client, ana):
    client.policies.create_mask("dev", "raw.p", "code", "code::INT", principal="ana")
    assert rows(ana, "SELECT sum(id) FROM raw.p") == [(21,)]
    assert rows(ana, "SELECT sum(code) FROM raw.p")[0] is QueryFailed


def test_a_hidden_value_decides_nothing_that_the_caller_can_see(client, ana):
    """The hidden row has a pay of 900, shares its file with a visible one, and fails the filter."""
    client.policies.create_filter("dev", "raw.p", "code::INT = 1", principal="ana")
    for guess in (899, 901):
        probe = f"SELECT id FROM raw.p WHERE if(id = 1, error('kept'), true) AND pay >= {guess}"
        assert rows(ana, probe) == []
        assert rows(ana, f"SELECT id FROM raw.p WHERE pay >= {guess}") == []
    assert rows(ana, "SELECT id FROM raw.p")[0] is QueryFailed


@pytest.mark.parametrize("more", ["random() < 2", "if(id > 0, true, error('no id'))"])
def test_a_volatile_filter_holds_under_a_condition_too(client, ana, more):
    client.policies.create_filter("dev", "raw.p", f"region = 'EU' AND {more}", principal="ana")
    assert rows(ana, "SELECT id FROM raw.p WHERE id < 3") == [(1,)]
