"""`refresh: auto`, as a user meets it: modes and reasons, files, checks, and other features."""

import json
import re
import threading
import time
from pathlib import Path

import duckdb
import pyarrow as pa
import pytest

import lakana
from lakana.refresh import costs
from lakana.sql import functions
from lakana.write import changed_rows
from tests.support import serving
from tests.support.project import tuples

MEANS = "SELECT k, avg(v) AS mean FROM raw.t GROUP BY k"


def numbers(start, stop, step=1):
    ids = list(range(start, stop))
    return pa.table({"id": ids, "k": [n % 4 for n in ids], "v": [n * step for n in ids]})


@pytest.fixture
def shop(project, client):
    client.tables.append(None, "raw.t", numbers(0, 40))
    return project.config(defaults={"refresh": "auto", "retries": 0})


def grow(client, start=40):
    client.tables.append(None, "raw.t", numbers(start, start + 2))


def outcome(run, table):
    task = run.task(table)
    assert task.status == "succeeded", task.error_message
    return task.refresh_mode, task.refresh_reason


def is_right(project, table, sql):
    return sorted(project.rows(f"FROM {table}")) == sorted(project.rows(sql))


def metadata_of(client, table):
    found = json.loads(Path(client.tables.get(None, table).metadata_location).read_text())
    return found, found["snapshots"][-1]["summary"]


def partial_results(client, table):
    steps = json.loads(metadata_of(client, table)[1]["lakana.state.partial-results"])
    return [Path(path.removeprefix("file://")) for files in steps for path, *_ in files]


def test_new_rows_flow_down_a_chain_and_any_engine_reads_the_result(
    any_lake, shop, client, outside_rows
):
    shop.asset("s.even", "FROM raw.t WHERE id % 2 = 0").asset(
        "s.means", MEANS.replace("raw.t", "s.even")
    )
    assert outcome(shop.build(), "s.means") == ("full", "it is the first build")
    grow(client)
    run = shop.run("--verify-refresh")
    assert outcome(run, "s.even") == ("incremental", "raw.t changed")
    assert outcome(run, "s.means") == ("incremental", "s.even changed")
    assert [(t.rows_written, t.rows_deleted) for t in run.tasks] == [(1, 0), (1, 1)]
    assert sorted(shop.rows("FROM s.means")) == [(0, 20.0), (2, 20.0)]
    assert len(outside_rows(client.tables.get(None, "s.means").metadata_location)) == 2
    snapshot = client.tables.get(None, "s.means").snapshot_id
    assert outcome(shop.run(), "s.means") == ("none", "no input's rows changed")
    assert client.tables.get(None, "s.means").snapshot_id == snapshot
    assert shop.rows(
        "SELECT refresh_mode FROM system.tasks WHERE asset = 's.means' ORDER BY started_at"
    ) == [("full",), ("incremental",), ("none",)]


IN_FULL = {
    "FROM raw.t\nORDER BY id\nLIMIT 3": "line 3 of assets/s/t{}.sql has a LIMIT",
    "SELECT id,\n now() IS NULL AS b FROM raw.t": "line 2 of assets/s/t{}.sql calls now()",
    "FROM raw.t USING SAMPLE 100%": "reads a sample",
    "WITH RECURSIVE r AS (SELECT 1 AS n UNION SELECT n FROM r) FROM r, raw.t": "a recursive CTE",
    "SELECT a.id FROM raw.t AS a FULL JOIN raw.t AS b ON a.id = b.v + 1": "a FULL join",
    "SELECT a.id FROM raw.t AS a ASOF JOIN raw.t AS b ON a.id > b.v": "ASOF",
    "SELECT id FROM raw.t EXCEPT SELECT k FROM raw.t": "EXCEPT",
    "SELECT k, count(*) AS n FROM raw.t GROUP BY ROLLUP (k) HAVING k >= 0": "ROLLUP",
    "SELECT id, sum(v) OVER () AS total FROM raw.t": "a window with no PARTITION BY",
    "SELECT median(v) AS v FROM raw.t": "median() with no GROUP BY",
    "SELECT DISTINCT ON (k) * FROM raw.t ORDER BY k, id": "DISTINCT ON",
    "FROM raw.t WHERE v > (SELECT avg(v) FROM raw.t)": "a subquery that every row depends on",
    "SELECT k, last(v) AS v FROM (FROM raw.t ORDER BY v) GROUP BY k": "an earlier ORDER BY",
    "SELECT DISTINCT k::VARCHAR COLLATE nocase AS k FROM raw.t": "COLLATE",
    "SELECT id, x FROM raw.t, LATERAL (SELECT v + 1 AS x)": "cannot be taken apart",
    "PIVOT raw.t ON k IN (0, 1) USING sum(v) GROUP BY k": "PIVOT",
    "SELECT epoch(max(to_days(v::INT))) AS s FROM raw.t GROUP BY k": "cannot be stored",
    "SELECT k, struct_pack(k, n := count(*))::VARCHAR AS s FROM raw.t GROUP BY k": "struct_pack",
    "SELECT k FROM raw.t ORDER BY unnest([1, 2])": "an UNNEST in its ORDER BY",
    "SELECT -k AS k, [x + k FOR x IN list(id)] AS l FROM raw.t GROUP BY t.k": "two meanings",
    "SELECT round(t.v / 99 - 0.2)::TEXT FROM raw.t GROUP BY round(v / 99 - 0.2)": "not spelled",
    "SELECT count(*) > 0 AS any_ FROM system.tables, raw.t": "the system table",
}
UNUSUAL = [
    "WITH x AS (SELECT id, k AS id, v AS id_1 FROM raw.t), y AS (SELECT id_1 FROM x) "
    "SELECT t.id FROM y JOIN (FROM raw.t WHERE id < 4) AS t ON y.id_1 = t.id",
    "SELECT raw.t.id, t.v FROM raw.t JOIN (VALUES (1), (2)) AS few (k) USING (k)",
    "SELECT t::VARCHAR AS whole, 'it''s\n-- {x}' AS text, [1.50, 1e3] AS n FROM raw.t",
    'SELECT COLUMNS(\'^[kv]$\') + 1, id AS "a ""b""" FROM raw.t -- the end',
    "SELECT k::VARCHAR AS k, count(*) AS n, max(v) - min(v) AS spread FROM raw.t GROUP BY t.k",
    "SELECT k + 100 AS k, sum(v) AS v FROM raw.t GROUP BY k HAVING k > 0 AND v > 200",
    "SELECT k, list_transform(list(v ORDER BY v), lambda x: x + 1) AS l FROM raw.t GROUP BY k",
    "SELECT k::TEXT::ENUM('0', '1', '2', '3') AS k, avg(v::HUGEINT) FROM raw.t GROUP BY ALL",
    "SELECT id, 0 AS k FROM raw.t QUALIFY row_number() OVER (PARTITION BY k ORDER BY id DESC) = 1",
    "SELECT k, geomean(v + 1)::INT AS g, count_if(v > 9) AS n FROM raw.t GROUP BY k",
    "SELECT id, id % 3 AS m, max(v) OVER (PARTITION BY m) AS top FROM raw.t WHERE m > 0",
    "SELECT id, n FROM raw.t NATURAL LEFT JOIN (SELECT k, count(*) AS n FROM raw.t GROUP BY k)",
    "SELECT id FROM raw.t WHERE id > (SELECT count(*) FROM range(3))",
    "SELECT k, [x + k FOR x IN list(v ORDER BY v)] AS l FROM raw.t GROUP BY k",
    "SELECT CASE WHEN k > 1 THEN [k + 1] END AS l, k::TEXT AS t, count(*) FROM raw.t GROUP BY k",
]


def test_a_query_is_refreshed_or_built_in_full_with_the_reason(shop, client):
    cases = {**IN_FULL, **dict.fromkeys(UNUSUAL)}
    for number, sql in enumerate(cases):
        shop.asset(f"s.t{number}", sql)
    shop.build()
    grow(client)
    run = shop.run("--verify-refresh")
    wrong = []
    for number, (sql, reason) in enumerate(cases.items()):
        task = run.task(f"s.t{number}")
        is_right_mode = task.refresh_mode == ("full" if reason else "incremental")
        if not is_right_mode or (reason or "").format(number) not in task.refresh_reason:
            wrong.append((sql, task.refresh_reason, task.error_message))
    assert wrong == []


def test_whatever_else_decided_the_rows_means_a_full_rebuild_with_that_reason(shop, client):
    names = ("edited", "commented", "by_hand", "restored", "lost", "damaged", "documented")
    for name in names:
        shop.asset(f"s.{name}", MEANS)
    for name in ("retyped", "anew", "expired", "rewritten", "compacted"):
        client.tables.append(None, f"raw.{name}", numbers(0, 2000))
        client.tables.append(None, f"raw.{name}", numbers(2000, 2010))
        shop.asset(f"s.{name}", MEANS.replace("raw.t", f"raw.{name}"))
    shop.asset("s.v", "FROM raw.t", materialize="view").asset("s.viewed", "SELECT k FROM s.v")
    shop.config(vars={"least": 1}).asset("s.varied", "FROM raw.t WHERE v > $least")
    shop.build()
    first = client.tables.get(None, "s.restored").snapshot_id
    grow(client)
    shop.run("--select", "s.restored")

    shop.asset("s.edited", MEANS.replace("avg", "max")).asset("s.commented", f"-- Why.\n{MEANS}")
    shop.asset("s.documented", MEANS, columns={"mean": "The mean."})
    shop.asset("s.v", "FROM raw.t WHERE k > 0", materialize="view").config(vars={"least": 2})
    client.tables.append(None, "s.by_hand", pa.table({"k": [9], "mean": [9.0]}))
    client.tables.restore(None, "s.restored", first)
    partial_results(client, "s.lost")[0].unlink()
    file = partial_results(client, "s.damaged")[0]
    file.write_bytes(file.read_bytes()[:40] + b"\xff" + file.read_bytes()[41:])
    client.tables.append(None, "raw.retyped", numbers(0, 1).append_column("more", [[1]]))
    client.tables.delete(None, "raw.anew")
    client.tables.append(None, "raw.anew", numbers(0, 9))
    client.tables.append(None, "raw.expired", numbers(0, 1))
    client.tables.replace(None, "raw.rewritten", numbers(0, 2010, step=2))
    for name in ("expired", "compacted"):
        client.maintenance.run(None, f"raw.{name}", keep_days=0, keep_last=1, older_than_hours=0)
    run = shop.build()
    assert {task.asset[2:]: task.refresh_reason for task in run.tasks} == {
        "edited": "the query, its settings or the engine's version changed",
        "varied": "the query, its settings or the engine's version changed",
        "commented": "raw.t changed",
        "documented": "raw.t changed",
        "by_hand": "the table was written by hand or restored",
        "restored": "the table was written by hand or restored",
        "lost": "its partial results are missing or damaged",
        "damaged": "its partial results are missing or damaged",
        "retyped": "the schema of raw.retyped changed",
        "anew": "raw.anew was made anew",
        "expired": "the snapshot of raw.expired that was last read has expired",
        "rewritten": "so many rows of raw.rewritten changed that a rebuild is cheaper",
        "compacted": "no input's rows changed",
        "viewed": "the query of the view s.v changed",
        "v": None,
    }
    assert all(is_right(shop, f"s.{name}", MEANS) for name in names[1:])
    assert client.tables.get(None, "s.documented").columns[1].description == "The mean."
    grow(client, 50)
    assert outcome(shop.run("--verify-refresh"), "s.damaged")[0] == "incremental"
    assert outcome(shop.run("--select", "s.lost", "--full-refresh"), "s.lost")[0] == "full"


@pytest.mark.slow
def test_partial_results_are_cloned_and_expired_with_the_table(shop, client):
    shop.asset("s.means", MEANS).build()
    (first,) = partial_results(client, "s.means")
    client.environments.create("copy", source="dev")
    grow(client)
    shop.run()
    (second,) = partial_results(client, "s.means")
    tidy = {"keep_days": 0, "keep_last": 1, "older_than_hours": 0}
    client.maintenance.run(None, **tidy)
    client.tables.append("copy", "raw.t", numbers(90, 91))
    run = shop.build("--env", "copy", "--verify-refresh")
    assert outcome(run, "s.means")[0] == "incremental"
    client.maintenance.run("copy", **tidy)
    client.maintenance.run(None, **tidy)
    assert (first.exists(), second.exists()) == (False, True)


def test_a_refresh_under_policies_sees_only_what_they_leave(shop, client, chosen_lake):
    shop.asset("s.means", MEANS).build()
    other = lakana.Client(chosen_lake, token=serving.token_for(client, "ana", "ADMIN"))

    def reason():
        (task,) = other.runs.start(None, verify_refresh=True).tasks
        assert task.status == "succeeded", task.error_message
        return task.refresh_reason

    assert reason() == "the table was last built by another principal"
    client.policies.create_filter(None, "raw.t", "k < 1", principal="ana")
    assert reason() == "a row filter or mask policy on an input changed"
    grow(client)
    assert reason() == "raw.t changed"
    assert tuples(client.sql("FROM s.means")) == [(0, 20.0)]


def test_a_change_that_pairs_rows_which_never_met_cannot_fail_the_build(shop, client):
    client.tables.replace(None, "raw.a", pa.table({"k": [1], "text": ["7"]}))
    sql = "SELECT (text || more)::DOUBLE AS n FROM raw.a JOIN raw.b USING (k)"
    client.tables.replace(None, "raw.b", pa.table({"k": [1], "more": [".5"]}))
    shop.asset("s.t", sql).build()
    client.tables.replace(None, "raw.a", pa.table({"k": [1], "text": ["7.2"]}))
    client.tables.replace(None, "raw.b", pa.table({"k": [1], "more": ["5"]}))
    assert outcome(shop.run(), "s.t") == ("full", "working out the change failed")
    assert shop.rows("FROM s.t") == [(7.25,)]


def test_rows_that_tie_or_round_never_leave_a_stale_result(shop, client):
    def load(*rows):
        ids, values = zip(*rows, strict=True)
        client.tables.replace(
            None, "raw.f", pa.table({"id": ids, "k": [1] * len(ids), "x": values})
        )

    tied = "FROM raw.f QUALIFY row_number() OVER (PARTITION BY k) = 1"
    shop.asset("s.any", f"SELECT sum(id) AS id FROM ({tied})").asset("s.same", "FROM raw.f")
    shop.asset("s.each", "SELECT x, count(*) AS n FROM raw.f GROUP BY x")
    shop.asset("s.sum", "SELECT k, sum(x) AS x FROM raw.f GROUP BY k")
    load((1, 1e300), (2, float("nan")), (3, 0.5), (4, 0.0))
    shop.build()
    load((3, 0.5), (4, -0.0))
    assert {task.refresh_mode for task in shop.run().tasks} == {"incremental"}
    assert shop.rows("SELECT id IN (3, 4), x FROM s.any, s.sum") == [(True, 0.5)]
    assert shop.rows("SELECT signbit(x) FROM s.same WHERE id = 4") == [(True,)]
    for count in (1, 2):
        client.tables.append(None, "raw.f", pa.table({"id": [9], "k": [1], "x": [float("nan")]}))
        shop.run("--select", "s.each")
        assert shop.rows("SELECT n FROM s.each WHERE isnan(x)") == [(count,)]


def test_values_that_are_equal_but_not_the_same_and_names_with_two_meanings(shop, client):
    queries = [
        "SELECT ltrim(r, '-') AS r, n FROM (SELECT round(x)::TEXT AS r, count(*) AS n "
        "FROM (SELECT v / 99 - 0.2 AS x FROM raw.t) GROUP BY round(x))",
        "SELECT id, DATE '2026-01-01' + wait AS due FROM raw.t "
        "LEFT JOIN (SELECT k, to_months(m) + to_days(d) AS wait FROM raw.u) USING (k)",
        "SELECT [zero] AS zeros FROM raw.u",
        "SELECT [x + 1 FOR x IN [1]] AS two, count(*) AS n FROM raw.u WHERE m > 0 GROUP BY ALL",
        "SELECT id FROM raw.t WHERE EXISTS (SELECT m + 2 AS v FROM raw.u WHERE v = t.k GROUP BY 1)",
    ]

    def load(months, days, zero):
        rows = {"k": [1], "m": [months], "d": [days], "zero": [zero]}
        client.tables.replace(None, "raw.u", pa.table(rows))

    for number, sql in enumerate(queries):
        shop.asset(f"s.t{number}", sql)
    load(1, 0, 0.0)
    shop.build()
    load(0, 30, -0.0)
    grow(client)
    run = shop.run("--verify-refresh")
    assert {outcome(run, task.asset)[0] for task in run.tasks} == {"incremental"}


@pytest.mark.slow
def test_rows_appended_to_an_input_that_an_atomic_run_had_staged_are_not_missed(shop, client):
    """A second attempt does not start again for appends. Its rows are published on top of them."""
    function = f"""
import os, time, lakana, pyarrow as pa

@lakana.asset(materialize="incremental", unique_key="id", retries=1)
def merged():
    if not os.path.exists({str(shop.path / "tried")!r}):
        os.mkdir({str(shop.path / "tried")!r})
        raise OSError("once")
    os.mkdir({str(turn := shop.path / "turn")!r})
    while os.path.exists({str(turn)!r}):
        time.sleep(0.01)
    return pa.table({{"id": [1]}})
"""

    def append():
        while not turn.exists():
            time.sleep(0.01)
        client.tables.append(None, "s.merged", pa.table({"id": [2]}))
        turn.rmdir()

    client.tables.append(None, "s.merged", pa.table({"id": [0]}))
    shop.file("assets/s/merged.py", function).asset("s.copy", "FROM s.merged")
    threading.Thread(target=append, daemon=True).start()
    assert outcome(shop.build("--atomic"), "s.merged") == (None, None)
    assert "gained rows" in outcome(shop.run("--select", "s.copy"), "s.copy")[1]
    assert sorted(shop.rows("FROM s.copy")) == [(0,), (1,), (2,)]


def test_verify_refresh_fails_a_table_that_differs_from_a_full_build(shop, client):
    shop.asset("s.t", "SELECT id, v / 3 AS third FROM raw.t").build()
    (file,) = Path(client.tables.get(None, "s.t").metadata_location).parents[1].glob("data/*")
    changed = f"SELECT id, third + (id = 7)::INT + id * 1e-15 AS third FROM '{file}'"
    duckdb.sql(changed).write_parquet(f"{file}.new")
    Path(f"{file}.new").replace(file)
    grow(client)
    task = shop.run("--verify-refresh").task("s.t")
    assert "1 row too many and 1 missing" in task.error_message
    assert shop.rows("SELECT count(*) FROM s.t") == [(40,)]


def test_checks_look_at_what_changed_and_a_blocked_build_advances_nothing(
    shop, client, monkeypatch
):
    monkeypatch.setattr(costs, "MANY_ROWS", 10)
    monkeypatch.setattr(changed_rows, "WORTH_RECORDING", 10)
    declared = {"once": {"unique": ["id"]}, "low": {"expect": "v < 35", "on_failure": "warn"}}
    shop.asset("s.t", "FROM raw.t", checks=declared).build()

    def run(*flags):
        done = client.runs.start(None, **dict.fromkeys(flags, True))
        said = [line.message for line in client.runs.logs(None, done.id)]
        shortened = next((s.partition(": ")[2] for s in said if "what changed" in s), None)
        return done.status, {c.check: c.failing_rows for c in done.tasks[0].checks}, shortened

    grow(client)
    assert run("verify_refresh") == ("succeeded", {"low": 7, "once": 0}, "low, once.")
    grow(client, 3)
    assert run()[:2] == run()[:2] == ("failed", {"low": 7, "once": 2})
    assert client.checks.rows(None, "last", "s.t/once").read_all().num_rows == 2
    client.tables.replace(None, "raw.t", numbers(0, 41))
    declared["low"]["expect"] = "v < 39"
    shop.asset("s.t", "FROM raw.t", checks=declared).deploy("--working-tree")
    assert run() == ("succeeded", {"low": 2, "once": 0}, "once.")


def test_a_join_and_a_check_open_no_file_whose_keys_are_far_from_the_changed_ones(
    shop, client, monkeypatch, tmp_path
):
    monkeypatch.setattr(costs, "MANY_ROWS", 10)
    joined = "WITH b AS (SELECT v AS w, id FROM raw.u) SELECT id, v, w FROM raw.t JOIN b USING (id)"
    shop.asset("s.t", joined, checks={"once": {"unique": ["id"]}})
    client.tables.append(None, "raw.u", numbers(0, 40))
    shop.build()

    def step(start):
        before = set(tmp_path.rglob("tables/*/data/*.parquet"))
        grow(client, start)
        client.tables.append(None, "raw.u", numbers(start, start + 2, 3))
        run = client.runs.start(None)
        assert (run.status, run.tasks[0].refresh_mode) == ("succeeded", "incremental")
        return set(tmp_path.rglob("tables/*/data/*.parquet")) - before

    far = {path: path.read_bytes() for path in step(50)}
    assert len(far) == 3
    for path in far:
        path.write_bytes(b"not to be opened")
    step(60)
    for path, content in far.items():
        path.write_bytes(content)
    assert is_right(shop, "s.t", joined)


@pytest.mark.slow
def test_many_small_refreshes_leave_few_files_and_cost_the_next_table_nothing(
    shop, client, monkeypatch
):
    monkeypatch.setattr(costs, "MANY_ROWS", 10)
    monkeypatch.setattr(changed_rows, "WORTH_RECORDING", 10)
    shop.asset("s.t", "FROM raw.t").asset("s.next", "FROM s.t", partition_by="k").build()
    for start in range(40, 60, 2):
        grow(client, start)
        assert [task.rows_written for task in client.runs.start(None).tasks] == [2, 2]
    assert client.tables.get(None, "s.t").file_count < 8
    assert is_right(shop, "s.next", "FROM raw.t")


def test_a_small_table_keeps_the_order_of_its_query(shop, client):
    sql = f"{MEANS} ORDER BY mean DESC"
    shop.asset("s.t", sql).build()
    grow(client, 80)
    assert outcome(shop.run(), "s.t")[0] == "incremental"
    assert shop.rows("FROM s.t") == shop.rows(sql)


def test_auto_is_refused_where_it_cannot_serve_and_ignored_as_a_default(shop):
    shop.asset("s.v", "FROM raw.t", materialize="view").file("assets/s/f.csv", "a\n1\n")
    shop.asset("s.i", "FROM raw.t", materialize="incremental", unique_key="id")
    shop.asset("s.plain", "FROM raw.t", refresh="full")
    assert {(task.status, task.refresh_mode) for task in shop.build().tasks} == {
        ("succeeded", None)
    }
    shop.asset("s.v", "FROM raw.t", materialize="view", refresh="auto")
    shop.asset("s.i", "FROM raw.t", refresh="sometimes")
    function = "import lakana\n@lakana.asset(refresh='auto')\ndef p():\n    return None\n"
    message = shop.file("assets/s/p.py", function).error("deploy", "--working-tree").message
    assert (
        "v.sql:3: refresh: auto is for SQL tables on DuckDB, but it has materialize: view"
        in message
    )
    assert "but it is a python asset" in message
    assert "i.sql:2: refresh is 'sometimes'" in message


def test_explain_gives_each_step_or_the_line_that_prevents_a_refresh(any_client, shop, cli):
    joined = (
        "SELECT a.k, count(*) AS n\nFROM raw.t AS a\nLEFT JOIN raw.t AS b ON a.v = b.k GROUP BY 1"
    )
    shop.asset("s.t", joined).check("s.t/some", "FROM s.t WHERE n < 0")
    shop.check("s.t/total", "SELECT sum(n) AS n FROM s.t HAVING sum(n) < 0")
    shop.asset("s.top", "FROM raw.t\nLIMIT 1").asset("s.plain", MEANS, refresh="full").build()
    plan = any_client.tables.explain(None, "s.t")
    assert (plan.refresh, plan.refresh_mode, plan.refresh_reason) == ("auto", "incremental", None)
    assert [step.place[:6] for step in plan.steps] == ["line 3", "line 1"]
    assert [(each.check, each.refresh_mode) for each in plan.checks] == [
        ("some", "incremental"),
        ("total", "full"),
    ]
    assert "refresh: auto" in any_client.tables.explain(None, "s.plain").refresh_reason
    assert "line 2 of assets/s/top.sql has a LIMIT" in cli("table", "explain", "s.top").stdout
    with pytest.raises(lakana.errors.ValidationError, match="No deployed asset builds"):
        any_client.tables.explain(None, "raw.t")


def test_every_aggregate_of_duckdb_is_known_as_one():
    """One that is not would be taken for a function of a single row."""
    listed = duckdb.sql(
        "SELECT function_name, function_type, macro_definition FROM duckdb_functions()"
    )
    found = {name for name, kind, _ in listed.fetchall() if kind == "aggregate"}
    for name, kind, body in listed.fetchall():
        calls = kind == "macro" and set(re.findall(r"(\w+)\"?\(", body))
        if calls and calls & functions.AGGREGATES and "SELECT" not in body:
            found.add(name)
    assert found <= functions.AGGREGATES
