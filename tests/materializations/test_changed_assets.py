"""An asset changes under a table that keeps rows between runs."""

from pathlib import Path

import pyarrow as pa
import pytest

from tests.support.outside import outside_rows
from tests.support.python_assets import logged, python, succeeded

APPENDS = {"materialize": "incremental", "incremental_key": "id"}
EUROS, CENTS = "SELECT id, amount FROM raw.t", "SELECT id, amount * 100 AS amount FROM raw.t"


@pytest.fixture
def source(client):
    def load(count):
        numbers = list(range(1, count + 1))
        client.tables.replace(None, "raw.t", pa.table({"id": numbers, "amount": numbers}))

    load(1)
    return load


def amounts(project, table):
    return [amount for (amount,) in project.rows(f"SELECT amount FROM {table} ORDER BY id")]


def test_on_change_decides_what_a_changed_query_does(project, source, cli):
    def write(sql):
        for policy in ("warn", "refuse", "rebuild", "keep"):
            project.asset(f"s.{policy}", sql, **APPENDS, on_change=policy)

    write(EUROS)
    project.build()
    write("-- in euros\nSELECT id,\n    amount /* net */\nFROM raw.t;")
    assert project.deploy().warnings == []
    assert [task.warnings for task in succeeded(project.run()).tasks] == [[]] * 4
    source(2)
    write(CENTS)
    named = [warning.split()[1] for warning in project.deploy().warnings]
    assert sorted(named) == ["s.keep", "s.rebuild", "s.refuse", "s.warn"]
    run = project.run()
    assert {task.asset: amounts(project, task.asset) for task in run.tasks} == {
        "s.warn": [1, 200],
        "s.refuse": [1],
        "s.rebuild": [100, 200],
        "s.keep": [1, 200],
    }
    assert [task.asset for task in run.tasks if task.warnings] == ["s.warn"]
    assert "--full-refresh" in run.task("s.refuse").error_message


def test_the_warning_is_everywhere_and_stands_until_it_is_settled(project, source, cli, client):
    project.asset("s.t", EUROS, **APPENDS).build()
    project.asset("s.t", CENTS, **APPENDS).build()
    assert project.asset("s.t", EUROS, **APPENDS).build().task("s.t").warnings == []
    clean = client.tables.get(None, "s.t").snapshot_id
    source(2)
    project.asset("s.t", CENTS, **APPENDS).build()
    project.asset("s.t", EUROS, **APPENDS)
    result = cli("--output", "json", "build")
    (warning,) = result.json().task("s.t").warnings
    assert "on_change" in warning
    assert "Warning: s.t: It holds rows" in result.stderr
    assert f"Warning: {warning}" in logged(result.json())
    assert project.run("--skip-unchanged").task("s.t").warnings == [warning]
    last = "SELECT warnings FROM system.tasks ORDER BY finished_at DESC LIMIT 1"
    assert project.rows(last) == [(warning,)]
    health = cli.json("table", "health", "s.t")
    assert (health.health, "earlier query" in health.reason) == ("warning", True)

    mixed = client.tables.get(None, "s.t").snapshot_id
    for settle in (
        lambda: client.tables.restore(None, "s.t", clean),
        lambda: project.run("--full-refresh"),
        lambda: project.asset("s.t", EUROS, **APPENDS, on_change="keep").build("--skip-unchanged"),
    ):
        client.tables.restore(None, "s.t", mixed)
        assert project.run().task("s.t").warnings
        settle()
        assert project.asset("s.t", EUROS, **APPENDS).build().task("s.t").warnings == []
    assert cli.json("table", "health", "s.t").health == "unchecked"


def test_on_change_is_no_part_of_the_fingerprint(project, source):
    project.asset("s.t", EUROS, **APPENDS).deploy()
    changes = project.asset("s.t", EUROS, **APPENDS, on_change="refuse").deploy().changes
    assert (changes.sql_changed, changes.metadata_changed) == ([], ["s.t"])


def test_a_python_asset_changes_with_its_code_and_the_modules_that_it_imports(project):
    def warnings(body, **settings):
        python(project, "s.t", body, head="import rates", **APPENDS, **settings)
        return len(project.deploy().warnings)

    body = "return pa.table({'id': [1], 'amount': [rates.RATE]})"
    project.file("rates.py", "RATE = 1").file("other.py", "X = 1")
    warnings(body)
    succeeded(project.run())
    project.file("rates.py", "# per euro\nRATE = (1)").file("other.py", "X = 2")
    assert warnings(f'"""Rates."""\n{body}  # all', owner="finance") == 0
    assert warnings(body.replace("[1]", "[2]")) == 1
    project.file("rates.py", "RATE = 100")
    assert warnings(body) == 1
    assert "earlier query" in project.run().task("s.t").warnings[0]


def test_a_table_with_no_record_goes_on_unwarned_and_is_guarded(project, source, cli, lake):
    for name in ("s.t", "s.lost", "s.changed"):
        project.asset(name, EUROS, **APPENDS)
    for count in (1, 2):
        source(count)
        assert cli.spawn("build").wait() == 0  # so that this process has cached no metadata
    for file in Path(lake).rglob("*.metadata.json"):  # as the first release wrote them
        file.write_text(file.read_text().replace("lakana.state.", "other."))
    (warning,) = project.asset("s.changed", CENTS, **APPENDS).deploy().warnings
    assert "s.changed holds rows that an earlier query made" in warning
    run = project.asset("s.lost", EUROS).build()
    assert run.task("s.t").warnings == []
    assert "materialize" in run.task("s.lost").error_message
    assert project.asset("s.t", CENTS, **APPENDS).build().task("s.t").warnings


def test_a_key_that_the_stored_rows_repeat_needs_a_full_refresh(project):
    def build(*flags, **settings):
        sql = "FROM (VALUES (1, 1), (1, 2), (2, 3)) v(id, n) WHERE id = 2 OR n < {}"
        keep = {"materialize": "incremental", "on_change": "keep"}
        text = sql.format(2 if settings.get("unique_key") == "id" else 3)
        return project.asset("s.t", text, **keep, **settings).build(*flags).task("s.t")

    build(incremental_key="n")
    assert "--full-refresh" in build(unique_key="id").error_message
    assert build(unique_key=["id", "n"]).status == "succeeded"
    assert "--full-refresh" in build(unique_key="id").error_message
    assert len(project.rows("FROM s.t")) == 3
    build("--full-refresh", unique_key="id")
    assert project.rows("FROM s.t ORDER BY id") == [(1, 1), (2, 3)]


def test_a_key_that_the_stored_rows_lack_does_not_store_them_again(project):
    def write(name, sql, **settings):
        project.asset(f"s.{name}", f"{sql} FROM range(2) t(id)", **settings)

    kinds = {
        "append": {"incremental_key": "k"},
        "append_by_time": {"incremental_key": "day"},
        "merge": {"unique_key": ["id", "k"]},
        "replace": {"replace_by": "k"},
        "mirror": {"unique_key": ["id", "k"], "delete_missing": True},
        "meant": {"incremental_key": "day", "on_change": "keep"},
    }
    for name in kinds:
        write(name, "SELECT id", **APPENDS)
    project.build()
    for name, keys in kinds.items():
        write(
            name, "SELECT id, id AS k, DATE '2020-01-01' AS day", materialize="incremental", **keys
        )
    run = project.build()
    failed = {task.asset for task in run.tasks if "--full-refresh" in (task.error_message or "")}
    assert failed == {"s.append", "s.append_by_time", "s.merge", "s.replace"}
    assert [len(project.rows(f"FROM s.{name}")) for name in kinds] == [2, 2, 2, 2, 2, 4]
    assert "twice" in run.task("s.meant").warnings[0]


def test_a_column_that_joins_the_key_and_is_null_in_older_rows_is_warned_of(project):
    def warnings(columns, *key):
        settings = {"materialize": "incremental", "on_change": "keep", "unique_key": list(key)}
        return project.asset("s.t", f"SELECT {columns}", **settings).build().task("s.t").warnings

    warnings("1 AS id", "id")
    assert warnings("2 AS id, 'a' AS k", "id") == []
    (warning,) = warnings("1 AS id, 'a' AS k", "id", "k")
    assert "NULL in 1 stored row" in warning


def test_an_increment_becomes_a_plain_table_only_if_that_is_meant(project):
    project.config(defaults={"materialize": "table"})
    for name in ("s.lost", "s.meant"):
        project.asset(name, "SELECT 1 AS id", **APPENDS)
    project.build()
    project.asset("s.meant", "SELECT 2 AS id", materialize="table")
    run = project.asset("s.lost", "SELECT 2 AS id").build()
    assert "lost `materialize: incremental`" in run.task("s.lost").error_message
    assert project.rows("FROM s.lost, s.meant AS m(other)") == [(1, 2)]
    succeeded(project.asset("s.meant", "SELECT 3 AS id").build("--select", "s.meant"))
    succeeded(project.build("--full-refresh"))
    assert project.rows("FROM s.lost") == [(2,)]
    succeeded(project.build())


KEYS = "materialize: incremental\nincremental_key: id\n"
NEARLY = [
    f"/* lakanna\n{KEYS}*/",
    f"/* lakan\n{KEYS}*/",
    f"/* laknaa\n{KEYS}*/",
    "/* lakanna owner: me */",
    "/* lakana config\nowner: me\n*/",
    "/* @lakana\nowner: me\n*/",
    "/*+ lakana\nowner: me\n*/",
    "/*\n * Lakanna:\n * owner: me\n */",
    "-- lakana\n-- materialize: incremental\n-- incremental_key: id",
    "-- Orders.\n--lakana:\n--  owner: me",
    f"/* MIT licence */\n/* lakana\n{KEYS}*/",
    f"/* MIT licence */\n/* lakanna\n{KEYS}*/",
    f"/* MIT licence\nlakana\n{KEYS}*/",
    f"/*\n{KEYS}*/",
    "/* config\nchecks:\n  has_id: {not_null: [id]}\n*/",
]
COMMENTS = [
    "/* Lakana builds this each night.\nowner: finance */",
    "-- lakana\n-- is what builds this",
    "-- materialize: incremental",
    "/* note: the checks are in checks/ */",
    "/* banana\ncolour: yellow */",
]
FRONT_MATTER = [f"/* Lakana\n{KEYS}*/", f"/** lakana\n{KEYS}*/", f"-- MIT\n/* lakana\n{KEYS}*/"]


def test_a_comment_that_is_nearly_front_matter_is_read_as_that_or_refused(project):
    for number, head in enumerate(NEARLY):
        project.file(f"assets/bad/t{number}.sql", f"{head}\nSELECT 1 AS id")
    for number, head in enumerate(COMMENTS + FRONT_MATTER):
        project.file(f"assets/good/t{number}.sql", f"{head}\nSELECT 1 AS id")
    message = project.error("deploy").message
    missed = [head for number, head in enumerate(NEARLY) if f"bad/t{number}.sql:" not in message]
    assert (missed, "good/" in message) == ([], False)
    for number in range(len(NEARLY)):
        project.remove(f"assets/bad/t{number}.sql")
    project.deploy()
    kinds = project.rows("SELECT list(materialize ORDER BY table_name) FROM system.assets")
    assert kinds == [(["table"] * len(COMMENTS) + ["incremental"] * len(FRONT_MATTER),)]


def test_a_renamed_column_is_warned_of_and_keeps_its_values_with_renamed(project, client, cli):
    def build(columns, **settings):
        keep = {"on_change": "keep", "partition_by": columns.split()[-1], "evolve_schema": True}
        settings = {**APPENDS, **keep, **settings}
        return project.asset("s.t", f"SELECT {columns}", **settings).build().task("s.t")

    build("1 AS id, 10 AS amt")
    (warning,) = build("2 AS id, 20 AS amount").warnings
    assert "renamed: {amt: amount}" in warning
    cli(*warning.split("`")[-2].split()[1:]).expect(0)
    renamed = {"amt": "amount", "amount": "total", "ID": "n"}
    assert build("2 AS id, 20 AS amount", renamed=renamed, evolve_schema=False).warnings == []
    for _ in range(2):
        columns = "unnest([2, 3]) AS n, 'new' AS amt, 30 AS total"
        assert build(columns, renamed=renamed, incremental_key="n").warnings == []
    expected = [(1, 10, None), (2, 20, None), (3, 30, "new")]
    assert project.rows("SELECT n, total, amt FROM s.t ORDER BY n") == expected
    assert sorted(outside_rows(client.tables.get(None, "s.t").metadata_location)) == expected


RENAMES = {
    "alias": ("a AS amt", 'a AS "amount"', False),
    "gains_alias": ("amt", "amt as amount", False),
    "loses_alias": ("amount AS amt", "amount", False),
    "other_column": ("amt", "amount", True),
    "other_value": ("a AS amt", "a * 100 AS amount", True),
}


def test_a_new_name_that_renamed_declares_is_no_change_of_the_query(project):
    rows = "FROM (VALUES (1, 1, 2, 3)) v(id, a, amt, amount)"
    for name, (before, _, _) in RENAMES.items():
        project.asset(f"s.{name}", f"SELECT id, {before} {rows}", **APPENDS)
    project.build()
    for name, (_, after, _) in RENAMES.items():
        project.asset(
            f"s.{name}", f"SELECT id, {after} {rows}", **APPENDS, renamed={"amt": "amount"}
        )
    changed = [name for name, (_, _, is_change) in RENAMES.items() if is_change]
    assert [each.split(".sql")[0] for each in project.deploy().warnings] == [
        f"assets/s/{name}" for name in changed
    ]
    for _ in range(2):
        assert [t.asset for t in project.run().tasks if t.warnings] == [f"s.{n}" for n in changed]


def test_a_reader_of_a_removed_asset_warns_until_the_table_is_written_again(project, client):
    project.asset("s.old", "SELECT 1 AS id").asset("s.reader", "SELECT id\nFROM s.old").build()
    other = project.another("mart").asset("m.t", "FROM s.old")
    assert other.build().task("m.t").warnings == []
    client.environments.create("trial", source="dev")
    assert other.build("--env", "trial").task("m.t").warnings == []

    own, others = project.remove("assets/s/old.sql").asset("s.new", "SELECT 2").deploy().warnings
    assert own.startswith("assets/s/reader.sql:2: No asset builds s.old")
    assert others.startswith("In the project mart, assets/m/t.sql:1:")
    assert project.run("--skip-unchanged").task("s.reader").warnings
    assert other.run().task("m.t").warnings
    assert project.build("--env", "trial").task("s.reader").warnings
    client.tables.append(None, "s.old", pa.table({"id": [3]}))
    assert project.run().task("s.reader").warnings == []


OWN_MARK = """
    client = lakana.Client()
    try:
        mark = client.sql("SELECT coalesce(max(id), 0) AS m FROM s.{0}")["m"][0].as_py()
    except lakana.errors.NotFound:
        mark = 0
    rows = client.sql(f"FROM raw.t WHERE id > {{mark}}")
    {1}
"""


def test_in_a_full_refresh_an_asset_sees_its_own_table_empty(project, source):
    python(project, "s.gives", OWN_MARK.format("gives", "return rows"), **APPENDS)
    append = "client.tables.append(None, 's.appends', rows)"
    python(project, "s.appends", OWN_MARK.format("appends", append))
    succeeded(project.build())
    source(3)
    succeeded(project.run("--full-refresh"))
    assert amounts(project, "s.gives") == amounts(project, "s.appends") == [1, 2, 3]
