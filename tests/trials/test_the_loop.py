"""`preview`, `build_reason`, `try` and `run --reuse`."""

import random
import re

import pytest

from lakana.errors import NotFound, PermissionDenied
from tests.support import serving
from tests.support.project import tuples
from tests.support.waiting import until

ORDERS = "SELECT i AS id, i % 2 AS region, 10 * i AS amount FROM range(1, 5) t(i)"
CLEAN = "SELECT id, region, amount FROM raw.orders"
PYTHON = """
from lakana import asset

@asset(inputs={"orders": "s.clean"}, description="%s")
def first(orders):
    return orders.sort_by("id").slice(0, 1)  # %s
"""


@pytest.fixture
def shop(project, client):
    client.environments.create("prod")
    client.tables.write_query("prod", "raw.orders", ORDERS)
    project.asset("s.clean", CLEAN).asset("s.ids", "SELECT id FROM s.clean", materialize="view")
    project.asset("s.revenue", "SELECT region, sum(amount) AS revenue FROM s.clean GROUP BY ALL")
    project.asset("s.count", "SELECT count(*) AS n FROM s.ids").build("--env", "prod")
    return project


def tried(cli, *flags, code=0):
    return cli("--output", "json", "try", "--against", "prod", *flags).expect(code).json()


def changes(trial):
    return {table.table: table.change for table in trial.tables}


def names(client):
    return [environment.name for environment in client.environments.list()]


def test_a_preview_goes_through_edited_and_new_assets_and_publishes_nothing(shop, client, cli):
    before = client.tables.list("prod")
    shop.config(vars={"factor": 1}).file("assets/s/first.py", PYTHON % ("", ""))
    quarantine = {"big": {"expect": "amount > 20", "on_failure": "quarantine"}}
    shop.asset("s.clean", CLEAN.replace("amount", "amount * $factor AS amount"), checks=quarantine)
    shop.asset("s.top", "SELECT f.id, revenue FROM s.first f, s.revenue ORDER BY revenue DESC")
    flags = ("--env", "prod", "--var", "factor=2", "--limit", "1")
    assert cli.json("preview", "s.top", *flags) == [{"id": 2, "revenue": 120}]
    assert client.tables.list("prod") == before and len(client.projects.deploys("prod")) == 1

    shop.asset("s.clean", "SELECT nope FROM raw.orders")
    assert "assets/s/clean.sql: " in shop.error("preview", "s.count", "--env", "prod").message


def test_a_preview_reads_an_unedited_table_as_it_was_built(shop, client):
    client.tables.write_query("prod", "raw.orders", ORDERS, mode="append")
    shop.asset("s.clean", CLEAN + " -- the same")
    assert tuples(client.projects.preview("prod", "s.count", shop.path).read_all()) == [(4,)]


def test_only_what_decides_rows_causes_a_build_and_each_build_says_why(shop, client):
    def reasons(*flags):
        tasks = shop.build("--env", "prod", *flags).tasks
        assert all(bool(task.build_reason) != (task.status == "skipped") for task in tasks)
        return {task.asset: task.build_reason for task in tasks if task.build_reason}

    shop.file("assets/s/first.py", PYTHON % ("", ""))
    assert reasons("--skip-unchanged") == {"s.first": "it has not been built"}
    told = {"description": "Told.", "owner": "ann", "columns": {"id": "The order."}}
    shop.asset("s.clean", CLEAN.replace(" ", "\n  /* so */ "), **told)
    shop.asset("s.ids", "SELECT  id FROM s.clean", materialize="view", description="Ids.")
    shop.file("assets/s/first.py", PYTHON % ("Told.", "a comment"))
    assert reasons("--skip-unchanged") == reasons("--skip-unchanged") == {}
    tables = [client.tables.get("prod", name) for name in ("s.clean", "s.ids")]
    assert [(table.description, table.columns[0].description) for table in tables] == [
        ("Told.", "The order."),
        ("Ids.", "The order."),
    ]

    shop.remove("assets/s/first.py").asset("s.ids", "FROM s.clean", materialize="view")
    client.tables.write_query("prod", "s.revenue", "FROM s.revenue", mode="append")
    assert reasons("--skip-unchanged") == {
        "s.ids": "its definition has changed",
        "s.count": "its input has changed: s.ids",
        "s.revenue": "it was written or restored since its last build",
    }
    assert "--skip-unchanged was not given" in reasons("--select", "s.count")["s.count"]


def test_a_try_builds_what_a_change_reaches_and_leaves_nothing_behind(shop, client, cli):
    before = client.tables.list("prod")
    assert tried(cli).tables == []
    shop.asset("s.clean", CLEAN.replace("amount", "amount, 1 AS one"))
    trial = tried(cli)
    assert changes(trial) == {"s.clean": "additive"} and len(trial.tasks) == 1

    shop.asset("s.clean", CLEAN.replace("amount", "amount + 1 AS amount"))
    assert changes(tried(cli)) == {"s.clean": "breaking", "s.revenue": "downstream"}

    shop.asset("s.clean", CLEAN + " WHERE id > 1").asset("s.new", "FROM s.revenue")
    shop.remove("assets/s/count.sql")
    assert {t.table: (t.change, t.rows_before, t.rows_after) for t in tried(cli).tables} == {
        "s.clean": ("breaking", 4, 3),
        "s.ids": ("downstream", 4, 3),
        "s.revenue": ("downstream", 2, 2),
        "s.new": ("added", None, 2),
        "s.count": ("removed", 1, None),
    }
    assert client.tables.list("prod") == before and names(client) == ["dev", "prod"]


def test_a_try_fails_by_a_new_check_or_a_test_and_its_markdown_keeps_names_as_text(shop, cli):
    name = "a|b <img src=x> [l](http://e) @all `c` *d*"
    shop.asset("s.count", f'SELECT count(*) AS n, 1 AS "{name}" FROM s.ids')
    shop.check("s.revenue/small", "FROM s.revenue WHERE revenue > 50", description="One\n# two")
    text = cli("try", "--against", "prod", "--format", "markdown").expect(1).stdout
    assert "- **s.revenue/small failed**: 1 row" in text
    row = text.splitlines()[-1].replace("<!-- -->", "")
    assert row.startswith("| s.count | additive | 1 | 1 | column a") and row.count("|") == 6
    assert not re.search(r"[<>\[\]@`*]|://", row) and "\n# " not in text

    shop.file("unit_tests/s/count/none.yaml", "given: {s.ids: []}\nexpect: [{n: 1}]")
    trial = tried(cli, code=1)
    assert ([test.outcome for test in trial.tests], trial.tasks) == (["failed"], [])


def test_through_a_server_a_try_needs_no_admin_and_shows_only_what_its_caller_sees(
    shop, client, server
):
    ann = server.client.as_(serving.token_for(client, "ann", "DATA_ENGINEER", environment="prod"))
    bob = server.client.as_(serving.token_for(client, "bob", "ANALYST", environment="prod"))
    for table in ("s.clean", "s.revenue"):
        client.policies.create_filter("prod", table, "region = 0", principal="ann")
    shop.asset("s.revenue", "SELECT region, max(amount) AS revenue FROM s.clean GROUP BY ALL")
    for _ in range(2):
        (table,) = ann.projects.try_change("prod", shop.path, keep="pr").tables
        assert (table.rows_before, table.rows_after) == (1, 1)
        assert {(s.before or s.after)["region"] for s in table.samples} == {"0"}
    assert tuples(ann.projects.preview("prod", "s.revenue", shop.path).read_all()) == [(0, 40)]
    with pytest.raises(PermissionDenied, match="DEPLOY"):
        bob.projects.try_change("prod", shop.path)
    with pytest.raises(PermissionDenied):
        bob.sql("FROM s.revenue", "pr")
    shop.config(sources=["in/"]).asset("s.file", "FROM read_csv('in/a.csv')")
    with pytest.raises(PermissionDenied, match="DEPLOY"):
        bob.projects.preview("prod", "s.file", shop.path)
    shop.remove("assets/s/file.sql")

    task = shop.deploy("--env", "prod") and shop.run("--env", "prod", "--reuse", "pr").task(
        "s.revenue"
    )
    assert task.reused_from is None and "other row filters" in task.build_reason
    ann.environments.delete("pr")


def test_maintenance_removes_the_clone_of_a_killed_try(shop, client, cli):
    shop.asset("s.count", "SELECT sum(hash(i)) AS n FROM range(1000000000000) t(i)")
    process = cli.spawn("try", "--against", "prod")

    def running():
        return [name for name in names(client)[2:] if client.runs.list(name, status="running")]

    (clone,) = until(running, 30)
    maintain = ("table", "maintain", "--all", "--env", "prod", "--older-than-hours", "0")
    cli(*maintain).expect(0)
    assert clone in names(client)
    process.kill()
    process.wait()
    cli(*maintain).expect(0)
    assert names(client) == ["dev", "prod"]


@pytest.mark.parametrize(
    "any_lake", ["folder", pytest.param("s3", marks=pytest.mark.slow)], indirect=True
)
def test_a_reused_table_is_checked_copies_no_file_and_outlives_its_clone(
    any_lake, shop, client, cli, outside_rows
):
    shop.asset("s.clean", CLEAN + " WHERE id > 1", partition_by=["region"])
    shop.asset("s.new", "FROM s.revenue").asset("s.clock", "SELECT now() AS t FROM s.new")
    tried(cli, "--keep", "pr")
    shop.check("s.new/none", "FROM s.new", on_failure="warn").deploy("--env", "prod")
    run = shop.run("--env", "prod", "--reuse", "pr")
    assert [task.asset for task in run.tasks if task.reused_from != "pr"] == ["s.clock"]
    assert [check.failing_rows for check in run.task("s.new").checks] == [2]
    assert {task.rows_written for task in run.tasks if task.reused_from} <= {0, None}

    client.environments.delete("pr")
    cli("table", "maintain", "--all", "--env", "prod", "--older-than-hours", "0").expect(0)
    assert shop.rows("FROM s.new ORDER BY 1", environment="prod") == [(0, 60), (1, 30)]
    assert len(outside_rows(client.tables.get("prod", "s.clean").metadata_location)) == 3
    assert {
        t.asset for t in shop.run("--env", "prod", "--skip-unchanged").tasks if t.build_reason
    } == {"s.clock"}
    with pytest.raises(NotFound):
        client.runs.start("prod", reuse="pr")


def test_a_refresh_goes_on_from_a_reused_table_and_counts_no_change_twice(project, client, cli):
    def change(statement):
        client.tables.execute("dev", statement)

    client.tables.write_query("dev", "raw.n", "SELECT i, 1 AS n FROM range(120000) t(i)")
    client.tables.write_query("dev", "raw.gone", "SELECT 0 AS i FROM range(9)")
    project.config(defaults={"refresh": "auto"})
    project.asset("s.kept", "FROM raw.n ANTI JOIN raw.gone USING (i)")
    project.asset("s.mean", "SELECT i % 2 AS odd, avg(i) AS mean FROM raw.n GROUP BY 1")
    project.asset("s.total", "SELECT sum(n) AS n FROM s.kept").build()
    change("INSERT INTO raw.gone VALUES (1)")
    change("INSERT INTO raw.n VALUES (120000, 5)")
    client.environments.create("pr", source="dev")
    project.build("--env", "pr", "--exclude", "s.total")
    project.run()
    run = project.run("--reuse", "pr")
    assert [task.asset for task in run.tasks if task.reused_from] == ["s.kept", "s.mean"]
    assert project.rows("FROM s.total") == [(120_003,)]

    client.environments.delete("pr")
    cli("table", "maintain", "--all", "--older-than-hours", "0").expect(0)
    change("INSERT INTO raw.n VALUES (120002, 1)")
    run = project.run("--verify-refresh")
    assert {(task.status, task.refresh_mode) for task in run.tasks} == {
        ("succeeded", "incremental")
    }


FORMS = (
    "SELECT id, a, b FROM {} WHERE a <> {}",
    "SELECT id, a, (b + {1}) % 5 AS b FROM {0}",
    "SELECT id, a, b, {1} AS more FROM {0}",
    "SELECT id, shift(a) AS a, b FROM {0}",
    "SELECT id, a, $n AS b FROM {0}",
    "SELECT id, a, a AS b FROM {0}",
)
WAYS = (
    {},
    {"materialize": "view"},
    {"materialize": "incremental", "unique_key": "id", "evolve_schema": True, "on_change": "keep"},
    {"partition_by": ["a"]},
    {},
)


@pytest.mark.parametrize(
    ("seed", "rounds"), [(0, 2), *(pytest.param(n, 6, marks=pytest.mark.slow) for n in range(1, 9))]
)
def test_try_and_reuse_give_the_tables_of_a_full_run_after_any_edit(
    project, client, cli, seed, rounds
):
    chance, tables = random.Random(seed), [f"s.t{number}" for number in range(len(WAYS))]
    client.environments.create("prod")

    def edit(index=None):
        index = chance.randrange(len(tables)) if index is None else index
        source = chance.choice(["raw.n", *tables[:index]][-2:])
        sql = chance.choice(FORMS).format(source, chance.randrange(3))
        project.asset(tables[index], sql, **WAYS[index])

    def load():
        first = chance.randrange(6)
        sql = f"SELECT i + {first} AS id, (i * {first}) % 3 AS a, i AS b FROM range(4) t(i)"
        for environment in ("prod", "dev"):
            client.tables.write_query(environment, "raw.n", sql, mode="replace")

    def macro():
        project.file("macros/m.sql", f"CREATE MACRO shift(x) AS (x + {chance.randrange(3)}) % 3")

    def variable():
        project.config(vars={"n": chance.randrange(3)})

    def standing(environment):
        each = (f"SELECT '{t}', list(to_json(t) ORDER BY id) FROM {t} t" for t in tables)
        return dict(project.rows(" UNION ALL ".join(each), environment=environment))

    for step in (load, macro, variable, *(lambda n=n: edit(n) for n in range(len(tables)))):
        step()
    project.build("--env", "prod")
    project.build()
    taken = 0
    for _ in range(rounds):
        for change in (edit, chance.choice([edit, macro, variable])):
            change()
        changed, foreseen = changes(tried(cli, "--keep", "pr")), standing("pr")
        is_moved = chance.random() < 0.3
        if is_moved:
            load()
        project.deploy("--env", "prod")
        run = project.run("--env", "prod", "--reuse", "pr")
        assert (run.status, project.build().status) == ("succeeded", "succeeded")
        assert standing("prod") == (in_full := standing("dev"))
        assert is_moved or foreseen == in_full
        taken += sum(bool(task.reused_from) for task in run.tasks if task.asset in changed)
    assert taken
