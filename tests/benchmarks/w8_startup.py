"""Start-up: the help, and a count of one small table."""

import re
import sys

from tests.benchmarks import scratch
from tests.benchmarks.contenders import floor, lakana, results_of
from tests.benchmarks.harness import LAKANA, Contender, ask, saved
from tests.benchmarks.pipelines import chains

_PIPELINE = chains(1, length=1)
_TABLE = _PIPELINE.tables[0]
_BARE = (
    f"""import duckdb; print(duckdb.sql("SELECT count(*) FROM '{_TABLE}.parquet'").fetchall())"""
)


def _count(output):
    return {"shows 1,000": bool(re.search(r"\b1,?000\b", output))}


def _usage(output):
    return {"lists build": bool(re.search(r"^  build ", output, re.M))}


def prepare(bench):
    folder = lakana(bench, _PIPELINE).folder
    ask(folder, "build")
    command = [LAKANA, "sql", f"SELECT count(*) FROM {_TABLE}"]
    return Contender("lakana", command, folder, saved(folder), _count)


def measure(bench):
    rounds = 5 * bench.repeat
    usage = Contender("lakana", [LAKANA, "--help"], bench.root, results=_usage)
    python = scratch.program("typer", "python")
    typer = Contender("import typer", [python, "-c", "import typer"], bench.root)
    timings = bench.race(usage, typer, rounds=rounds, expected={"lists build": True})
    bench.within("--help", *timings, 1.5)

    files = floor(bench, _PIPELINE)
    results_of(files)
    bare = Contender("bare DuckDB", [sys.executable, "-c", _BARE], files.folder, results=_count)
    timings = bench.race(prepare(bench), bare, rounds=rounds, expected={"shows 1,000": True})
    bench.within("count a table", *timings, 1.5)
