"""`table replace` of a large CSV file, against DuckDB writing the same file as Parquet."""

import shutil
import sys

import duckdb

from lakana.engines.writing import ENCODING
from tests.benchmarks.contenders import duckdb_checksums, lakana_checksums
from tests.benchmarks.harness import LAKANA, SCRIPTS, Contender, write

_TABLE = "bench.orders"


def _generate(bench, folder):
    """The same rows twice: with even line ends, and with CR LF in the second half."""
    rows = bench.size(5_000_000, small=200_000)
    duckdb.sql(
        f"""SELECT i AS id, 'user' || hash(i) % 1000000 || '@example.com' AS email,
            (hash(i, 1) % 100000 / 100)::DECIMAL(9, 2) AS amount, hash(i, 2) % 1000 AS quantity,
            DATE '2024-01-01' + (i % 365)::INT AS day,
            TIMESTAMP '2024-01-01' + to_seconds(i) AS seen, md5(i::VARCHAR) AS reference
        FROM range({rows}) AS r(i)"""
    ).write_csv(str(folder / "even.csv"))
    half = (folder / "even.csv").stat().st_size // 2
    with open(folder / "even.csv", "rb") as even, open(folder / "uneven.csv", "wb") as uneven:
        while block := even.read(1 << 20):
            uneven.write(block.replace(b"\n", b"\r\n") if even.tell() > half else block)


def measure(bench):
    folder = bench.folder("data")
    write(folder, {"lakana.yaml": "repo: bench\n"})
    _generate(bench, folder)
    bare = Contender(
        "bare DuckDB",
        [sys.executable, SCRIPTS / "bare_load.py", "even.csv", ENCODING],
        folder,
        results=lambda _: duckdb_checksums({_TABLE: f"'{folder}/bare.parquet'"}),
    )
    loads = [
        Contender(
            f"lakana, {file}",
            [LAKANA, "table", "replace", _TABLE, file],
            folder,
            lambda: shutil.rmtree(folder / ".lakana", ignore_errors=True),
            lambda _: lakana_checksums(folder, [_TABLE]),
        )
        for file in ("even.csv", "uneven.csv")
    ]
    floor, even, uneven = bench.race(bare, *loads)
    bench.within("load a CSV file of 5 million rows", even, floor, 1.5)
    bench.within("the same with mixed line ends", uneven, floor, 1.5)
