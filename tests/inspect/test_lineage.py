"""`table lineage`, of tables and of columns."""

import pytest


@pytest.fixture
def graph(project, cli):
    cli.json(
        "sql", "SELECT 1 AS id, 2 AS Price, 3 AS tax", "--into", "raw.orders", "--mode", "create"
    )
    project.asset("s.orders", "SELECT id, price + tax AS gross FROM RAW.orders WHERE id > 0")
    project.asset("s.total", "SELECT sum(gross) AS total FROM s.orders").build()
    finance = project.another("finance")
    finance.asset("f.share", "SELECT id, gross / total AS share FROM s.orders, s.total").build()
    cli.json("sql", "FROM f.share", "--into", "v.share", "--mode", "view")
    return project


def lineage(cli, *arguments):
    return cli("table", "lineage", *arguments).expect(0).stdout.splitlines()


def test_tables_are_followed_across_projects_and_views(graph, cli):
    assert lineage(cli, "V.SHARE") == [
        "v.share",
        "  <- f.share",
        "     <- s.orders",
        "        <- raw.orders",
        "     <- s.total",
        "        <- s.orders (see above)",
    ]
    found = cli.json("table", "lineage", "s.total", "--downstream")
    assert [(e.source, e.target) for e in found.edges] == [
        ("s.total", "f.share"),
        ("f.share", "v.share"),
    ]


def test_columns_are_followed_both_ways(graph, cli):
    assert lineage(cli, "s.total", "--column", "TOTAL") == [
        "s.total.total",
        "  <- s.orders.gross",
        "     <- raw.orders.Price",
        "     <- raw.orders.tax",
    ]
    assert lineage(cli, "raw.orders", "--column", "id", "--downstream") == [
        "raw.orders.id",
        "  -> s.orders.id",
        "     -> f.share.id",
        "        -> v.share.id",
    ]


def test_columns_are_those_of_the_deployed_query_even_before_it_is_built(graph, cli):
    graph.asset("s.orders", "SELECT tax AS gross, id FROM raw.orders").deploy()
    assert lineage(cli, "s.orders", "--column", "gross")[1:] == ["  <- raw.orders.tax"]


def test_a_trail_that_is_lost_says_so(graph, cli):
    graph.asset("s.summary", "SUMMARIZE s.orders").build()
    found = cli.json("table", "lineage", "s.summary", "--column", "min")
    assert found.edges == [] and found.notes[0].startswith("The trail ends at s.summary.")


def test_an_unknown_name_gets_the_nearest(graph, cli):
    assert "Did you mean s.orders?" in cli.error("table", "lineage", "s.order").message
    assert (
        "Did you mean gross?"
        in cli.error("table", "lineage", "s.orders", "--column", "gros").message
    )


def test_only_what_the_caller_may_read_is_named(graph, cli, monkeypatch):
    cli.json("principal", "create", "reader", "--type", "user")
    cli.json(
        "grant", "create", "--principal", "reader", "--role", "VIEWER", "--env", "dev", "--ns", "s"
    )
    monkeypatch.setenv("LAKANA_TOKEN", cli.json("token", "issue", "reader", "test").token)
    for arguments in (
        ["s.total"],
        ["s.total", "--column", "total"],
        ["s.orders", "--downstream"],
        ["s.orders", "--downstream", "--column", "gross"],
    ):
        found = cli.json("table", "lineage", *arguments)
        assert [(e.source, e.target) for e in found.edges] == [("s.orders", "s.total")]
        assert found.notes == [
            "Tables that you may not read are left out, with what lies beyond them."
        ]
    assert cli.error("table", "lineage", "raw.orders").type == "PermissionDenied"


def test_names_stay_text_in_a_mermaid_chart(lake, cli):
    cli.json("sql", 'SELECT 1 AS "x""] --> <b>\n_y_"', "--into", "s.t", "--mode", "create")
    cli.json("sql", "SELECT a AS größe_1 FROM s.t v(a)", "--into", "s.end", "--mode", "view")
    assert lineage(cli, "s.end", "--column", "größe_1", "--format", "mermaid") == [
        "flowchart LR",
        '  n0["s.end.größe_1"]',
        '  n1["s.t.x#34;#93; #45;#45;#62; #60;b#62;#10;#95;y#95;"]',
        "  n1 --> n0",
    ]
