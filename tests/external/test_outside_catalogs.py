"""Outside catalogs: their tables as inputs, and their entries as a mirror of what is published."""

import json
import logging
import re
import threading

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg.catalog import load_catalog

from lakana import storage
from tests.support.project import tuples
from tests.support.proxy import Proxy


def ids(*values):
    return pa.table({"id": pa.array(values, pa.int64())})


@pytest.fixture(scope="module")
def glue_endpoint():
    from moto.moto_server.werkzeug_app import create_backend_app
    from werkzeug.serving import make_server

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = make_server("127.0.0.1", 0, create_backend_app("glue"), threaded=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    yield f"http://127.0.0.1:{server.server_port}"
    server.shutdown()


@pytest.fixture
def catalog(request, project, tmp_path):
    """A catalog that the project knows as `far`, with the namespace `n`."""
    (tmp_path / "far").mkdir()
    properties = {"type": "sql", "uri": f"sqlite:///{tmp_path}/far/catalog.db"}
    if getattr(request, "param", "sql") == "glue":
        properties = {
            "type": "glue",
            "glue.endpoint": request.getfixturevalue("glue_endpoint"),
            "glue.region": "us-east-1",
        }
    project.config(catalogs={"far": properties}, defaults={"retries": 0})
    made = load_catalog("far", warehouse=f"file://{tmp_path}/warehouse", **properties)
    made.create_namespace("n")
    yield made
    if properties["type"] == "glue":
        for (name,) in made.list_namespaces():
            made.glue.delete_database(Name=name)


def rows(catalog, name):
    return tuples(catalog.load_table(name).scan().to_arrow())


both = pytest.mark.parametrize("catalog", ["sql", "glue"], indirect=True)


@both
def test_a_catalogs_table_is_an_input_and_is_checked_first(project, catalog, cli):
    theirs = catalog.create_table("n.t", ids().schema)
    theirs.append(ids(1, 2))
    project.asset("s.t", "SELECT sum(id) AS n FROM far.n.t")
    project.check("far.n.t/positive", "FROM far.n.t WHERE id < 0").build()
    theirs.append(ids(-1))
    run = project.build("--skip-unchanged")
    assert (run.task("far.n.t").status, project.rows("FROM s.t")) == ("failed", [(3,)])
    theirs.overwrite(ids(5))
    assert cli.json("check", "rows", run.id, "far.n.t/positive") == [{"id": -1}]


def test_a_catalogs_imported_files_are_read_by_name(project, catalog, tmp_path):
    pq.write_table(ids(4), tmp_path / "old.parquet")
    catalog.create_table("n.t", ids().schema).add_files([str(tmp_path / "old.parquet")])
    project.asset("s.t", "FROM far.n.t").build()
    assert project.rows("FROM s.t") == [(4,)]


def test_a_run_reads_the_snapshot_that_it_checked(project, catalog):
    theirs = catalog.create_table("n.t", ids().schema)
    theirs.append(ids(1))
    meddler = f"""
import lakana
import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg.catalog import load_catalog

@lakana.asset(inputs={{"rows": "far.n.t"}})
def meddle(rows):
    catalog = load_catalog("far", uri={catalog.properties["uri"]!r})
    catalog.load_table("n.t").append(pa.table({{"id": [-1]}}))
    return rows
"""
    project.file("assets/s/meddle.py", meddler).asset("s.t", "SELECT t.id FROM far.n.t, s.meddle")
    project.check("far.n.t/positive", "FROM far.n.t WHERE id < 0").build()
    assert (project.rows("FROM s.t"), sorted(rows(catalog, "n.t"))) == ([(1,)], [(-1,), (1,)])


def test_a_rest_catalog_is_read_with_the_token_in_a_secret(project, client, server):
    client.tables.replace(None, "raw.t", ids(4))
    client.secrets.create(None, "far", {"token": server.token})
    rest = {"type": "rest", "uri": f"{server.url}/iceberg", "warehouse": "dev", "secret": "far"}
    project.config(catalogs={"far": rest}).asset("s.t", "FROM far.raw.t", retries=0).build()
    assert project.rows("FROM s.t") == [(4,)]
    client.secrets.rotate(None, "far", {"token": "wrong"})
    assert "Check its secret" in project.build().task("s.t").error_message


@pytest.mark.parametrize(
    ("sql", "settings", "message"),
    [
        (
            "SELECT 1 AS a\nFROM far.n.nope",
            {},
            "t.sql:2: The catalog far could not read far.n.nope",
        ),
        ("SELECT nope FROM far.n.t", {}, '"nope" not found'),
        ("FROM far.t", {}, "has no namespace"),
        ("FROM far.n.t AT (VERSION => 1)", {}, "AT cannot read far.n.t"),
        ("FROM far.n.t", {"materialize": "view"}, "A view cannot read far.n.t"),
    ],
)
def test_a_deploy_verifies_a_catalogs_tables(project, catalog, sql, settings, message):
    catalog.create_table("n.t", ids().schema)
    assert message in project.asset("s.t", sql, **settings).error("deploy").message


def test_an_unreachable_catalog_fails_only_its_readers(project, client, dead_endpoint, cli):
    client.tables.replace(None, "raw.t", ids(1))
    client.secrets.create(None, "far", {"uri": f"{dead_endpoint}/hunter22"})
    project.config(catalogs={"far": {"type": "rest", "secret": "far"}})
    project.asset("s.far", "FROM far.n.t", retries=1, retry_delay=0).asset("s.near", "FROM raw.t")
    result = cli("--output", "json", "build").expect(1)
    far, near = (result.json().task(name) for name in ("s.far", "s.near"))
    assert (far.attempt, near.status) == (2, "succeeded")
    assert "The catalog far could not read far.n.t" in far.error_message
    assert "hunter22" not in result.stdout + result.stderr


@both
def test_a_mirror_follows_what_is_published(project, catalog):
    project.config(mirror="far").asset("s.t", "SELECT 1 AS id").asset("s.never", "SELECT 0 AS id")
    project.check("s.t/small", "FROM s.t WHERE id > 2").check("s.never/x", "FROM s.never").build()
    assert catalog.list_tables("s") == [("s", "t")]
    project.asset("s.t", "SELECT 2 AS id").build()
    project.asset("s.t", "SELECT 3 AS id").build()
    assert rows(catalog, "s.t") == [(2,)]
    assert len(rows(catalog, "system.runs")) == len(project.rows("FROM system.runs"))


@pytest.mark.parametrize("catalog", ["glue"], indirect=True)
def test_glue_gets_a_comment_that_it_accepts_and_the_table_keeps_the_whole(project, catalog):
    project.config(mirror="far")
    for text, shown in [("One.\r\nTwo.", "One. Two."), ("x" * 254 + "😀 more", "x" * 254)]:
        project.asset("s.t", f"SELECT {len(text)} AS id", columns={"id": text}).build()
        entry = catalog.glue.get_table(DatabaseName="s", Name="t")["Table"]
        assert entry["StorageDescriptor"]["Columns"][0]["Comment"] == shown
        assert catalog.load_table("s.t").schema().fields[0].doc == text


@pytest.mark.parametrize(
    ("status", "message", "moves"),
    [
        (409, "Table already exists", True),
        (406, "Registering tables with overwrite is not supported", True),
        (500, "The database is down", False),
    ],
)
def test_a_rest_mirror_moves_on_a_server_that_cannot_overwrite(project, status, message, moves):
    entries = {}

    def serve(exchange):
        def refuse(code, text):
            error = {"message": text, "type": "Exception", "code": code}
            exchange.answer(code, json.dumps({"error": error}))

        def show(name):
            table = json.loads(storage.read(storage.local(entries[name])))
            exchange.answer(
                200, json.dumps({"metadata-location": entries[name], "metadata": table})
            )

        asked = json.loads(exchange.body or "{}")
        name = ".".join(re.findall(r"/(?:namespaces|tables)/(\w+)", exchange.path))
        if exchange.path.endswith("/register"):
            if (name := f"{name}.{asked['name']}") in entries:
                return refuse(status, message)
            entries[name] = asked["metadata-location"]
            return show(name)
        if "/tables/" not in exchange.path:
            return exchange.answer(200, '{"defaults": {}, "overrides": {}, "namespaces": []}')
        if exchange.method == "DELETE":
            assert "purgerequested=false" in exchange.path.lower()
            del entries[name]
            return exchange.answer(200, "")
        return show(name) if name in entries else refuse(404, "No such table")

    with Proxy("") as server:
        server.on(".*", "", serve)
        project.config(catalogs={"far": {"type": "rest", "uri": server.url}}, mirror="far")
        project.asset("s.t", "SELECT 1 AS id").build()
        project.asset("s.t", "SELECT 2 AS id").build()
        assert rows(load_catalog("far", uri=server.url), "s.t") == [(2 if moves else 1,)]


def test_a_table_is_withdrawn_when_it_gains_a_policy_or_is_deleted(project, catalog, client, cli):
    project.config(mirror="far").asset("s.a", "SELECT 1 AS id").asset("s.b", "SELECT 1 AS id")
    project.build()
    client.principals.create("reader")
    policy = client.policies.create_filter(None, "s.a", "id > 1", principal="reader")
    assert catalog.list_tables("s") == [("s", "b")]
    client.policies.revoke_filter(None, policy.id)
    client.tables.delete(None, "s.b")
    cli("worker", "--once").expect(0)
    assert catalog.list_tables("s") == [("s", "a")]


def test_anothers_entry_is_left_alone(project, catalog, cli):
    catalog.create_table("n.t", ids().schema).append(ids(7))
    project.config(mirror="far").asset("n.t", "SELECT 1 AS id").asset("n.u", "SELECT 2 AS id")
    assert "far has a table n.t that is not dev's" in cli("build").expect(0).stderr
    assert (rows(catalog, "n.t"), rows(catalog, "n.u")) == ([(7,)], [(2,)])


def test_a_failed_mirror_is_a_warning_and_the_worker_catches_up(project, catalog, cli, tmp_path):
    project.config(mirror="far").asset("s.t", "SELECT 1 AS id")
    away = (tmp_path / "far").rename(tmp_path / "away")
    assert "The mirror far is behind" in cli("build").expect(0).stderr
    assert project.rows("FROM s.t") == [(1,)]
    away.rename(tmp_path / "far")
    cli("worker", "--once").expect(0)
    assert rows(catalog, "s.t") == [(1,)]
    (tmp_path / "far").rename(away)
    assert "mirror" not in cli("worker", "--once").expect(0).stderr


def test_a_catalog_with_refused_settings_is_not_asked(project, dead_endpoint, cli):
    project.config(catalogs={"far": {"uri": dead_endpoint.replace("//", "//u:pw@")}})
    project.asset("s.t", "FROM far.raw.orders")
    said = cli("deploy").expect(1).stderr
    assert "holds a credential" in said
    assert "Warning" not in said
