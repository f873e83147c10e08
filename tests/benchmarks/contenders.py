"""Renders a pipeline for Lakana and for the floor, and reads back what each built.

Results map each table to its row count and checksum, and each check to its failing rows.
"""

import json
import sys

import duckdb

from lakana.engines.writing import ENCODING
from lakana.sql import quoting
from tests.benchmarks.harness import LAKANA, Contender, Invalid, ask, run, saved, write

_FLOOR = """\
import json

import duckdb

db = duckdb.connect(config={config!r})
db.execute("CREATE SCHEMA raw; CREATE SCHEMA bench")
for name in {raw!r}:
    db.execute(f"CREATE VIEW {{name}} AS FROM '{{name}}.parquet'")
failing = {{}}
for name, sql, checks in {assets!r}:
    db.execute(f"COPY ({{sql}}) TO '{{name}}.parquet' ({options})")
    db.execute(f"CREATE VIEW {{name}} AS FROM '{{name}}.parquet'")
    for check, query in checks:
        [(rows,)] = db.execute(f"SELECT count(*) FROM ({{query}})").fetchall()
        failing[f"{{name}}/{{check}}"] = rows
print(json.dumps(failing))
"""


def _checksum(name, source):
    # SQLMesh gives a sum of decimals its own precision.
    columns = r"regexp_replace(any_value(typeof(t)), 'DECIMAL\(\d+', 'DECIMAL(', 'g')"
    return (
        f"SELECT '{name}' AS name, concat(count(*), ' rows of ', {columns}, "
        f"', checksum ', sum(hash(t))) AS holds FROM {source} AS t"
    )


def duckdb_checksums(sources, database=None):
    """`sources` maps each table's name to what follows FROM."""
    with duckdb.connect(database, read_only=True) if database else duckdb.connect() as db:
        return dict(db.execute(_checksum(*source)).fetchall()[0] for source in sources.items())


def lakana_checksums(folder, tables, env=None):
    found = {}
    for start in range(0, len(tables), 100):
        query = " UNION ALL ".join(_checksum(name, name) for name in tables[start : start + 100])
        rows = ask(folder, "sql", "-", env=env, stdin=query)
        found |= {row["name"]: row["holds"] for row in rows}
    return found


def require_status(output, status):
    """Returns the tasks in a run's JSON, which must all have this status."""
    tasks = json.loads(output)["tasks"]
    if (found := {task["status"] for task in tasks}) != {status}:
        raise Invalid(f"every task should be {status}, but they are {sorted(found)}")
    return tasks


def project(folder, pipeline, env=None):
    """Writes a Lakana project, and loads its raw tables into the lake."""
    files = {"lakana.yaml": "repo: bench\n"}
    for asset in pipeline.assets:
        path = asset.name.replace(".", "/")
        files[f"assets/{path}.sql"] = asset.sql
        for check in asset.checks:
            front = "/* lakana\non_failure: warn\n*/\n" if check.warns else ""
            files[f"checks/{path}/{check.name}.sql"] = front + check.sql.format(this=asset.name)
    write(folder, files)
    for name, file in pipeline.raw.items():
        ask(folder, "table", "replace", name, file, env=env)
    return folder


def lakana(bench, pipeline, name="lakana", env=None):
    """`lakana build` of every asset, into a lake that holds only the raw tables."""
    folder = project(bench.folder(name), pipeline, env)

    def results(output):
        tasks = require_status(output, "succeeded")
        checks = {c["name"]: c["failing_rows"] for task in tasks for c in task["checks"]}
        return checks | lakana_checksums(folder, pipeline.tables, env)

    command = [LAKANA, "build", "--output", "json"]
    return Contender(name, command, folder, saved(folder), results, env or {})


def floor(bench, pipeline, name="floor", config=None):
    """One DuckDB connection that copies each query to zstd Parquet and counts each check."""
    folder = bench.folder(name)
    # Its inputs are written as a lake's are, so that neither has the cheaper files to read.
    with duckdb.connect(config=config or {}) as db:
        for table, file in pipeline.raw.items():
            target = quoting.text(f"{folder / table}.parquet")
            db.execute(f"COPY (FROM {quoting.text(str(file))}) TO {target} ({ENCODING})")
    assets = [
        (asset.name, asset.sql, [(c.name, c.sql.format(this=asset.name)) for c in asset.checks])
        for asset in pipeline.assets
    ]
    script = _FLOOR.format(
        options=ENCODING, config=config or {}, raw=list(pipeline.raw), assets=assets
    )
    write(folder, {"floor.py": script})

    def results(output):
        files = {table: quoting.text(f"{folder / table}.parquet") for table in pipeline.tables}
        return json.loads(output) | duckdb_checksums(files)

    return Contender(name, [sys.executable, "floor.py"], folder, saved(folder), results)


def results_of(contender):
    """Runs a contender once, untimed, for the results that others must match."""
    return contender.results(run(contender.command, contender.folder, contender.env))
