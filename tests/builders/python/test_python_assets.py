"""Python assets: what they are given, what they may give back, and how that is published."""

import hashlib

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import lakana
from tests.support.python_assets import logged, python, succeeded

UUID = "123e4567-e89b-12d3-a456-426614174000"
ROWS = f"""
    SELECT 1 id, 9007199254740993 big, 'é' s, [9007199254740993, NULL] xs, MAP {{'a': 1}} m,
        {{'k': 9007199254740993}} st, UUID '{UUID}' u, TIME '01:02:03.000004' t,
        -0.05 d, TIMESTAMPTZ '2024-01-01 23:00:00+00' tz
    UNION ALL BY NAME SELECT 2 id, []::BIGINT[] xs, {{'k': NULL::BIGINT}} st
"""
IDS = "def ids(*ids): return pa.table({'id': pa.array(ids, pa.int32())})"


def test_the_decorator_leaves_a_function_callable(monkeypatch, tmp_path):
    assert lakana.asset(len) is len
    assert lakana.asset(inputs={"a": "s.t"})(len) is len
    with pytest.raises(lakana.errors.ValidationError, match="LAKANA_OUTPUT_DIR"):
        lakana.output_dir()
    monkeypatch.setenv("LAKANA_OUTPUT_DIR", str(tmp_path))
    assert lakana.output_dir() == tmp_path


def test_an_input_arrives_as_its_annotation_asks_and_returns_unchanged(project, client):
    kinds = {
        "plain": ("", "", "Table"),
        "reader": ("", ": pa.RecordBatchReader", "RecordBatchReader"),
        "eager": ("from polars import DataFrame", ": 'DataFrame'", "DataFrame"),
        "lazy": ("", ": 'pl.LazyFrame'", "LazyFrame"),
        "pandas": ("import pandas as pd", ": pd.DataFrame | None", "DataFrame"),
        "duck": ("import duckdb", ": duckdb.DuckDBPyRelation", "DuckDBPyRelation"),
    }
    project.asset("s.source", ROWS)
    for name, (head, annotation, kind) in kinds.items():
        body = f"assert type(rows).__name__ == {kind!r}\nreturn rows"
        python(project, f"s.{name}", body, f"rows{annotation}", head, inputs={"rows": "s.source"})
    succeeded(project.build())
    reads = "SELECT sum(read_count) FROM system.table_reads WHERE table_name = 's.source'"
    assert project.rows(reads) == [(len(kinds),)]

    def stored(table):
        return project.rows(f"FROM {table} ORDER BY id"), client.tables.get(None, table).columns

    assert stored("s.source")[0] == project.rows(f"FROM ({ROWS}) ORDER BY id")
    for name in kinds:
        assert stored(f"s.{name}") == stored("s.source"), name


def test_text_is_a_uuid_again_only_if_it_was_one_and_is_intact(project, client):
    project.asset("s.source", f"SELECT UUID '{UUID}' AS same, same AS upper, same AS cut")
    body = """
        (text,) = rows["same"].to_pylist()
        return pa.table({"same": [text], "upper": [text.upper()], "cut": [text[:8]], "new": [text]})
    """
    succeeded(python(project, "s.t", body, "rows", inputs={"rows": "s.source"}).build())
    assert [c.type for c in client.tables.get(None, "s.t").columns] == ["uuid", *["string"] * 3]
    assert project.rows("SELECT upper, cut FROM s.t") == [(UUID.upper(), UUID[:8])]


def test_a_lazy_frame_is_written_in_batches(client):
    sizes = []
    counted = pl.col("id").map_batches(
        lambda ids: sizes.append(len(ids)) or ids, pl.Int64, is_elementwise=True
    )
    frame = pl.select(id=pl.int_range(1_000_000), kind=pl.lit("a", pl.Categorical)).lazy()
    assert client.tables.replace(None, "s.t", frame.with_columns(counted)).row_count == 1_000_000
    assert max(sizes) < 1_000_000
    assert len(client.tables.replace(None, "s.t", frame.head(0)).columns) == 2
    with pytest.raises(
        lakana.errors.LakanaError, match=r"^Reading the frame failed: \w+: conversion from"
    ):
        client.tables.replace(None, "s.t", frame.cast({"id": pl.Int8}))
    assert client.tables.get(None, "s.t").row_count == 0


@pytest.mark.parametrize(
    ("index", "row"),
    [
        (pd.Index([7]), {"v": 1}),
        (pd.Index([7], name="id"), {"id": 7, "v": 1}),
        (pd.Index(["mean"]), {"index": "mean", "v": 1}),
        (pd.date_range("2026-01-31", periods=1), {"index": pd.Timestamp("2026-01-31"), "v": 1}),
    ],
)
def test_a_pandas_index_is_stored_unless_it_only_numbers_the_rows(client, index, row):
    client.tables.replace(None, "s.t", pd.DataFrame({"v": [1]}, index))
    assert client.sql("FROM s.t").to_pylist() == [row]


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (pd.DataFrame({"c": [pd.Period("2026-01")]}), "'c' holds pandas periods"),
        (pl.DataFrame({"c": [object()]}), "'c' holds Python objects"),
        (pl.LazyFrame({"c": [object()]}), "'c' holds Python objects"),
        (pl.DataFrame({"c": [1]}, {"c": pl.Int128}), "'c' holds 128-bit integers"),
        (pd.DataFrame({"c": [1]}, dtype="float16"), "'c' holds 16-bit floats"),
        (pd.DataFrame({"c": [pd.Timedelta(1)]}), "'c' holds durations.*total_seconds"),
        (pa.table({"c": pa.array([1], pa.decimal256(50, 0))}), "'c' holds decimals of over 38"),
        (pd.DataFrame({"c": [1, "a"]}), "column c with type object.*one plain type"),
        ([1], "Give an Arrow table"),
    ],
)
def test_a_frame_that_would_not_read_back_is_refused_with_its_column(client, frame, message):
    with pytest.raises(lakana.errors.ValidationError, match=message):
        client.tables.replace(None, "s.t", frame)


def test_only_an_asset_that_its_inputs_and_files_decide_is_skipped(project, client, monkeypatch):
    monkeypatch.setenv("LAKANA_SECRET_KEY", "the key to all")
    client.secrets.create(None, "api", {"token": "s3cr3t"})
    given = {"parameters": "rows", "inputs": {"rows": "s.source"}}
    project.asset("s.source", "SELECT 1 AS id").file("rate.json", "1")
    python(project, "s.queries", "return lakana.Client().sql('SELECT now() AS id')", **given)
    python(project, "s.calls", "return rows", secrets=["api"], **given)
    body = "return rows.slice(0, int(open('rate.json').read()))"
    succeeded(python(project, "s.plain", body, **given).build())
    run = project.file("README.md", "Notes").build("--skip-unchanged")
    assert {t.asset for t in run.tasks if t.status == "skipped"} == {"s.source", "s.plain"}
    project.remove("assets/s/queries.py").remove("assets/s/calls.py").file("rate.json", "0")
    assert project.build("--skip-unchanged").task("s.plain").rows_written == 0


def test_batches_stream_through_with_the_projects_modules_fetched_once(project, s3_lake, proxy):
    project.asset("s.source", "FROM range(200000) r(id)").file("lib/sizes.py", "STEP = 2")
    body = "for batch in rows:\n    yield batch.slice(0, len(batch) // STEP)"
    head, inputs = "from lib.sizes import STEP", {"rows": "s.source"}
    python(project, "s.half", body, "rows: pa.RecordBatchReader", head, inputs=inputs)
    python(project, "s.after", "return rows", "rows", inputs={"rows": "s.half"}).deploy()
    proxy.reset()
    assert succeeded(project.run("--atomic")).task("s.after").rows_written == 100000
    assert proxy.count("GET", hashlib.sha256(b"STEP = 2").hexdigest()) == 1


def test_batches_get_a_type_that_holds_them_all(project):
    body = "for value in (None, 1, 2.5):\n    yield pa.table({'x': [value]})"
    succeeded(python(project, "s.t", body).build())
    assert project.rows("FROM s.t ORDER BY x") == [(1,), (2.5,), (None,)]
    succeeded(python(project, "s.t", "yield from ()").build())
    assert project.rows("SELECT count(x) FROM s.t") == [(0,)]


def test_checks_increments_and_quarantine_hold(project):
    checks = {
        "small": {"expect": "id < 100"},
        "positive": {"expect": "id > 0", "on_failure": "quarantine"},
    }
    settings = {"materialize": "incremental", "unique_key": "id", "checks": checks}
    succeeded(python(project, "s.t", "return ids(1, 2)", head=IDS, **settings).build())
    succeeded(python(project, "s.t", "return ids(-1, 2, 3)", head=IDS, **settings).build())
    run = python(project, "s.t", "return ids(4, 100)", head=IDS, **settings).build()
    assert "small" in run.task("s.t").error_message
    assert project.rows("FROM s.t ORDER BY id") == [(1,), (2,), (3,)]
    assert project.rows("SELECT id FROM s.t__quarantine") == [(-1,)]


def writing(project, *steps, end=""):
    calls = (f"lakana.Client().tables.{how}('dev', 'S.T', ids({id}))\n" for how, id in steps)
    return python(project, "s.t", "".join(calls) + end, head=IDS).build()


def test_writes_through_the_client_are_one_publish(project, client):
    succeeded(writing(project, ("append", 1), ("replace", 2), ("append", 3)))
    succeeded(writing(project, ("append", 4), ("append", 5)))
    assert project.rows("FROM s.t ORDER BY id") == [(2,), (3,), (4,), (5,)]
    succeeded(writing(project, ("replace", 6)))
    assert [snapshot.row_count for snapshot in client.tables.history(None, "s.t")] == [1, 4, 2]


def test_an_asset_that_appends_twice_and_then_dies_leaves_its_table_exactly_as_it_was(
    project, client, tmp_path
):
    succeeded(project.asset("s.t", "SELECT 1 AS id").build())

    def table():
        files = {file: file.read_bytes() for file in tmp_path.glob(f"lake/**/{uuid}/*/*")}
        return client.tables.get(None, "s.t"), project.rows("FROM s.t"), files

    uuid = client.tables.get(None, "s.t").uuid
    before = table()
    project.remove("assets/s/t.sql")
    run = writing(project, ("append", 2), ("append", 3), end="os.kill(os.getpid(), 9)")
    assert "SIGKILL" in run.task("s.t").error_message
    assert before[2] and table() == before


def test_a_tasks_client_is_the_runs_and_does_no_more_than_read(project, client, lake):
    client.tables.write_query(None, "raw.t", "FROM range(3) r(id)")
    body = f"""
        client = lakana.Client({lake!r}, token="another")
        assert [table.name for table in client.tables.list(None)] == ["raw.t"]
        assert client.tables.get(None, "raw.t").row_count == 3
        rows = client.sql("FROM raw.t", max_rows=2)
        late = "SELECT if(range < 500000, 1, error('late')) FROM range(600000)"
        for call in (
            lambda: client.tables.append(None, "raw.t", rows),
            lambda: client.tables.append("prod", "s.t", rows),
            lambda: client.tables.delete(None, "raw.t"),
            lambda: client.principals.create("someone"),
            lambda: client.sql("FROM raw.absent"),
            lambda: client.sql(late),
            lambda: client.sql("SELECT sum(range) FROM range(10000000000000)", timeout=0.1),
        ):
            try:
                call()
            except lakana.errors.LakanaError as error:
                print(type(error).__name__)
        return rows
    """
    run = succeeded(python(project, "s.t", body).build())
    assert logged(run)[:-1] == ["PermissionDenied"] * 4 + ["NotFound"] + ["QueryFailed"] * 2
    assert project.rows("SELECT (SELECT count(*) FROM s.t), count(*) FROM raw.t") == [(2, 3)]
    denied = "SELECT count(*) FROM system.audit_events WHERE event_type = 'AUTHORIZATION_DENIED'"
    assert project.rows(denied) == [(4,)]


def test_a_kept_table_is_out_of_a_tasks_reach(project):
    checks = {"big": {"expect": "id > 1", "on_failure": "keep"}}
    project.another("source").asset("raw.t", "SELECT 1 AS id", checks=checks).build()
    python(project, "s.given", "return rows", "rows", inputs={"rows": "raw.t"})
    python(project, "s.asked", "return lakana.Client().sql('FROM raw.t')")
    assert ["is kept" in task.error_message for task in project.build().tasks] == [True, True]


def test_the_principals_grants_and_policies_hold(project, client, monkeypatch):
    client.tables.write_query(None, "raw.t", "FROM range(3) r(id)")
    client.tables.write_query(None, "hr.pay", "SELECT 1 AS id")
    client.principals.create("robot")
    for namespace in ("raw", "s"):
        client.grants.create("dev", principal="robot", role="DATA_ENGINEER", namespace=namespace)
    client.policies.create_filter(None, "raw.t", "id = 1", principal="robot")
    body = """
        assert "LAKANA_TOKEN" not in os.environ
        yield rows
        yield lakana.Client().sql("FROM raw.t")
    """
    python(project, "s.t", body, "rows", inputs={"rows": "raw.t"})
    python(project, "s.pay", "return lakana.Client().sql('FROM hr.pay')")
    project.deploy()
    client.grants.create("dev", principal="robot", action="RUN")
    monkeypatch.setenv("LAKANA_TOKEN", client.tokens.issue("robot", "runs").token)
    assert "robot lacks READ_TABLE" in project.run().task("s.pay").error_message
    assert project.rows("FROM s.t") == [(1,), (1,)]


def test_only_the_named_secrets_are_given_and_none_is_logged(project, client, monkeypatch, cli):
    monkeypatch.setenv("LAKANA_SECRET_KEY", "the key to all")
    client.secrets.create(None, "pay-api", {"token": "s3cr3t/+x", "pem": "first-line\nsecond-line"})
    client.secrets.create(None, "other", {"token": "not-for-this-asset"})
    body = """
        token = os.environ["LAKANA_SECRET_PAY_API_TOKEN"]
        assert list(secrets) == ["pay-api"] and secrets["pay-api"]["token"] == token
        assert not {"the key to all", "not-for-this-asset"} & set(os.environ.values())
        print(secrets["pay-api"]["pem"], quote(token), secrets)
        print("x" * 1995 + token)
        os.system("echo $LAKANA_SECRET_PAY_API_TOKEN >&2")
        raise ValueError(f"{token} was refused")
    """
    head = "from urllib.parse import quote"
    run = python(project, "s.t", body, "secrets", head, secrets=["pay-api"]).build()
    assert run.task("s.t").error_message == "assets/s/t.py:11: ValueError: *** was refused"
    shown = "*** *** {'pay-api': {'token': '***', 'pem': '***'}}"
    assert logged(run)[:4] == ["***", shown, "x" * 1995 + "***", "***"]
    assert "s3cr3" not in cli("runs", "logs", run.id).stdout
    body = "return pa.table({'v': [secrets['pay-api']['token']]})"
    checks = {"c": {"expect": "v::INT > 0"}}
    run = python(project, "s.t", body, "secrets", secrets=["pay-api"], checks=checks).build()
    assert "convert string '***'" in logged(run)[0]
    run = python(project, "s.t", "pass", secrets=["absent"]).build()
    assert "lakana secret create absent" in run.task("s.t").error_message


def test_a_flood_of_prints_keeps_its_start_and_its_end(project):
    body = """
        print(*range(49999), sep='\\n')
        print(*range(1000), sep='%\\r', end='%\\r\\n')
        print('y' * 10**6, end='')
        return ids(1)
    """
    lines = logged(succeeded(python(project, "s.t", body, head=IDS).build()))
    assert lines[1999:2002] == ["1999", "[47,801 lines left out]", "49801"]
    assert lines[-3:-1] == ["999%", "y" * 2000 + " [cut]"]


def test_a_deployed_file_that_was_changed_stops_the_run(project, tmp_path):
    python(project, "s.t", "return pa.table({'id': [1]})").file("lib.py", "LIMIT = 1").deploy()
    (blob,) = (f for f in tmp_path.glob("lake/**/projects/files/*") if "LIMIT" in f.read_text())
    blob.write_text("LIMIT = 2")
    run = project.run()
    assert run.status == "failed"
    assert "lib.py is not the file that was deployed" in run.error_message


def test_streams_may_be_left_unread_and_other_processes_may_write(project):
    project.asset("s.source", "FROM range(1000000) r(id)")
    body = """
        first.read_next_batch()
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            pool.map(append, [1, 2])
    """
    head = (
        "import multiprocessing\n"
        "def append(id): lakana.Client().tables.append(None, 's.t', pa.table({'id': [id]}))"
    )
    parameters = "first: pa.RecordBatchReader, second: pa.RecordBatchReader"
    inputs = {"first": "s.source", "second": "s.source"}
    succeeded(python(project, "s.t", body, parameters, head, inputs=inputs).build())
    assert project.rows("FROM s.t ORDER BY id") == [(1,), (2,)]
