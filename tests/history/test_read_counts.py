"""What counts as a read, for how long, and the audit of looking at the counts."""

import logging

import pyarrow as pa
import pytest

import lakana
from lakana.errors import LakanaError, Unavailable
from tests.support.past import ago, principal
from tests.support.project import tuples

ONE = pa.table({"id": [1]})


def counts(client):
    sql = "SELECT table_name, sum(read_count) FROM system.table_reads GROUP BY 1"
    return dict(tuples(client.sql(sql)))


@pytest.fixture
def tables(client):
    for name in ("s.a", "s.b"):
        client.tables.replace("dev", name, ONE)


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("FROM s.a, S.A AS again, s.b", {"s.a": 1, "s.b": 1}),
        ("FROM s.outer_view", {"s.outer_view": 1, "s.inner_view": 1, "s.a": 1}),
        ("FROM s.inner_view, s.a", {"s.inner_view": 1, "s.a": 1}),
        ("WITH b AS (SELECT 1) FROM b, s.a WHERE false", {"s.a": 1}),
        ("FROM system.table_health", {}),
    ],
)
def test_a_query_counts_once_for_each_table_that_it_reaches(client, tables, query, expected):
    client.tables.write_query("dev", "s.inner_view", "FROM s.a", mode="view")
    client.tables.write_query("dev", "s.outer_view", "FROM s.inner_view", mode="view")
    before = counts(client)
    client.sql(query)
    added = {name: count - before.get(name, 0) for name, count in counts(client).items()}
    assert {name: count for name, count in added.items() if count} == expected


def test_failed_queries_and_looks_at_metadata_count_nothing(client, tables):
    for query in ("SELECT nope FROM s.a", "SELECT error('no') FROM s.a", "FROM s.a, s.missing"):
        with pytest.raises(LakanaError):
            client.sql(query)
    client.tables.get("dev", "s.a")
    client.tables.health("dev", "s.a")
    assert counts(client) == {}


def test_builds_and_checks_count_for_the_principal_of_the_run(project, client, tables, cli):
    project.asset("s.t", "FROM s.a").check("s.t/known", "FROM s.t ANTI JOIN s.b USING (id)")
    project.deploy("--working-tree")
    eng = principal(cli, "eng", "--role DATA_ENGINEER")
    assert eng.runs.start("dev").status == "succeeded"
    assert project.rows(
        "SELECT table_name, principal, read_count, by_own_task FROM system.table_reads ORDER BY 1"
    ) == [("s.a", "eng", 1, False), ("s.b", "eng", 1, False), ("s.t", "eng", 1, True)]


def test_counts_past_the_retention_are_not_shown_even_before_a_sweep(client, tables, monkeypatch):
    for days in (3, 2, 0):
        with ago(days=days):
            client.sql("FROM s.a")
    assert counts(client) == {"s.a": 3}
    monkeypatch.setenv("LAKANA_TABLE_READS__KEEP_DAYS", "3")
    assert counts(lakana.Client()) == {"s.a": 2}


def test_each_query_of_the_counts_is_audited_through_views_too(client, tables):
    client.sql("FROM system.table_reads AS a, system.table_reads AS b")
    client.sql("FROM system.unread_tables")
    events = client.audit.list("dev", event_type="ACTIVITY_VIEWED")
    assert [event.resource for event in events] == ["system.table_reads"] * 2


def test_read_only_credentials_answer_warn_once_and_show_no_readers(
    s3_lake, proxy, client, tables, cli, caplog
):
    principal(cli, "ana", "--role ANALYST").sql("FROM s.b")
    proxy.read_only()
    with caplog.at_level(logging.WARNING, "lakana"):
        assert [client.sql("FROM s.a") for _ in range(2)] == [ONE, ONE]
    assert caplog.text.count("not counted") == 1
    with pytest.raises(Unavailable, match="audited"):
        counts(client)
    with pytest.raises(Unavailable, match="audited"):
        client.tables.health("dev", "s.b")
    assert client.tables.health("dev", "s.a").readers == ()
    proxy.reset()
    assert counts(client) == {"s.b": 1}
