"""A seeded story of a project: its source changes, its assets are edited, and it is run."""

import copy
import random
from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import NamedTuple

import pyarrow as pa

START, FAR = datetime(2026, 1, 1), datetime(2099, 1, 1)
_COLUMNS = pa.schema({"id": pa.int64(), "ts": pa.timestamp("us"), "v": pa.int64()})


class Row(NamedTuple):
    id: int | None
    ts: datetime
    v: int | None
    extra: object = None


class Fails(Exception):
    """The task must fail with this in its message, and leave its table as it was."""


@dataclass
class Table:
    """What the model expects of a table."""

    rows: list[Row] = field(default_factory=list)
    column: str = "v0"
    """The name that `Row.v` has in it."""
    logics: set = field(default_factory=set)
    key: object = None
    keeps_rows: bool = False
    notes: dict = field(default_factory=dict)
    """What else a kind remembers. `has_written` tells of a run whose `rows` do not show that."""


class Kind:
    """One way to materialize the query `SELECT id, ts, v FROM source`."""

    settings: dict = {}
    source = "raw.events"
    """A log in which ids repeat. `raw.current` has the latest row of each."""
    keeps_rows = True
    is_plain = True
    """Its table has just the query's rows, so it can be appended to, and become another kind."""
    can_start_over = True

    def build(self, table, batch, now, warn):
        """The rows after a run whose query gives `batch`. `warn` takes a part of each warning."""
        raise NotImplementedError

    def read(self, name, table):
        """SQL for the real table's rows, in the shape of `Row`."""
        return f"SELECT id, ts, {table.column}, NULL FROM {name}"


@dataclass
class Asset:
    name: str
    kind: Kind
    factor: int = 1
    column: str = "v0"
    comment: str = ""
    on_change: str = "warn"
    renamed: dict = field(default_factory=dict)
    has_materialize: bool = True
    table: Table | None = None
    snapshots: dict = field(default_factory=dict)

    def write(self, project):
        sql = f"SELECT id, ts, v * {self.factor} AS {self.column} FROM {self.kind.source}"
        settings = dict(self.kind.settings) if self.has_materialize else {}
        if self.kind.keeps_rows:
            settings |= {"on_change": self.on_change, "evolve_schema": True, "retries": 0}
            settings |= {"renamed": self.renamed} if self.renamed else {}
        project.asset(self.name, self.comment + sql, **settings)

    def built(self, source, now, is_full, warn):
        """The table after a run. Raises `Fails`."""
        kind, logic = self.kind, (self.kind.source, self.factor, self.column)
        table = copy.deepcopy(self.table) or Table()
        if not self.has_materialize and table.keeps_rows and table.rows and not is_full:
            raise Fails("has lost `materialize")
        if table.column != self.column and self._leads_from(table.column) and kind.keeps_rows:
            table.logics.discard((self.kind.source, self.factor, table.column))
        others = table.logics - {logic} if table.rows else set()
        is_full = (is_full and kind.can_start_over) or not kind.keeps_rows
        if is_full or (others and self.on_change == "rebuild"):
            table, others = Table(column=self.column), set()
        if others and self.on_change == "refuse":
            raise Fails("on_change: refuse")
        if others and self.on_change == "warn":
            warn("earlier query")
        else:
            others = set()
        is_renamed = table.column != self.column
        if is_renamed and not self._leads_from(table.column) and table.rows:
            warn("renamed")
            table.rows = [row._replace(v=None) for row in table.rows]
        before, table.column = Counter(table.rows), self.column
        batch = [row._replace(v=row.v * self.factor) for row in source[kind.source]]
        key = kind.settings.get("unique_key")
        table.rows = kind.build(table, batch, now, warn)
        has_written = table.notes.pop("has_written", Counter(table.rows) != before) or is_renamed
        if has_written or not others:
            table.logics, table.key, table.keeps_rows = others | {logic}, key, kind.keeps_rows
        return table

    def _leads_from(self, column):
        while column in self.renamed and column != self.column:
            column = self.renamed[column]
        return column == self.column


class Story:
    def __init__(self, project, client, kinds, seed):
        self.project, self.client, self.kinds = project, client, kinds
        self.chance, self.now, self.events, self.serial = random.Random(seed), START, [], 0
        self.assets = [Asset(f"s.t{number}", kind) for number, kind in enumerate(kinds)]
        self.told = []

    def tell(self, runs):
        """Before each run, a few things happen to the source, and maybe one to each asset."""
        changes = [self.arrive] * 4 + [self.late, self.repeat, self.correct, self.delete] * 2
        edits = [self.reword, self.requery, self.rename, self.rekind, self.on_change]
        edits += [self.append_by_hand, self.restore]
        for _ in range(runs):
            self.now += timedelta(days=1)
            for change in (self.arrive, *self.chance.choices([*changes, self.future], k=3)):
                change()
            for asset in self.assets:
                if asset.table and self.chance.random() < 0.5:
                    edit = self.chance.choice(edits)
                    self.told.append((self.now.day, asset.name, edit.__name__))
                    edit(asset)
            self.run(is_full=self.chance.random() < 0.15)

    def arrive(self):
        self._add(self.now - timedelta(hours=12))

    def late(self):
        self._add(self.now - timedelta(days=self.chance.randint(1, 4)))

    def future(self):
        self._add(FAR)

    def repeat(self):
        self.events.append(self.chance.choice(self.events))

    def correct(self):
        wrong, v = self.chance.choice(self.events), self.chance.randint(-1, 3)
        self.events = [row._replace(v=v) if row == wrong else row for row in self.events]

    def delete(self):
        gone = self.chance.choice(self.events).id
        self.events = [row for row in self.events if row.id != gone] or self.events

    def reword(self, asset):
        asset.comment += "-- a remark\n"

    def requery(self, asset):
        asset.factor = self.chance.choice([1, 10])

    def rename(self, asset):
        old, asset.column = asset.column, f"v{int(asset.column[1:]) + 1}"
        if self.chance.random() < 0.6:
            asset.renamed[old] = asset.column

    def rekind(self, asset):
        if asset.kind.is_plain:
            asset.kind = self.chance.choice([kind for kind in self.kinds if kind.is_plain])
            asset.has_materialize = asset.kind.keeps_rows or self.chance.random() < 0.5

    def on_change(self, asset):
        choices = ["warn", "refuse", "keep", "keep"] + ["rebuild"] * asset.kind.can_start_over
        asset.on_change = self.chance.choice(choices)

    def append_by_hand(self, asset):
        if asset.kind.is_plain:
            row = self._row(START)
            columns = ["id", "ts", asset.table.column]
            self.client.tables.append(None, asset.name, _arrow([row]).rename_columns(columns))
            asset.table.rows.append(row)

    def restore(self, asset):
        snapshot = self.chance.choice(list(asset.snapshots))
        self.client.tables.restore(None, asset.name, snapshot)
        asset.table = copy.deepcopy(asset.snapshots[snapshot])

    def run(self, is_full):
        latest = {row.id: row for row in sorted(self.events, key=lambda row: row.ts)}
        source = {"raw.events": self.events, "raw.current": list(latest.values())}
        for name, rows in source.items():
            self.client.tables.replace(None, name, _arrow(rows))
        for asset in self.assets:
            asset.write(self.project)
        run = self.project.build("--as-of", self.now.isoformat(), *["--full-refresh"] * is_full)
        for asset in self.assets:
            self._compare(asset, run.task(asset.name), source, is_full)

    def _compare(self, asset, task, source, is_full):
        expected = []
        about = (self.now.day, asset.kind.settings, task, [t for t in self.told if asset.name in t])
        try:
            asset.table = asset.built(source, self.now, is_full, expected.append)
        except Fails as cause:
            assert str(cause) in (task.error_message or ""), about
        else:
            assert (task.status, len(task.warnings)) == ("succeeded", len(expected)), about
            assert all(cause in " ".join(task.warnings) for cause in expected), about
            snapshot = self.client.tables.get(None, asset.name).snapshot_id
            asset.snapshots.setdefault(snapshot, copy.deepcopy(asset.table))
        if asset.table:
            found = self.project.rows(asset.kind.read(asset.name, asset.table))
            assert Counter(found) == Counter(asset.table.rows), about

    def _row(self, time):
        """No two have one time."""
        self.serial += 1
        id_, v = self.chance.choice([None, *range(6)]), self.chance.randint(-1, 3)
        return Row(id_, time + timedelta(seconds=self.serial), v)

    def _add(self, time):
        self.events.append(self._row(time))


def _arrow(rows):
    return pa.Table.from_pylist([row._asdict() for row in rows], _COLUMNS)
