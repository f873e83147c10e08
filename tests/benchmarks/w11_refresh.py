"""W2 with `refresh: auto`, after 1% more orders, a small merge, a reload and many small appends.

One lake goes through all the changes. It is saved before each, and every contender starts there.
Whatever builds in full runs one round.
"""

import json
import os
import shutil
from dataclasses import dataclass, field
from pathlib import Path

import duckdb

import lakana
from lakana.sql import quoting
from tests.benchmarks.contenders import lakana_checksums, project, require_status
from tests.benchmarks.harness import LAKANA, MIB, Contender, Invalid, ask, require_equal, write
from tests.benchmarks.peers import peers
from tests.benchmarks.pipelines import Pipeline, tpch

_MERGE = """/* lakana
materialize: incremental
unique_key: [l_orderkey, l_linenumber]
*/
FROM landing.corrections"""
_GROWING = ("orders", "lineitem")
_APPENDS = 200
_LIMIT = 2 * 2**30


def _config(refresh):
    return {"lakana.yaml": f"repo: bench\ndefaults: {{refresh: {refresh}}}\n"}


def _link(source, target):
    """No file of a lake is ever changed in place, but those of the project are."""
    (os.link if source.endswith(".parquet") else shutil.copy2)(source, target)


@dataclass(frozen=True)
class History:
    folder: Path
    pipeline: Pipeline
    results: dict[str, dict] = field(default_factory=dict)
    """By a name for the inputs' rows, what the first contender made of them."""

    def rows(self, table, orders="true"):
        """A query of the table's rows that belong to those orders."""
        parents = f"FROM tpch.orders WHERE {orders}"
        if table == "orders":
            return parents
        return f"FROM tpch.{table} SEMI JOIN ({parents}) ON l_orderkey = o_orderkey"

    def cut(self, column, share):
        """The value below which that share of the orders lies."""
        orders = quoting.text(str(self.pipeline.raw["raw.orders"]))
        query = f"SELECT quantile_disc({column}, {share})::VARCHAR FROM {orders}"
        return quoting.text(duckdb.sql(query).fetchall()[0][0])

    def load(self, how, table, query):
        ask(self.folder, "sql", query, "--into", table, "--mode", how)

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

    def save(self, state):
        shutil.copytree(self.folder, self.folder.with_name(state), copy_function=_link)

    def contender(self, state, rows, mode=None):
        """`lakana build` from that state, in that refresh mode or else with `refresh: full`."""
        refresh = "auto" if mode else "full"

        def reset():
            shutil.rmtree(self.folder)
            shutil.copytree(self.folder.with_name(state), self.folder, copy_function=_link)
            write(self.folder, _config(refresh))
            os.sync()

        def results(output):
            tasks = require_status(output, "succeeded")
            modes = {task["refresh_mode"] for task in tasks if task["asset"] != "bench.customers"}
            if modes != {mode}:
                raise Invalid(f"the tasks should be {mode}: {json.dumps(tasks)[:2000]}")
            found = {c["name"]: c["failing_rows"] for task in tasks for c in task["checks"]}
            found |= lakana_checksums(self.folder, self.pipeline.tables)
            require_equal(f"{state}, {refresh}", found, self.results.setdefault(rows, found))
            return {}

        command = [LAKANA, "build", "--output", "json"]
        limit = (
            {"LAKANA_QUERY_LIMITS__MEMORY": f"{_LIMIT // MIB}MiB"} if mode == "incremental" else {}
        )
        return Contender(f"refresh: {refresh}", command, self.folder, reset, results, limit)

    def race(self, bench, state, mode, rows=None):
        """Saves the lake, and times `refresh: full` and then `auto`, whose tables stay."""
        self.save(state)
        (full,) = bench.race(self.contender(state, rows or state), rounds=1)
        rounds = 1 if mode == "full" else None
        return *bench.race(self.contender(state, rows or state, mode), rounds=rounds), full


def _started(bench, name, scale):
    """A project whose lake has all but the orders and their lines."""
    pipeline = tpch(scale)
    fixed = {t: file for t, file in pipeline.raw.items() if t.removeprefix("raw.") not in _GROWING}
    folder = project(bench.folder(f"{name}/shop"), Pipeline(pipeline.assets, fixed))
    write(folder, _config("auto"))
    for table in _GROWING:
        where = ("--location", pipeline.raw[f"raw.{table}"], "--format", "parquet")
        ask(folder, "table", "create-external", f"tpch.{table}", *where)
    return History(folder, pipeline)


def changes(bench, scale):
    history = _started(bench, "changes", scale)
    is_old = f"o_orderkey <= {history.cut('o_orderkey', 0.99)}"
    history.load_orders("replace", is_old)
    bench.within("a first build", *history.race(bench, "new", "full"), 1.15)

    history.load_orders("append", f"NOT ({is_old})")
    by_key, full = history.race(bench, "key", "incremental", "all")
    what = f"the newest 1% by key, at scale {scale}"
    bench.faster(what, by_key, [full], 15)
    others = bench.race(*peers(bench, history.pipeline), rounds=1, expected=history.results["all"])
    bench.faster(what, by_key, others, 30)

    history.merge(int(6000 * scale))
    merged, full_of_merged = history.race(bench, "merge", "incremental")
    bench.faster("after a merge", merged, [full_of_merged], 4)

    is_old = f"o_orderdate <= {history.cut('o_orderdate', 0.99)}"
    history.load_orders("replace", is_old)
    bench.within("every file changed", *history.race(bench, "reload", "full"), 1.15)

    history.load_orders("append", f"NOT ({is_old})")
    history.save("date")
    (by_date,) = bench.race(history.contender("date", "all", "incremental"))
    bench.faster("the newest 1% by order date", by_date, [full], 8)

    peak = max(each.peak_bytes for each in (by_key, merged, by_date))
    bench.note("their most memory", f"{peak / MIB:,.0f} MiB", target="2 GiB", met=peak < _LIMIT)


def appends(bench, scale, count):
    """Half of the orders, and then 100 more at a time, each refreshed before the next."""
    history = _started(bench, "appends", scale)
    start = int(history.cut("o_orderkey", 0.5).strip("'"))
    history.load_orders("replace", f"o_orderkey <= {start}")
    ask(history.folder, "build")
    client, db = lakana.Client(str(history.folder / ".lakana")), duckdb.connect()
    later = f"o_orderkey BETWEEN {start + 1} AND {start + 400 * count}"  # one key in four is used
    for table in _GROWING:
        db.register(table, client.sql(history.rows(table, later)))
    for number in range(1, count + 1):
        for table in _GROWING:
            rows = f"FROM {table} WHERE ({table[0]}_orderkey - {start + 1}) // 400 = {number - 1}"
            client.tables.append(None, f"raw.{table}", db.sql(rows).to_arrow_table())
        if number in (2, count):
            history.save(f"append {number}")
        client.runs.start(None, repository="bench")
    states = [f"append {number}" for number in (count, 2)]
    for state in states:
        bench.race(history.contender(state, state), rounds=1)
    last, second = bench.race(*(history.contender(s, s, "incremental") for s in states))
    bench.within(f"append {count} against the second", last, second, 1.3)


def measure(bench):
    changes(bench, bench.size(10, small=0.05))
    appends(bench, bench.size(1, small=0.05), bench.size(_APPENDS, small=12))
