"""Workers that race under kills, freezes, storage errors, lost responses and skewed clocks.

The long form takes FAULT_SEED and FAULT_STEPS, and runs on SeaweedFS if WEED names its program.
"""

import contextlib
import itertools
import os
import random
from collections import Counter

import pyarrow as pa
import pytest

import lakana
from lakana.errors import Conflict
from lakana.history.jobs import JOBS
from lakana.history.notifications import NOTIFICATIONS
from lakana.history.runs import RUNS
from tests.support import seaweed
from tests.support.project import Project, tuples
from tests.support.receiver import Receiver
from tests.support.storm import Storm
from tests.support.waiting import until

PROJECTS = ("plain", "atomic")
_REQUESTS_A_STEP = 20
_MOVES = {"append": 4, "queue": 4, "minute": 0.8, "cancel": 0.4, "kills": 0.5, "freezes": 0.5}


@pytest.mark.timeout(600)
def test_a_short_storm_breaks_no_promise(weather, s3):
    weather(s3, seed=1, steps=8, workers=2)


@pytest.mark.slow
@pytest.mark.timeout(3600)
def test_a_long_storm_breaks_no_promise(weather, request, tmp_path):
    seed, steps = int(os.environ.get("FAULT_SEED", 2)), int(os.environ.get("FAULT_STEPS", 240))
    with contextlib.ExitStack() as stack:
        if program := os.environ.get("WEED"):
            bucket = stack.enter_context(seaweed.running(program, tmp_path / "seaweed"))
        else:
            bucket = request.getfixturevalue("s3")
        counts = weather(bucket, seed=seed, steps=steps)
    print(*(f"{what}: {count}" for what, count in sorted(counts.items())), sep="\n")
    assert all(counts[what] for what in ("kills", "freezes", "takeovers", "blocked builds"))


@pytest.fixture
def weather(cli, clock, work, tmp_path, scratch, monkeypatch):
    def weather(bucket, *, seed, steps, workers=4):
        for name, value in {
            "AWS_ENDPOINT_URL": bucket.endpoint,
            "LAKANA_LAKE": f"{bucket.url}/lake",
            "LAKANA_SECRET_KEY": "a key for tests",
            "LAKANA_WEBHOOK__ALLOW_HOSTS": "127.0.0.1",
        }.items():
            monkeypatch.setenv(name, value)
        client = lakana.Client()
        with contextlib.closing(Receiver()) as receiver:
            _set_up(client, cli, tmp_path, receiver)
            with Storm(bucket.endpoint, tmp_path, seed, workers) as storm:
                told = _rage(storm, client, random.Random(seed), steps)
            clock.skip(minutes=storm.minutes.stat().st_size)
            told = _clear_up(client, clock, work, *told)
        assert "Traceback" not in (said := storm.log.read_text())
        assert "unexpected" not in said.lower(), said
        return storm.counts + _judge(client, receiver, *told)

    return weather


def _set_up(client, cli, folder, receiver):
    client.secrets.create(None, "alerts", {"url": receiver.url})
    client.tables.append(None, "raw.events", pa.table({"id": [1]}))
    increment = {"materialize": "incremental", "incremental_key": "id", "retry_delay": 0.1}
    stamp = "epoch_us(now()) AS id"
    for name in PROJECTS:
        project = Project(folder / name, cli, name)
        project.asset(f"{name}.copy", "FROM raw.events", **increment)
        # These gain a row at each build, so one that is published twice shows.
        project.asset(f"{name}.stamps", f"SELECT {stamp}", **increment)
        gated = f"SELECT {stamp}, count(*) % 3 = 0 AS bad FROM {name}.copy"
        project.asset(f"{name}.gated", gated, **increment)
        project.check(f"{name}.gated/not_bad", f"FROM {name}.gated WHERE bad")
        job = {"select": ["*"], "schedule": {"cron": "* * * * *"}, "notify": {"webhook": "alerts"}}
        project.config(jobs={"often": {**job, "atomic": name == "atomic"}}).deploy()
        client.jobs.set_run_as(None, "robot", create=True, repository=name)


def _rage(storm, client, chance, steps):
    """Gives what the lake acknowledged: how many events, and which runs and cancels."""
    events, queued, cancelled = 1, [], []
    storm.next_minute()
    storm.go_on_until(lambda: any(job.last_run_id for job in _live(client, JOBS)))
    opening = ["append", "append", "queue", "freezes", "kills"]
    for move in opening + chance.choices(list(_MOVES), _MOVES.values(), k=steps - len(opening)):
        if move == "append":
            events += 1
            client.tables.append(None, "raw.events", pa.table({"id": [events]}))
        elif move == "queue" and len(_live(client, RUNS)) < 3:
            project = chance.choice(PROJECTS)
            queued.append(client.jobs.run(None, "often", repository=project, wait=False).id)
        elif move == "minute":
            storm.next_minute()
        elif move == "cancel" and (running := _live(client, RUNS)):
            with contextlib.suppress(Conflict):
                cancelled.append(client.runs.cancel(None, running[0].id).id)
        elif move in ("kills", "freezes"):
            chance.choice(storm.places).strike(move)
        storm.go_on(_REQUESTS_A_STEP)
    return events, queued, cancelled


def _live(client, kind):
    """Read from the log, since a query at each step would take the workers' processor."""
    return client._connection.scope(None).state.all(kind)


def _clear_up(client, clock, work, events, queued, cancelled):
    """The storm ended by killing every worker. A sound one ends what they left, and builds anew.

    Only a skip of the clock ends a lease here, so no load can change the outcome.
    """

    def settled():
        clock.skip(minutes=5)
        work()
        return not _live(client, RUNS) and not _live(client, NOTIFICATIONS)

    for project in PROJECTS:
        client.jobs.pause(None, "often", repository=project)
    until(settled, seconds=300)
    if events % 3 == 0:  # which the check would block
        events += 1
        client.tables.append(None, "raw.events", pa.table({"id": [events]}))
    last = [client.jobs.run(None, "often", repository=name, wait=False).id for name in PROJECTS]
    until(settled, seconds=300)
    assert [client.runs.get(None, run_id).status for run_id in last] == ["succeeded"] * 2
    return events, queued + last, cancelled


def _judge(client, receiver, events, queued, cancelled):
    def ask(sql):
        return tuples(client.sql(sql))

    def column(sql):
        return [row[0] for row in ask(sql)]

    # Nothing acknowledged is lost, and every run has ended, once.
    assert column("FROM raw.events ORDER BY id") == list(range(1, events + 1))
    runs = client.runs.list(None, limit=100_000)
    statuses = {run.id: run.status for run in runs}
    assert len(statuses) == len(runs)
    assert statuses.keys() >= set(queued)
    assert sorted(run.id for run in runs if run.status == "cancelled") == sorted(cancelled)
    assert all(status.is_final for status in statuses.values())

    # No scheduled time starts two runs, and each is either run or counted as missed.
    scheduled = [run for run in runs if run.trigger == "schedule"]
    assert scheduled
    for project in PROJECTS:
        own = sorted((r.scheduled_for, r.missed) for r in scheduled if r.repository == project)
        gaps = [(b[0] - a[0]).total_seconds() / 60 for a, b in itertools.pairwise(own)]
        assert gaps == [missed + 1 for _, missed in own[1:]]

    # History agrees with itself: three tasks a run, which decide its status.
    tasks = ask(
        "SELECT run_id, count(*), count(DISTINCT asset), count(*) FILTER (status = 'succeeded') "
        "FROM system.tasks GROUP BY ALL"
    )
    assert {run_id for run_id, *_ in tasks} == statuses.keys()
    atomic = {run.id for run in runs if run.repository == "atomic"}
    for run_id, rows, assets, succeeded in tasks:
        assert (rows, assets) == (3, 3)
        assert statuses[run_id] == "cancelled" or (statuses[run_id] == "succeeded") == (
            succeeded == 3
        )
        assert run_id not in atomic or succeeded in (0, 3)

    # A task fails only by its check, once faults have used all its attempts, or with its run.
    early = "status = 'failed' AND attempt < max_attempts"
    spent = "SELECT run_id FROM system.tasks WHERE attempt = max_attempts"
    early += f" AND NOT (asset LIKE 'atomic.%' AND run_id IN ({spent}))"
    excused = "regexp_matches(error_message, 'not_bad|workers were lost')"
    assert column(f"SELECT error_message FROM system.tasks WHERE {early} AND NOT {excused}") == []

    # History agrees with the tables: nothing unchecked is in them, and no increment is there twice.
    written = dict(
        ask(
            "SELECT asset, sum(rows_written) FROM system.tasks "
            "WHERE status = 'succeeded' GROUP BY 1"
        )
    )
    published = column("SELECT table_name FROM system.tables WHERE state = 'published'")
    assert {name for name in published if name.startswith(PROJECTS)} == written.keys() != set()
    for table, rows in written.items():
        assert ask(f"SELECT count(*), count(DISTINCT id) FROM {table}") == [(rows, rows)]
        if table.endswith(".copy"):
            assert column(f"FROM {table} ORDER BY id") == list(range(1, int(rows) + 1))
        if table.endswith(".gated"):
            assert ask(f"FROM {table} WHERE bad") == []
            passed = f"table_name = '{table}' AND outcome = 'passed'"
            assert column(f"SELECT count(*) FROM system.check_results WHERE {passed}")[0] >= rows

    # Every failure was reported, at least once and under one id, unless faults took each attempt.
    reported = {(got.json["run_id"], got.json["delivery_id"]) for got in receiver.received}
    made = ask("SELECT run_id, delivery_id FROM system.notifications")
    spent = ask(
        "SELECT run_id, delivery_id FROM system.notifications "
        "WHERE state = 'failed' AND attempts = 5"
    )
    assert sorted(reported.union(spent)) == sorted(made)
    assert len(dict(made)) == len(made)
    assert {run.id for run in runs if run.status == "failed"} <= dict(made).keys()

    audited = Counter(column("SELECT event_type FROM system.audit_events"))
    assert audited["RUN_STARTED"] == len(runs)
    blocked = column("SELECT count(*) FROM system.check_results WHERE outcome = 'failed'")[0]
    return Counter(f"runs {status}" for status in statuses.values()) + Counter(
        {
            "scheduled runs": len(scheduled),
            "takeovers": audited["RUN_TAKEN_OVER"],
            "blocked builds": blocked,
            "appends": events,
            "notifications": len(reported),
            "notifications repeated": len(receiver.received) - len(reported),
        }
    )
