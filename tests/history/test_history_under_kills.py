"""Runs, writes, queries, folds and maintenance race in processes that are killed part way."""

import itertools
import os
import signal
import subprocess
import sys
import threading
from collections import Counter

import pyarrow as pa
import pytest

import lakana
from lakana import storage
from lakana.errors import Conflict
from tests.support.faulty_store import FaultyStore
from tests.support.outside import outside_rows
from tests.support.project import tuples

NOTHING_KEPT = {"keep_days": 0, "keep_last": 1, "older_than_hours": 0}
HISTORY = ("runs", "tasks", "check_results", "maintenance_runs", "audit_events", "table_reads")
WORK = {
    "run": lambda client, _: client.runs.start(None),
    "append": lambda client, value: client.tables.append(None, "raw.t", pa.table({"id": [value]})),
    "query": lambda client, _: client.sql("FROM raw.read"),
    "maintain": lambda client, _: client.maintenance.run(None, **NOTHING_KEPT),
}
SLOW = [pytest.mark.slow, pytest.mark.timeout(1800)]


def work_until_killed(kinds, last_step, first_value):
    """Takes turns at these kinds of work, and dies right before or after a write to the lake."""
    steps, lock, real = itertools.count(), threading.Lock(), storage.at

    def die(moment, method, location):
        with lock:
            if method in ("create", "put", "replace", "delete") and next(steps) == last_step:
                os.kill(os.getpid(), signal.SIGKILL)

    storage.at = lambda location: FaultyStore(real(location), die)
    client = lakana.Client()
    for value, kind in enumerate(itertools.cycle(kinds), first_value):
        print("began", kind, value, flush=True)
        try:
            WORK[kind](client, value)
        except Conflict:
            continue
        print("ended", kind, value, flush=True)


def race(client, step):
    """What three racing processes said before they died. Then the run that one left is ended."""
    command = [sys.executable, "-m", __name__]
    root = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
    racers = [
        subprocess.Popen(
            [*command, kinds, str(step), str(1000 * (3 * step + number))],
            stdout=subprocess.PIPE,
            text=True,
            cwd=root,
        )
        for number, kinds in enumerate(["run", "append,query", "maintain"])
    ]
    try:
        said = "".join(racer.communicate()[0] for racer in racers)
    finally:
        for racer in racers:
            racer.kill()
    assert [racer.returncode for racer in racers] == [-signal.SIGKILL] * 3
    for run in client.runs.list(None):
        if not run.status.is_final:
            client.runs.cancel(None, run.id)
    return [line.split() for line in said.splitlines()]


@pytest.mark.parametrize(
    ("any_lake", "steps"),
    [
        pytest.param("folder", [19], id="folder-once"),
        pytest.param("s3", [19], id="s3-once", marks=SLOW),
        pytest.param("folder", range(48), id="folder-every-step", marks=SLOW),
        pytest.param("s3", range(48), id="s3-every-step", marks=SLOW),
    ],
    indirect=["any_lake"],
)
def test_every_row_appears_once_in_lakana_and_in_an_outside_reader(
    any_lake, steps, project, client
):
    def count(sql):
        return len(client.sql(sql))

    for name in ("raw.t", "raw.read"):
        client.tables.append(None, name, pa.table({"id": [-1]}))
    # It gains a row at each build, so one that is published twice shows.
    increment = {"materialize": "incremental", "incremental_key": "id"}
    project.asset("s.t", "SELECT epoch_us(now()) AS id", **increment)
    project.check("s.t/has_id", "FROM s.t WHERE id IS NULL").build()

    said = [line for step in steps for line in race(client, step)]
    assert not client.maintenance.run(None, **NOTHING_KEPT).errors

    for name in (*(f"system.{each}" for each in HISTORY), "raw.t", "s.t"):
        outside = outside_rows(client.tables.get(None, name).metadata_location)
        assert Counter(outside) == Counter(tuples(client.sql(f"FROM {name}"))), name
        assert len(outside) == len(set(outside)), name

    began, ended = (
        {kind: {int(v) for w, k, v in said if (w, k) == (word, kind)} for kind in WORK}
        for word in ("began", "ended")
    )
    rows = set(client.sql("FROM raw.t WHERE id >= 0")["id"].to_pylist())
    assert ended["append"] <= rows <= began["append"]
    audited = Counter(client.sql("FROM system.audit_events")["event_type"].to_pylist())
    assert audited["TABLE_WRITTEN"] == len(rows) + 2
    runs = count("FROM system.runs")
    assert audited["RUN_STARTED"] == runs == count("FROM system.tasks")
    assert len(ended["run"]) <= runs - 1 <= len(began["run"])
    assert count("FROM system.tasks WHERE status = 'failed'") == 0
    built = count("FROM system.tasks WHERE status = 'succeeded'")
    assert count("FROM s.t") == built == count("FROM system.check_results")
    reads = client.sql("FROM system.table_reads WHERE table_name = 'raw.read'")["read_count"]
    assert len(ended["query"]) <= sum(reads.to_pylist()) <= len(began["query"])


if __name__ == "__main__":
    work_until_killed(sys.argv[1].split(","), int(sys.argv[2]), int(sys.argv[3]))
