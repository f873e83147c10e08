"""A lake that any release wrote opens whole, and can be worked in."""

import contextlib

import pytest

import lakana
from lakana.errors import CheckFailed
from lakana.lake.lake import FORMAT
from tests.compatibility import lakes, pipelines
from tests.support.outside import outside_rows
from tests.support.project import tuples
from tests.support.python_assets import succeeded
from tests.support.receiver import Receiver


def as_then(now, then):
    """What is shown now, less the fields that were added since."""
    if isinstance(now, dict) and isinstance(then, dict):
        return {key: as_then(now.get(key, "missing"), value) for key, value in then.items()}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return [as_then(*pair) for pair in zip(now, then, strict=True)]
    return now


@pytest.fixture
def restored(s3, monkeypatch):
    def restored(name):
        for variable, value in lakes.VARIABLES.items():
            monkeypatch.setenv(variable, value)
        monkeypatch.setenv("LAKANA_LAKE", f"s3://{lakes.bucket(name)}/lake")
        return lakes.restore(name, s3.boto)

    return restored


@pytest.mark.parametrize("number", range(1, FORMAT + 1))
def test_a_saved_lake_shows_what_it_showed_and_goes_on(number, restored, cli, tmp_path):
    token, then = restored(f"format-{number}")
    for row in then["notifications"]:
        if row["attempts"] == 0:  # Its release wrongly said "retrying" before the first try.
            row["state"] = "pending"
    assert as_then(lakes.seen(token), then) == then
    assert [row["note"] for row in then["as the analyst"]] == ["hidden", "hidden"]

    client = lakana.Client()
    (queued,) = client.runs.list("dev", status="queued")
    cli("worker", "--once").expect(0)
    assert client.runs.get("dev", queued.id).status == "succeeded"
    client.artifacts.download("dev", "ml.model", tmp_path / "model")
    assert (tmp_path / "model/model.txt").read_text() == "5 14"

    client.tables.write_query("dev", "raw.orders", "SELECT 10 AS id, 3 AS amount", mode="append")
    assert client.runs.start("dev", select=["s.merged"]).status == "succeeded"
    client.maintenance.run("dev", keep_days=0, keep_last=1, older_than_hours=0)
    assert len(outside_rows(client.tables.get("dev", "s.merged").metadata_location)) == 5
    assert client.sql("FROM s.merged", "clone").num_rows == 3


def test_each_saved_pipeline_goes_on_from_where_it_stood(restored, s3, cli, monkeypatch):
    def rows(sql):
        return tuples(client.sql(f"{sql} ORDER BY ALL"))

    token, then = restored(pipelines.NAME)
    client = lakana.Client()
    assert as_then(pipelines.seen(token), then) == then
    assert then["failing rows"] == [[{"rate": -7}], [{"rate": -1}]]
    assert client.lake.verify().problems == ()

    pipelines.land(s3.boto, "c", (6, "ann", "2024-09-01", 8), (7, "bob", "2023-01-01", 13))
    run = succeeded(client.runs.start("dev", as_of="2025-07-01", exclude=["ml.*"]))
    written = {task.asset: task.rows_written for task in run.tasks}
    assert [written[name] for name in ("raw.events", "s.appended", "s.yearly")] == [2, 1, 2]
    assert rows("SELECT id FROM raw.events") == [(1,), (3,), (4,), (6,), (7,)]  # 2 was erased
    assert rows("SELECT key FROM s.appended") == [(1,), (3,), (4,), (6,)]
    assert rows("SELECT page FROM raw.pages") == [(1,), (2,), (3,)]
    assert rows("FROM s.merged") == [("ann", 6, 8)]
    assert rows("SELECT count(*) FROM s.replaced") == [(5,)]
    assert rows("SELECT year(day), n FROM s.yearly") == [(2023, 2), (2024, 2)]
    assert rows("SELECT who, n, year(valid_from), month(valid_to) FROM s.past") == [
        ("ann", 1, 2024, 6),
        ("ann", 3, 2025, 7),
        ("ann", 8, 2025, None),
        ("bob", 4, 2025, 7),
    ]
    assert rows("FROM s.means") == [("ann", 8), ("bob", 17)]
    means = next(task for task in run.tasks if task.asset == "s.means")
    assert means.refresh_mode == "incremental" or "version changed" in means.refresh_reason

    with pytest.raises(CheckFailed):
        client.tables.execute("dev", "UPDATE raw.rates SET rate = 0")
    client.tables.execute("dev", "INSERT INTO raw.rates VALUES (4)")
    assert client.jobs.run("dev", "eager", key="first").id in {r["run_id"] for r in then["runs"]}
    monkeypatch.setenv("LAKANA_WEBHOOK__ALLOW_HOSTS", "127.0.0.1")
    with contextlib.closing(Receiver()) as receiver:
        client.secrets.rotate("dev", "alerts", {"url": receiver.url})
        assert cli.json("worker", "--once").runs_scheduled == 1
    (waiting,) = then["notifications"]
    assert client.runs.get("dev", waiting["run_id"]).notifications[0].state == "delivered"
    assert rows("FROM s.rated") == [(9,)]
