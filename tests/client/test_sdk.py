"""The SDK behaves the same on the lake itself and through a server."""

import gzip

import pyarrow as pa
import pytest

from lakana import errors
from lakana.results.tables import Written
from tests.support.project import tuples
from tests.support.serving import token_for

ORDERS = pa.table({"id": [1, 2], "note": ["größe", None]})
LATE_FAILURE = "SELECT if(range = 2_900_000, error('late'), range) AS n FROM range(3_000_000)"


def test_frames_of_each_library_are_written_and_read_back(any_client):
    import polars

    first = any_client.tables.replace(None, "raw.orders", ORDERS)
    for frame in (polars.from_arrow(ORDERS), ORDERS.to_pandas(), ORDERS.to_reader(1)):
        last = any_client.tables.append("dev", "raw.orders", frame)

    assert isinstance(first, Written)
    assert (first.row_count, last.rows_written, last.row_count) == (2, 2, 8)
    counted = any_client.sql("SELECT id, note, count(*) FROM raw.orders GROUP BY ALL ORDER BY id")
    assert tuples(counted) == [(1, "größe", 4), (2, None, 4)]
    assert [table.name for table in any_client.tables.list(None, "raw")] == ["raw.orders"]
    assert any_client.tables.get(None, "raw.orders").last_write_at == last.last_write_at


def test_a_frame_that_fails_part_way_writes_nothing(any_client):
    def batches():
        yield from ORDERS.to_batches()
        raise RuntimeError("the source broke")

    broken = pa.RecordBatchReader.from_batches(ORDERS.schema, batches())
    with pytest.raises(Exception, match="the source broke"):
        any_client.tables.replace(None, "raw.orders", broken)
    assert any_client.tables.list(None, "raw") == []


def test_results_keep_their_types_and_values(any_client, client):
    query = """
        SELECT 18446744073709551615::UBIGINT a, 1.50::DECIMAL(4,2) a, 'x'::ENUM('x', 'y') e,
            TIMESTAMPTZ '2026-01-01 23:00:00+00' t, [{'k': [1, NULL]}] xs, MAP {'a': 1} m,
            union_value(n := 1) u, '\\xFF'::BLOB b, INTERVAL 1 DAY i, NULL n, [1, 2]::INT[2] f,
            '00000000-0000-0000-0000-000000000001'::UUID id, '{}'::JSON j
    """
    assert any_client.sql(query).equals(client.sql(query))
    assert any_client.sql(query, max_rows=0).equals(client.sql(query).slice(0, 0))


def test_a_long_result_arrives_whole_and_one_that_fails_late_is_an_error(any_client):
    assert sum(map(len, any_client.stream("FROM range(1_000_000)"))) == 1_000_000
    with pytest.raises(errors.QueryFailed, match="late"):
        any_client.sql(LATE_FAILURE)
    next(iter(any_client.stream("FROM range(1_000_000_000_000)")))
    assert tuples(any_client.sql("SELECT 1")) == [(1,)]


def test_odd_names_stay_names(any_client):
    for name in ("a b.größe.x?y#z&w+", "tables.health", 'raw.a"; b'):
        any_client.tables.replace(None, name, ORDERS)
        assert any_client.tables.get(None, name).name == name
        assert any_client.tables.delete(None, name).name == name
    for name in ("", ".", "..", "orders", ".orders", "raw.", "a/b.c/d", "a.b%2Fc", "a.\n"):
        with pytest.raises(errors.NotFound) as refusal:
            any_client.tables.get(None, name)
        assert f"no table {name!r}" in str(refusal.value)


def test_files_are_loaded_and_faults_name_the_callers_file(any_client, tmp_path):
    (tmp_path / 'größe "1".csv').write_text("id;price\n1;2,5\n")
    (tmp_path / "more.csv.gz").write_bytes(gzip.compress(b"id;price\n2;NA\n"))
    (tmp_path / "broken.json").write_text('[{"id": 1}, {"id"')

    files = ['größe "1".csv', tmp_path / "more.csv.gz"]
    any_client.tables.load(None, "raw.prices", files, decimal=",", null="NA")

    rows = any_client.sql("SELECT id, price::DOUBLE FROM raw.prices ORDER BY id")
    assert tuples(rows) == [(1, 2.5), (2, None)]
    with pytest.raises(errors.ValidationError, match=r"^broken\.json"):
        any_client.tables.load(None, "raw.prices", ["broken.json"])
    with pytest.raises(errors.ValidationError, match=r"more\.csv\.gz is named twice"):
        any_client.tables.load(None, "raw.prices", [*files, "more.csv.gz"])
    with pytest.raises(errors.ValidationError, match="'upsert' is not a mode"):
        any_client.tables.load(None, "raw.prices", files, mode="upsert")


def test_a_snapshot_is_restored_by_its_exact_id(any_client):
    first = any_client.tables.replace(None, "raw.orders", ORDERS)
    any_client.tables.write_query(None, "raw.orders", "SELECT 9 AS id", mode="replace")

    any_client.tables.restore(None, "raw.orders", first.snapshot_id)

    assert any_client.sql("FROM raw.orders ORDER BY id").equals(ORDERS)
    assert len(any_client.tables.history(None, "raw.orders")) == 2


def test_a_project_is_deployed_and_its_run_is_executed_by_a_worker(any_client, project, cli):
    project.asset("s.t", "SELECT 1 AS id").check("s.t/found", "FROM s.t", on_failure="warn")

    deploy = any_client.projects.deploy(None, project.path)
    queued = any_client.runs.start(None, select="s.*", wait=False)
    cli("worker", "--once").expect(0)

    run = any_client.runs.get(None, queued.id)
    assert (queued.status, run.tasks[0].rows_written, run.triggered_by) == ("queued", 1, "admin")
    assert any_client.projects.version(None).project_version_id == deploy.project_version_id
    assert [each.id for each in any_client.runs.list(None, status=run.status)] == [run.id]
    assert tuples(any_client.checks.rows(None, run.id, "s.t/found").read_all()) == [(1,)]
    with pytest.raises(errors.ValidationError, match="faild"):
        any_client.runs.list(None, status="faild")


def test_errors_have_the_same_classes_and_messages(any_client, client):
    any_client.tables.replace(None, "raw.orders", ORDERS)
    cases = [
        (errors.NotFound, lambda c: c.sql("FROM raw.order")),
        (errors.NotFound, lambda c: c.sql("SELECT 1", "prod")),
        (errors.Conflict, lambda c: c.tables.write_query(None, "raw.orders", "SELECT 1")),
        (errors.ValidationError, lambda c: c.sql("DROP TABLE raw.orders")),
        (errors.ValidationError, lambda c: c.tables.replace(None, "orders", ORDERS)),
        (errors.ValidationError, lambda c: c.runs.list(None, limit=0)),
        (errors.TooLarge, lambda c: c.sql("SELECT 1" + " " * 200_000)),
        (errors.QueryFailed, lambda c: c.sql("SELECT 'x'::INT")),
    ]
    for kind, act in cases:
        with pytest.raises(kind) as expected:
            act(client)
        with pytest.raises(kind) as found:
            act(any_client)
        assert str(found.value) == str(expected.value)


def test_a_caller_has_their_own_rights_and_a_bad_token_has_none(any_client):
    any_client.tables.replace(None, "raw.orders", ORDERS)
    analyst = any_client.as_(token_for(any_client, "ana", "ANALYST"))

    assert analyst.sql("FROM raw.orders").num_rows == 2
    with pytest.raises(errors.PermissionDenied, match="ana lacks DROP_TABLE"):
        analyst.tables.delete(None, "raw.orders")
    refusals = any_client.audit.list(None, event_type="AUTHORIZATION_DENIED")
    assert [(event.principal, event.resource) for event in refusals] == [("ana", "raw.orders")]
    for token in ("", "wrong", any_client.token[:-1], "größe"):
        with pytest.raises(errors.AuthenticationError):
            any_client.as_(token).tables.list(None)
    assert any_client.as_(f" {any_client.token}\r\n").principals.whoami().name == "admin"


def test_a_team_is_set_up_and_taken_down_through_a_server(server):
    admin, orders = server.client, (None, "raw.orders")
    admin.tables.replace(*orders, ORDERS)
    ana = admin.as_(token_for(admin, "ana"))
    admin.groups.create("team")
    admin.groups.add_member("team", "ana")
    grant = admin.grants.create(group="team", role="ANALYST")
    rows = admin.policies.create_filter(*orders, "id = 1", group="team")
    mask = admin.policies.create_mask(*orders, "note", "'***'", group="team")

    found = admin.grants.explain(None, "ana", table="raw.orders")
    assert (found.grants, found.row_filters, found.column_masks) == ((grant,), (rows,), (mask,))
    assert (grant.environment, ana.grants.list()) == (None, [grant])
    assert admin.policies.list_filters(None) + admin.policies.list_masks(None) == [rows, mask]
    assert tuples(ana.sql("FROM raw.orders")) == [(1, "***")]

    admin.policies.revoke_filter(None, rows.id)
    admin.policies.revoke_mask(None, mask.id)
    assert ana.sql("FROM raw.orders ORDER BY id").equals(ORDERS)
    admin.groups.remove_member("team", "ana")
    assert ([group.name for group in admin.groups.list()], ana.grants.list()) == (["team"], [])
    admin.principals.deactivate("ana")
    assert {each.name: each.active for each in admin.principals.list()}["ana"] is False
