"""A history of 5 million keys of which 1% have changed, against `dbt snapshot`, under 2 GiB."""

import duckdb

from lakana.sql import quoting
from tests.benchmarks import peers, scratch
from tests.benchmarks.contenders import duckdb_checksums, lakana_checksums
from tests.benchmarks.harness import LAKANA, Contender, ask, run, saved, write

_ASSET = "/* lakana\nmaterialize: history\nunique_key: id\nupdated_at: updated_at\n*/\nFROM raw.t"
_SNAPSHOT = """{% snapshot customers %}
{{ config(unique_key='id', strategy='timestamp', updated_at='updated_at') }}
SELECT * FROM raw.t
{% endsnapshot %}
"""
_VERSIONS = (
    "(SELECT id, name, plan, cents, updated_at, {0}valid_from AS a, {0}valid_to AS b FROM {1})"
)
_LIMIT = "2GiB"


def _generate(bench):
    """The source before and after."""
    folder, count = bench.folder("data"), bench.size(5_000_000, small=50_000)
    for name, changed in (("before", "false"), ("after", "hash(i) % 100 = 0")):
        duckdb.sql(
            f"""SELECT i AS id, md5(i::VARCHAR)[:12] AS name,
                ['free', 'team', 'business'][(hash(i, {changed}) % 3)::INT + 1] AS plan,
                (hash(i, {changed}) % 100000)::BIGINT AS cents,
                TIMESTAMP '2025-01-01' + to_seconds(i) + to_years(({changed})::INT) AS updated_at
            FROM range({count}) AS r(i)"""
        ).write_parquet(str(folder / f"{name}.parquet"))
    return folder / "before.parquet", folder / "after.parquet"


def _lakana(bench, before, after):
    folder = bench.folder("lakana")
    write(folder, {"lakana.yaml": "repo: bench\n", "assets/bench/customers.sql": _ASSET})
    ask(folder, "table", "replace", "raw.t", before)
    ask(folder, "build")
    ask(folder, "table", "replace", "raw.t", after)
    ask(
        folder,
        "sql",
        f"FROM {_VERSIONS.format('', 'bench.customers')}",
        "--into=bench.seen",
        "--mode=view",
    )

    def results(_output):
        return lakana_checksums(folder, ["bench.seen"])

    env = {"LAKANA_QUERY_LIMITS__MEMORY": _LIMIT}
    return Contender("lakana", [LAKANA, "run"], folder, saved(folder), results, env)


def _dbt(bench, before, after):
    folder = bench.folder("dbt")
    profiles = peers.DBT_PROFILES.replace(
        "threads", f"settings: {{memory_limit: {_LIMIT}}}, threads"
    )
    files = {"dbt_project.yml": peers.DBT_PROJECT, "profiles.yml": profiles}
    write(folder, files | {"snapshots/customers.sql": _SNAPSHOT})
    script = f"import duckdb, sys; duckdb.connect('{peers.DATABASE}').execute(sys.argv[1]).close()"
    command = [scratch.program("dbt", "dbt"), "snapshot", "--quiet"]
    for file in (before, after):
        load = f"CREATE OR REPLACE TABLE raw.t AS FROM {quoting.text(str(file))}"
        python = scratch.program("dbt", "python")
        run([python, "-c", script, f"CREATE SCHEMA IF NOT EXISTS raw; {load}"], folder)
        if file is before:
            run(command, folder)

    def results(_output):
        versions = _VERSIONS.format("dbt_", "bench.customers")
        return duckdb_checksums({"bench.seen": versions}, folder / peers.DATABASE)

    return Contender("dbt snapshot", command, folder, saved(folder), results)


def _expected(before, after):
    rows = f"FROM {quoting.text(str(before))} UNION FROM {quoting.text(str(after))}"
    ends = "lead(updated_at) OVER (PARTITION BY id ORDER BY updated_at)"
    return duckdb_checksums(
        {"bench.seen": f"(SELECT *, updated_at AS a, {ends} AS b FROM ({rows}))"}
    )


def prepare(bench):
    return _lakana(bench, *_generate(bench))


def measure(bench):
    files = _generate(bench)
    others = [_dbt(bench, *files)] if bench.peers else []
    ours, *others = bench.race(_lakana(bench, *files), *others, expected=_expected(*files))
    if others:
        bench.faster("a history with 1% of its keys changed", ours, others, 2)
    else:
        bench.note("a history with 1% of its keys changed", ours)
