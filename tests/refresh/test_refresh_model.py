"""Random queries under random changes. After each run, DuckDB on plain copies is the oracle."""

import random as randomness
import time
from collections import Counter

import duckdb
import pytest

from lakana.refresh import costs
from lakana.write import changed_rows
from tests.refresh import queries
from tests.support.project import tuples

TYPES = "k INT, g VARCHAR, v INT, d DECIMAL(9, 2), f DOUBLE"
MERGED = ("a", "b")
SOURCES = ["m.a", "m.b", "raw.c"]
CHECKS = [
    "FROM {} AS t WHERE hash(t::VARCHAR) % 3 = 0",
    "SELECT t FROM {} AS t GROUP BY t HAVING count(*) > 1",
    "FROM {} AS t ANTI JOIN raw.c ON hash(t::VARCHAR) % 8 = c.k",
    "FROM {} AS t WHERE hash(t::VARCHAR) % 8 NOT IN (SELECT v FROM m.a WHERE v IS NOT NULL)",
    "FROM {} AS t QUALIFY row_number() OVER (PARTITION BY t) > 2",
]


class Model:
    """m.a and m.b are views of merged tables, and raw.c is written by hand."""

    def __init__(self, project, client, cli, seed):
        self.project, self.client, self.cli = project, client, cli
        self.random, self.next_id = randomness.Random(seed), 0
        self.assets, self.checks, self.gated, self.published = {}, {}, set(), {}
        self.steps, self.modes = 0, Counter()
        self.db = duckdb.connect(config={"threads": 1})
        self.db.execute("CREATE SCHEMA raw; CREATE SCHEMA m; CREATE SCHEMA q")
        self.db.execute(f"CREATE TABLE raw.c ({TYPES})")
        project.config(defaults={"refresh": "auto", "retries": 0})
        for name in MERGED:
            self.db.execute(f"CREATE TABLE m.{name}_rows (id INT, {TYPES}, gone BOOLEAN)")
            self.db.execute(f"CREATE VIEW m.{name} AS SELECT {queries.COLUMNS} FROM m.{name}_rows")
            merge = {"materialize": "incremental", "unique_key": ["id"], "delete_when": "gone"}
            project.asset(f"m.{name}_rows", f"FROM raw.{name}", **merge)
            view = f"SELECT {queries.COLUMNS} FROM m.{name}_rows"
            project.asset(f"m.{name}", view, materialize="view")
            self.merge(name, [], [], 12)
        self.append(12)
        self.gate(is_closed=False)

    def add(self, sql):
        name = f"q.t{len(self.assets)}"
        self.assets[name] = sql
        self.project.asset(name, sql)
        if self.random.random() < 0.4:
            self.checks[name] = self.random.choice(CHECKS).format(name)
            self.project.check(f"{name}/some", self.checks[name], on_failure="warn")
        elif self.random.random() < 0.3:
            self.gated.add(name)
            self.project.check(f"{name}/open", f"FROM raw.gate LEFT JOIN {name} ON false")
        return name

    def values(self):
        def some(value):
            return "NULL" if self.random.random() < 0.15 else value

        pick = self.random.randrange
        row = (pick(6), f"'{'abc'[pick(3)]}'", pick(-1, 7), pick(-3, 4) / 10, pick(-8, 9) / 4)
        return ", ".join(str(some(value)) for value in row)

    def frame(self, rows, types):
        self.db.execute(f"CREATE OR REPLACE TABLE batch ({types})")
        if rows:
            self.db.execute(f"INSERT INTO batch VALUES {', '.join(f'({row})' for row in rows)}")
        return self.db.sql("FROM batch").to_arrow_table()

    def append(self, count):
        rows = [self.values() for _ in range(count)]
        self.client.tables.append(None, "raw.c", self.frame(rows + rows[:1], TYPES))
        self.db.execute("INSERT INTO raw.c FROM batch")

    def merge(self, name, updated, deleted, new):
        ids = [*updated, *range(self.next_id, self.next_id + new)]
        self.next_id += new
        rows = [
            f"{each}, {self.values()}, {each in deleted}" for each in dict.fromkeys(ids + deleted)
        ]
        batch = self.frame(rows, f"id INT, {TYPES}, gone BOOLEAN")
        self.client.tables.replace(None, f"raw.{name}", batch)
        self.db.execute(f"DELETE FROM m.{name}_rows WHERE id IN (SELECT id FROM batch)")
        self.db.execute(f"INSERT INTO m.{name}_rows FROM batch WHERE NOT gone")

    def gate(self, is_closed):
        self.is_closed = is_closed
        self.client.tables.replace(None, "raw.gate", self.frame(["1"] * is_closed, "closed INT"))

    def change(self, chance=0.65):
        random = self.random
        for name in (each for each in MERGED if random.random() < chance):
            ids = sorted(id_ for (id_,) in self.db.sql(f"SELECT id FROM m.{name}_rows").fetchall())
            updated, deleted = (
                random.sample(ids, min(len(ids), random.randrange(4))) for _ in "ud"
            )
            kind = random.choice(
                ["append", "merge", "merge", "delete"] + ["empty"] * (len(ids) > 14)
            )
            self.merge(
                name,
                updated if kind == "merge" else [],
                {"append": [], "empty": ids}.get(kind, deleted),
                random.randrange(1, 6) if kind in ("append", "merge") else 0,
            )
        if (choice := random.random()) < 0.45:
            self.append(random.randrange(1, 4))
        elif choice < 0.65:
            column, value = random.choice("kv"), random.randrange(6)
            self.db.execute(f"DELETE FROM raw.c WHERE {column} = {value} OR {choice < 0.48}")
            self.client.tables.replace(None, "raw.c", self.db.sql("FROM raw.c").to_arrow_table())
        if self.is_closed or random.random() < 0.12:
            self.gate(not self.is_closed)
        if random.random() < 0.2:
            self.client.maintenance.run(None, older_than_hours=0)

    def kill_a_run(self):
        """Once some of its tasks have ended, however slow the machine is."""
        runs, ended = self.client.runs, self.random.randrange(1, len(self.assets))
        (before,) = runs.list(None, limit=1)

        def is_under_way():
            (run,) = runs.list(None, limit=1)
            tasks = runs.get(None, run.id).tasks if run.id != before.id else ()
            return sum(task.status.is_final for task in tasks) >= ended

        with self.cli.spawn("run") as process:
            while process.poll() is None and not is_under_way():
                time.sleep(0.3)
            process.kill()
        (run,) = runs.list(None, limit=1)
        if not run.status.is_final:
            runs.cancel(None, run.id)
            self.modes["kills"] += 1

    def run(self, **options):
        run = self.client.runs.start(None, **options)
        tasks = {task.asset: task for task in run.tasks if task.asset in self.assets}
        for name, sql in self.assets.items():
            self.db.execute(f"CREATE OR REPLACE TABLE {name} AS {sql}")
            task, about = tasks[name], f"{name}: {sql}"
            if self.is_closed and (name in self.gated or task.status == "upstream_failed"):
                assert task.status in ("failed", "upstream_failed"), about
                continue
            assert task.status == "succeeded", (about, task.error_message)
            if name in self.published:
                assert task.refresh_mode in ("incremental", "none"), (
                    about,
                    task.refresh_reason,
                    [line.message for line in self.client.runs.logs(None, run.id, task=name)],
                )
                self.steps += 1
                self.modes[task.refresh_mode.value] += 1
            self.published[name] = self.db.sql(_as_text([name])).fetchall()
            if name in self.checks:
                count = self.db.sql(f"SELECT count(*) FROM ({self.checks[name]})").fetchall()[0]
                assert (task.checks[0].failing_rows,) == count, (about, self.checks[name])
        found = Counter(tuples(self.client.sql(_as_text(self.published))))
        wanted = Counter(row for rows in self.published.values() for row in rows)
        wrong = sorted({name for name, _ in (found - wanted) + (wanted - found)})
        assert not wrong, (self.assets[wrong[0]], found - wanted, wanted - found)
        lines = self.client.runs.logs(None, run.id)
        self.modes["checks"] += sum("look only at what changed" in each.message for each in lines)

    def play(self, rounds, *, chance=0.65, kills=0):
        self.project.deploy("--working-tree")
        self.run()
        for _ in range(rounds):
            self.change(chance)
            if self.random.random() < kills:
                self.kill_a_run()
            self.run(atomic=not self.is_closed and self.random.random() < 0.2)


def _as_text(tables):
    """With its columns' names, and each value as it prints."""
    return " UNION ALL ".join(f"SELECT '{name}', t::VARCHAR FROM {name} AS t" for name in tables)


@pytest.fixture
def model(project, client, cli, monkeypatch):
    def make(seed, *, as_if_large):
        monkeypatch.setattr(costs, "FEW_ROWS", 10**9)
        if as_if_large:
            monkeypatch.setattr(costs, "MANY_ROWS", 0)
            monkeypatch.setattr(changed_rows, "WORTH_RECORDING", 0)
        return Model(project, client, cli, seed)

    return make


def random_project(made, count):
    tables = list(SOURCES)
    for _ in range(count):
        sql, nests = queries.query(made.random, tables, made.random.randrange(3))
        name = made.add(sql)
        if nests and "q.t" not in sql:
            tables.append(name)
    return made


def test_each_form_of_query_is_refreshed_to_what_a_rebuild_gives(model):
    made = model(1, as_if_large=True)
    for sql, _ in queries.each_form(made.random, SOURCES):
        made.add(sql)
    made.play(2, chance=1)
    assert made.modes["incremental"] > 80
    assert made.modes["checks"] > 20


@pytest.mark.slow
@pytest.mark.timeout(1800)
@pytest.mark.parametrize("seed", range(25))
def test_ten_thousand_steps_of_nested_and_chained_queries(model, seed):
    """Each asset of a run is a step, and each of the 25 seeds takes at least 400."""
    made = random_project(model(seed, as_if_large=bool(seed % 2)), 30)
    made.play(15, kills=0.07)
    while made.steps < 400:
        made.change()
        made.run()
    assert made.modes["incremental"] > made.steps / 3  # the others had no change to work out
    print(f"seed {seed}: {made.steps} steps, {dict(made.modes)}")
