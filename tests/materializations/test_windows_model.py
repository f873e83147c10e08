"""Whatever happens to a source and to the runs, watched windows equal one query of the source.

A history, read as of any past run, equals the source of that run.
"""

import os
import random
import signal
import subprocess
import sys
from collections import Counter
from datetime import UTC, date, datetime, timedelta
from itertools import count
from pathlib import Path
from zoneinfo import ZoneInfo

import pyarrow as pa
import pytest

import lakana
from lakana import storage
from tests.support.faulty_store import FaultyStore
from tests.support.project import tuples

BERLIN, FIRST = ZoneInfo("Europe/Berlin"), date(2025, 3, 24)
KIRITIMATI = ZoneInfo("Pacific/Kiritimati")  # for 14 hours a day, its date is not that of UTC
BEGINS = datetime(2025, 3, 23, 23, tzinfo=UTC)
NEVER = datetime.max.replace(tzinfo=UTC)
COLUMNS = pa.schema({"id": pa.int64(), "ts": pa.timestamp("us", "UTC"), "n": pa.int64()})
DAY = "timezone('Europe/Berlin', ts)::DATE"
ASSETS = {
    "s.copy": (
        "FROM raw.events",
        {"column": "ts", "timezone": "Asia/Kathmandu", "start": "2025-03-23", "batch": 3}
        | {"watch": {"raw.events": "ts"}, "partial": True},
    ),
    "s.daily": (f"SELECT {DAY} AS day, sum(n) AS n FROM s.copy GROUP BY 1", {"batch": 99}),
    "s.weekly": (
        "SELECT $start_date AS day, sum(n) AS n FROM s.daily "
        "WHERE day >= $start_date AND day < $end_date HAVING count(*) > 0",
        {"every": "week"},
    ),
    "s.utc": (
        "SELECT ts::DATE AS day, sum(n) AS n FROM raw.events GROUP BY 1",
        {"timezone": KIRITIMATI.key, "start": "2025-03-23", "watch": {"raw.events": "ts"}},
    ),
}
HISTORY = {"materialize": "history", "unique_key": "id", "track": "n", "on_change": "keep"}


class Story:
    """A source, a clock, and the things that may happen to them."""

    def __init__(self, project, client, seed):
        self.project, self.client = project, client
        self.random, self.ids, self.past = random.Random(seed), count(), {}
        self.warnings = 0
        self.rows, self.now = [], BEGINS + timedelta(days=8, hours=1)

    def time(self):
        return BEGINS + (self.now - BEGINS) * self.random.random()

    def write(self, write, rows):
        write(None, "raw.events", pa.Table.from_pylist(rows, COLUMNS))

    def late_rows(self):
        new = [{"id": next(self.ids), "ts": self.time(), "n": n} for n in (1, 10, 100)]
        self.rows += new
        self.write(self.client.tables.append, new)

    def a_correction(self):
        change = self.random.choice([{"n": self.random.randrange(999)}, {"ts": self.time()}])
        self.random.choice(self.rows).update(change)
        self.write(self.client.tables.replace, self.rows)

    def a_deletion(self):
        if len(self.rows) > 1:
            self.rows.remove(self.random.choice(self.rows))
        self.write(self.client.tables.replace, self.rows)

    def time_passing(self):
        self.now += timedelta(hours=self.random.randrange(60))

    def a_backfill(self):
        start, end = sorted((self.time(), self.time()))
        self.run(start=start, end=end, select=self.random.choice(list(ASSETS)))

    def a_run_of_one(self):
        self.run(select=self.random.choice(list(ASSETS)))

    def a_restore(self):
        name = self.random.choice([*ASSETS, "raw.events"])
        published = [s for s in self.client.tables.history(None, name) if s.published]
        self.client.tables.restore(None, name, self.random.choice(published).snapshot_id)
        self.rows = self.client.sql("FROM raw.events ORDER BY id").to_pylist()

    def a_write_by_hand(self):
        name = self.random.choice(list(ASSETS))
        verb = self.random.choice([f"DELETE FROM {name}", f"UPDATE {name} SET n = n + 1"])
        self.client.tables.execute(None, f"{verb} WHERE n = (SELECT max(n) FROM {name})")

    def the_history_gains_updated_at(self):
        """Its times rise from run to run, and are all before those of the versions."""
        sql = "SELECT id, n, now() - INTERVAL 100 YEAR AS changed FROM raw.events"
        self.project.asset("s.history", sql, updated_at="changed", **HISTORY)
        self.project.deploy("--working-tree")
        self.rows[0]["n"] += 1
        self.write(self.client.tables.replace, self.rows)

    def maintenance(self):
        keep_last = self.random.choice([1, 9])
        self.client.maintenance.run(None, keep_days=0, keep_last=keep_last, older_than_hours=0)

    def a_kill(self):
        self.now += timedelta(seconds=1)
        command = [sys.executable, "-m", __name__, str(self.now), str(self.random.randrange(30))]
        code = subprocess.call(command, cwd=Path(__file__).parents[2])
        assert code in (0, -signal.SIGKILL)

    def run(self, **options):
        self.now += timedelta(seconds=1)
        run = self.client.runs.start(None, as_of=self.now, **options)
        assert run.status == "succeeded", [task.error_message for task in run.tasks]

    def verify(self):
        self.run(atomic=self.random.random() < 0.3, skip_unchanged=self.random.random() < 0.3)
        self.do_as_warned()
        # Kathmandu's open day is built too, so it covers each day that has closed in Berlin.
        self.require("s.copy", {row["id"]: row["n"] for row in self.rows}, "id")
        for table, period, zone, closing in (
            ("s.daily", lambda day: day, BERLIN, BERLIN),
            ("s.weekly", monday, BERLIN, BERLIN),
            ("s.utc", lambda day: day, UTC, KIRITIMATI),
        ):
            sums, is_open = Counter(), period(self.now.astimezone(closing).date())
            for row in self.rows:
                sums[period(row["ts"].astimezone(zone).date())] += row["n"]
            self.require(table, {day: n for day, n in sums.items() if day < is_open}, "day")
        self.past[self.now] = {row["id"]: row["n"] for row in self.rows}
        self.require_history()

    def do_as_warned(self):
        """Once its snapshot has expired, a run cannot see which values were changed by hand."""
        warned = "FROM system.task_logs WHERE message LIKE '%If values were changed%'"
        if (count := self.client.sql(warned).num_rows) > self.warnings:
            self.warnings = count
            self.run(start="2025-03-01")

    def require_history(self):
        """A key that came after `updated_at` is dated by that, so only its present is known."""
        versions = self.client.sql("FROM s.history").to_pylist()
        self_dated = {each["id"] for each in versions if each["valid_from"] < BEGINS}
        for time, source in self.past.items():
            unknown = self_dated if time < self.now else set()
            then = (v for v in versions if v["valid_from"] <= time < (v["valid_to"] or NEVER))
            found = sorted((v["id"], v["n"]) for v in then if v["id"] not in unknown)
            assert found == sorted(each for each in source.items() if each[0] not in unknown)

    def require(self, table, expected, key):
        assert tuples(self.client.sql(f"SELECT {key}, n FROM {table} ORDER BY 1")) == sorted(
            expected.items()
        )
        counted = f"SELECT sum(row_count) FROM system.windows WHERE table_name = '{table}'"
        assert tuples(self.client.sql(counted)) == [(len(expected),)]


def monday(day):
    return day - timedelta(day.weekday())


HAPPENINGS = [
    *(Story.late_rows, Story.a_correction, Story.a_deletion, Story.time_passing),
    *(Story.a_backfill, Story.a_run_of_one, Story.a_restore, Story.maintenance, Story.a_kill),
    *(Story.a_write_by_hand, Story.the_history_gains_updated_at),
]


@pytest.mark.timeout(900)
@pytest.mark.parametrize(
    ("seed", "rounds"), [(0, 1), *(pytest.param(s, 6, marks=pytest.mark.slow) for s in range(1, 9))]
)
def test_watched_windows_equal_one_full_query(project, client, seed, rounds):
    for name, (sql, window) in ASSETS.items():
        plain = {"column": "day", "every": "day", "start": str(FIRST), "timezone": BERLIN.key}
        project.asset(name, sql, materialize="incremental", window=plain | window)
    project.asset("s.history", "SELECT id, n FROM raw.events", **HISTORY)
    story = Story(project, client, seed)
    story.late_rows()
    project.deploy("--working-tree")
    story.verify()
    for _ in range(rounds):
        # One write by hand comes last, where no backfill can mend it by chance.
        order = [*story.random.sample(HAPPENINGS, len(HAPPENINGS)), Story.a_write_by_hand]
        for number, happen in enumerate(order, 1):
            print(happen.__name__)
            happen(story)
            if number % 4 == 0:
                story.verify()


def run_until_killed(as_of, last_step):
    """Dies right before or after a write to the lake."""
    steps, real = count(), storage.at

    def die(moment, method, location):
        if method in ("create", "put", "replace") and next(steps) == last_step:
            os.kill(os.getpid(), signal.SIGKILL)

    storage.at = lambda location: FaultyStore(real(location), die)
    lakana.Client().runs.start(None, as_of=as_of, start=FIRST)


if __name__ == "__main__":
    run_until_killed(sys.argv[1], int(sys.argv[2]))
