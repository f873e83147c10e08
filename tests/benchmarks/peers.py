"""Renders a pipeline for dbt-duckdb and for SQLMesh, each on a DuckDB file with telemetry off."""

import json
import re

from lakana.sql import quoting
from tests.benchmarks import scratch
from tests.benchmarks.contenders import duckdb_checksums
from tests.benchmarks.harness import Contender, Invalid, run, saved, write

DATABASE = "warehouse.duckdb"

DBT_PROJECT = """\
name: bench
profile: bench
flags: {send_anonymous_usage_stats: false}
models: {+materialized: table}
"""
DBT_PROFILES = f"""\
bench:
  target: dev
  outputs:
    dev: {{type: duckdb, path: {DATABASE}, schema: bench, threads: 2}}
"""
SQLMESH_CONFIG = f"""\
gateways:
  local:
    connection: {{type: duckdb, database: {DATABASE}}}
model_defaults: {{dialect: duckdb}}
disable_anonymized_analytics: true
"""


def peers(bench, pipeline):
    return [dbt(bench, pipeline), sqlmesh(bench, pipeline)] if bench.peers else []


def _load(environment, folder, pipeline):
    """Loads the raw tables with the peer's own DuckDB, which may be older than ours."""
    loads = [
        f"CREATE TABLE {t} AS FROM {quoting.text(str(file))}" for t, file in pipeline.raw.items()
    ]
    script = f"import duckdb, sys; duckdb.connect('{DATABASE}').execute(sys.argv[1]).close()"
    python = scratch.program(environment, "python")
    run([python, "-c", script, ";".join(["CREATE SCHEMA raw", *loads])], folder)


def _tables(folder, pipeline):
    return duckdb_checksums({table: table for table in pipeline.tables}, folder / DATABASE)


def _identifier(check):
    return check.removeprefix("bench.").replace("/", "__")


def dbt(bench, pipeline):
    def with_refs(sql):
        return re.sub(r"\bbench\.(\w+)", r"{{ ref('\1') }}", sql)

    folder = bench.folder("dbt")
    files = {"dbt_project.yml": DBT_PROJECT, "profiles.yml": DBT_PROFILES}
    for asset in pipeline.assets:
        files[f"models/{asset.name.removeprefix('bench.')}.sql"] = with_refs(asset.sql)
        for check in asset.checks:
            config = "{{ config(severity='warn') }}\n" if check.warns else ""
            path = f"tests/{_identifier(f'{asset.name}/{check.name}')}.sql"
            files[path] = config + with_refs(check.sql.format(this=asset.name))
    write(folder, files)
    _load("dbt", folder, pipeline)

    def results(_output):
        nodes = json.loads((folder / "target/run_results.json").read_text())["results"]
        failing = {node["unique_id"]: node["failures"] for node in nodes}
        checks = {name: failing[f"test.bench.{_identifier(name)}"] for name in pipeline.checks}
        return checks | _tables(folder, pipeline)

    command = [scratch.program("dbt", "dbt"), "build", "--profiles-dir", "."]
    return Contender("dbt-duckdb", command, folder, saved(folder), results)


def sqlmesh(bench, pipeline):
    folder = bench.folder("sqlmesh")
    files = {"config.yaml": SQLMESH_CONFIG}
    for asset in pipeline.assets:
        audits = {_identifier(f"{asset.name}/{check.name}"): check for check in asset.checks}
        listed = f", audits ({', '.join(audits)})" if audits else ""
        statements = [f"MODEL (name {asset.name}, kind FULL{listed})", asset.sql]
        for name, check in audits.items():
            statements.append(f"AUDIT (name {name}, blocking {str(not check.warns).lower()})")
            statements.append(check.sql.format(this="@this_model"))
        files[f"models/{asset.name.removeprefix('bench.')}.sql"] = ";\n".join(statements)
    write(folder, files)
    _load("sqlmesh", folder, pipeline)
    program = scratch.program("sqlmesh", "sqlmesh")
    env = {"SQLMESH_HOME": str(folder / "home"), "COLUMNS": "200"}
    if pipeline.raw:
        run([program, "create_external_models"], folder, env)

    def results(output):
        # It names only the audits that found rows, and counts those that passed.
        failing = dict(re.findall(r"'(\w+)' audit error: (\d+) rows? failed", output))
        passed = sum(map(int, re.findall(r"audits (?:✔|passed )(\d+)", output)))
        if passed + len(failing) != len(pipeline.checks):
            raise Invalid(f"SQLMesh reports {passed} audits passed and {len(failing)} failed")
        checks = {name: int(failing.get(_identifier(name), 0)) for name in pipeline.checks}
        return checks | _tables(folder, pipeline)

    command = [program, "plan", "--auto-apply", "--no-prompts"]
    return Contender("SQLMesh", command, folder, saved(folder), results, env)
