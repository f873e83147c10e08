"""A lake through pyiceberg's Catalog."""

import pyarrow as pa
import pytest
from pyiceberg import exceptions
from pyiceberg.catalog import load_catalog
from pyiceberg.schema import Schema
from pyiceberg.table.sorting import SortField, SortOrder
from pyiceberg.transforms import IdentityTransform
from pyiceberg.types import LongType, NestedField

import lakana
from lakana import storage
from lakana.errors import Conflict, PermissionDenied, Unavailable, ValidationError
from lakana.storage.folder import FolderStore
from tests.support.faulty_store import FaultyStore
from tests.support.project import tuples

ROWS = pa.table({"id": [1, 2]})


def opened(lake, **properties):
    implementation = {"py-catalog-impl": "lakana.catalog.LakanaCatalog"}
    return load_catalog("lake", **implementation, warehouse=lake, **properties)


def ids(client, name, environment=None):
    return client.sql(f"FROM {name} ORDER BY 1", environment)["id"].to_pylist()


def test_pyiceberg_and_lakana_write_the_same_table(any_lake, client):
    catalog = opened(any_lake)
    catalog.create_namespace("a")
    table = catalog.create_table("a.b.t", ROWS.schema)
    table.append(ROWS)
    client.tables.append(None, "a.b.t", pa.table({"id": [3]}))
    table.append(ROWS)  # stale, so pyiceberg tries again
    table.delete("id = 1")
    assert ids(client, "a.b.t") == [2, 2, 3]
    assert catalog.list_namespaces() == [("a",), ("system",)]
    assert (catalog.list_namespaces("a"), catalog.list_tables("a.b")) == (
        [("a", "b")],
        [("a", "b", "t")],
    )
    with pytest.raises(exceptions.TableAlreadyExistsError):
        catalog.create_table("A.b.t", ROWS.schema)
    catalog.rename_table("a.b.t", "c.t")
    client.maintenance.run(None, keep_days=0, keep_last=1, older_than_hours=0)
    assert sorted(tuples(catalog.load_table("c.t").scan().to_arrow())) == [(2,), (2,), (3,)]
    assert (
        "TABLE_WRITTEN"
        in catalog.load_table("system.audit_events").scan().to_arrow()["event_type"].to_pylist()
    )
    counted = client.sql(
        "SELECT sum(read_count)::INT FROM system.table_reads WHERE table_name = 'c.t'"
    )
    assert tuples(counted) == [(2,)]
    catalog.drop_table("c.t")
    assert not catalog.table_exists("c.t")


def test_changes_to_a_namespace_are_audited_without_their_values(lake, client):
    catalog = opened(lake)
    catalog.create_namespace("a")
    catalog.update_namespace_properties("a", updates={"key": "secret"})
    catalog.drop_namespace("a")
    assert [(e.event_type, e.resource, e.details) for e in client.audit.list(None)] == [
        ("NAMESPACE_DELETED", "a", {"properties": []}),
        ("NAMESPACE_CHANGED", "a", {"properties": ["key"]}),
        ("NAMESPACE_CREATED", "a", {"properties": []}),
    ]


@pytest.mark.parametrize("name", ["system.mine", "a/b"])
def test_a_bad_namespace_is_refused_by_its_own_name(lake, name):
    with pytest.raises(ValidationError, match=f"namespace '{name}'"):
        opened(lake).create_namespace(name)


def test_columns_that_differ_only_in_case_are_refused(lake):
    with pytest.raises(ValidationError, match="'id' and 'ID'"):
        opened(lake).create_table("s.t", ROWS.schema.append(pa.field("ID", pa.int64())))


def test_lakanas_writes_leave_identifier_fields_and_a_sort_order_that_exists(lake, client):
    columns = Schema(NestedField(1, "id", LongType(), required=True))
    by_id = SortOrder(SortField(1, IdentityTransform()))
    table = opened(lake).create_table("s.t", columns, sort_order=by_id)
    with table.update_schema() as update:
        update.set_identifier_fields("id")
    client.tables.append(None, "s.t", ROWS)
    assert (table.refresh().schema().identifier_field_ids, table.sort_order()) == ([1], by_id)
    client.tables.replace(None, "s.t", ROWS)
    assert table.refresh().sort_order() == by_id


def test_a_create_transaction_shows_nothing_until_it_commits(lake, client):
    catalog = opened(lake)
    with catalog.create_table_transaction("s.t", ROWS.schema) as transaction:
        transaction.append(ROWS)
        assert not catalog.table_exists("s.t")
    assert ids(client, "s.t") == [1, 2]


def test_a_clones_writes_and_purge_leave_its_source_alone(lake, client):
    client.tables.append(None, "s.t", ROWS)
    copy = client.environments.create("copy", source="dev")
    catalog = opened(lake, environment="copy")
    table = catalog.load_table("s.t")
    table.append(ROWS)
    assert copy.location in table.location()
    assert ids(client, "s.t", "copy") == [1, 1, 2, 2]
    catalog.purge_table("s.t")
    assert ids(client, "s.t") == [1, 2]


@pytest.mark.parametrize(
    "any_lake", ["folder", pytest.param("s3", marks=pytest.mark.slow)], indirect=True
)
def test_a_write_begun_before_a_cutoff_fails(any_lake, client):
    client.tables.append(None, "s.t", ROWS)
    transaction = opened(any_lake).load_table("s.t").transaction()
    transaction.append(ROWS)
    client.maintenance.run(None, "s.t", older_than_hours=0)
    with pytest.raises(exceptions.CommitFailedException):
        transaction.commit_transaction()
    opened(any_lake).load_table("s.t").append(pa.table({"id": [3]}))
    assert ids(client, "s.t") == [1, 2, 3]


def test_a_commit_with_no_answer_is_unknown_and_keeps_its_files(lake, client, monkeypatch):
    client.tables.append(None, "s.t", ROWS)
    armed, dark = [], []

    def land_and_go_dark(moment, method, _):
        if dark or (armed and (moment, method) == ("after", "create")):
            dark.append(method)
            raise Unavailable("No answer.")

    with monkeypatch.context() as patch:
        patch.setattr(storage, "FolderStore", lambda: FaultyStore(FolderStore(), land_and_go_dark))
        armed.append(table := opened(lake).load_table("s.t"))
        with pytest.raises(exceptions.CommitStateUnknownException):
            table.append(ROWS)
    assert opened(lake).load_table("s.t").scan().to_arrow().num_rows == 4


def test_no_check_can_be_passed_by(lake, project, client, monkeypatch):
    catalog = opened(lake)
    project.asset("s.t", "SELECT 2 id").check("s.t/small", "FROM s.t WHERE id > 1").build()
    with pytest.raises(Conflict, match="not published"):
        catalog.load_table("s.t")
    project.asset("s.t", "SELECT 1 id").build()
    table = catalog.load_table("s.t")
    with pytest.raises(Conflict, match="failed a check"):
        table.manage_snapshots().set_current_snapshot(table.snapshots()[0].snapshot_id).commit()
    with pytest.raises(ValidationError, match="Only Lakana"):
        catalog.load_table("system.runs").transaction().set_properties(a="b").commit_transaction()
    monkeypatch.setenv("LAKANA_TASK", "s.t")
    with pytest.raises(Conflict, match="task"):
        catalog.drop_table("s.t")
    assert ids(client, "s.t") == [1]


def test_a_table_under_a_policy_is_refused_in_a_clone_too(lake, client, cli):
    client.tables.append(None, "s.t", ROWS)
    cli.json("principal", "create", "reader", "--type", "user")
    token = cli.json("token", "issue", "reader", "test").token
    cli.json("grant", "create", "--principal", "reader", "--role", "ANALYST")
    assert opened(lake, token=token).load_table("s.t").scan().count() == 2
    cli.json("row-filter", "create", "s.t", "--principal", "reader", "--expression", "id = 1")
    client.environments.create("copy", source="dev")
    with pytest.raises(PermissionDenied, match="only a part"):
        opened(lake, token=token, environment="copy").load_table("s.t")
    assert (
        len(
            client.sql("FROM system.audit_events WHERE event_type = 'AUTHORIZATION_DENIED'", "copy")
        )
        == 1
    )
    with pytest.raises(PermissionDenied, match="MAINTAIN_TABLE"):
        lakana.Client(token=token).maintenance.run(None)
