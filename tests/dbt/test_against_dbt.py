"""The projects in `shop/` and `kinds/`, built by dbt-duckdb and by Lakana from the import."""

import contextlib
import json
import os
import shutil
from pathlib import Path

import duckdb
import pytest
import yaml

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
    for n in range(60):
        (kinds / f"tests/rate_is_not_{n}.sql").write_text(
            f"from {{{{ ref('rates') }}}} where rate = -{n}"
        )
    for values in LOADS:
        load_orders(python, kinds, values)
        run([dbt, "build", "--exclude", "rate_is_not_*"], kinds)
    run([dbt, "compile"], kinds)
    flags = ("--schema", "dbt_ann=shop", "--with-data", file, "--verify", file)
    imported = cli.json("import", "dbt", kinds, "--into", "new", *flags, code=1)
    assert (imported.deploy.outcome, len(imported.verified)) == ("passed", 14)
    verified = {each.table: each for each in imported.verified}
    odd = {table: each.outcome for table, each in verified.items() if each.outcome != "equal"}
    assert odd == {"shop.by_session": "not_built"}
    assert (verified["shop.rates"].tests, verified["shop.large"].tests) == (60, 2)
    assert "a build from nothing" in verified["shop.daily"].detail
    losses = [
        (loss.node.split(".")[-1], loss.left_out, loss.reason) for loss in imported.not_carried_over
    ]
    assert {name for name, left_out, _ in losses if left_out} == {
        "unused",
        "constant",
        "by_session",
    }
    for name, words in (("large", "target.name"), ("days", "will not grow")):
        assert any(name == node and words in reason for node, _, reason in losses)
    assert "assets/shop/rates.csv" in imported.files
    assert any(check.startswith("shop.doubled/relationships_large") for check in imported.checks)
    assert {"raw.orders/freshness_warn_after", "shop.large/primary_key_id"} <= set(imported.checks)
    config = yaml.safe_load(Path("new/lakana.yaml").read_text())
    assert config["vars"] == {"least": 10, "wanted": "paid"}
    assert config["inputs"]["raw.orders"]["description"] == "Orders as the shop exports them."

    # Times alone, which a checkout changes, do not make the manifest stale.
    os.utime(kinds / "out/manifest.json", (0, 0))
    cli.json("import", "dbt", kinds, "--into", "touched")
    for name in ("models/schema.yml", "dbt_project.yml"):
        (kinds / name).write_text((kinds / name).read_text() + "# An edit.\n")
        assert f"{name} has changed" in cli.error("import", "dbt", kinds, "--into", "stale").message

    later = "(5, 1, 'refund', 70, '2024-01-07'), (7, 1, 'paid', 90, '2024-01-07'), " + (
        "(8, 2, 'paid', 30, '2025-02-01')"
    )
    orders = load_orders(python, kinds, later)
    run([dbt, "build", "--exclude", "rate_is_not_*"], kinds)
    cli.json("sql", orders, "--into", "raw.orders", "--mode", "replace")
    with contextlib.chdir("new"):
        cli.json("build")
    same = ["daily", "yearly", "seen", "large", "doubled", "current_orders", "rates"]
    same += ["counted", "outright"]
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
