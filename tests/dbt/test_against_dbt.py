"""The projects in `shop/` and `kinds/`, built by dbt-duckdb and by Lakana from the import."""

import contextlib
import json
import shutil
from pathlib import Path

import duckdb
import pytest

from tests.benchmarks import scratch
from tests.benchmarks.harness import run
from tests.support.project import tuples

pytestmark = [pytest.mark.peers, pytest.mark.timeout(900)]

LOADS = [
    "(1, 1, 'paid', 1050, '2024-01-01'), (2, 2, 'paid', 200, '2024-01-02'), "
    "(3, NULL, 'open', 5, '2024-01-03'), (4, 9, 'refund', -500, '2024-01-04')",
    # Order 1 is gone, 3 is paid, 5 is new, and 6 comes too late for either increment.
    "(2, 2, 'paid', 200, '2024-01-02'), (3, 4, 'paid', 5, '2024-01-05'), "
    "(4, 9, 'refund', -500, '2024-01-04'), (5, 1, 'paid', 70, '2024-01-06'), "
    "(6, 1, 'paid', 1, '2024-01-01')",
]
OUTCOMES = {"pass": "passed", "warn": "warned", "fail": "failed"}
BLOCKED = "main.refunds"


@pytest.fixture(scope="module")
def programs():
    """Installed before the tests' own home folder hides the installer's settings."""
    return scratch.program("dbt", "dbt"), scratch.program("dbt", "python")


@pytest.mark.parametrize("compiled", ["before the tables exist", "after"])
def test_lakana_builds_the_rows_and_fails_the_tests_that_dbt_does(
    programs, cli, client, tmp_path, compiled
):
    dbt, python = programs
    shop = shutil.copytree(Path(__file__).with_name("shop"), tmp_path / "shop")
    for number, values in enumerate(LOADS):
        orders = load_orders(python, shop, values)
        # Tests fail on purpose, so the exit status says nothing.
        run(["sh", "-c", '"$0" build || true', dbt], shop)
        results = json.loads((shop / "target/run_results.json").read_text())["results"]
        expected = {
            result["unique_id"].split(".")[2]: (OUTCOMES[result["status"]], result["failures"])
            for result in results
            if result["unique_id"].startswith("test.")
        }
        if number == 0:
            if compiled == "after":
                run([dbt, "compile"], shop)
            imported = cli.json("import", "dbt", shop, "--into", "new")
            assert not [loss for loss in imported.not_carried_over if loss.left_out]
        cli.json("sql", orders, "--into", "raw.orders", "--mode", "replace")
        with contextlib.chdir("new"):
            built = cli.json("build", code=1)
        found = {c.check: (c.outcome, c.failing_rows) for task in built.tasks for c in task.checks}
        assert found == expected
        assert {outcome for outcome, _ in found.values()} == set(OUTCOMES.values())
        assert [task.asset for task in built.tasks if task.status != "succeeded"] == [BLOCKED]
        with duckdb.connect(shop / "warehouse.duckdb", read_only=True) as warehouse:
            for table in set(imported.assets) - {BLOCKED, "files.rates"}:
                query = f"FROM {table} ORDER BY ALL"
                ours, theirs = client.sql(query), warehouse.sql(query)
                assert (ours.column_names, tuples(ours)) == (theirs.columns, theirs.fetchall())


def load_orders(python, folder, values):
    orders = (
        "SELECT * REPLACE (updated_at::TIMESTAMP AS updated_at) "
        f"FROM (VALUES {values}) v(id, customer_id, status, cents, updated_at)"
    )
    load = f"CREATE SCHEMA IF NOT EXISTS raw; CREATE OR REPLACE TABLE raw.orders AS {orders}"
    script = "import duckdb, sys; duckdb.connect('warehouse.duckdb').execute(sys.argv[1])"
    run([python, "-c", script, load], folder)
    return orders


def test_each_kind_of_node_moves_in_with_its_past_and_goes_on_as_in_dbt(
    programs, cli, client, tmp_path
):
    dbt, python = programs
    kinds = shutil.copytree(Path(__file__).with_name("kinds"), tmp_path / "kinds")
    file = kinds / "warehouse.duckdb"
    for values in LOADS:
        load_orders(python, kinds, values)
        run([dbt, "build"], kinds)
    run([dbt, "compile"], kinds)
    flags = ("--schema", "dbt_ann=shop", "--with-data", file, "--verify", file)
    imported = cli.json("import", "dbt", kinds, "--into", "new", *flags)
    assert (imported.deploy.outcome, len(imported.verified)) == ("passed", 10)
    assert {each.outcome for each in imported.verified} == {"equal"}
    left_out = [loss.node for loss in imported.not_carried_over if loss.left_out]
    assert left_out == ["source.kinds.raw.unused"]

    later = "(5, 1, 'refund', 70, '2024-01-07'), (7, 1, 'paid', 90, '2024-01-07'), " + (
        "(8, 2, 'paid', 30, '2025-02-01')"
    )
    orders = load_orders(python, kinds, later)
    run([dbt, "build"], kinds)
    cli.json("sql", orders, "--into", "raw.orders", "--mode", "replace")
    with contextlib.chdir("new"):
        cli.json("build")
    same = ["daily", "yearly", "seen", "large", "doubled", "current_orders", "rates"]
    pairs = {f"FROM shop.{name}": f"FROM dbt_ann.{name}" for name in same} | {
        "FROM shop_dbt.order_versions": "FROM dbt_ann.order_versions",
        "SELECT id, status, valid_to IS NULL FROM shop.order_states": (
            "SELECT id, status, dbt_valid_to IS NULL FROM dbt_ann.order_states"
        ),
    }
    with duckdb.connect(file, read_only=True) as warehouse:
        for ours, theirs in pairs.items():
            expected = warehouse.sql(f"{theirs} ORDER BY ALL").fetchall()
            assert tuples(client.sql(f"{ours} ORDER BY ALL")) == expected, ours
