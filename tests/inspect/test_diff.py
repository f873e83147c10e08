"""`table diff`, against a snapshot and against another environment."""

from collections import Counter

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lakana.errors import ValidationError


def counts(diff):
    return diff.rows_added, diff.rows_removed, diff.rows_changed


@pytest.fixture
def changed(client):
    """Writes s.t twice, and gives the first snapshot."""

    def write(before, after):
        first = client.tables.write_query(None, "s.t", before, mode="replace")
        client.tables.write_query(None, "s.t", after, mode="replace")
        return first.snapshot_id

    return write


def rows(values):
    return f"FROM (VALUES {values}) v(id, x)"


@pytest.mark.parametrize(
    ("before", "after", "key", "expected"),
    [
        ("(1, 'a'), (1, 'a'), (2, 'b')", "(1, 'a'), (2, 'b'), (2, 'b'), (2, 'b')", [], (2, 1, 0)),
        ("(NULL, 'a'), (1, NULL)", "(NULL, 'b'), (1, NULL), (2, NULL)", ["ID"], (1, 0, 1)),
        ("(1, 'a'), (2, 'a')", "(1, 'a'), (2, 'b')", ["id", "x"], (1, 1, 0)),
        ("(1, ''), (2, 'a')", "(1, NULL), (2, 'A')", ["id"], (0, 0, 2)),
        ("(1, 'nan'::DOUBLE)", "(1, 'nan'::DOUBLE)", ["id"], (0, 0, 0)),
        ("(1, [{'k': 1}]), (2, [])", "(1, [{'k': 1}]), (2, NULL)", ["id"], (0, 0, 1)),
        ("(1, MAP {'a': 1})", "(1, MAP {'a': 2})", [], (1, 1, 0)),
        ("(1, 1.50), (2, 100.0)", "(1.0, 1.5::DOUBLE), (2.0, 100)", ["id"], (0, 0, 0)),
        ("(1, 9007199254740993)", "(1, 9007199254740992::DOUBLE)", ["id"], (0, 0, 1)),
        ("(1, 7), (2, 8)", "(1, '7'), (2, 'eight')", ["id"], (0, 0, 1)),
        ("(1, DATE '2024-01-01')", "(1, TIMESTAMP '2024-01-01')", [], (0, 0, 0)),
    ],
)
def test_rows_are_counted(client, changed, before, after, key, expected):
    snapshot = changed(rows(before), rows(after))
    assert counts(client.tables.diff(None, "s.t", snapshot_id=snapshot, key=key)) == expected


_VALUE = st.none() | st.integers(0, 3)
_ROWS = st.lists(st.tuples(_VALUE, _VALUE), max_size=8)


@settings(max_examples=10)
@given(_ROWS, _ROWS)
def test_with_no_key_the_counts_are_those_of_two_bags(client, before, after):
    def write(pairs):
        columns = {n: pa.array([p[at] for p in pairs], pa.int64()) for at, n in enumerate("ab")}
        return client.tables.replace(None, "s.t", pa.table(columns)).snapshot_id

    snapshot, _ = write(before), write(after)
    old, new = Counter(before), Counter(after)
    diff = client.tables.diff(None, "s.t", snapshot_id=snapshot)
    assert counts(diff) == ((new - old).total(), (old - new).total(), 0)


def test_the_schema_the_columns_and_samples_are_shown(cli, changed):
    snapshot = changed(
        "FROM (VALUES (1, 'a', 1, 0), (2, 'b', 2, 0)) v(id, \"net \"\"amt\", change, gone)",
        "FROM (VALUES (1, 'z\x1b', 1::BIGINT, 0), (3, 'c', 3, 0)) "
        'v(id, "net ""amt", Change, c0)',
    )
    command = ("table", "diff", "s.t", "--snapshot", snapshot, "--key", "id")
    diff = cli.json(*command)
    assert [tuple(change.values()) for change in diff.schema_changes] == [
        ("Change", "changed", "INTEGER", "BIGINT"),
        ("gone", "removed", "INTEGER", None),
        ("c0", "added", None, "INTEGER"),
    ]
    assert diff.changed_columns == [{"column": 'net "amt', "rows": 1}]
    assert [(s.change, s.before and s.before.id, s.after and s.after.id) for s in diff.samples] == [
        ("added", None, "3"),
        ("removed", "2", None),
        ("changed", "1", "1"),
    ]
    text = cli(*command).expect(0).stdout
    assert "2 rows, from 2: 1 added, 1 removed, 1 changed, by id." in text
    assert 'id=1: net "amt a -> z\\x1b' in text


def test_tables_with_no_column_in_common_share_no_row(client, changed):
    snapshot = changed("SELECT 1 AS a", "SELECT 1 AS b FROM range(2)")
    assert counts(client.tables.diff(None, "s.t", snapshot_id=snapshot)) == (2, 1, 0)


@pytest.mark.parametrize(("key", "said"), [("id", "1 repeated value"), ("idd", "Did you mean id?")])
def test_a_key_that_cannot_match_rows_is_refused(cli, changed, key, said):
    snapshot = changed(rows("(1, 1), (1, 2)"), rows("(1, 1)"))
    assert said in cli.error("table", "diff", "s.t", "--snapshot", snapshot, "--key", key).message


def test_exactly_one_other_side_is_needed(cli, client, changed):
    snapshot = changed("SELECT 1 AS a", "SELECT 2 AS a")
    cli("table", "diff", "s.t").expect(2)
    with pytest.raises(ValidationError, match="either"):
        client.tables.diff(None, "s.t", against="dev", snapshot_id=snapshot)


def test_the_unique_key_is_the_default_and_a_blocked_snapshot_is_refused(project, cli):
    def build(values):
        checks = {"positive": {"expect": "x > 0"}}
        merged = {"materialize": "incremental", "unique_key": ["id"], "checks": checks}
        project.asset("s.t", rows(values), **merged).build()
        return (
            "table",
            "diff",
            "s.t",
            "--snapshot",
            cli.json("table", "history", "s.t")[0].snapshot_id,
        )

    first, _, blocked = build("(1, 1)"), build("(1, 2)"), build("(1, -1)")
    assert (cli.json(*first).key, counts(cli.json(*first))) == (["id"], (0, 0, 1))
    assert "never published" in cli.error(*blocked).message

    cli.json("sql", rows("(1, 3)"), "--into", "s.t", "--mode", "append")
    diff = cli.json(*first)
    assert (diff.key, counts(diff)) == ([], (2, 1, 0))
    assert "unique_key is not used" in diff.notes[0]


@pytest.fixture
def two_environments(cli, chosen_lake):
    def write(environment, values):
        cli.json("--env", environment, "sql", rows(values), "--into", "s.t", "--mode", "create")
        cli.json("--env", environment, "sql", "FROM s.t", "--into", "s.v", "--mode", "view")

    write("dev", "(1, 'open'), (2, 'guess')")
    cli.json("env", "create", "prod")
    write("prod", "(1, 'secret'), (2, 'guess'), (3, 'secret')")


def test_tables_and_views_are_compared_across_environments(any_lake, two_environments, cli):
    for name in ("s.t", "s.v"):
        diff = cli.json("table", "diff", name, "--against", "prod", "--key", "id")
        assert counts(diff) == (0, 1, 1)
    reads = "SELECT sum(read_count) AS n FROM system.table_reads WHERE table_name = 's.v'"
    assert [cli.json("--env", env, "sql", reads)[0].n for env in ("dev", "prod")] == [1, 1]


def test_grants_and_policies_hold_on_each_side(two_environments, cli, monkeypatch):
    cli.json("principal", "create", "reader", "--type", "user")
    token, who = cli.json("token", "issue", "reader", "test").token, ("--principal", "reader")

    def as_reader(*command):
        with monkeypatch.context() as patch:
            patch.setenv("LAKANA_TOKEN", token)
            return cli("--output", "json", *command)

    cli.json("grant", "create", *who, "--role", "ANALYST", "--env", "dev")
    cli.json("grant", "create", *who, "--role", "VIEWER", "--env", "prod")
    refused = as_reader("table", "diff", "s.t", "--against", "prod")
    assert refused.json().error.type == "PermissionDenied"

    cli.json("grant", "create", *who, "--role", "ANALYST", "--env", "prod")
    cli.json("--env", "prod", "row-filter", "create", "s.t", "--expression", "id < 3", *who)
    cli.json("--env", "prod", "column-mask", "create", "s.t", "x", "--expression", "'*'", *who)
    for here, there, name in (("dev", "prod", "s.t"), ("prod", "dev", "s.v")):
        shown = as_reader("--env", here, "table", "diff", name, "--against", there, "--key", "id")
        assert counts(shown.json()) == (0, 0, 2)  # even a right guess shows as changed
        assert "secret" not in shown.stdout and "mask" in shown.json().notes[0]


def test_a_diff_and_lineage_come_through_a_server_alike(any_client):
    tables = any_client.tables
    first = tables.write_query(None, "s.t", rows("(1, 'a')"), mode="replace").snapshot_id
    tables.write_query(None, "s.t", rows("(1, NULL::TEXT)"), mode="replace")
    tables.write_query(None, "s.v", "SELECT x FROM s.t", mode="view")
    diff = tables.diff(None, "s.t", snapshot_id=first, key="id")
    assert (counts(diff), diff.samples[0].after) == ((0, 0, 1), {"id": "1", "x": None})
    assert tables.lineage(None, "s.v", column="x").edges[0].source == "s.t"
