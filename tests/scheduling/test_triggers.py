"""Runs that start on a change or for a key, and runs of one project side by side."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from lakana.errors import Conflict


def test_a_job_fires_once_for_the_changes_of_others(project, client, cli, work):
    def append(n):
        cli.json("sql", f"SELECT {n} AS n WHERE {n} > 0", "--into", "raw.t", "--mode", "append")

    append(1)
    project.asset("s.v", "FROM raw.t", materialize="view").asset("s.t", "FROM raw.t").build()
    project.config(jobs={"j": {"select": "s.t", "when": {"changed": ["raw.typo"]}}})
    assert "There is no table raw.typo" in project.error("deploy").message
    project.config(jobs={"j": {"select": "s.t", "when": {"changed": ["s.v", "s.t"]}}}).deploy()
    client.jobs.set_run_as(None, "robot", create=True)
    assert work().runs_scheduled == 0
    append(2)
    append(3)
    assert work().runs_scheduled == 1
    assert client.runs.get(None, "last").trigger == "change"
    assert project.rows("SELECT sum(n) FROM s.t") == [(6,)]
    append(0)
    cli.json("table", "maintain", "raw.t")
    assert work().runs_scheduled == 0
    append(5)
    client.maintenance.run(None, "raw.t", keep_days=0, keep_last=1)  # leaves only the compaction
    assert [work().runs_scheduled for _ in range(2)] == [1, 0]

    client.jobs.run(None, "j", wait=False)
    append(4)
    assert work().runs_taken == 2
    assert client.jobs.list(None)[0].state == "on_change"


def test_a_job_fires_for_new_files_and_once_for_a_bad_one(project, client, work):
    project.file("assets/raw/t.yaml", "load: {from: in/*.csv}")
    job = {"select": "raw.t", "when": {"changed": "raw.t"}}
    project.config(sources=["in"], jobs={"j": job}).deploy()
    client.jobs.set_run_as(None, "robot", create=True)
    client.grants.create(principal="robot", role="ADMIN")
    assert work().runs_scheduled == 0
    for name, content in (("a", "n\n1\n"), ("b", "n\nx\n"), ("b", "n\n2\n")):
        project.file(f"in/{name}.csv", content)
        assert [work().runs_scheduled for _ in range(2)] == [1, 0]
    assert project.rows("SELECT sum(n) FROM raw.t") == [(3,)]


def test_a_key_starts_one_run_and_wait_ends_with_its_status(project, client, cli, work):
    project.asset("s.t", "SELECT 1 AS n", checks={"never": {"unique": ["n"]}})
    project.asset("s.bad", "SELECT error('no')::INT AS n")
    project.config(jobs={"j": {"select": "s.t"}, "bad": {"select": "s.bad"}}).deploy()
    with ThreadPoolExecutor(3) as pool:
        (only,) = set(pool.map(lambda _: client.jobs.run(None, "j", key="a", wait=False).id, "123"))
    with pytest.raises(Conflict, match="still queued"):
        client.runs.wait(None, only, timeout=0)
    failing = cli.json("job", "run", "bad", "--key", "a", "--no-wait").id
    assert work().runs_taken == 2
    assert cli.json("runs", "wait", only).status == "succeeded"
    assert cli.json("runs", "wait", failing, code=1).status == "failed"
    assert cli.json("job", "run", "j", "--key", "a").id == only
    assert cli.json("job", "run", "j", "--key", "b").id != only


def test_runs_that_write_different_tables_go_on_side_by_side(project, client, cli, slow):
    project.asset("s.other", "SELECT 1 AS n").deploy()
    cli.spawn("run", "--select", "s.first", "--select", "s.slow")
    long = slow.under_way()
    assert project.run("--select", "s.other").status == "succeeded"
    overlapping = client.runs.start(None, select=["s.first"], wait=False)
    assert overlapping.tasks[0].waiting_for == "active_run"
    assert client.runs.get(None, long).status == "running"
