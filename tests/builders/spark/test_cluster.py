"""A standalone cluster behind Connect, with a lake in a folder and on S3."""

import json

import psutil
import pytest

from tests.support.outside import outside_table
from tests.support.waiting import until

pytestmark = [pytest.mark.spark, pytest.mark.slow, pytest.mark.timeout(1800)]
FORGETTING = ("--keep-days", 0, "--keep-last", 1, "--older-than-hours", 0)


@pytest.fixture
def on_cluster(project, cluster, monkeypatch):
    """Its builds are processes of their own, since pyspark has one mode for a process."""
    monkeypatch.setenv("LAKANA_SPARK__REMOTE", cluster.address)
    return project.config(defaults={"engine": "spark", "retries": 0})


def errors_of(process):
    out, err = process.communicate()
    assert "Traceback" not in err
    tasks = json.loads(out)["tasks"]
    return {task["asset"]: task["error_message"] for task in tasks if task["error_message"]}


def test_a_cluster_builds_checks_and_stops_what_is_overdue(on_cluster, cluster, cli):
    rows = "SELECT i, i % 3 AS g, {'k': i} AS p FROM range(1000) r(i)"
    sql = "SELECT g, sum(p.k) AS total, {'n': count(*)} AS p FROM raw.t GROUP BY g"
    on_cluster.asset("raw.t", rows, engine="duckdb")
    on_cluster.asset("s.t", sql, partition_by=["g"], checks={"one_each": {"unique": "g"}})
    # This driver has Java's own small stack.
    on_cluster.asset("s.long", f"SELECT {' + '.join(['i'] * 300)} AS n FROM raw.t")
    on_cluster.asset("s.bad", "SELECT ('x' || i)::INT AS n FROM raw.t")
    endless = "SELECT max(hash(id, g)) AS id FROM range(1000000000000), s.t"
    on_cluster.asset("s.slow", endless, dialect="spark", timeout="5s")
    errors = errors_of(cli.spawn("build", "--output", "json"))
    assert "cannot be cast to INTEGER" in errors.pop("s.bad")
    assert "time limit" in errors.pop("s.slow")
    assert errors == {}
    assert on_cluster.rows("SELECT sum(total), sum(p.n) FROM s.t") == [(499500, 1000)]
    assert on_cluster.rows("SELECT sum(n) FROM s.long") == [(300 * 499500,)]
    # The executors are free again.
    assert cli.spawn("run", "--select", "s.t").wait() == 0
    sockets = [each for process in cluster.processes() for each in process.net_connections()]
    bound = {each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN}
    assert {address.removeprefix("::ffff:") for address in bound} == {"127.0.0.1"}


def test_a_lake_on_s3_is_read_merged_into_and_maintained(
    s3_lake, on_cluster, s3, cli, client, outside_rows
):
    merge = {"materialize": "incremental", "unique_key": "id", "partition_by": ["g"]}
    on_cluster.asset(
        "s.t", "SELECT id, id % 2 AS g, v FROM raw.t", checks={"has_v": {"not_null": "v"}}, **merge
    )
    sifted = {"small": {"expect": "len(vs) < 3", "on_failure": "quarantine"}}
    on_cluster.asset(
        "s.lists", "SELECT g, list(v ORDER BY id) AS vs FROM s.t GROUP BY g", checks=sifted
    )
    for rows in ("(1, 'a'), (2, 'b'), (3, 'c')", "(2, 'B'), (3, 'c'), (5, 'e')"):
        on_cluster.asset("raw.t", f"FROM (VALUES {rows}) v(id, v)", engine="duckdb")
        assert errors_of(cli.spawn("build", "--atomic", "--output", "json")) == {}
    cli("table", "maintain", "--all", *FORGETTING).expect(0)
    cli("lake", "verify").expect(0)
    tables = {
        name: client.tables.get(None, f"s.{name}") for name in ("t", "lists", "lists__quarantine")
    }
    got = {name: sorted(outside_rows(table.metadata_location)) for name, table in tables.items()}
    assert got["t"] == [(1, 1, "a"), (2, 0, "B"), (3, 1, "c"), (5, 1, "e")]
    assert got["lists"] == [(0, ["B"])]
    assert [row[:2] for row in got["lists__quarantine"]] == [(1, ["a", "c", "e"])]
    # Nothing is left of Spark's drafts, nor of the files that the merge replaced.
    table = outside_table(tables["t"].metadata_location)
    data = table.location().removeprefix(f"{s3.url}/") + "/data/"
    kept = {f"{s3.url}/{key}" for key in s3.keys(data) if not key.endswith("/")}
    assert kept == {task.file.file_path for task in table.scan().plan_files()}


def test_an_executor_killed_in_mid_task_loses_and_doubles_no_row(
    any_lake, on_cluster, cluster, cli
):
    count, lost = 200_000, cluster.log.read_text().count("ExecutorLostFailure")
    sql = f"SELECT i, sha256(repeat(i::VARCHAR, 200)) AS h FROM range({count}) r(i)"
    on_cluster.asset("s.t", sql, checks={"one_each": {"unique": "i"}})

    until(lambda: len(cluster.executors()) == 2)
    build = cli.spawn("build", "--output", "json")
    victim = until(lambda: next((e for e in cluster.executors() if _is_writing(e)), None), 600)
    victim.kill()
    assert errors_of(build) == {}
    assert cluster.log.read_text().count("ExecutorLostFailure") > lost
    differing = f"(({sql}) EXCEPT ALL FROM s.t)"
    assert on_cluster.rows(f"SELECT count(*), (SELECT count(*) FROM {differing}) FROM s.t") == [
        (count, 0)
    ]


def _is_writing(executor):
    """A file for S3 is in a local buffer until it is whole."""
    return any(
        "_temporary" in file.path or "s3ablock" in file.path for file in executor.open_files()
    )
