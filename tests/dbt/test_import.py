"""`lakana import dbt`, on small manifests written here."""

import datetime
import hashlib
import json
import os
import re
import shlex
from decimal import Decimal
from pathlib import Path

import duckdb
import msgspec
import pytest
import yaml

from tests.support.project import tuples

EVENTS = '"db"."raw"."events"'
SOURCE = "source.shop.raw.events"


def model(name, sql, *parents, materialized="table", config=None, **fields):
    return {
        "resource_type": "model",
        "name": name,
        "database": "db",
        "schema": "main",
        "relation_name": f'"db"."main"."{name}"',
        "compiled_code": sql,
        "config": {"materialized": materialized} | (config or {}),
        "depends_on": {"nodes": [p if "." in p else f"model.shop.{p}" for p in parents]},
    } | fields


def generic(kind, table="t", *others, config=None, name=None, **kwargs):
    return model(name or kind, None, *others, table, config=config) | {
        "resource_type": "test",
        "attached_node": table if "." in table else f"model.shop.{table}",
        "test_metadata": {"name": kind, "kwargs": {"column_name": "v"} | kwargs},
    }


def seed(text, **config):
    Path("shop/seeds").mkdir(parents=True)
    Path("shop/seeds/s.csv").write_bytes(text.encode())
    fields = {"resource_type": "seed", "original_file_path": "seeds/s.csv"}
    return model("s", None, config=config, **fields)


def write_manifest(*nodes, adapter="duckdb", version=12):
    Path("shop/target").mkdir(parents=True, exist_ok=True)
    manifest = {
        "metadata": {
            "dbt_schema_version": f"https://schemas.getdbt.com/dbt/manifest/v{version}.json",
            "adapter_type": adapter,
            "project_name": "shop",
        },
        "nodes": {f"{node['resource_type']}.shop.{node['name']}": node for node in nodes},
        "sources": {SOURCE: {"name": "events", "database": "db", "schema": "raw"}},
    }
    Path("shop/target/manifest.json").write_text(json.dumps(manifest))


@pytest.fixture
def imported(cli, lake):
    def run(*nodes, **options):
        write_manifest(*nodes, **options)
        return cli.json("import", "dbt", "shop")

    return run


def asset(path="main/t"):
    """An asset's front matter, and its query on one line."""
    text = Path(f"assets/{path}.sql").read_text()
    found = re.fullmatch(r"(?:/\* lakana\n(.*?)\*/\n)?(.*)", text, re.DOTALL)
    return yaml.safe_load(found[1] or "{}"), " ".join(found[2].split())


def reasons(result):
    return {loss.node.split(".")[-1]: loss.reason for loss in result.not_carried_over}


def test_only_the_names_of_relations_change(imported):
    sql = f"select {EVENTS}.id, '{EVENTS}' s /* {EVENTS} */ from DB . raw.Events, db.main.\"order\""
    result = imported(model("t", sql, SOURCE, "order"), model("order", "select 1"))
    assert asset()[1] == (
        f"select raw.events.id, '{EVENTS}' s /* {EVENTS} */ from raw.events, main.\"order\""
    )
    assert (result.assets, result.sources) == (["main.order", "main.t"], ["raw.events"])


def test_a_table_that_is_named_without_ref_or_source_is_found(imported):
    sql = (
        "with o as (from o) select extract(day from o.at) from o, o.items, 'base' "
        "join raw.events using (id) join db.base on true, raw.more where 'raw.more' = base.x"
    )
    test = model("singular", "from raw.more", resource_type="test")
    inner = model("inner", "from __dbt__cte__x, recurring.r", materialized="ephemeral")
    result = imported(model("t", sql, "inner"), model("base", "select 1"), inner, test)
    expected = sql.replace("(from o)", "(from main.o)").replace("'base'", "main.base")
    assert asset()[1] == expected.replace("db.base", "main.base")
    assert result.sources == ["main.o", "raw.events", "raw.more"]
    assert (result.checks, result.not_carried_over) == (["raw.more/singular"], [])


def test_names_that_collide_or_are_not_allowed_get_others(imported):
    result = imported(
        model("a", "select 1", alias="t"),
        model("b", "select 2", alias="t", database="other"),
        model("c", "select 3", alias="../x", schema="system"),
    )
    assert result.assets == ["db.main.t", "dbt_system.___x", "other.main.t"]


def test_documentation_survives_as_text(imported, cli):
    words = "Ends */ and opens /* a comment:\n'größe' #1"
    columns = {"v": {"description": "yes"}}
    imported(model("t", "select 1 v", description=words, columns=columns, tags=["daily"]))
    assert asset()[0]["tags"] == ["daily"]
    cli.json("build")
    table = cli.json("table", "get", "main.t")
    assert (table.description, table.columns[0].description) == (words, "yes")


def test_tests_fail_on_what_dbt_fails_on(imported, cli):
    warn = {"severity": "WARN"}
    values = "from (values (1), (2), (2), (null), (null)) x(v)"
    imported(
        model("t", values, materialized="view"),
        model("other", "from (values (1), (null)) x(id)"),
        generic("not_null", config=warn),
        generic("not_null", name="filtered", config={"where": "v > 0 -- known"}),
        generic("not_null", name="expression", column_name="coalesce(v, 0)"),
        generic("unique", config=warn),
        generic("unique", name="nulls_repeat", config={"where": "v is distinct from 2"}),
        generic("accepted_values", values=[1, 2]),
        generic("accepted_values", name="values", values=[1], config={"error_if": ">1"}),
        generic("relationships", "t", "other", field="id", config=warn),
        generic("relationships", name="itself", field="v"),
        model("reader", "from db.main.t where v = 2", "t"),
        generic("relationships", "t", "reader", name="downstream", field="v", config=warn),
        model("singular", "from db.main.other where id > 1", "other", resource_type="test"),
    )
    run = cli.json("build")
    found = {c.check: (c.outcome, c.failing_rows) for task in run.tasks for c in task.checks}
    assert found == {
        "not_null": ("warned", 2),
        "filtered": ("passed", 0),
        "expression": ("passed", 0),
        "unique": ("warned", 1),
        "nulls_repeat": ("passed", 0),
        "accepted_values": ("passed", 0),
        "values": ("warned", 1),
        "relationships": ("warned", 2),
        "itself": ("passed", 0),
        "downstream": ("warned", 1),
        "singular": ("passed", 0),
    }


@pytest.mark.parametrize("copies", [1, 3000])
def test_a_seed_has_the_types_and_values_that_dbt_loads(imported, cli, client, copies):
    rows = '007;007;1.5;2024-01-31;TRUE;"it\'s\r\nso"\r\n;null;2;;;NULL\r\n' * copies
    types = {"zip": "varchar(5)", "price": "numeric(6, 2)"}
    result = imported(
        seed(f"\ufeffn;zip;price;day;ok;my note\r\n{rows}", delimiter=";", column_types=types)
    )
    cli.json("build")
    assert "assets/main/s.csv" in result.files
    assert tuples(client.sql("SELECT *, count(*) FROM main.s GROUP BY ALL ORDER BY price")) == [
        (7, "007", Decimal("1.50"), datetime.date(2024, 1, 31), True, "it's\r\nso", copies),
        (None, None, Decimal("2.00"), None, None, None, copies),
    ]


def test_a_seed_is_read_as_dbt_duckdb_copies_it(imported):
    imported(seed("a,b,n\nx,'',1\n'', ,2\ny,z,3\n", column_types={"n": "smallint"}))
    assert Path("assets/main/s.csv").read_text() == "a,b,n\nx,,1\n, ,2\ny,z,3\n"


MAX = "(select max(ts) from {{ this }})"
ALL = "select * from E"
BY_TIME = {"materialize": "incremental", "incremental_key": "ts"}
BY_KEY = {"materialize": "incremental", "unique_key": ["id"]}
INCREMENTS = {
    "append": (f"{ALL} [where ts > {MAX}]", None, BY_TIME),
    "merge": (f"{ALL} where ok [and ts >= {MAX}] order by 1", "id", BY_TIME | BY_KEY),
    "default": (
        ALL + " [where ts > (select coalesce(max(ts), '1900-01-01') from {{this}})]",
        None,
        BY_TIME,
    ),
    "lookback": (
        f"{ALL} [where ts > {MAX} - interval '3 days']",
        ["id"],
        BY_TIME | BY_KEY | {"lookback": "72h"},
    ),
    "renamed in a CTE": (
        f"with e as (select e.at_ as ts from E e [where e.at_ > {MAX}]) select * from e",
        None,
        BY_TIME,
    ),
    "grouped by it": (f"select ts, count(*) from E [where ts > {MAX}] group by 1", None, BY_TIME),
    "after a comment": (f"{ALL} -- new\n[where ts > {MAX}] order by 1", None, BY_TIME),
    "of an expression": (f"select a::date ts from E [where a::date > {MAX}]", None, BY_TIME),
    "by the day": (
        f"select a::date ts, count(*) from E [where a >= {MAX}] group by 1",
        "ts",
        BY_TIME | {"replace_by": ["ts"]},
    ),
    "within the day": (f"select a::date ts from E [where a > {MAX}]", None, {}),
    "no filter": (ALL, "id", BY_KEY),
    "aggregated": (f"select id, max(ts) ts from E [where ts > {MAX}] group by 1", "id", BY_KEY),
    "window": (f"select *, row_number() over () from E [where ts > {MAX}]", None, {}),
    "changed": (f"select ts + 1 as ts from E [where ts > {MAX}]", None, {}),
    "or": (f"{ALL} where a or b [and ts > {MAX}]", None, {}),
    "a second condition": (f"{ALL} [where ts > {MAX} and ok]", None, {}),
    "ties with no key": (f"{ALL} [where ts >= {MAX}]", None, {}),
    "anti-join": (ALL + " [where id not in (select id from {{ this }})]", "id", BY_KEY),
    "a variable": (ALL + " [where ts > {{ var('since') }}]", "id", BY_KEY),
    "key is an expression": (f"{ALL} [where ts > {MAX}]", "a || b", {}),
}


@pytest.mark.parametrize("existed", [False, True])
@pytest.mark.parametrize(("sql", "key", "settings"), INCREMENTS.values(), ids=INCREMENTS)
def test_an_incremental_filter_moves_only_where_that_is_safe(imported, sql, key, settings, existed):
    raw = sql.replace("[", "{% if is_incremental() %}\n").replace("]", "\n{% endif %}")
    full = re.sub(r"\[.*\]", "", sql)
    later = re.sub(r"\{\{ ?this ?\}\}", '"db"."main"."t"', re.sub(r"[\[\]]", "\n", sql))
    compiled = later.replace("{{ var('since') }}", "5") if existed else full
    node = model(
        "t",
        compiled.replace("E", EVENTS),
        SOURCE,
        materialized="incremental",
        config={"unique_key": key},
        raw_code=raw.replace("E", "{{ source('raw', 'events') }}"),
    )
    result = imported(node)
    assert asset() == (settings, " ".join(full.replace("E", "raw.events").split()))
    assert bool(result.not_carried_over) == ("[" in sql and "incremental_key" not in settings)


def test_a_filter_that_a_macro_rendered_is_recognised(imported):
    compiled = f"select ts from {EVENTS} where ts > (select max(ts) from db.main.t)"
    raw = "select ts from {{ source('raw', 'events') }} {{ only_new('ts') }}"
    imported(model("t", compiled, SOURCE, materialized="incremental", raw_code=raw))
    assert asset() == (BY_TIME, "SELECT ts FROM raw.events")


def test_a_first_build_that_the_compiled_sql_lacks_is_not_guessed(imported):
    compiled = f"select ts from {EVENTS} where ts > (select max(ts) from db.main.t)"
    raw = "select ts from {{ e }} {% if is_incremental() %}{{ new() }}{% else %}where ok{% endif %}"
    result = imported(model("t", compiled, SOURCE, materialized="incremental", raw_code=raw))
    assert "--full-refresh" in result.not_carried_over[0].reason


@pytest.mark.parametrize("existed", [False, True])
@pytest.mark.parametrize(
    "sql",
    [
        "select * from E [{{ where_new() }}]",
        "select * from E where ok union all select * from E [where {{ new() }}]",
        "select * from E where ok union all {% if 1 %}from{% endif %} E [where {{ new() }}]",
    ],
)
def test_a_macro_in_the_filter_takes_no_other_part_of_the_query_with_it(imported, sql, existed):
    raw = sql.replace("[", "{% if is_incremental() %}").replace("]", "{% endif %}")
    full = re.sub(r" \[.*\]|\{%.*?%\}", "", sql)
    compiled = full + " where ts > 5" * existed
    raw, compiled = raw.replace("E", "{{ source('raw', 'events') }}"), compiled.replace("E", EVENTS)
    result = imported(model("t", compiled, SOURCE, materialized="incremental", raw_code=raw))
    assert asset()[1].startswith(full.replace("E", "raw.events"))
    assert result.not_carried_over


def test_the_else_branch_is_what_a_first_build_runs(imported):
    raw = "select {% if is_incremental() %} max(v) from {{ this }} {% else %} 1 {% endif %}"
    compiled = 'select  max(v) from "db"."main"."t" '
    imported(model("t", compiled, materialized="incremental", raw_code=raw))
    assert asset() == ({}, "select 1")


@pytest.mark.parametrize(
    ("adapter", "sql"),
    [
        ("snowflake", "select iff(nvl(v, 0) = 1, 'y', 'n') as a from DB.MAIN.BASE"),
        ("bigquery", 'select if(safe_divide(v, 0) is null, "y", "n") a from `db`.`main`.`base`'),
        ("bigquery", "select 'y' a from `db.main.base`"),
        ("databricks", "select nvl2(v, 'y', 'n') a from `db`.`main`.`base`"),
    ],
)
def test_another_dialect_is_translated(imported, cli, client, adapter, sql):
    imported(model("base", "select 1 as v"), model("t", sql, "base"), adapter=adapter)
    cli.json("build")
    assert tuples(client.sql("FROM main.t")) == [("y",)]


def test_what_is_left_out_is_listed_and_its_readers_stay(imported, cli):
    result = imported(
        model("t", "select 1 as v", config={"post-hook": [{"sql": "vacuum"}]}),
        model("udf", "select our_own(1)"),
        model("broken", "select from ("),
        model("python", "", language="python"),
        model("history", "", resource_type="snapshot"),
        model("reader", "select * from db.main.python", "python"),
        model("itself", "select * from db.main.itself", materialized="incremental"),
        generic("unique", SOURCE),
        generic("constant") | {"compiled_code": "select 1 where false"},
        adapter="snowflake",
    )
    expected = {
        "t": "post-hook",
        "udf": "no function our_own",
        "broken": "cannot be translated",
        "python": "Python asset",
        "history": "snapshot strategy",
        "itself": "--full-refresh",
        "unique": "No model reads raw.events",
        "constant": "reads no table",
    }
    found = reasons(result)
    assert {name: cause for name, cause in expected.items() if cause in found[name]} == expected
    assert (result.sources, result.deploy.outcome) == (["main.python"], "needs_sources")
    cli.json("sql", "SELECT 1 AS v", "--into", "main.python")
    assert {task.asset for task in cli.json("build").tasks} == {"main.t", "main.reader"}
    text = cli("import", "dbt", "shop", "--into", "again").expect(0).stdout
    assert "model.shop.udf\n    DuckDB has no function our_own." in text


@pytest.mark.parametrize(
    ("raw", "compiled", "cause"),
    [
        ("select '{{ run_started_at }}'", "select '2024-01-01'", "run_started_at stays"),
        ("{% set r = run_query('select 1') %} select 1", "select 1", "run_query stays"),
        ("{# {{ env_var('A') }} #} select 1 run_started_at", "select 1 run_started_at", None),
        ("select {{ dbt_utils.star(x) }}", "select 1", "dbt_utils.star stays"),
        ("select {{ all() }}", "select * /* No columns were returned. */", "leaves none out"),
        ("from {{ x }}", f"from (select * from {EVENTS} where false limit 0)", "--empty"),
        ("from {{ x }}", f"from (select * from {EVENTS} where d >= '1' and d < '2')", "--sample"),
    ],
)
def test_what_held_only_when_dbt_compiled_is_listed(imported, raw, compiled, cause):
    found = reasons(imported(model("t", compiled, SOURCE, raw_code=raw)))
    assert cause in found["t"] if cause else not found


def spoil(text):
    write_manifest()
    Path("shop/target/manifest.json").write_text(text)


def lose_seed():
    write_manifest(seed("a\n1\n"))
    Path("shop/seeds/s.csv").unlink()


def dbt_project(text, code=None):
    node = model("t", "select 1", raw_code="select 1", package_name="shop")
    write_manifest(node | {"original_file_path": "models/t.sql"})
    Path("shop/dbt_project.yml").write_text(text)
    Path("shop/models").mkdir()
    for name, sql in (code or {}).items():
        Path(f"shop/models/{name}.sql").write_text(sql)


def edit_after_the_compile(name, text):
    dbt_project("name: shop", {"t": "select 1"})
    was = {"checksum": hashlib.sha256(b"name: shop").hexdigest()}
    files = {"shop://models/t.sql": {}, "shop://models/s.yml": {"checksum": was}}
    parsed = {"files": files, "state_check": {"project_hashes": {"shop": was}}}
    Path("shop/target/partial_parse.msgpack").write_bytes(msgspec.msgpack.encode(parsed))
    os.utime("shop/target/manifest.json", (0, 0))
    Path("shop", name).parent.mkdir(exist_ok=True)
    Path("shop", name).write_text(text)


REFUSALS = {
    "YAML": (lambda: edit_after_the_compile("models/s.yml", "a: 1"), "s.yml has changed. Run"),
    "new test": (lambda: edit_after_the_compile("tests/x.sql", "from t"), "x.sql is new"),
    "foreign": (lambda: dbt_project("name: other"), "of the project shop, not of other. Run `dbt"),
    "target-path": (lambda: dbt_project("target-path: out"), "no shop/out/manifest.json"),
    "edited": (lambda: dbt_project("name: shop", {"t": "select 12"}), "t.sql has changed. Run"),
    "removed": (lambda: dbt_project("name: shop"), "t.sql is gone"),
    "added": (lambda: dbt_project("name: shop", {"t": "select 1\r\n", "u": "1"}), "u.sql is new"),
    "no folder": (lambda: None, "dbt_project.yml"),
    "no manifest": (Path("shop").mkdir, "no shop/target/manifest.json. Run `dbt compile`"),
    "cut off": (lambda: spoil('{"nodes": {'), "Cannot read shop/target/manifest.json"),
    "other JSON": (lambda: spoil("[]"), "Cannot read"),
    "too new": (lambda: write_manifest(version=99), "version v99"),
    "too old": (lambda: write_manifest(version=4), "version v4"),
    "only parsed": (lambda: write_manifest(model("t", None)), "no compiled SQL for t. Run `dbt"),
    "unknown adapter": (lambda: write_manifest(adapter="abacus"), "'abacus'"),
    "missing seed": (lose_seed, "shop/seeds/s.csv, which is missing"),
}


@pytest.mark.parametrize(("arrange", "message"), REFUSALS.values(), ids=REFUSALS)
def test_a_refusal_names_the_cause_and_writes_nothing(cli, arrange, message):
    arrange()
    assert message in cli.error("import", "dbt", "shop", "--into", "new").message
    assert not Path("new").exists()


@pytest.mark.parametrize("existing", ["lakana.yaml", "assets/main/t.sql", "checks"])
def test_an_existing_file_stops_the_whole_import(cli, existing):
    write_manifest(model("t", "select 1 v"), generic("unique"))
    path = Path("new", existing)
    path.parent.mkdir(parents=True)
    path.write_text("mine")
    before = sorted(Path("new").rglob("*"))
    assert str(path) in cli.error("import", "dbt", "shop", "--into", "new").message
    assert (sorted(Path("new").rglob("*")), path.read_text()) == (before, "mine")


def test_the_commands_in_the_docs_run(cli, client, monkeypatch):
    write_manifest(model("t", "select sum(cents)::int from db.raw.orders", SOURCE))
    manifest = Path("shop/target/manifest.json")
    manifest.write_text(manifest.read_text().replace('"name": "events"', '"name": "orders"'))
    Path("orders.csv").write_text("cents\n2\n3\n")
    page = (Path(__file__).parents[2] / "docs/dbt.md").read_text()
    for line in re.search(r"```text\n(.*?)```", page, re.DOTALL)[1].splitlines():
        program, *words = shlex.split(line)
        monkeypatch.chdir(*words) if program == "cd" else cli(*words).expect(0)
    assert tuples(client.sql("FROM main.t")) == [(5,)]


def test_a_manifest_and_schemas_can_be_named(cli):
    write_manifest(model("a", "select 1", schema="dev"), model("b", "select 1", schema="dev_x"))
    Path("shop/target/manifest.json").rename("m.json")
    command = ("import", "dbt", "shop", "--manifest", "m.json", "--schema")
    assert "one of dev, dev_x, raw" in cli.error(*command, "de=a").message
    assert cli.json(*command, "dev=all").assets == ["all.a", "all_x.b"]


def test_a_project_that_cannot_be_deployed_is_reported(imported, cli):
    deploy = imported(model("t", "select nothing")).deploy
    assert deploy.outcome == "failed"
    assert deploy.problems[0].startswith("assets/main/t.sql:1")
    assert "does not build yet" in cli("import", "dbt", "shop", "--into", "again").expect(0).stdout


def test_tests_that_would_wait_for_each_other_run(imported, cli):
    typed = generic("expect_column_values_to_be_of_type", "a", config={"severity": "warn"})
    typed["compiled_code"] = "select 1 where relation_column_type not in ('TEXT', 'DATE')"
    typed["test_metadata"]["namespace"] = "dbt_expectations"
    imported(
        model("a", "select 1 v"),
        model("b", "select 1 v"),
        generic("relationships", "a", "b", name="there", field="v"),
        generic("relationships", "b", "a", name="back", field="v"),
        typed | {"name": "typed"},
    )
    found = {c.check: c.outcome for task in cli.json("build").tasks for c in task.checks}
    assert found == {"there": "passed", "back": "passed", "typed": "warned"}


@pytest.mark.parametrize(
    ("raw", "compiled", "expected"),
    [
        ("select 1 where 2 > @ or 3 = 3", "3", "select 1 where 2 > $n or 3 = 3"),
        ("select '@' as v", "it''s", "select $n as v"),
        ("select interval @ day::text", "3", None),
        ("select 1::decimal(9, @)", "3", None),
        ("select 'a = @ b'", "3", None),
        ("select 1, @", "2 + 2", None),
    ],
)
def test_a_var_becomes_a_variable_only_where_it_is_a_value(imported, raw, compiled, expected):
    sql = raw.replace("@", compiled)
    result = imported(model("t", sql, raw_code=raw.replace("@", "{{ var('n') }}")))
    assert (asset()[1], "t" in reasons(result)) == (expected or sql, not expected)


def test_verify_compares_rows_and_verdicts_and_with_data_brings_the_past(cli, client, lake):
    events = f"select id, day from {EVENTS}"
    numbered = f"select id, day, row_number() over (order by day) n from {EVENTS}"
    by_day = {"incremental_strategy": "delete+insert", "unique_key": "day"}
    versions = {"strategy": "timestamp", "unique_key": "id", "updated_at": "day"}
    test = generic("not_null", "tested", column_name="id")
    write_manifest(
        model("same", events, SOURCE),
        model("changed", events, SOURCE),
        model("numbered", numbered, SOURCE),
        model("after", "select id, n from db.main.numbered", "numbered"),
        model("tested", events, SOURCE),
        test | {"compiled_code": "from db.main.tested"},
        model("daily", events, SOURCE, materialized="incremental", config=by_day),
        model(
            "versions",
            f"select *, 'x' || id as note from {EVENTS}",
            SOURCE,
            resource_type="snapshot",
            config=versions,
        ),
        model("refused", "select interval 1 day as i"),
        model("past_it", "select count(*) n from db.main.refused", "refused"),
        model("clock", "select now()::text as t"),
        model("lost", "", language="python", raw_code="import no_such_package"),
        model("py", "", "same", language="python")
        | {"raw_code": "def model(dbt, session):\n    return dbt.ref('same').filter('id > 1')"},
    )
    with duckdb.connect("any name.duckdb") as db:
        db.execute("""
            CREATE SCHEMA raw;
            CREATE TABLE raw.events AS SELECT range id, DATE '2024-01-02' AS day FROM range(1, 3);
            CREATE TABLE same AS FROM raw.events;
            CREATE TABLE refused AS SELECT 1 AS i;
            CREATE TABLE past_it AS SELECT 1 AS n;
            CREATE TABLE clock AS SELECT '' AS t;
            CREATE TABLE tested AS FROM same;
            CREATE TABLE py AS FROM same WHERE id > 1;
            CREATE TABLE changed AS SELECT 1 AS id, day FROM same;
            CREATE TABLE numbered AS SELECT *, 3 - id AS n FROM same;
            CREATE TABLE after AS SELECT id, n FROM numbered;
            CREATE TABLE daily AS FROM same UNION ALL SELECT 9, DATE '2024-01-01';
            CREATE TABLE versions AS SELECT *, 'x1' note, '' dbt_scd_id, day dbt_updated_at,
                day dbt_valid_from, if(id = 9, day + 1, NULL) dbt_valid_to FROM daily;
        """)
    flags = ("--with-data", "any name.duckdb", "--verify", "any name.duckdb")
    result = cli.json("import", "dbt", "shop", *flags, code=1)
    odd = {each.table: each.outcome for each in result.verified if each.outcome != "equal"}
    assert odd == {
        "main.changed": "different",
        "main.tested": "different",
        "main.lost": "not_built",
        "main.refused": "not_built",
        "main.clock": "different",
    }
    assert (len(result.verified), result.deploy.outcome) == (12, "failed")
    details = {each.table: each.detail for each in result.verified}
    assert details["main.refused"].startswith("assets/main/refused.sql:1: ")
    assert details["main.clock"].endswith("It reads the clock or a random number.")
    assert details["main.versions"].endswith(
        "Only Lakana has 1 row, and only dbt 1. They differ in note."
    )
    Path("assets/main/refused.sql").write_text("select 1 as i")
    assert asset("main/daily")[0]["replace_by"] == ["day"]
    cli.json("build", "--select", "main.daily", "--select", "main.versions")
    for table in ("main.daily", "main.versions"):
        assert tuples(client.sql(f"SELECT id FROM {table} ORDER BY 1")) == [(1,), (2,), (9,)]
    again = cli.json("import", "dbt", "shop", "--into", "again", *flags[:2])
    assert not again.loaded
    assert "in the lake already" in reasons(again)["versions"]


def test_models_with_files_or_bare_nulls_build(imported, cli, client):
    Path("shop/data").mkdir(parents=True)
    Path("shop/data/x.csv").write_text("v\n7\n")
    imported(
        model("a", "with f as (select v, null as n from 'data/x.csv') select * from f"),
        model("b", "select null as v union all select 'x' || v from read_csv('data/*.csv')"),
    )
    cli.json("build")
    assert tuples(client.sql("FROM main.a, main.b WHERE b.v NOTNULL")) == [(7, None, "x7")]
