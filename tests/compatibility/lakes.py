"""A lake with every kind of record in it, and all that can be seen of one.

`python -m tests.compatibility.lakes` saves such a lake, once for each new format. It is on a
moto server, because a lake's paths are absolute and a bucket's name is the same on any machine.
"""

import contextlib
import io
import json
import os
import tarfile
import tempfile
from pathlib import Path

import boto3
import msgspec

import lakana
import system_tables
from lakana.catalog import LakanaCatalog
from lakana.lake.lake import FORMAT
from tests.support import s3_server
from tests.support.command_line import CommandLine
from tests.support.project import Project

HERE = Path(__file__).parent
NAME = f"format-{FORMAT}"
VARIABLES = {"LOGNAME": "operator", "LAKANA_SECRET_KEY": "A" * 43 + "="}
PYTHON = """
import lakana

@lakana.asset(inputs={"orders": "raw.orders"}, secrets=["api"], output="artifact")
def model(orders, secrets):
    path = lakana.output_dir() / "model.txt"
    path.write_text(f"{len(orders)} {len(secrets['api']['key'])}")
    return path
"""
ORDERS = """SELECT range AS id, DATE '2026-01-01' + range::INT AS day, 1.50 * range AS amount,
    [{'k': range}] AS items, 'o' || range AS note FROM range(4)"""


def bucket(name):
    return f"lakana-{name}"


def fill(folder, s3):
    """Returns the analyst's token."""
    client, cli = lakana.Client(), CommandLine()
    client.environments.create("prod")
    client.secrets.create("dev", "api", {"key": "not-a-real-key"})
    client.secrets.create("dev", "alerts", {"url": "http://127.0.0.1:1/"})
    client.tables.write_query("dev", "raw.orders", ORDERS)
    s3.put_object(Bucket=bucket(NAME), Key="outside/zips.csv", Body=b"zip\n01234\n")
    outside = f"s3://{bucket(NAME)}/outside/zips.csv"
    client.tables.create_external("dev", "raw.zips", location=outside, format="csv")
    LakanaCatalog("lakana", warehouse=os.environ["LAKANA_LAKE"]).create_namespace("empty")
    project = Project(folder / "shop", cli)
    job = {"select": ["s.*"], "schedule": {"cron": "0 6 1 1 *"}, "notify": {"webhook": "alerts"}}
    project.config(jobs={"yearly": job}).file("assets/ml/model.py", PYTHON)
    project.file("assets/s/seed.csv", "code\n007\n").asset(
        "s.view", "FROM raw.orders", materialize="view"
    )
    checks = {
        "positive": {"expect": "amount > 0", "on_failure": "quarantine"},
        "volume": {"anomaly": "count(*)"},
    }
    merged = {"materialize": "incremental", "unique_key": ["id"], "partition_by": ["day(day)"]}
    project.asset("s.merged", "FROM s.view", checks=checks, **merged)
    for name, on_failure in (("kept", "keep"), ("blocked", "block")):
        project.asset(f"s.{name}", "FROM raw.orders")
        project.check(f"s.{name}/cheap", f"FROM s.{name} WHERE amount > 4", on_failure=on_failure)
    project.build()
    client.checks.accept("dev", "last", "s.merged/volume")
    client.tables.write_query("dev", "raw.orders", "SELECT 9 AS id, 2 AS amount", mode="append")
    client.jobs.set_run_as("dev", "scheduler", create=True)
    client.jobs.pause("dev", "yearly")
    client.principals.create("analyst")
    client.groups.create("readers")
    client.groups.add_member("readers", "analyst")
    client.grants.create("dev", group="readers", role="ANALYST", namespace="raw")
    client.grants.create(principal="analyst", action="READ_ENVIRONMENT")
    client.policies.create_filter("dev", "raw.orders", "id < 2", group="readers")
    client.policies.create_mask("dev", "raw.orders", "note", "'hidden'", principal="analyst")
    client.environments.create("clone", source="dev")
    client.environments.protect("prod")
    client.environments.create("gone")
    client.environments.delete("gone")
    client.maintenance.run("dev")
    client.jobs.run("dev", "yearly")
    client.sql("FROM system.table_reads")
    client.tables.health("dev", "raw.orders")
    client.runs.start("dev", select=["ml.model"], wait=False)
    return client.tokens.issue("analyst", "laptop").token


def rows(client, sql, environment="dev"):
    found = client.sql(f"SELECT t::JSON AS row FROM ({sql}) t ORDER BY 1", environment)
    return [json.loads(row) for row in found["row"].to_pylist()]


def as_json(shown):
    return json.loads(msgspec.json.encode(shown))


def history_and_tables(client):
    """It leaves out what depends on today's date or on this look."""
    history = [name for name, folder in system_tables.folders().items() if folder == "tables"]
    unsteady = ("table_reads", "tasks", "audit_events")
    shown = {name: rows(client, f"FROM system.{name}") for name in history if name not in unsteady}
    shown["tasks"] = rows(client, "FROM system.tasks WHERE finished_at IS NOT NULL")
    shown["audit"] = client.audit.list("dev", limit=1000)
    for environment in ("dev", "clone"):
        for table in client.tables.list(environment):
            readable = table.state != "not_published" and table.kind != "ARTIFACT"
            data = rows(client, f"FROM {table.name}", environment) if readable else None
            shown[f"{environment} {table.name}"] = [
                client.tables.get(environment, table.name),
                data,
            ]
    return shown


def seen(token):
    """What the lake shows, as JSON."""
    client = lakana.Client()
    shown = history_and_tables(client)
    (failed, *_) = client.runs.list("dev", status="failed")
    shown["failing rows"] = rows(client, f"FROM check_rows('{failed.id}', 's.blocked/cheap')")
    shown["snapshots"] = client.tables.history("dev", "raw.orders")
    shown["as the analyst"] = rows(lakana.Client(token=token), "FROM raw.orders")
    shown["version"] = client.projects.version("dev")
    shown["environments"], shown["jobs"] = client.environments.list(), client.jobs.list("dev")
    shown["secrets"], shown["artifacts"] = client.secrets.list("dev"), client.artifacts.list("dev")
    shown["grants"], shown["tokens"] = client.grants.list("dev"), client.tokens.list()
    return as_json(shown)


def restore(name, s3):
    """Put the saved lake back in its bucket. Returns its token, and what was seen of it."""
    s3.create_bucket(Bucket=bucket(name))
    with tarfile.open(HERE / f"{name}.tar.xz") as archive:
        files = {member.name: archive.extractfile(member).read() for member in archive}
    saved = json.loads(files.pop("seen.json"))
    for key, data in files.items():
        s3.put_object(Bucket=bucket(name), Key=key, Body=data)
    return saved["token"], saved["seen"]


def save(name, fill, seen):
    with s3_server.running() as endpoint, tempfile.TemporaryDirectory() as folder:
        where = {"AWS_ENDPOINT_URL": endpoint, "LAKANA_LAKE": f"s3://{bucket(name)}/lake"}
        os.environ.update(s3_server.CREDENTIALS | VARIABLES | where)
        s3 = boto3.client("s3")
        s3.create_bucket(Bucket=bucket(name))
        with contextlib.chdir(folder):
            token = fill(Path(folder), s3)
            keys = [each["Key"] for each in s3.list_objects_v2(Bucket=bucket(name))["Contents"]]
            files = {k: s3.get_object(Bucket=bucket(name), Key=k)["Body"].read() for k in keys}
            files["seen.json"] = json.dumps({"token": token, "seen": seen(token)}).encode()
    with tarfile.open(HERE / f"{name}.tar.xz", "x:xz") as archive:
        for key, data in files.items():
            member = tarfile.TarInfo(key)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))


if __name__ == "__main__":
    save(NAME, fill, seen)
