"""`lakana worker`: what it takes, what it leaves, and what it costs when there is nothing to do."""

import os
import signal
from pathlib import Path

import pytest

from tests.support.python_assets import python
from tests.support.waiting import until


def test_it_serves_every_environment_unless_one_is_named(project, client, work, monkeypatch):
    project.asset("s.t", "SELECT 1 AS id")
    for name in ("dev", "prod", "test"):
        client.environments.create(name)
        project.build("--no-wait", "--env", name)

    def statuses():
        return [client.runs.get(name, "last").status for name in ("dev", "prod", "test")]

    work("--env", "prod")
    assert statuses() == ["queued", "succeeded", "queued"]
    with monkeypatch.context() as patch:
        patch.setenv("LAKANA_ENV", "dev")
        work()
    assert statuses() == ["succeeded", "succeeded", "queued"]
    work()
    assert statuses() == ["succeeded"] * 3


def test_a_project_s_queued_runs_go_one_at_a_time_in_order(project, client, work):
    project.asset("s.t", "SELECT 1 AS id").check("s.t/never", "FROM s.t").deploy()
    queued = [client.runs.start(None, wait=False) for _ in range(3)]
    assert queued[0].tasks[0].waiting_for == "no_worker"
    assert work().runs_taken == 3
    runs = [client.runs.get(None, run.id) for run in queued]
    times = [moment for run in runs for moment in (run.started_at, run.finished_at)]
    assert times == sorted(times)
    assert {run.status for run in runs} == {"failed"}


def test_a_damaged_environment_stops_no_other(project, client, cli):
    project.asset("s.t", "SELECT 1 AS id").build("--no-wait")
    broken = Path(client.environments.create("broken").location, "log", "entries")
    broken.mkdir(parents=True, exist_ok=True)
    (broken / "000000000001.json").write_text("{")
    assert "broken: The log file" in cli("worker", "--once").expect(1).stderr
    assert client.runs.get(None, "last").status == "succeeded"


@pytest.mark.parametrize(
    ("flags", "code", "cause"),
    [
        (["--env", "deb"], 1, "Did you mean dev?"),
        (["--lake", "nowhere"], 1, "no lake"),
        (["--url", "http://127.0.0.1:1"], 2, "needs the lake itself"),
    ],
)
def test_a_worker_with_no_lake_to_serve_says_so(client, cli, flags, code, cause):
    client.environments.create("dev")
    assert cause in cli.error("worker", "--once", *flags, code=code).message


def test_an_idle_look_reads_little_writes_nothing_and_imports_no_engine(
    s3_lake, proxy, project, cli, work
):
    job = {"select": ["*"], "schedule": {"cron": "0 0 29 2 *"}}
    project.asset("s.t", "SELECT 1 AS id").config(jobs={"leap": job}).deploy()
    cli.json("deployments", "set-run-as", "--principal", "robot", "--create")
    cli.json("job", "run", "leap", "--no-wait")
    work()
    proxy.reset()
    idle = cli.spawn("worker", "--once", env={**os.environ, "PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.split()[-1] for line in idle.communicate()[1].splitlines()}
    assert idle.returncode == 0
    assert 0 < proxy.count("GET") == proxy.count() <= 10
    assert "boto3" in imported
    assert not imported & {"duckdb", "pyarrow", "pyiceberg", "sqlglot", "httpx"}


def test_it_folds_both_logs_once_their_tails_are_old(client, work, clock, lake):
    client.principals.create("someone")
    client.secrets.create(None, "alerts", {"a": "b"})

    def folded():
        return len(list(Path(lake).glob("**/system/audit_events")))

    work()
    assert folded() == 0
    clock.skip(minutes=16)
    work()
    assert folded() == 2


def test_a_long_run_holds_up_no_other_project_and_sigterm_hands_it_back(
    slow, project, client, cli, work
):
    slow.define(retries=0)
    run = client.runs.start(None, wait=False)
    worker = cli.spawn("worker")
    slow.under_way()
    other = project.another("farm").asset("f.t", "SELECT 1 AS id").build("--no-wait")
    until(lambda: client.runs.get(None, other.id).status == "succeeded")
    assert work().runs_taken == 0

    worker.send_signal(signal.SIGTERM)
    assert worker.wait() == 0
    assert cli.json("runs", "show", run.id).task("s.slow").waiting_for == "no_worker"
    slow.release()
    work()
    done = cli.json("runs", "show", run.id)
    assert (done.status, done.task("s.slow").attempt) == ("succeeded", 1)
    assert project.rows("SELECT count(*) FROM s.first") == [(1,)]


@pytest.mark.parametrize(("retries", "status", "attempt"), [(1, "succeeded", 2), (0, "failed", 1)])
def test_a_killed_worker_s_run_is_taken_over_once_its_lease_lapses(
    slow, project, client, cli, work, clock, retries, status, attempt
):
    slow.define(retries=retries)
    client.runs.start(None, wait=False)
    worker = cli.spawn("worker", "--once")
    slow.under_way()
    worker.kill()
    slow.release()
    assert work().runs_taken == 0
    clock.skip(seconds=61)
    work()
    run = cli.json("runs", "show", "last")
    assert (run.status, run.task("s.slow").attempt) == (status, attempt)
    assert project.rows("SELECT count(*) FROM s.first") == [(1,)]


def test_a_worker_that_wakes_after_a_takeover_publishes_nothing(
    s3_lake, proxy, project, client, cli, work, clock
):
    def freeze(exchange):
        sleeper.send_signal(signal.SIGSTOP)
        exchange.forward()

    sql = "SELECT epoch_us(now()) AS n"
    project.asset("s.t", sql, materialize="incremental", incremental_key="n").build("--no-wait")
    staged = proxy.on("PUT", r"/tables/.*metadata\.json", freeze, times=1)
    sleeper = cli.spawn("worker", "--once")
    until(lambda: staged.hits)
    clock.skip(seconds=61)
    work()
    sleeper.send_signal(signal.SIGCONT)
    assert sleeper.wait() == 0
    assert client.runs.get(None, "last").status == "succeeded"
    assert project.rows("SELECT count(*) FROM s.t") == [(1,)]
    assert project.rows("SELECT count(*) FROM system.tasks") == [(1,)]


def test_a_backfill_that_is_taken_over_builds_only_the_windows_that_are_left(
    project, client, cli, work, clock, scratch, tmp_path
):
    body = f"""
        with open("{tmp_path}/calls", "a") as calls: calls.write(str(run.start.day))
        if run.start.day == 1 and os.path.exists("{tmp_path}/slow"):
            time.sleep(1.1)
        while run.start.day == 2 and os.path.exists("{tmp_path}/slow"): time.sleep(0.05)
        return pa.table({{"day": [run.start.date()], "n": [os.path.getsize("{tmp_path}/calls")]}})
    """
    window = {"column": "day", "every": "day", "start": "2026-01-01"}
    python(project, "s.t", body, "run", materialize="incremental", window=window, retries=1)
    span, calls = ("--start", "2026-01-01", "--end", "2026-01-03"), tmp_path / "calls"
    project.build(*span)
    (tmp_path / "slow").touch()
    project.run(*span, "--no-wait")
    sleeper = cli.spawn("worker", "--once")
    until(lambda: calls.read_text() == "1212")
    sleeper.send_signal(signal.SIGSTOP)
    (tmp_path / "slow").unlink()
    clock.skip(seconds=61)
    work()
    sleeper.send_signal(signal.SIGCONT)
    assert sleeper.wait() == 0
    assert (client.runs.get(None, "last").status, calls.read_text()) == ("succeeded", "12122")
    assert project.rows("SELECT n FROM s.t ORDER BY day") == [(3,), (5,)]
