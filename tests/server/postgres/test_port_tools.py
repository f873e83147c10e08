"""psql, Superset and other drivers on the SQL port. `make test-peers` installs them."""

import asyncio
import json
import os
import subprocess
import sys
from datetime import datetime
from decimal import Decimal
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


def test_asyncpg_sends_and_reads_arrays(shop):
    import asyncpg

    async def ask():
        connection = await asyncpg.connect(shop.url(shop.ana))
        sql = "SELECT count(*), list(id ORDER BY id) ids, list(price ORDER BY id) prices"
        sql += " FROM raw.orders WHERE id = ANY($1::int[])"
        found = await connection.fetchrow(sql, [2, 4, 9])
        await connection.close()
        return dict(found)

    assert asyncio.run(ask()) == {"count": 2, "ids": [2, 4], "prices": [Decimal("0.5"), 1]}


def test_pg8000s_values_are_not_rounded_though_it_sends_them_as_text(shop):
    import pg8000.native

    with pg8000.native.Connection(
        "any", "127.0.0.1", "dev", shop.port, password=shop.ana
    ) as connection:
        for condition, value in (
            ("id > :x", 3.6),
            ("price > :x", Decimal("0.999")),
            ("day >= :x", datetime(2026, 1, 4, 12)),
            ("id = ANY(:x::int[])", [4, 5]),
        ):
            sql = f"SELECT id FROM raw.orders WHERE {condition} ORDER BY id"
            assert connection.run(sql, x=value) == [[4], [5]]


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
