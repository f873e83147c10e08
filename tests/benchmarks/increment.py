"""An increment of 1% of 6 million rows, in key order, against the same rows appended by hand."""

import os

from pyiceberg.table import StaticTable

from tests.benchmarks.contenders import duckdb_checksums, lakana_checksums
from tests.benchmarks.harness import LAKANA, Contender, ask, saved, write

_TABLE, _LOADS = "bench.events", 12
_ASSET = "/* lakana\nmaterialize: incremental\nincremental_key: ts\n*/\nFROM raw.events"


def _rows(start, end):
    return f"""SELECT i AS id, TIMESTAMP '2024-01-01' + to_seconds(i) AS ts,
        (hash(i) % 1000000)::BIGINT AS cents, md5(i::VARCHAR)[:12] AS reference
    FROM range({start}, {end}) AS r(i)"""


def measure(bench):
    folder, each = bench.folder("lakana"), bench.size(500_000, small=25_000)
    old, total = each * _LOADS, each * _LOADS * 101 // 100
    write(folder, {"lakana.yaml": "repo: bench\n", "assets/bench/events.sql": _ASSET})
    for start in range(0, old, each):
        ask(folder, "sql", _rows(start, start + each), "--into", "raw.events", "--mode", "append")
    ask(folder, "build")
    source = StaticTable.from_metadata(
        ask(folder, "table", "get", "raw.events")["metadata_location"]
    )
    unneeded = [task.file.file_path for task in source.scan().plan_files()]
    ask(folder, "sql", _rows(old, total), "--into", "raw.events", "--mode", "append")
    for path in unneeded:  # so that a contender which opens one fails
        os.remove(path.removeprefix("file://"))

    common = (folder, saved(folder), lambda _: lakana_checksums(folder, [_TABLE]))
    append = [f"FROM raw.events WHERE id >= {old}", "--into", _TABLE, "--mode", "append"]
    ours, by_hand = bench.race(
        Contender("lakana", [LAKANA, "run"], *common),
        Contender("appended by hand", [LAKANA, "sql", *append], *common),
        expected=duckdb_checksums({_TABLE: f"({_rows(0, total)})"}),
    )
    bench.within(f"an increment of 1%, with {len(unneeded)} old files unopened", ours, by_hand, 2)
