"""`lakana serve --writable`, written to by pyiceberg's own client and by plain requests."""

import contextlib
import os

import pyarrow as pa
import pytest
from pyiceberg import exceptions
from pyiceberg.catalog.rest import RestCatalog

from tests.support import serving

TABLES = "/iceberg/v1/dev/namespaces/s/tables"
COLUMN = {"id": 1, "name": "n", "type": "int", "required": False}


def frame(*values):
    return pa.table({"n": pa.array(values, pa.int32())})


@pytest.fixture
def server(chosen_lake, admin_token, tmp_path):
    started = serving.Server(chosen_lake, admin_token, tmp_path / "server.log", "--writable")
    with contextlib.closing(started):
        yield started


def catalog(server, token=None):
    storage = {"s3.endpoint": os.environ["AWS_ENDPOINT_URL"]}
    storage["s3.region"] = os.environ["AWS_DEFAULT_REGION"]
    where = {"uri": f"{server.url}/iceberg", "warehouse": "dev"}
    return RestCatalog("lakana", token=token or server.token, **where, **storage)


def staged(table, rows):
    """The commit that appending the rows would send."""
    transaction = table.transaction()
    transaction.append(rows)
    namespace, name = table.name()
    parts = {"requirements": transaction._requirements, "updates": transaction._updates}
    return {"identifier": {"namespace": [namespace], "name": name}} | {
        key: [each.model_dump(mode="json") for each in part] for key, part in parts.items()
    }


def test_an_engine_creates_changes_renames_and_drops(any_lake, server, project):
    rest = catalog(server)
    rest.create_namespace("s", {"owner": "ana"})
    assert rest.update_namespace_properties("s", {"owner", "x"}, {"a": "b"}).missing == ["x"]
    table = rest.create_table("s.t", frame().schema)
    table.append(frame(1, 2))
    table.delete("n = 1")
    with table.update_schema() as update:
        update.rename_column("n", "m")
    with rest.create_table_transaction("s.u", frame().schema) as transaction:
        transaction.append(frame(7))
    assert project.rows("SELECT m, n FROM s.t, s.u") == [(2, 7)]
    with pytest.raises(exceptions.TableAlreadyExistsError):
        rest.rename_table("s.t", "s.u")
    rest.drop_table("s.u")
    assert rest.rename_table("s.t", "s.u").scan().to_arrow().to_pylist() == [{"m": 2}]
    with pytest.raises(exceptions.NamespaceNotEmptyError):
        rest.drop_namespace("s")
    rest.purge_table("s.u")
    rest.drop_namespace("s")
    assert not rest.namespace_exists("s")


def test_a_blocked_commit_is_final_and_a_transaction_is_checked_as_a_whole(server, project):
    known = {"known": {"references": {"column": "n", "table": "s.ids", "key": "n"}}}
    project.config(checks={"guard": True}).asset("s.ids", "SELECT 1 AS n")
    project.asset("s.t", "SELECT 1 AS n", checks=known).build()
    rest = catalog(server)
    with pytest.raises(exceptions.BadRequestError, match="t/known"):
        rest.load_table("s.t").append(frame(2))
    assert project.rows("SELECT count(*) FROM system.runs WHERE trigger = 'write'") == [(1,)]
    assert project.rows("FROM check_rows('last', 'known')") == [(2,)]
    assert len(rest.load_table("s.t").snapshots()) == 1

    def transact(child, parent):
        changes = [
            staged(rest.load_table(t), frame(n)) for t, n in (("s.t", child), ("s.ids", parent))
        ]
        return server.http.post(
            "/iceberg/v1/dev/transactions/commit", json={"table-changes": changes}
        )

    assert (transact(3, 4).status_code, transact(5, 5).status_code) == (400, 204)
    assert project.rows("FROM s.t UNION ALL FROM s.ids ORDER BY n") == [(1,), (1,), (5,), (5,)]


def test_each_wrong_request_gets_the_answer_that_the_specification_has(server, client):
    for name in ("s.t", "s.other"):
        client.tables.replace(None, name, frame(1))
    rest, before = catalog(server), client.tables.list(None)
    table, other = rest.load_table("s.t"), rest.load_table("s.other")

    def commit(*updates, requirements=()):
        return {"requirements": list(requirements), "updates": list(updates)}

    def adding(manifest_list):
        snapshot = {"snapshot-id": 5, "sequence-number": 9, "timestamp-ms": 1}
        snapshot |= {"manifest-list": manifest_list, "summary": {"operation": "append"}}
        return commit({"action": "add-snapshot", "snapshot": snapshot})

    theirs = other.current_snapshot().manifest_list
    copied, litter = (f"{table.location()}/metadata/{name}.avro" for name in ("copied", "litter"))
    with other.io.new_input(theirs).open() as file:
        for path, data in ((copied, file.read()), (litter, b"no Avro")):
            with table.io.new_output(path).create() as copy:
                copy.write(data)
    new = {"name": "new", "schema": {"type": "struct", "fields": [COLUMN]}}
    stale = {"type": "assert-ref-snapshot-id", "ref": "main", "snapshot-id": 1}
    names = [{"namespace": ["s"], "name": name} for name in ("gone", "t")]
    cases = [
        (f"{TABLES}/t", commit(requirements=[stale]), 409, "CommitFailed"),
        (f"{TABLES}/t", commit(requirements=[{"type": "assert-create"}]), 409, "CommitFailed"),
        (f"{TABLES}/t", commit(requirements=[{"type": "assert-luck"}]), 400, "BadRequest"),
        (f"{TABLES}/t", commit({"action": "paint"}), 400, "BadRequest"),
        (
            f"{TABLES}/t",
            commit({"action": "set-current-schema", "schema-id": 7}),
            400,
            "BadRequest",
        ),
        (f"{TABLES}/t", commit({"action": "set-location", "location": "/x"}), 400, "BadRequest"),
        (f"{TABLES}/t", adding(theirs), 400, "is outside"),
        (f"{TABLES}/t", adding(copied), 400, "is outside"),
        (f"{TABLES}/t", adding(litter), 400, "cannot be read"),
        (f"{TABLES}/t", [], 400, "BadRequest"),
        (f"{TABLES}/gone", commit(), 404, "NoSuchTable"),
        (TABLES, new | {"name": "T"}, 409, "AlreadyExists"),
        (TABLES, new | {"location": "/x"}, 400, "Give no location"),
        (TABLES, new | {"schema": {"fields": 1}}, 400, "BadRequest"),
        (TABLES, new | {"properties": {"format-version": "1"}}, 400, "version 2"),
        (TABLES.replace("/s/", "/system/"), new, 400, "Only Lakana"),
        (
            "/iceberg/v1/dev/tables/rename",
            dict(zip(("source", "destination"), names, strict=True)),
            404,
            "NoSuchTable",
        ),
        ("/iceberg/v1/dev/transactions/commit", {"table-changes": [commit()]}, 400, "identifier"),
        ("/iceberg/v1/dev/namespaces", {"namespace": ["s"]}, 409, "AlreadyExists"),
        (
            "/iceberg/v1/dev/namespaces/s/properties",
            {"removals": ["a"], "updates": {"a": "b"}},
            422,
            "both",
        ),
        ("/iceberg/v1/dev/namespaces/s/register", {}, 406, "Unsupported"),
    ]
    for path, body, status, said in cases:
        answer = server.http.post(path, json=body)
        error = answer.json()["error"]
        assert (answer.status_code, error["code"]) == (status, status), (body, error)
        assert said in error["type"] + error["message"], (body, error)
    reader = catalog(server, serving.token_for(client, "ana", "ANALYST"))
    for write in (
        lambda: reader.load_table("s.t").append(frame(2)),
        lambda: reader.create_table("s.new", frame().schema),
        lambda: reader.drop_table("s.t"),
        lambda: reader.rename_table("s.t", "s.new"),
        lambda: reader.create_namespace("new"),
    ):
        with pytest.raises(exceptions.ForbiddenError):
            write()
    assert client.tables.list(None) == before
