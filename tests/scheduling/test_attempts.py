"""Retries, time limits, cancelling and resuming, and a project's one active run."""

import json
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import lakana
from lakana.errors import Conflict
from lakana.runs import failures


def test_a_timeout_is_retried_until_the_attempts_are_spent(slow, project):
    slow.define(timeout=0.1, retries=2, retry_delay=0.01)
    task = project.run().task("s.slow")
    assert (task.status, task.attempt, task.max_attempts) == ("failed", 3, 3)
    assert "time limit" in task.error_message


def test_a_time_limit_holds_after_a_signal_that_the_program_is_slow_to_handle(slow, project):
    slow.define(timeout=1, retries=0)
    main = threading.get_ident()

    def disturb():
        slow.under_way()
        time.sleep(0.05)
        signal.pthread_kill(main, signal.SIGUSR1)

    before = signal.signal(signal.SIGUSR1, lambda *_: time.sleep(0.3))
    try:
        with ThreadPoolExecutor(1) as pool:
            disturbed, run = pool.submit(disturb), project.run()
    finally:
        signal.signal(signal.SIGUSR1, before)
    disturbed.result()
    assert "time limit" in run.task("s.slow").error_message


def test_bad_data_and_failed_checks_are_not_retried(project):
    project.asset("s.cast", "SELECT x::INT AS n FROM (VALUES ('1'), ('one')) v(x)")
    run = project.asset("s.t", "SELECT 1 AS id").check("s.t/never", "FROM s.t").build()
    assert [(task.status, task.attempt) for task in run.tasks] == [("failed", 1)] * 2


@pytest.mark.parametrize(("attempt", "low", "high"), [(1, 24, 36), (3, 96, 144), (9999, 600, 600)])
def test_the_delay_doubles_within_a_fifth_up_to_ten_minutes(attempt, low, high):
    assert all(low <= failures.retry_delay(30, attempt) <= high for _ in range(100))


def test_a_worker_that_runs_once_leaves_a_retry_to_a_later_one(slow, project, work, cli, clock):
    slow.define(timeout=0.1, retries=1, retry_delay=300)
    project.run("--no-wait")
    assert [work().runs_taken, work().runs_taken] == [1, 0]
    task = cli.json("runs", "show", "last").task("s.slow")
    assert (task.status, task.attempt, task.waiting_for) == ("pending", 1, "retry")
    clock.skip(seconds=361)
    work()
    run = cli.json("runs", "show", "last")
    assert (run.status, run.task("s.slow").attempt) == ("failed", 2)


def test_a_storage_fault_is_retried(s3_lake, proxy, project):
    project.asset("s.t", "SELECT 1 AS id", retry_delay=0.01)
    proxy.fail("PUT", r"/tables/.*metadata\.json", times=1)
    task = project.build().task("s.t")
    assert (task.status, task.attempt) == ("succeeded", 2)


def test_ctrl_c_cancels_and_a_resume_builds_only_what_is_left(slow, project, cli):
    running = cli.spawn("run", "--output", "json")
    run_id = slow.under_way()
    running.send_signal(signal.SIGINT)
    run = json.loads(running.communicate()[0])
    assert (running.returncode, run["status"]) == (130, "cancelled")
    assert [task["status"] for task in run["tasks"]] == ["succeeded", "cancelled"]
    assert project.rows("FROM system.tables WHERE table_name = 's.slow'") == []

    slow.release()
    resumed = cli.json("runs", "resume", run_id)
    assert ([task.asset for task in resumed.tasks], resumed.status) == (["s.slow"], "succeeded")
    assert project.rows("SELECT count(*) FROM s.first") == [(1,)]
    assert "was resumed" in cli.error("runs", "resume", run_id).message
    assert "Only a failed or cancelled" in cli.error("runs", "resume", resumed.id).message


def test_a_second_run_waits_for_the_first_which_a_cancel_stops(slow, cli):
    first = cli.spawn("run")
    run_id = slow.under_way()
    second = cli.spawn("run", "--select", "s.first")
    assert f"Waiting for the run {run_id}" in second.stderr.readline()
    assert cli.json("runs", "show", "last").task("s.first").waiting_for == "active_run"
    assert cli.json("runs", "cancel", run_id).status == "cancelled"
    assert (first.wait(), second.wait()) == (1, 0)


def test_a_run_ends_an_abandoned_one_and_says_how_to_resume_it(slow, project, cli, clock):
    project.run("--no-wait")
    worker = cli.spawn("worker", "--once")
    run_id = slow.under_way()
    worker.kill()
    worker.wait()
    slow.release()
    clock.skip(seconds=61)
    assert f"lakana runs resume {run_id}" in cli("run").expect(0).stderr
    old = cli.json("runs", "show", run_id)
    assert [old.status, *(task.status for task in old.tasks)] == ["failed", "succeeded", "failed"]


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGHUP])
def test_a_run_does_not_wait_for_one_whose_process_has_gone(
    slow, cli, scratch, monkeypatch, number
):
    monkeypatch.setenv("LAKANA_RUN__LEASE_SECONDS", "3600")
    # The tests themselves may run under nohup.
    gone = cli.spawn("run", preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL))
    run_id = slow.under_way()
    gone.send_signal(number)
    assert gone.wait() == -number
    slow.release()
    said = cli("run").expect(0).stderr
    assert f"lakana runs resume {run_id}" in said
    assert "Waiting" not in said
    assert list(scratch.glob("*.lock")) == []


def test_sigterm_hands_a_run_back_and_cancels_one_that_still_waits(
    slow, project, cli, work, scratch
):
    slow.define(retries=0)
    first = cli.spawn("run")
    run_id = slow.under_way()
    second = cli.spawn("run")
    assert "Waiting" in second.stderr.readline()
    for process in (second, first):
        process.terminate()
        assert process.wait() == -signal.SIGTERM
    assert f"lakana runs cancel {run_id}" in first.stderr.read()
    assert list(scratch.iterdir()) == []
    slow.release()
    work()
    assert [run.status for run in cli.json("runs", "list")] == ["cancelled", "succeeded"]
    assert project.rows("SELECT count(*) FROM s.first") == [(1,)]


def test_a_cancel_needs_no_worker_and_a_new_version_ends_resuming(project, cli, work):
    run = project.asset("s.t", "SELECT 1 AS id").build("--no-wait")
    assert cli.json("runs", "cancel", run.id).task("s.t").status == "cancelled"
    assert work().runs_taken == 0
    assert cli.error("runs", "cancel", run.id).type == "Conflict"
    project.asset("s.t", "SELECT 2 AS id").deploy()
    assert "Another version" in cli.error("runs", "resume", run.id).message


def test_of_those_who_resume_a_run_at_once_one_wins(project, client):
    run = project.asset("s.t", "SELECT 1 AS id").build("--no-wait")
    client.runs.cancel(None, run.id)

    def resumes(_):
        try:
            return bool(lakana.Client().runs.resume(None, run.id, wait=False))
        except Conflict:
            return False

    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(resumes, range(4))) == 1


def test_a_failed_atomic_run_saves_quarantined_rows_without_publishing_them(project, cli):
    positive = {"expect": "n > 0", "on_failure": "quarantine"}
    project.asset("s.t", "FROM (VALUES (1), (-1)) v(n)", checks={"positive": positive})
    run = project.asset("s.u", "SELECT 1 AS id").check("s.u/never", "FROM s.u").build("--atomic")
    assert run.task("s.t").status == "cancelled"
    assert cli.json("check", "rows", run.id, "positive") == [{"n": -1}]
    assert project.rows("FROM system.tables WHERE state = 'published'") == []


def test_a_fault_while_an_atomic_run_withholds_a_table_does_not_fail_its_task(
    project, s3, proxy, monkeypatch
):
    refused = []

    def refuse_once(exchange):
        if b"the run is atomic" in exchange.body and not refused:
            refused.append(exchange.answer(403, "<Error><Code>AccessDenied</Code></Error>"))
        else:
            exchange.forward()

    monkeypatch.setenv("LAKANA_LAKE", f"{s3.url}/lake")
    proxy.on("PUT", "/entries/", refuse_once)
    project.asset("s.t", "SELECT 1 AS id").check("s.t/none", "FROM s.t WHERE false")
    run = project.asset("s.u", "SELECT 1 AS id").check("s.u/never", "FROM s.u").build("--atomic")
    assert (len(refused), run.status, run.task("s.t").status) == (1, "failed", "cancelled")
    assert project.rows("FROM system.tables WHERE state = 'published'") == []
