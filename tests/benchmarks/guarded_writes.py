"""What the guard adds to an append, and what it takes to update one row of 6 million."""

import json

from tests.benchmarks.contenders import duckdb_checksums, lakana_checksums
from tests.benchmarks.harness import LAKANA, Contender, Invalid, ask, saved, write

_TABLE, _PARTS = "raw.events", 6
_CHECKS = {
    "checks/raw/events/positive.sql": f"FROM {_TABLE} WHERE cents < 0",
    "checks/raw/events/one_per_id.sql": f"SELECT id FROM {_TABLE} GROUP BY id HAVING count(*) > 1",
    "assets/bench/reader.sql": f"SELECT count(*) AS events FROM {_TABLE}",
}


def _rows(start, end, cents="(hash(i) % 1000000)::BIGINT"):
    return (
        f"SELECT i AS id, {cents} AS cents, md5(i::VARCHAR)[:12] AS reference "
        f"FROM range({start}, {end}) AS r(i)"
    )


def _lake(bench, name, count, guard):
    folder = bench.folder(name)
    write(folder, {"lakana.yaml": f"repo: bench\nchecks: {{guard: {guard}}}\n", **_CHECKS})
    for start in range(0, count, count // _PARTS):
        rows = _rows(start, start + count // _PARTS)
        ask(folder, "sql", rows, "--into", _TABLE, "--mode", "append")
    ask(folder, "build")
    return folder, saved(folder)


def _contender(name, lake, *arguments, inspect=lambda _: None):
    def results(output):
        inspect(output)
        return lakana_checksums(lake[0], [_TABLE])

    return Contender(name, [LAKANA, "--output", "json", *arguments], *lake, results)


def measure(bench):
    count = bench.size(6_000_000, small=60_000)
    plain, guarded = _lake(bench, "plain", count, "false"), _lake(bench, "guarded", count, "true")
    append = ("sql", _rows(count, count + count // 100), "--into", _TABLE, "--mode", "append")

    def was_checked(_):
        if ask(guarded[0], "runs", "list")[0]["trigger"] != "write":
            raise Invalid("The guard did not run.")

    without, ours, checks, start = bench.race(
        _contender("a plain append", plain, *append),
        _contender("lakana", guarded, *append, inspect=was_checked),
        Contender("check run", [LAKANA, "check", "run"], *plain),
        Contender("start-up", [LAKANA, "sql", "SELECT 1"], plain[0]),
        expected=duckdb_checksums({_TABLE: f"({_rows(0, count + count // 100)})"}),
        rounds=2 * bench.repeat + 1,
    )
    both = without.seconds + checks.seconds - start.seconds
    bench.note(
        f"a guarded append of 1% to {count:,} rows",
        ours,
        against=f"a plain one ({without.seconds:.2f} s) and its checks: {both:.2f} s",
        ratio=f"{ours.seconds / both:.2f}x",
        target="within 1x",
        met=ours.seconds <= both,
    )

    def files():
        return set(plain[0].glob(".lakana/environments/*/tables/*/data/**/*.parquet"))

    def rewrote_one_file(output):
        if len(files() - before) != 1 or json.loads(output)["file_count"] != _PARTS:
            raise Invalid("The update did not rewrite just one file.")

    plain[1]()
    before, update = files(), f"UPDATE {_TABLE} SET cents = 7 WHERE id = {count // 2}"
    cents = f"if(i = {count // 2}, 7, hash(i) % 1000000)::BIGINT"
    (ours,) = bench.race(
        _contender("lakana", plain, "sql", "--write", update, inspect=rewrote_one_file),
        expected=duckdb_checksums({_TABLE: f"({_rows(0, count, cents)})"}),
    )
    bench.note(f"update one row of {count:,}", ours, target=f"1 file of {_PARTS}", met=True)
