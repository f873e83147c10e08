"""W2 with `refresh: auto`, after 1% more orders, a small merge, a reload and many small appends.

One lake goes through all the changes. It is saved before each, and every contender starts there.
"""

import json
import os
import shutil
from dataclasses import dataclass
from pathlib import Path

import duckdb

import lakana
from lakana.sql import quoting
from tests.benchmarks.contenders import lakana_checksums, project, require_status
from tests.benchmarks.harness import LAKANA, Contender, Invalid, ask, write
from tests.benchmarks.peers import peers
from tests.benchmarks.pipelines import Pipeline, tpch

_MERGE = """/* lakana
materialize: incremental
unique_key: [l_orderkey, l_linenumber]
*/
FROM landing.corrections"""
_GROWING = ("orders", "lineitem")
_APPENDS = 200


def _config(refresh):
    return {"lakana.yaml": f"repo: bench\ndefaults: {{refresh: {refresh}}}\n"}


def _link(source, target):
    """No file of a lake is ever changed in place, but those of the project are."""
    (os.link if source.endswith(".parquet") else shutil.copy2)(source, target)


@dataclass(frozen=True)
class History:
    folder: Path
    pipeline: Pipeline

    def rows(self, table, orders="true"):
        """A query of the table's rows that belong to those orders."""
        file, parent = (quoting.text(str(self.pipeline.raw[f"raw.{t}"])) for t in (table, "orders"))
        if table == "orders":
            return f"FROM {file} WHERE {orders}"
        return f"FROM {file} SEMI JOIN (FROM {parent} WHERE {orders}) ON l_orderkey = o_orderkey"

    def cut(self, column, share):
        """The value below which that share of the orders lies."""
        query = f"SELECT quantile_disc({column}, {share})::VARCHAR FROM ({self.rows('orders')})"
        return quoting.text(duckdb.sql(query).fetchall()[0][0])

    def load(self, how, table, query):
        file = self.folder.with_name("load.parquet")
        duckdb.sql(f"COPY ({query}) TO {quoting.text(str(file))}")
        ask(self.folder, "table", how, table, file)

    def load_orders(self, how, condition):
        for table in _GROWING:
            self.load(how, f"raw.{table}", self.rows(table, condition))

    def merge(self, count):
        """Another project corrects that many lines in the middle of raw.lineitem."""
        lines = self.rows("lineitem", f"o_orderkey >= {self.cut('o_orderkey', 0.4)}")
        first = f"{lines} ORDER BY l_orderkey, l_linenumber LIMIT {count}"
        corrected = "(l_extendedprice + 1)::DECIMAL(15, 2) AS l_extendedprice"
        self.load(
            "replace", "landing.corrections", f"SELECT * REPLACE ({corrected}) FROM ({first})"
        )
        other = self.folder.with_name("corrections")
        config = f"repo: corrections\nlake: {self.folder / '.lakana'}\n"
        write(other, {"lakana.yaml": config, "assets/raw/lineitem.sql": _MERGE})
        ask(other, "build")

    def build(self):
        ask(self.folder, "build")

    def save(self, state):
        shutil.copytree(self.folder, self.folder.with_name(state), copy_function=_link)

    def contender(self, state, mode, refresh="auto"):
        """`lakana build` from that state. The table of order lines must have that refresh mode."""

        def reset():
            shutil.rmtree(self.folder)
            shutil.copytree(self.folder.with_name(state), self.folder, copy_function=_link)
            write(self.folder, _config(refresh))
            os.sync()

        def results(output):
            tasks = require_status(output, "succeeded")
            modes = {task["refresh_mode"] for task in tasks if task["asset"] != "bench.customers"}
            if mode not in modes or (mode == "incremental" and len(modes) > 1):
                raise Invalid(f"the tasks should be {mode}: {json.dumps(tasks)[:2000]}")
            checks = {c["name"]: c["failing_rows"] for task in tasks for c in task["checks"]}
            return checks | lakana_checksums(self.folder, self.pipeline.tables)

        command = [LAKANA, "build", "--output", "json"]
        return Contender(f"refresh: {refresh}", command, self.folder, reset, results)

    def pair(self, state, mode):
        return self.contender(state, mode), self.contender(state, None, "full")


def _started(bench, name, scale):
    """A project whose lake has all but the orders and their lines."""
    pipeline = tpch(scale)
    fixed = {t: file for t, file in pipeline.raw.items() if t.removeprefix("raw.") not in _GROWING}
    folder = project(bench.folder(f"{name}/shop"), Pipeline(pipeline.assets, fixed))
    write(folder, _config("auto"))
    return History(folder, pipeline)


def changes(bench, scale):
    history = _started(bench, "changes", scale)
    for column, loaded, grown in (("o_orderkey", "new", "key"), ("o_orderdate", "reload", "date")):
        is_old = f"{column} <= {history.cut(column, 0.99)}"
        history.load_orders("replace", is_old)
        history.save(loaded)
        history.build()
        history.load_orders("append", f"NOT ({is_old})")
        history.save(grown)
        if grown == "key":
            history.build()
            history.merge(int(6000 * scale))
            history.save("merge")
            history.build()
    return history


def appends(bench, scale, count):
    """Half of the orders, and then 100 more at a time, each refreshed before the next."""
    history = _started(bench, "appends", scale)
    start = int(history.cut("o_orderkey", 0.5).strip("'"))
    history.load_orders("replace", f"o_orderkey <= {start}")
    history.build()
    client, db = lakana.Client(str(history.folder / ".lakana")), duckdb.connect()
    later = f"o_orderkey BETWEEN {start + 1} AND {start + 400 * count}"  # one key in four is used
    for table in _GROWING:
        db.execute(f"CREATE TABLE {table} AS {history.rows(table, later)}")
    for number in range(1, count + 1):
        for table in _GROWING:
            rows = f"FROM {table} WHERE ({table[0]}_orderkey - {start + 1}) // 400 = {number - 1}"
            client.tables.append(None, f"raw.{table}", db.sql(rows).to_arrow_table())
        if number in (2, count):
            history.save(f"append {number}")
        client.runs.start(None, repository="bench")
    return history


def measure(bench):
    scale = bench.size(10, small=0.05)
    history = changes(bench, scale)
    ours, full, *others = bench.race(
        *history.pair("key", "incremental"), *peers(bench, history.pipeline)
    )
    what = f"the newest 1% by key, at scale {scale}"
    bench.faster(what, ours, [full], 15)
    bench.faster(what, ours, others, 30)
    for state, what, times in (("date", "by order date", 8), ("merge", "after a merge", 4)):
        ours, full = bench.race(*history.pair(state, "incremental"))
        bench.faster(what, ours, [full], times)
    for state, what in (("reload", "every file changed"), ("new", "a first build")):
        bench.within(what, *bench.race(*history.pair(state, "full")), 1.15)

    count = bench.size(_APPENDS, small=12)
    history = appends(bench, bench.size(1, small=0.05), count)
    last, _ = bench.race(*history.pair(f"append {count}", "incremental"))
    second, _ = bench.race(*history.pair("append 2", "incremental"))
    bench.within(f"append {count} against the second", last, second, 1.3)
