"""Listing and stopping a server's queries, and the route to a namespace's tables."""

from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest

from lakana.errors import NotFound, QueryFailed
from tests.support.serving import token_for
from tests.support.waiting import until

ENDLESS = "SELECT sum(hash(range)) FROM range(1_000_000_000_000)"


def test_a_caller_sees_and_stops_their_own_queries_and_an_admin_all(server, cli, monkeypatch):
    admin = server.client
    admin.environments.create("other")
    ana, bo = (admin.as_(token_for(admin, name, "ANALYST")) for name in ("ana", "bo"))
    with ThreadPoolExecutor(2) as pool:
        anas, bos = (pool.submit(who.sql, ENDLESS, timeout=30) for who in (ana, bo))
        until(lambda: ana.queries.list("dev") and bo.queries.list("dev"))
        (own,), (others,) = ana.queries.list("dev"), bo.queries.list("dev")
        assert (own.principal, own.sql) == ("ana", ENDLESS)
        assert not admin.audit.list("dev", event_type="ACTIVITY_VIEWED")
        assert set(admin.queries.list("dev")) == {own, others}
        assert len(admin.audit.list("dev", event_type="ACTIVITY_VIEWED")) == 1
        assert admin.queries.list("other") == []
        with pytest.raises(NotFound):
            ana.queries.stop("dev", others.id)
        assert admin.queries.stop("dev", others.id) == others
        monkeypatch.setenv("LAKANA_TOKEN", ana.token)
        assert own.id in cli("query", "list", "--url", server.url).expect(0).stdout
        assert cli.json("query", "stop", own.id, "--url", server.url).sql == ENDLESS
        for answer, name in ((anas, "ana"), (bos, "admin")):
            with pytest.raises(QueryFailed, match=f"{name} stopped the query"):
                answer.result()
    ana.sql("SELECT 1")
    assert admin.queries.list("dev") == []


def test_a_route_lists_a_namespaces_tables(server):
    for name in ("a.t", "a.b.t", "ab.t"):
        server.client.tables.replace("dev", name, pa.table({"id": [1]}))
    found = server.http.get("/api/v1/environments/dev/namespaces/a/tables").json()
    assert sorted(table["name"] for table in found) == ["a.b.t", "a.t"]
