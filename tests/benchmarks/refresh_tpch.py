"""Which of the 22 TPC-H queries are refreshed incrementally, as rows come and go in their tables.

Each runs with `--verify-refresh`, as written and, if it has a LIMIT, without that.
"""

import re
from collections import defaultdict

import duckdb

import lakana
from lakana.sql import quoting
from tests.benchmarks import scratch
from tests.benchmarks.harness import SCRIPTS, Invalid, run, write

_CHANGING = {
    "orders": "o_orderkey",
    "lineitem": "l_orderkey",
    "customer": "c_custkey",
    "part": "p_partkey",
    "partsupp": "ps_partkey",
    "supplier": "s_suppkey",
}


def _assets():
    queries = (SCRIPTS / "tpch_queries.sql").read_text().split(";")[:-1]
    for number, sql in enumerate(queries, start=1):
        yield f"q{number}", sql
        if (whole := re.sub(r" LIMIT \d+", "", sql)) != sql:
            yield f"q{number}_no_limit", whole


def measure(bench):
    data, folder = bench.folder("data"), bench.folder("shop")
    generate = [scratch.program("tpchgen", "tpchgen-cli"), "parquet", "--quiet", "-s", "0.01"]
    run([*generate, "-o", data], data)
    write(folder, {f"assets/tpch/{name}.sql": sql for name, sql in _assets()})
    write(folder, {"lakana.yaml": "repo: bench\ndefaults: {refresh: auto}\n"})
    client = lakana.Client(str(folder / ".lakana"))

    def load(table, condition="true"):
        rows = f"FROM {quoting.text(str(data / f'{table}.parquet'))} WHERE {condition}"
        client.tables.replace(None, f"raw.{table}", duckdb.sql(rows).to_arrow_table())

    def load_all_but(share):
        for table, key in _CHANGING.items():
            load(table, f"hash({key}) % 25 <> {share}")

    load("nation"), load("region"), load_all_but(0)
    client.projects.deploy(None, folder, working_tree=True)
    client.runs.start(None, repository="bench")
    load_all_but(1)
    by_outcome = defaultdict(list)
    for task in client.runs.start(None, repository="bench", verify_refresh=True).tasks:
        if task.status != "succeeded":
            raise Invalid(f"{task.asset}: {task.error_message}")
        why = task.refresh_reason.partition(" has ")[2] or task.refresh_reason
        outcome = f"full: {why}" if task.refresh_mode == "full" else task.refresh_mode
        by_outcome[outcome].append(task.asset.removeprefix("tpch."))
    for outcome, names in sorted(by_outcome.items()):
        bench.note(outcome, ", ".join(sorted(names, key=lambda n: int(re.findall(r"\d+", n)[0]))))
