"""`lakana report`: what the page holds, and for whom. The browser has a file of its own."""

import json
import re
from pathlib import Path

import pyarrow as pa
import pytest

from lakana.errors import PermissionDenied
from tests.support.past import principal


def test_the_page_says_what_fails_and_why_but_quotes_no_data(project, client, cli):
    client.tables.replace("dev", "raw.people", pa.table({"id": [None, 1], "pin": ["s3cr3t"] * 2}))
    project.asset("s.people", "FROM raw.people", checks={"has_id": {"not_null": ["id"]}})
    project.asset("s.after", "FROM s.people").asset("s.cast", "SELECT pin::INT n FROM raw.people")
    client.tables.replace("dev", "raw.moved", pa.table({"nope": [1]}))
    project.asset("s.broken", "SELECT nope FROM raw.moved").deploy("--working-tree")
    client.tables.replace("dev", "raw.moved", pa.table({"renamed": [1]}))
    run = project.run()
    assert "s3cr3t" in run.task("s.cast").error_message

    written = cli.json("report")
    assert written.path == str(project.path / "report.html")
    page = Path(written.path).read_text(encoding="utf-8")
    assert "3 tables are failing" in page
    assert "<b>has_id</b> found 1 row" in page
    assert f"lakana check rows {run.id} s.people/has_id --env dev" in page
    assert 'Downstream: <a class="name" href="#table=s.after">' in page
    assert "nope" in page
    assert "Conversion Error. Its text may quote data" in page
    assert "s3cr3t" not in page
    assert f"lakana runs resume {run.id}" in page
    project.asset("s.broken", "SELECT 1 AS mended").deploy("--working-tree")
    assert "runs resume" not in client.reports.html("dev")  # It would be refused.


def test_the_page_has_only_what_its_caller_may_see(project, client, cli):
    project.asset("hr.salaries", "SELECT 1 AS id", checks={"fair_pay": {"not_null": ["id"]}})
    project.asset("pub.ids", "FROM hr.salaries").build()
    assert "fair_pay" in client.reports.html("dev")

    page = principal(cli, "ana", "--role VIEWER --env dev --ns pub").reports.html("dev")
    assert "pub.ids" in page
    assert "Only an admin may see what is read" in page
    assert "salaries" not in page
    assert "fair_pay" not in page
    with pytest.raises(PermissionDenied):
        principal(cli, "nobody").reports.html("dev")


def test_columns_have_their_types_in_sql_and_the_sources_that_lineage_gives(project, client):
    row = "SELECT 1 AS Id, [{'a': 1.5, 'b': MAP {'k': now()}}] AS parts"
    client.tables.write_query("dev", "raw.t", row)
    project.asset("s.named", "SELECT *, id + 1 AS next FROM raw.t")
    project.asset("s.unnamed", "SELECT -id, len(parts) AS n FROM raw.t").build()
    data = re.search('id="facts".*?>(.*?)</script>', client.reports.html("dev"))[1]
    columns = {t["name"]: t["definition"]["columns"] for t in json.loads(data)["tables"]}
    nested = "STRUCT(a DECIMAL(2,1), b MAP(VARCHAR, TIMESTAMPTZ))[]"
    assert columns["s.named"] == [
        ["Id", "INTEGER", None, [["raw.t", "Id"]]],
        ["parts", nested, None, [["raw.t", "parts"]]],
        ["next", "INTEGER", None, [["raw.t", "Id"]]],
    ]
    assert [each[-1] for each in columns["s.unnamed"]] == [[["raw.t", "Id"]], [["raw.t", "parts"]]]


def test_making_the_page_writes_nothing(s3_lake, proxy, client):
    client.tables.replace("dev", "raw.t", pa.table({"id": [1]}))
    proxy.reset()
    assert "raw.t" in client.reports.html("dev")
    assert proxy.count("PUT|POST|DELETE") == 0


def test_a_failure_leaves_the_earlier_page(client, cli, tmp_path):
    client.tables.replace("dev", "raw.t", pa.table({"id": [1]}))
    (tmp_path / "report.html").write_text("yesterday's")
    assert cli.error("report", "--env", "prod").type == "NotFound"
    assert "Cannot write" in cli.error("report", "--out", "no/such/folder.html").message
    assert (tmp_path / "report.html").read_text() == "yesterday's"


@pytest.mark.parametrize(
    ("path", "content"),
    [
        (
            "t.sql",
            "/* lakana\nmaterialize: incremental\nunique_key: [k]\n*/\n"
            "SELECT 's3cr' || '3t' AS k FROM range(2)",
        ),
        ("t.py", "import lakana\n\n@lakana.asset(retries=0)\ndef t():\n    int('s3cr' + '3t')\n"),
    ],
)
def test_no_kind_of_failed_build_brings_a_value_into_the_page(project, client, path, content):
    assert project.file(f"assets/s/{path}", content).build().status == "failed"
    page = client.reports.html("dev")
    assert "1 table is failing" in page
    assert "s3cr3t" not in page


def test_the_report_health_and_audit_come_through_the_server_too(any_client):
    any_client.tables.replace("dev", "raw.t", pa.table({"id": [1]}))
    assert "raw.t" in any_client.reports.html("dev")
    assert any_client.tables.health("dev", "raw.t", 7).days == 7
    assert any_client.audit.list("dev", since="1h", limit=1)[0].resource == "raw.t"
