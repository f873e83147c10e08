"""Increments, merges and histories on Spark give the rows that they give on DuckDB."""

import pyarrow as pa
import pytest

from tests.materializations import test_history, test_merges
from tests.support.python_assets import succeeded

pytestmark = [pytest.mark.spark, pytest.mark.timeout(600)]


def test_a_batch_changes_the_table_as_its_keys_say(on_spark, client):
    chosen = ("greatest", "tie", "deleted", "missing", "whole_groups_past_the_mark")
    cases = {name: test_merges.CASES[name] for name in chosen}
    test_merges.holds(on_spark, client, cases, test_merges.in_sql(on_spark))


def test_a_history(on_spark, client):
    test_history.holds(on_spark, client, {"dated": test_history.KINDS["by_column_tracking"]})


def test_a_merge_keeps_a_renamed_column_drops_a_twin_and_refuses_nan(on_spark, client):
    def build(sql, **settings):
        front = {"materialize": "incremental", "unique_key": "id", "incremental_key": "k"}
        return on_spark.asset("s.t", sql, **front, **settings).build()

    client.tables.replace(None, "raw.t", pa.table({"id": [1, 2], "k": [1.0, 2.0], "amt": [1, 2]}))
    succeeded(build("FROM raw.t"))
    client.tables.append(None, "s.t", pa.table({"id": [2], "k": [2.0], "amt": [0]}))
    run = succeeded(build("SELECT id, k, amt AS amount FROM raw.t", renamed={"amt": "amount"}))
    assert "earlier query" in run.task("s.t").warnings[0]
    assert on_spark.rows("SELECT id, amount FROM s.t ORDER BY id") == [(1, 1), (2, 2)]
    client.tables.append(None, "raw.t", pa.table({"id": [3], "k": [float("nan")], "amt": [3]}))
    assert "NaN or infinity" in on_spark.run().task("s.t").error_message
