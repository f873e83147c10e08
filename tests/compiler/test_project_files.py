"""From a project's files to its manifest: what is refused, and what it comes to mean."""

import random
import subprocess

import duckdb
import msgspec
import pytest

from lakana.compiler.project import compile_project
from lakana.deploys.changes import compare
from lakana.errors import Conflict, NotFound, ValidationError
from lakana.project import graph, scaffold
from lakana.project.files import ProjectFiles, read_project
from lakana.project.locate import find_root, read_header
from lakana.project.manifest import Manifest
from lakana.settings import Settings
from lakana.sql.parse import parse

YAML, T, PY, C = "lakana.yaml", "assets/s/t.sql", "assets/s/p.py", "checks/s/t/c.sql"
BASE = {YAML: "repo: shop\n", T: "SELECT 1 AS id"}
FUNCTION = "from lakana import asset\n\n@asset({})\ndef p({}):\n    pass\n"


def write(root, files):
    for path, content in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_bytes(content if isinstance(content, bytes) else content.encode())


def compiled(root, files, environment="dev"):
    write(root, BASE | files)
    return compile_project(read_project(root, working_tree=True), environment, Settings())


def sound(root, files, environment="dev"):
    manifest, problems = compiled(root, files, environment)
    assert not problems
    return manifest


def sql(front, query="SELECT 1 AS id"):
    return f"/* lakana\n{front}\n*/\n{query}"


def config(text):
    return {YAML: f"repo: shop\n{text}\n"}


def job(text):
    return config(f"jobs:\n  j:\n    select: [s.t]\n    {text}")


def declared(text, more=""):
    return {T: sql(f"checks:\n  c: {text}\n{more}")}


def function(arguments="", parameters=""):
    return {PY: FUNCTION.format(arguments, parameters)}


def reads(path):
    return config("sources: [landing/, 's3://b/in']") | {T: f"\nFROM read_csv('{path}')"}


LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(25))
INCREMENTAL = "materialize: incremental\nunique_key: id"
SPARK = "engine: spark\ndialect: spark"
REFUSALS = [
    ({T: "SELECT 1;\nSELECT 2"}, f"{T}:2", "more than one statement"),
    ({T: sql("owner: a", "DROP TABLE s.u")}, f"{T}:4", "SELECT"),
    ({T: ""}, f"{T}:1", "no query"),
    ({T: "EXPLAIN SELECT 1"}, f"{T}:1", "EXPLAIN"),
    ({T: "FROM check_rows('last', 's.t/c')"}, f"{T}:1", "check_rows"),
    ({T: "SELECT 1" + " " * 100_000 + "AS id"}, f"{T}:1", "100,000"),
    ({T: "SELECT 1" + " " * 2**20}, f"{T}:1", "1 MiB"),
    ({T: "SELECT 1".encode("utf-16")}, f"{T}:1", "UTF-8"),
    ({T: "SELECT\n'é'".encode("cp1252")}, f"{T}:2", "UTF-8"),
    ({T: "SELECT *\nFROM S.T"}, f"{T}:2", "s.t -> s.t"),
    ({T: "FROM s.u", "assets/s/u.sql": "FROM s.t"}, f"{T}:1", "s.t -> s.u -> s.t"),
    ({"assets/s/a.b.sql": "SELECT 1"}, "assets/s/a.b.sql:1", "'.'"),
    ({"assets/s/a%.sql": "SELECT 1"}, "assets/s/a%.sql:1", "'%'"),
    ({"assets/a.sql": "SELECT 1"}, "assets/a.sql:1", "no namespace"),
    ({"assets/System/a.sql": "SELECT 1"}, "assets/System/a.sql:1", "system"),
    ({"assets/s/t__quarantine.sql": "SELECT 1"}, "assets/s/t__quarantine.sql:1", "reserved"),
    ({"assets/s/t.csv": "id\n1"}, f"{T}:1", "also builds"),
    ({"assets/s/__init__.py": ""}, "assets/s/__init__.py:1", "namespaces"),
    ({"assets/s/u.sql.txt": ""}, "assets/s/u.sql.txt:1", ".parquet"),
    ({T: sql("ownr: a")}, f"{T}:2", "Did you mean owner?"),
    ({T: sql("materialize: tabel")}, f"{T}:2", "table, incremental, history or view"),
    ({T: sql("owner: a\nowner: b")}, f"{T}:3", "line 2"),
    ({T: sql("columns:\n\tid: a")}, f"{T}:3", "tabs"),
    ({T: sql("owner: \u201ca\u201d")}, f"{T}:2", "curly"),
    ({T: sql("description: note: this")}, f"{T}:2", "colon"),
    ({T: sql("owner:\u00a0a\nretries: 1")}, f"{T}:2", "non-breaking"),
    ({T: sql("tags: a, b")}, f"{T}:2", "brackets"),
    ({T: sql("timeout: 1:30")}, f"{T}:2", "not a duration"),
    ({T: sql("timeout: 16m")}, f"{T}:2", "LAKANA_QUERY_LIMITS__TIMEOUT_SECONDS"),
    ({T: sql("retries: 6")}, f"{T}:2", "LAKANA_RUN__MAX_RETRIES"),
    ({T: sql("unique_key: id")}, f"{T}:2", "materialize: incremental"),
    ({T: sql("materialize: incremental")}, f"{T}:2", "incremental_key"),
    ({T: sql(INCREMENTAL + "\nlookback: 1h")}, f"{T}:4", "both"),
    ({T: sql("partition_by: [week(ts)]")}, f"{T}:2", "day(column)"),
    ({T: sql("dialect: spark")}, f"{T}:2", "engine: spark"),
    ({T: sql(SPARK, "INSERT INTO s.u SELECT 1")}, f"{T}:5", "read-only"),
    ({T: "/* lakana\nowner: a\nSELECT 1"}, f"{T}:1", "never ends"),
    ({T: "/* header */\n" + sql("owner: a")}, f"{T}:2", "first comment"),
    ({T: "/* header */\n/* Lakana owner: a */ SELECT 1"}, f"{T}:2", "first comment"),
    ({C: "SELECT 1"}, f"{C}:1", "its own table"),
    ({"checks/s/u/c.sql": "FROM s.u"}, "checks/s/u/c.sql:1", "neither builds nor reads"),
    ({"checks/s/c.sql": "FROM s.t"}, "checks/s/c.sql:1", "NAMESPACE/TABLE"),
    ({C: sql("on_failure: stop", "FROM s.t")}, f"{C}:2", "block, keep, warn"),
    ({C: sql("on_failure: quarantine", "FROM s.t")}, f"{C}:2", "one row at a time"),
    ({C: sql("tolerate: 101%", "FROM s.t")}, f"{C}:2", "100%"),
    ({C: "FROM s.t"} | declared("{not_null: id}"), f"{C}:1", "also defined"),
    (
        {f"checks/s/t/{n:04}.sql": "FROM s.t" for n in range(1001)},
        "checks/s/t/1000.sql:1",
        "1,000 checks",
    ),
    (declared("{not_null: id, on_failure: keep}", INCREMENTAL), f"{T}:3", "incremental"),
    (declared("{not_null: id, on_failure: keep}", "materialize: view"), f"{T}:3", "view"),
    (declared("{not_null: id, on_failure: quarantine}", "materialize: view"), f"{T}:3", "view"),
    (declared("{unique: id, on_failure: quarantine}"), f"{T}:3", "one row at a time"),
    (declared("{unique: id, not_null: id}"), f"{T}:3", "exactly one"),
    (declared("{notnull: id}"), f"{T}:3", "Did you mean not_null?"),
    (declared("{expect: 'true) OR (true'}"), f"{T}:3", "one expression"),
    (declared("{row_count: {min: 2, max: 1}}"), f"{T}:3", "above max"),
    (declared("{accepted_values: {column: id, values: [a, null]}}"), f"{T}:3", "not_null"),
    (declared("{freshness: {column: id}}"), f"{T}:3", "no within"),
    ({PY: "x = 1"}, f"{PY}:1", "@asset"),
    ({PY: "\ndef p(:"}, f"{PY}:2", "not valid Python"),
    ({PY: "\nreturn 1"}, f"{PY}:2", "not valid Python"),
    (function("owner='a', owner='b'"), f"{PY}:3", "repeated: owner"),
    (function("owner=OWNER"), f"{PY}:3", "literal"),
    (function("inputs={'a': 's.t'}"), f"{PY}:3", "no parameter 'a'"),
    (function("", "a"), f"{PY}:3", "Nothing fills"),
    (function("", "secrets"), f"{PY}:3", "Name them in secrets="),
    (function("engine='spark'"), f"{PY}:3", "duckdb"),
    (function("output='artifact'") | {T: "FROM s.p"}, f"{T}:1", "artifact"),
    (function("output='artifact', checks={'c': {'unique': 'a'}}"), f"{PY}:3", "artifact"),
    (reads("other/a.csv"), f"{T}:2", "sources"),
    (reads("landing2/a.csv"), f"{T}:2", "sources"),
    (reads("landing/../a.csv"), f"{T}:2", "sources"),
    (reads("landing/**/../a.csv"), f"{T}:2", "sources"),
    (reads("/landing/a.csv"), f"{T}:2", "sources"),
    (reads("s3://b/in*/a.csv"), f"{T}:2", "sources"),
    ({YAML: ""}, f"{YAML}:1", "repo: shop"),
    (config("checks: {on_failure: keep}"), f"{YAML}:2", "check by check"),
    (config("environments:\n  prod: {defaults: {retrys: 1}}"), f"{YAML}:3", "retries"),
    (config("environments:\n  prod:\n    jobs: {j: {select: s.t}}"), f"{YAML}:4", "not add"),
    (config("requirements: {fields: [owner]}"), f"{T}:1", "no owner"),
    (config("requirements: {column_docs: true}"), f"{T}:1", "none for id"),
    (config("properties: " + "[" * 100_000), f"{YAML}:2", "nest"),
    (config("properties: " + "[" * 40 + "]" * 40), f"{YAML}:2", "levels deep"),
    (config("properties:\n  channel: #shop"), f"{YAML}:3", "in quotes"),
    (config(LAUGHS), f"{YAML}:16", "aliases"),
    (config("mirror: glue"), f"{YAML}:2", "not a catalog"),
    (config("catalogs: {c: {token: hunter2}}"), f"{YAML}:2", "credential"),
    (config("catalogs: {c: {uri: 'postgresql://u:hunter2@db/x'}}"), f"{YAML}:2", "credential"),
    (config("catalogs: {s: {type: rest}}"), f"{T}:1", "is a catalog"),
    (config("jobs: {j: {select: [s.tt]}}"), f"{YAML}:2", "Did you mean s.t?"),
    (config("jobs: {j: {select: []}}"), f"{YAML}:2", "at least one"),
    (config("jobs: {a.b: {select: s.t}}"), f"{YAML}:2", "no dot"),
    (job("schedule: {cron: * * * * *}"), f"{YAML}:5", "Add quotes"),
    (job("schedule: {cron: @daily}"), f"{YAML}:5", "Add quotes"),
    (job("schedule: {cron: 0 0 0 * * *}"), f"{YAML}:5", "6 fields"),
    (job("schedule: {cron: 0 0 31 2 *}"), f"{YAML}:5", "never fires"),
    (job("schedule: {cron: R 0 * * *}"), f"{YAML}:5", "minute"),
    (job("schedule: {cron: '@daily', timezone: Europe/Berln}"), f"{YAML}:5", "Europe/Berlin?"),
    (job("schedule: {cron: '@daily', timezone: localtime}"), f"{YAML}:5", "zone. Use a name"),
    ({"check/s/t/a.sql": "", "check/s/t/b.sql": ""}, "check/s/t/a.sql:1", "checks/, not check/"),
    ({"Asset/s/u.sql": "", "Check/logo.png": ""}, "Asset/s/u.sql:1", "assets/, not Asset/"),
    (job("notify: {webhook: 'https://example.com/hunter2'}"), f"{YAML}:5", "name of a secret"),
]


@pytest.mark.parametrize(("files", "place", "cause"), REFUSALS, ids=[row[2] for row in REFUSALS])
def test_a_mistake_is_one_problem_with_its_place_and_cause(tmp_path, files, place, cause):
    (problem,) = map(str, compiled(tmp_path, files)[1])
    assert problem.startswith(place + ": ")
    assert cause in problem
    assert "hunter2" not in problem


def test_every_problem_is_reported_and_what_is_sound_remains(tmp_path):
    files = {T: sql("ownr: a\nretries: x", "SELEC"), "assets/s/u.sql": "FROM s.t", C: "FROM s.t"}
    manifest, problems = compiled(tmp_path, files | config("lakes: x"))
    assert [(p.path, p.line) for p in problems] == [(T, 2), (T, 3), (T, 5), (YAML, 2)]
    assert ([asset.name for asset in manifest.assets], manifest.broken) == (["s.u"], ("s.t",))


@pytest.mark.parametrize("path", ["../x.py", "/x.py", "a\\b.py", ".git/config", "assets/S/u.sql"])
def test_paths_from_a_client_are_judged_again(path):
    files = {name: text.encode() for name, text in (BASE | {path: "SELECT 1"}).items()}
    (problem,) = compile_project(ProjectFiles(files), "dev", Settings())[1]
    assert "Rename" in problem.message


def test_too_many_assets_are_refused():
    files = {YAML: b"repo: shop"} | {f"assets/s/t{n}.sql": b"SELECT 1" for n in range(2001)}
    (problem,) = compile_project(ProjectFiles(files), "dev", Settings())[1]
    assert "2,000" in problem.message


def test_litter_is_ignored(tmp_path):
    litter = (".DS_Store", "README.md", ".t.sql.swp", "t.sql~", "__pycache__/p.pyc", "._t.sql")
    manifest = sound(tmp_path, {f"assets/s/{name}": b"\xff" for name in litter})
    assert [asset.name for asset in manifest.assets] == ["s.t"]


def test_assets_come_in_order_with_inputs_spelled_as_they_are_built(tmp_path):
    files = declared("{not_null: id, on_failure: quarantine}") | {
        "assets/a/bad.sql": "FROM S.T__Quarantine",
        "assets/a/spark.sql": sql(SPARK, "WITH c AS (SELECT `id` FROM `S`.p) SELECT * FROM c;"),
        PY: "import lakana as lk\n@lk.asset(inputs={'t': 'S.T'})\ndef p(t): raise SystemExit",
    }
    manifest = sound(tmp_path, files)
    assert [(asset.name, asset.inputs) for asset in manifest.assets] == [
        ("s.t", ()),
        ("a.bad", ("s.t__quarantine",)),
        ("s.p", ("s.t",)),
        ("a.spark", ("s.p",)),
    ]
    assert msgspec.json.decode(msgspec.json.encode(manifest), type=Manifest) == manifest
    assert graph.select(manifest, ["S.P"], upstream=True) == ["s.t", "s.p"]
    assert graph.select(manifest, ["s.p"], upstream=True, downstream=True)[1:] == ["s.p", "a.spark"]
    assert graph.select(manifest, ["a.*"]) == ["a.bad", "a.spark"]
    with pytest.raises(NotFound, match=r"Did you mean a\.spark"):
        graph.select(manifest, ["a.sprak"])


def test_an_exact_name_is_not_taken_as_a_glob(tmp_path):
    manifest = sound(tmp_path, {"assets/s/[t].sql": "SELECT 1"})
    assert graph.select(manifest, ["s.[t]"]) == ["s.[t]"]


def test_an_environment_is_merged_over_the_rest(tmp_path):
    files = job("schedule: {cron: '@daily'}")
    files[YAML] += (
        "lake: ../lake\ndefaults: {owner: no, retries: 010}\nenvironments:\n"
        "  prod: {lake: 's3://b/lake', defaults: {retries: 1}, jobs: {j: {schedule: null}}}"
    )
    manifest = sound(tmp_path, files, "prod")
    assert (manifest.assets[0].owner, manifest.assets[0].retries) == ("no", 1)
    assert (manifest.jobs[0].select, manifest.jobs[0].schedule) == (("s.t",), None)
    assert "retries is '010'" in compiled(tmp_path, files)[1][0].message
    assert find_root(tmp_path / "assets" / "s") == tmp_path
    assert read_header(tmp_path, "prod").lake == "s3://b/lake"
    assert read_header(tmp_path, "dev").lake == str(tmp_path.parent / "lake")


@pytest.mark.parametrize("line", ["lake: [", "Lake: x", "lake: [x]", "repo: other", "lake:x"])
def test_a_doubtful_lake_is_never_replaced_by_the_default(tmp_path, line):
    write(tmp_path, config(line))
    with pytest.raises(ValidationError, match=r"lakana\.yaml:[23]: "):
        read_header(tmp_path, "dev")


@pytest.mark.parametrize(
    ("check", "wrong_rows"),
    [
        ("{not_null: [no, 'a \"b']}", 2),
        ("{unique: [id]}", 1),
        ("{accepted_values: {column: no, values: [no, 010, 1:30, 2024-01-01]}}", 1),
        ("{accepted_values: {column: id, values: [1, 2]}}", 2),
        ("{accepted_values: {column: id, values: [1.4, 2.0, 3]}}", 3),
        ("{accepted_values: {column: no, values: [1.4, no, 010]}}", 2),
        ("{references: {column: id, table: s.u, key: id}}", 3),
        ("{expect: 'no <> ''010'' -- why'}", 2),
        ("{row_count: {min: 5, max: 5}}", 0),
        ("{row_count: {min: 6}}", 1),
        ("{freshness: {column: at, within: 3h}}", 0),
        ("{freshness: {column: at, within: 1h}}", 1),
        ("{anomaly: count(*)}", 1),
    ],
)
def test_a_declared_check_returns_the_wrong_rows(tmp_path, check, wrong_rows):
    (compiled_check,) = sound(tmp_path, declared(check)).checks
    parsed = parse(compiled_check.query.text, max_chars=1000).tables
    assert [use.span for use in compiled_check.query.tables] == [use.span for use in parsed]
    database = duckdb.connect()
    database.execute("""
        CREATE SCHEMA s; CREATE TABLE s.u AS FROM (VALUES (1), (NULL)) v(id);
        CREATE TABLE s.t AS SELECT *, now() - INTERVAL 2 HOUR AS "at" FROM (VALUES
            (1, 'no', 1), (1, '010', NULL), (2, '1:30', 1), (3, 'false', 1), (4, NULL, 1)
        ) v(id, "no", "a ""b")""")
    assert len(database.sql(compiled_check.query.text).fetchall()) == wrong_rows
    if test := compiled_check.row_test:
        assert database.sql(f"SELECT sum({test}::INT), count({test}) FROM s.t").fetchall() == [
            (wrong_rows, 5)
        ]


EVERY_KIND = function("owner='a'") | {
    T: sql("owner: a\nchecks:\n  d: {not_null: id}", "SELECT\n1 AS id"),
    C: "FROM s.t\nWHERE false",
    "assets/s/d.csv": "id\n1\n",
    "helpers.py": "x = 1\n",
}


@pytest.mark.parametrize(
    ("edit", "sql_changed", "metadata_changed"),
    [
        (
            {path: "\ufeff" + text.replace("\n", "\r\n") for path, text in EVERY_KIND.items()},
            [],
            [],
        ),
        ({T: EVERY_KIND[T].replace("1 AS", "2 AS")}, ["s.t"], []),
        ({T: EVERY_KIND[T].replace("owner: a", "owner: a\n" + INCREMENTAL)}, ["s.t"], []),
        ({T: EVERY_KIND[T].replace("owner: a", "owner: b\nretries: 0")}, [], ["s.t"]),
        ({C: "FROM s.t"}, [], ["s.t"]),
        (function("owner='b'"), [], ["s.p"]),
        ({"helpers.py": "x = 2"}, ["s.p"], []),
        ({"assets/s/d.csv": "id\n2\n"}, ["s.d"], []),
    ],
)
def test_changes_tell_rows_from_metadata(tmp_path, edit, sql_changed, metadata_changed):
    old = sound(tmp_path, EVERY_KIND)
    changes = compare(old, sound(tmp_path, EVERY_KIND | edit))
    assert changes.sql_changed == tuple(sql_changed)
    assert changes.metadata_changed == tuple(metadata_changed)
    assert compare(None, old).added == ("s.d", "s.p", "s.t")


def git(root, *arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    subprocess.run(["git", *identity, *arguments], cwd=root, check=True, capture_output=True)


def test_a_deploy_reads_the_commit_of_a_project_in_a_subfolder(tmp_path):
    root = tmp_path / "my project"
    write(root, BASE)
    git(tmp_path, "init")
    with pytest.raises(ValidationError, match="no commits yet"):
        read_project(root)
    git(tmp_path, "add", ".")
    git(tmp_path, "commit", "-m", "First")
    write(root, {"notes.txt": "", "../other.sql": ""})
    clean = read_project(root)
    assert (clean.warnings, clean.working_tree, len(clean.commit_sha)) == ((), False, 40)
    assert clean.digest() == read_project(root, working_tree=True).digest()
    write(root, {T: "SELECT 2", "assets/s/größe b.sql": "SELECT 3"})
    assert read_project(root).files == clean.files
    assert f"2 files ({T}, assets/s/größe b.sql)" in read_project(root).warnings[0]
    (root / "assets/s/link.sql").symlink_to("t.sql")
    write(root, {"Checks/c.sql": ""})
    git(tmp_path, "add", ".")
    git(tmp_path, "commit", "-m", "Second")
    assert [p.path for p in read_project(root).problems] == ["Checks/c.sql", "assets/s/link.sql"]
    assert read_project(root, ref="HEAD~1") == clean
    with pytest.raises(NotFound, match="no commit '--help'"):
        read_project(root, ref="--help")


@pytest.mark.parametrize("working_tree", [True, False])
def test_other_files_travel_only_with_a_python_asset_and_never_data_or_secrets(
    tmp_path, working_tree
):
    others = (
        ".env",
        "landing/a.csv",
        "lake/log",
        "env/pyvenv.cfg",
        "env/x.py",
        "out/a",
        "lib/a.py",
    )
    write(tmp_path, BASE | dict.fromkeys(others, "") | {".gitignore": "out/"})
    write(tmp_path, config("lake: ./lake\nenvironments: {prod: {sources: [landing]}}"))
    (tmp_path / "link").symlink_to("lib")
    git(tmp_path, "init")

    def committed():
        git(tmp_path, "add", ".")
        git(tmp_path, "commit", "-m", "Next")
        found = read_project(tmp_path, working_tree=working_tree)
        return set(found.files), [problem.path for problem in found.problems]

    assert committed() == ({YAML, T}, [])
    write(tmp_path, function())
    assert committed() == ({YAML, T, PY, "lib/a.py", ".gitignore"}, ["link"])


@pytest.mark.parametrize(
    ("folder", "name"), [("Café 2.0", "Cafe-2-0"), ("null", "null"), ("数", "project")]
)
def test_a_new_project_compiles_and_is_never_overwritten(tmp_path, folder, name):
    root = tmp_path / folder
    write(root, {".gitignore": "mine"})
    scaffold.init(root, repository=None, sample=True)
    assert (root / ".gitignore").read_text() == "mine\n.lakana/\n"
    manifest, problems = compile_project(read_project(root), "dev", Settings())
    assert (manifest.repository, len(manifest.assets), len(manifest.checks)) == (name, 2, 1)
    assert not problems
    with pytest.raises(Conflict):
        scaffold.init(root, repository="other", sample=False)


RICH = {
    YAML: """repo: shop
sources: [landing/]
defaults: &d {owner: a, retries: 2, retry_delay: 1h30m, timeout: 90s}
requirements: {fields: [owner], column_docs: false}
catalogs: {glue: {type: glue, secret: aws}}
mirror: glue
jobs:
  j:
    select: ["s.[pt]*"]
    schedule: {cron: "*/5 1-3 1,2 jan fri-sun", timezone: Europe/Berlin}
    notify: {webhook: alerts, format: slack}
environments:
  dev: {defaults: {<<: *d}, jobs: {j: {schedule: null}}}
""",
    T: sql("""materialize: incremental
incremental_key: id
unique_key: [id]
lookback: 2d
partition_by: [id, day(ts)]
columns: {id: The key}
checks:
  a: {accepted_values: {column: id, values: [1, b]}, tolerate: 1%}
  b: {references: {column: id, table: s.p, key: id}, on_failure: quarantine}
  c: {expect: "id > 0"}
  d: {row_count: {min: 1}}
  e: {freshness: {column: ts, within: 24h}}"""),
    "assets/s/u.sql": sql(SPARK, "WITH c AS (SELECT a FROM s.t) SELECT `a` FROM c JOIN s.p"),
} | function("inputs={'t': 's.t'}, secrets=['k'], retries=1, tags=('a',)", "t")
NOISE = [*"[]{}:,*&!#'\"-?|>%@/.\\\n\t 0\0\x85\u2028é²", "", "null", "[]", "{}", "''", "9" * 5000]


def test_damaged_settings_give_problems_and_never_a_traceback(tmp_path):
    sound(tmp_path, RICH)
    generator, refused = random.Random(1), 0
    for _ in range(600):
        path = generator.choice(list(RICH))
        at = generator.randrange(len(RICH[path]))
        text = RICH[path][:at] + generator.choice(NOISE) + RICH[path][at + generator.randrange(6) :]
        files = {YAML: b"repo: shop", path: text.encode()}
        problems = compile_project(ProjectFiles(files), "dev", Settings())[1]
        assert all(problem.line >= 1 for problem in problems)
        refused += bool(problems)
    assert refused > 300
