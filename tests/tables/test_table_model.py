"""Any sequence of writes leaves the rows that a model predicts, in Lakana and in pyiceberg."""

import random

import pytest

from tests.support.outside import outside_table

OPTIONAL = ("a", "b", "c")


class Story:
    """A table as a list of dicts, and the same done to a real one."""

    def __init__(self, project, client, seed):
        self.project, self.client, self.chance = project, client, random.Random(seed)
        self.columns, self.rows, self.past, self.top = [], [], {}, 0
        project.check("s.t/positive", "FROM s.t WHERE id < 0")

    def batch(self, ids, columns):
        rows = [{"id": i, **{c: self.chance.choice([None, 1, 2]) for c in columns}} for i in ids]
        kind = self.chance.choice(["INT", "BIGINT"])
        selects = (
            "SELECT "
            + ", ".join(f"{'NULL' if v is None else v}::{kind} AS {c}" for c, v in row.items())
            for row in rows
        )
        return rows, " UNION ALL ".join(selects)

    def fresh_ids(self):
        self.top += 2
        return [self.top - 1, self.top]

    def some_columns(self):
        return [column for column in OPTIONAL if self.chance.random() < 0.7]

    def build(self, sql, **settings):
        partitions = self.chance.choice([{}, {"partition_by": ["id"]}])
        self.project.asset("s.t", sql, **settings, **partitions)
        return self.project.build().status

    def keep_only(self, columns):
        self.columns = columns
        self.rows = [{c: row.get(c) for c in ("id", *columns)} for row in self.rows]

    def replace(self):
        self.columns = self.some_columns()
        self.rows, sql = self.batch(self.fresh_ids(), self.columns)
        assert self.build(sql, materialize="table") == "succeeded"

    def append_by_hand(self):
        columns = self.some_columns()
        rows, sql = self.batch(self.fresh_ids(), columns)
        self.client.tables.write_query("dev", "s.t", sql, mode="append")
        self.rows += rows
        self.keep_only(sorted({*self.columns, *columns}))

    def increment(self):
        columns, highest = self.some_columns(), max(row["id"] for row in self.rows)
        rows, sql = self.batch([highest, *self.fresh_ids()], columns)
        settings = {"materialize": "incremental", "incremental_key": "id", "evolve_schema": True}
        assert self.build(sql, **settings) == "succeeded"
        self.rows += rows[1:]
        self.keep_only(columns)

    def merge(self):
        columns = self.some_columns()
        ids = [self.chance.choice(self.rows)["id"], *self.fresh_ids()]
        rows, sql = self.batch(ids, columns)
        settings = {"materialize": "incremental", "unique_key": ["id"], "evolve_schema": True}
        assert self.build(sql, **settings) == "succeeded"
        self.rows = [row for row in self.rows if row["id"] not in ids] + rows
        self.keep_only(columns)

    def blocked(self):
        merge = {"materialize": "incremental", "unique_key": ["id"], "evolve_schema": True}
        _, sql = self.batch([-1, self.rows[0]["id"]], self.some_columns())
        assert self.build(sql, **self.chance.choice([{}, merge])) == "failed"

    def restore(self):
        snapshot = self.chance.choice(list(self.past))
        self.client.tables.restore("dev", "s.t", snapshot)
        self.columns, rows = self.past[snapshot]
        self.rows = list(rows)

    def verify(self):
        table = self.client.tables.get("dev", "s.t")
        self.past[table.snapshot_id] = (self.columns, list(self.rows))
        expected = sorted(self.rows, key=lambda row: row["id"])
        assert self.client.sql("FROM s.t ORDER BY id").to_pylist() == expected
        theirs = outside_table(table.metadata_location).scan().to_arrow()
        assert theirs.sort_by("id").to_pylist() == expected
        assert table.row_count == len(expected)


@pytest.mark.parametrize("seed", range(4))
def test_any_sequence_of_writes_leaves_the_models_rows(project, client, seed):
    story = Story(project, client, seed)
    steps = [story.append_by_hand, story.increment, story.merge, story.blocked, story.restore]
    for step in [story.replace, *story.chance.choices([*steps, *steps, story.replace], k=14)]:
        step()
        story.verify()
    for snapshot, (_, rows) in story.past.items():
        travelled = client.sql(f"FROM s.t AT (VERSION => {snapshot}) ORDER BY id").to_pylist()
        assert travelled == sorted(rows, key=lambda row: row["id"])
