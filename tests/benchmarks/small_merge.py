"""The memory that a merge of 10 scattered rows into 20 million takes."""

from tests.benchmarks.contenders import duckdb_checksums, lakana_checksums
from tests.benchmarks.harness import LAKANA, Contender, ask, saved, write

_TABLE = "bench.events"
_FRONT = "/* lakana\nmaterialize: incremental\nunique_key: [id]\n*/\n"


def _rows(count, step, version):
    return f"""SELECT i AS id, (hash(i) % 1000000)::BIGINT AS cents,
        md5(i::VARCHAR)[:12] AS reference, {version} AS version
    FROM range(0, {count}, {step}) AS r(i)"""


def prepare(bench):
    folder, count = bench.folder("lakana"), bench.size(20_000_000, small=200_000)
    write(
        folder, {"lakana.yaml": "repo: bench\n", "assets/bench/events.sql": _FRONT + "FROM raw.t"}
    )
    ask(folder, "sql", _rows(count, 1, 1), "--into", "raw.t")
    ask(folder, "build")
    ask(folder, "sql", _rows(count, count // 10, 2), "--into", "raw.t", "--mode", "replace")
    return Contender(
        "lakana",
        [LAKANA, "run"],
        folder,
        saved(folder),
        lambda _: lakana_checksums(folder, [_TABLE]),
    )


def measure(bench):
    count = bench.size(20_000_000, small=200_000)
    merged = _rows(count, 1, f"1 + (i % {count // 10} = 0)::INT")
    (ours,) = bench.race(prepare(bench), expected=duckdb_checksums({_TABLE: f"({merged})"}))
    bench.note(f"merge 10 rows into {count:,}", ours)
