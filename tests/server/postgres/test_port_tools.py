"""psql, the JDBC driver and Superset on the SQL port. `make test-peers` installs them."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.access.people import assert_nothing_hidden_in

pytestmark = [pytest.mark.peers, pytest.mark.timeout(600)]
HERE = Path(__file__).parent


def output(*command, **variables):
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | variables)
    assert done.returncode == 0, done.stderr[-6000:]
    return done.stdout


def test_psql_lists_and_describes(shop):
    def psql(command, token=None):
        return output("psql", "-XAt", shop.url(token), "-c", command).splitlines()

    assert {"raw|orders|table|admin", "raw.eu|stores|table|admin"} <= set(psql(r"\dt"))
    assert psql(r"\d raw.orders")[:2] == ["id|integer|||", "price|numeric(6,2)|||"]
    assert "gold|orders|view|admin" in psql(r"\d")
    assert psql(r"\d+ gold.orders") == ["id|integer||||plain|"]
    assert psql(r"\d+ system.runs")[0].startswith("run_id|text|")
    assert psql(r"\l")[0].startswith("dev|")
    assert psql("SELECT price, tags FROM raw.orders LIMIT 1") == ['0.25|{a,"b c"}']
    for command in (r"\dt+ *.*", r"\dn+", r"\d raw.*"):
        shown = psql(command, shop.ana)
        assert shown
        assert_nothing_hidden_in(shown)


def test_the_jdbc_driver_reads_metadata_and_rows(shop):
    java = ("java", "-cp", "/usr/share/java/postgresql.jar", HERE / "Metadata.java")
    lines = output(*java, f"jdbc:postgresql://127.0.0.1:{shop.port}/dev", shop.ana).splitlines()
    assert {
        *("catalog dev", "schema raw.eu", "table raw orders TABLE", "table system runs TABLE"),
        *("column id int4 10 0 1", "column price numeric 6 2 2", "type uuid", "keywords true true"),
    } <= set(lines)
    rows = ["row 3 0.75 2026-01-04", "row 4 1.00 2026-01-05", "row 5 1.25 2026-01-06"]
    assert [line for line in lines if line.startswith(("row", "key ", "routine"))] == rows * 7
    assert_nothing_hidden_in(lines)


def test_superset_makes_a_dataset_a_chart_and_a_query(shop, tmp_path):
    (config := tmp_path / "config.py").write_text("SECRET_KEY = 'x' * 42\nWTF_CSRF_ENABLED = False")
    said = output(
        *(
            Path(sys.prefix, "superset/bin/python"),
            HERE / "superset_session.py",
            shop.url(shop.ana),
        ),
        SUPERSET_HOME=str(tmp_path),
        SUPERSET_CONFIG_PATH=str(config),
    )
    seen = json.loads(said.splitlines()[-1])
    assert "raw" in seen["schemas"] and "orders" in [table["value"] for table in seen["tables"]]
    assert [column["name"] for column in seen["table"]["columns"]][:2] == ["id", "price"]
    assert seen["lab"]["data"] == [{"email": "***"}] * 2
    assert [row["total"] for row in seen["chart"]["result"][0]["data"]] == [3.5]
    assert_nothing_hidden_in(seen)
