"""Defaults by namespace, inputs, contracts, selectors and the JSON Schemas."""

import jsonschema
import pytest
import yaml


def test_the_deeper_namespace_wins_and_then_the_asset(project, client):
    namespaces = {"gold.eu": {"owner": "eu"}, "Gold": {"owner": "finance", "materialize": "view"}}
    project.config(defaults={"owner": "all"}, namespaces=namespaces)
    for name in ("golden.a", "gold.b", "gold.eu.c"):
        project.asset(name, "SELECT 1 AS id")
    project.asset("gold.eu.d", "SELECT 1 AS id", owner="me", materialize="table").deploy()
    assert {a.name: (a.owner, a.materialize) for a in client.projects.version(None).assets} == {
        "golden.a": ("all", "table"),
        "gold.b": ("finance", "view"),
        "gold.eu.c": ("eu", "view"),
        "gold.eu.d": ("me", "table"),
    }
    project.config(namespaces={"glod": {"owner": "x"}})
    assert "No asset is in 'glod'. Did you mean gold?" in project.error("deploy").message


def test_an_inputs_checks_guard_its_readers_and_its_types_are_held(project, cli):
    cli("sql", "SELECT 1 AS id, DATE '2020-01-01' AS day", "--into", "raw.orders").expect(0)
    fresh = {"fresh": {"freshness": {"column": "day", "within": "1d"}}}
    project.config(inputs={"raw.orders": {"checks": fresh}}).asset("a.t", "FROM raw.orders")
    run = project.build()
    assert [(task.asset, task.status) for task in run.tasks] == [
        ("raw.orders", "failed"),
        ("a.t", "upstream_failed"),
    ]
    project.config(inputs={"raw.orders": {"columns": {"id": {"type": "TEXT"}}}, "a.t": {}})
    message = project.error("deploy").message
    assert "lakana.yaml:3: columns declares id as VARCHAR, but in raw.orders it is int" in message
    assert "a.t is under inputs, but the project builds it" in message


def test_a_description_passes_through_unchanged_columns_only(project, cli, client):
    cli("sql", "SELECT 1 AS id, 2 AS amount, 3 AS tax", "--into", "raw.orders").expect(0)
    docs = {"id": "The order.", "amount": {"description": "In euros."}, "tax": "Of the sale."}
    project.config(inputs={"raw.orders": {"columns": docs}}, requirements={"column_docs": True})
    cases = {
        "FROM raw.orders": ["The order.", "In euros.", "Of the sale."],
        "SELECT * EXCLUDE (id) REPLACE (tax + 1 AS tax) FROM a.t0": ["In euros.", None],
        "WITH c AS (SELECT id AS n FROM a.t0) SELECT x.n, tax AS t FROM c x, (FROM raw.orders)": [
            "The order.",
            "Of the sale.",
        ],
        "SELECT * FROM (SELECT tax + 1 AS id FROM a.t0) JOIN a.t1 ON true": [
            None,
            "In euros.",
            None,
        ],
        "SELECT * FROM (SELECT id, tax FROM a.t0) t(tax, id)": [None, None],
    }
    for number, query in enumerate(cases):
        project.asset(f"a.t{number}", query)
    project.asset(
        "a.own", "SELECT id FROM a.t0", columns={"id": "Mine."}, materialize="view"
    ).build()
    found = [client.tables.get(None, f"a.t{n}").columns for n in range(len(cases))]
    assert [[column.description for column in columns] for columns in found] == list(cases.values())
    assert client.tables.get(None, "a.own").columns[0].description == "Mine."


PYTHON = """
import pyarrow
from lakana import asset

@asset(columns={"amount": {"type": "DECIMAL(18,2)"}}, retries=0)
def rows():
    return pyarrow.table({"amount": [1.5]})
"""


def test_a_contract_is_held_at_deploy_or_else_in_the_task(project, client):
    money = {"amount": {"type": "numeric(18, 2)", "description": "In euros."}}
    project.asset("a.ok", "SELECT 1.5::DECIMAL(18,2) AS Amount, 1 AS more", columns=money)
    project.asset("b.other", "SELECT 1.5 AS amount", columns=money, materialize="view")
    project.asset("b.missing", "SELECT 1 AS amont", columns=money)
    project.asset("b.no_type", "SELECT 1 AS a", columns={"a": {"type": "INT) + (1"}})
    missing, no_type, other = project.error("deploy").message.splitlines()[1:]
    assert missing.startswith("assets/b/missing.sql:2: ") and "Did you mean amont?" in missing
    assert no_type.startswith("assets/b/no_type.sql:4: ") and "Use a type of DuckDB" in no_type
    assert "as DECIMAL(18,2), but in b.other it is decimal(2,1)" in other

    for name in ("missing", "no_type", "other"):
        project.remove(f"assets/b/{name}.sql")
    run = project.file("assets/a/python.py", PYTHON).build()
    assert "but in a.python it is double" in run.task("a.python").error_message
    assert [table.name for table in client.tables.list(None)] == ["a.ok"]


SELECTED = {
    "--select tag:daily": "b d",
    "--select owner:fin*": "c",
    "--select +s.b": "a b",
    "--select s.b+": "b c",
    "--select +tag:daily+ --exclude s.a --exclude owner:finance": "b d",
    "--exclude s.b+": "a d",
}


def test_selectors_choose_assets_for_runs_and_jobs(project, cli):
    project.asset("s.a", "SELECT 1 AS id").asset("s.b", "FROM s.a", tags=["daily"])
    project.asset("s.c", "FROM s.b", owner="finance").asset("s.d", "SELECT 1 AS id", tags="Daily")
    project.config(jobs={"j": {"select": ["+tag:daily"], "exclude": ["s.d"]}}).build()
    for flags, chosen in SELECTED.items():
        tasks = project.run(*flags.split()).tasks
        assert sorted(task.asset[2:] for task in tasks) == chosen.split(), flags
    assert [task.asset for task in cli.json("job", "run", "j").tasks] == ["s.a", "s.b"]

    assert "Did you mean tag:" in project.error("run", "--select", "tag:dayly").message
    project.config(jobs={"j": {"select": ["owner:nobody"]}})
    assert "lakana.yaml:5: 'owner:nobody' matches no asset" in project.error("deploy").message


@pytest.mark.parametrize(
    ("of", "text", "is_valid"),
    [
        ("project", "{repo: a, vars: {n: 1}, jobs: {j: {select: a, schedule: {cron: x}}}}", True),
        ("project", "{repo: a, environments: {p: {defaults: {retries: 2, owner: }}}}", True),
        ("project", "{repo: a, namespaces: {gold: {materialize: vieww}}}", False),
        ("project", "{repo: a, inputs: {a.b: {chekcs: {}}}}", False),
        ("project", "{vars: {}}", False),
        ("asset", "{columns: {a: Text, b: {type: INT}}, checks: {c: {unique: [a]}}}", True),
        ("asset", "{materialize: incremental, unique_key: id, tags: [a]}", True),
        ("asset", "{retries: many}", False),
        ("asset", "{checks: {c: {uniqe: [a]}}}", False),
    ],
)
def test_the_json_schemas_take_what_a_deploy_takes(cli, of, text, is_valid):
    schema = cli("schema", of).expect(0).json()
    jsonschema.Draft202012Validator.check_schema(schema)
    assert jsonschema.Draft202012Validator(schema).is_valid(yaml.safe_load(text)) == is_valid
