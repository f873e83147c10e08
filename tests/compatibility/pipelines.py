"""A lake of format 1 with the kinds of record that came after the first release.

`python -m tests.compatibility.pipelines` saves it. Once released, it is never saved again.
"""

import io

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import lakana
from lakana.errors import CheckFailed
from tests.compatibility import lakes
from tests.support.command_line import CommandLine
from tests.support.project import Project
from tests.support.python_assets import succeeded

NAME = "format-1-pipelines"
ROOT = f"s3://{lakes.bucket(NAME)}"
_EAGER = {"select": ["s.rated"], "when": {"changed": ["raw.rates"]}}
PAGES = """
import lakana

@lakana.asset(materialize="incremental", unique_key=["page"])
def pages(run):
    run.state["page"] = run.state.get("page", 0) + 1
    return [{"page": run.state["page"], "note": None}]
"""
MODEL = """
import lakana

@lakana.asset(output="artifact", retention={"keep_days": 0, "keep_last": 1})
def model():
    (path := lakana.output_dir() / "model.txt").write_text("weights")
    return path
"""


def land(s3, name, *rows):
    text = "".join(f"{','.join(map(str, row))}\n" for row in [("id", "who", "day", "n"), *rows])
    s3.put_object(Bucket=lakes.bucket(NAME), Key=f"landing/{name}.csv", Body=text.encode())


def _project(folder):
    project = Project(folder / "shop", CommandLine())
    project.config(
        checks={"guard": True},
        vars={"least": 1},
        sources=[f"{ROOT}/landing"],
        defaults={"retention": {"keep_days": 30, "keep_last": 10}},
        inputs={
            "raw.rates": {
                "description": "By hand.",
                "columns": {"rate": {"type": "INTEGER"}},
                "checks": {"positive": {"expect": "rate > 0"}},
            }
        },
        jobs={"eager": _EAGER},
    )
    load = f"load: {{from: '{ROOT}/landing/*.csv', on_bad_file: skip}}\n"
    project.file("assets/raw/events.yaml", load)
    project.file("assets/raw/pages.py", PAGES).file("assets/ml/model.py", MODEL)
    project.file("macros/twice.sql", "CREATE MACRO twice(n) AS 2 * n;")
    project.asset(
        "s.view",
        "SELECT id, who, day, n FROM raw.events WHERE n >= $least",
        materialize="view",
        columns={"n": {"type": "BIGINT", "description": "How many."}},
    )
    kept = {"materialize": "incremental"}
    project.asset("s.appended", "SELECT id, day FROM s.view", **kept, incremental_key="day")
    latest = "SELECT who, id, n FROM s.view"
    merge = {"unique_key": ["who"], "latest_by": "id", "delete_when": "n = 13"}
    project.asset("s.merged", latest, **kept, **merge, sort_by=["id desc"])
    project.asset("s.replaced", latest, **kept, replace_by=["who"], partition_by=["bucket(2, id)"])
    window = {"column": "day", "every": "year", "start": "2023-01-01"}
    project.asset(
        "s.yearly",
        "SELECT $start_date AS day, count(*) AS n FROM raw.events "
        "WHERE day >= $start_date AND day < $end_date",
        **kept,
        window=window | {"watch": {"raw.events": "day"}},
    )
    project.asset("s.past", "SELECT who, n FROM s.merged", materialize="history", unique_key="who")
    means = "SELECT who, avg(twice(n)) AS mean FROM raw.events GROUP BY who"
    project.asset("s.means", means, refresh="auto", checks={"key": {"unique": ["who"]}})
    return project.asset("s.rated", "SELECT sum(rate) AS rate FROM raw.rates")


def fill(folder, s3):
    client, project = lakana.Client(), _project(folder)
    client.tables.write_query("dev", "raw.first", "SELECT 1 AS rate")
    client.tables.rename("dev", "raw.first", "raw.rates")
    pq.write_table(pa.table({"zip": ["01234"]}), zips := io.BytesIO())
    s3.put_object(Bucket=lakes.bucket(NAME), Key="outside/zips.parquet", Body=zips.getvalue())
    client.tables.create_external("dev", "raw.zips", location=f"{ROOT}/outside", format="parquet")

    land(s3, "a", (1, "ann", "2023-05-01", 1), (2, "zed", "2023-06-01", 2))
    succeeded(project.build("--as-of", "2024-06-01"))
    client.tables.erase("dev", "raw.events", "who = 'zed'", downstream=True)
    client.tables.erase("dev", "s.appended", "id = 2")
    land(s3, "b", (3, "ann", "2024-02-01", 3), (4, "bob", "2099-01-01", 4))
    land(s3, "bad", (5, "cy", "2024-03-01", "many"))
    renamed = {"materialize": "incremental", "incremental_key": "day", "renamed": {"id": "key"}}
    project.asset("s.appended", "SELECT id AS key, day FROM s.view", **renamed, on_change="keep")
    succeeded(project.build("--as-of", "2025-06-01"))

    client.tables.execute("dev", "UPDATE raw.rates SET rate = 2")
    client.tables.execute("dev", "INSERT INTO raw.rates VALUES (3)", no_checks=True)
    with pytest.raises(CheckFailed):
        client.tables.execute("dev", "INSERT INTO raw.rates VALUES (-1)")
    client.jobs.set_run_as("dev", "scheduler", create=True)
    client.jobs.run("dev", "eager", key="first")
    CommandLine()("worker", "--once").expect(0)
    client.environments.create("clone", source="dev")

    client.secrets.create("dev", "alerts", {"url": "https://alerts.example/"})
    watched = {"schedule": {"cron": "0 6 1 1 *"}, "expect_within": "1h", "heartbeat": "alerts"}
    yearly = {"select": ["s.*"], "notify": {"webhook": "alerts"}, **watched}
    project.config(jobs={"eager": _EAGER, "yearly": yearly}, lineage={"openlineage": "alerts"})
    project.asset("s.later", "FROM raw.later")
    project.check("raw.later/positive", "FROM raw.later WHERE rate < 0")
    client.tables.write_query("dev", "raw.later", "FROM raw.rates", mode="view")
    succeeded(project.build("--select", "s.rated"))
    client.jobs.pause("dev", "yearly")
    with pytest.raises(CheckFailed):
        client.tables.write_query("dev", "raw.later", "SELECT -7 AS rate", mode="view")
    client.principals.create("analyst")
    client.grants.create("dev", principal="analyst", role="ANALYST")
    return client.tokens.issue("analyst", "laptop", expires="365d").token


def seen(_):
    client = lakana.Client()
    shown = lakes.history_and_tables(client)
    for name in ("windows", "loaded_files", "columns"):
        shown[name] = lakes.rows(client, f"FROM system.{name}")
    blocked = client.runs.list("dev", status="failed")
    shown["failing rows"] = [
        lakes.rows(client, f"FROM check_rows('{run.id}', 'positive')") for run in blocked
    ]
    shown["snapshots"] = client.tables.history("dev", "raw.events")
    shown["version"] = client.projects.version("dev")
    shown["artifacts"] = client.artifacts.list("dev", "ml.model")
    return lakes.as_json(shown)


if __name__ == "__main__":
    lakes.save(NAME, fill, seen)
