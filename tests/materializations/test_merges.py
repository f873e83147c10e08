"""Merges that choose the latest row, delete, or replace groups of rows."""

import threading

import pyarrow as pa

import lakana
from tests.support.outside import outside_rows
from tests.support.python_assets import logged, python, succeeded

COLUMNS = pa.schema({"id": pa.int64(), "ts": pa.int64(), "v": pa.string()})


def table(*rows):
    return pa.Table.from_pylist([dict(zip(COLUMNS.names, r, strict=True)) for r in rows], COLUMNS)


LATEST = {"unique_key": "id", "latest_by": "ts"}
DELETING = {**LATEST, "delete_when": "v = 'D'"}
NOT_BAD = {"good": {"expect": "v NOT IN ('bad', 'D')", "on_failure": "quarantine"}}
STORED = [(1, 11, "a"), (2, 11, "b"), (None, 11, "n")]
# Each has the settings, the second batch, and then the rows of the keys that differ from `STORED`
# with the rows written and deleted, or else a part of the failure.
CASES = {
    "older_row": (LATEST, [(1, 10, "old")], {}, 0, 0),
    "as_old": (LATEST, [(1, 11, "fix")], {1: [(11, "fix")]}, 1, 0),
    "greatest": (LATEST, [(None, 13, "x"), (None, 12, "y")], {None: [(13, "x")]}, 1, 0),
    "same_twice": (LATEST, [(3, 1, "p"), (3, 1, "q"), *[(3, 2, "c")] * 2], {3: [(2, "c")]}, 1, 0),
    "tie": (LATEST, [(3, 1, "p"), (3, 1, "q")], "the same greatest 'ts'"),
    "no_time": (LATEST, [(3, None, "p"), (3, 1, "q")], "'ts' is the latest_by"),
    "deleted": (DELETING, [(1, 12, "x"), (1, 13, "D"), (9, 1, "D")], {1: []}, 0, 1),
    "all_deleted": (DELETING, [(k, 12, "D") for k in (1, 2, None)], {1: [], 2: [], None: []}, 0, 3),
    "late_deletion": (DELETING, [(1, 10, "D")], {}, 0, 0),
    "back_again": (DELETING, [(1, 12, "D"), (1, 13, None)], {1: [(13, None)]}, 1, 0),
    "deletion_unchecked": ({**DELETING, "checks": NOT_BAD}, [(1, 12, "D")], {1: []}, 0, 1),
    "missing": (
        {"unique_key": "id", "delete_missing": True},
        [(None, 11, "n"), (3, 1, "c")],
        *({1: [], 2: [], 3: [(1, "c")]}, 1, 2),
    ),
    "quarantined_is_not_missing": (
        {"unique_key": "id", "delete_missing": True, "checks": NOT_BAD},
        [(1, 12, "bad"), (2, 11, "b")],
        *({None: []}, 0, 1),
    ),
    "groups": (
        {"replace_by": "id"},
        [(1, 11, "a"), (1, 11, "a"), (2, 11, "b"), (None, 1, "x")],
        *({1: [(11, "a")] * 2, None: [(1, "x")]}, 3, 2),
    ),
    "whole_groups_past_the_mark": (
        {"replace_by": "id", "incremental_key": "ts"},
        [(1, 5, "x"), (1, 12, "y"), (2, 5, "old")],
        *({1: [(5, "x"), (12, "y")]}, 2, 1),
    ),
    "groups_by_the_mark": (
        {"replace_by": "ts", "incremental_key": "ts", "lookback": 1},
        [(1, 9, "old"), (2, 10, "x"), (2, 11, "y")],
        *({1: [], None: [], 2: [(10, "x"), (11, "y")]}, 2, 3),
    ),
}


def holds(project, client, cases, write):
    """Builds every case in one project, twice. `write` makes its asset."""
    for rows in (lambda case: STORED, lambda case: case[1]):
        parts = (
            table(*rows(case)).append_column("of", pa.repeat(name, len(rows(case))))
            for name, case in cases.items()
        )
        client.tables.replace(None, "raw.t", pa.concat_tables(parts))
        for name, (settings, *_) in cases.items():
            write(name, {"materialize": "incremental", **settings})
        run = project.build()
    for name, (_, _, changed, *counts) in cases.items():
        task = run.task(f"s.{name}")
        if isinstance(changed, str):
            assert changed in task.error_message
            changed = {}
        else:
            assert [name, task.error_message, task.rows_written, task.rows_deleted] == [
                *(name, None, *counts)
            ]
        expected = [row for row in STORED if row[0] not in changed]
        expected += [(key, *row) for key, rows in changed.items() for row in rows]
        found = outside_rows(client.tables.get(None, task.asset).metadata_location)
        assert (name, sorted(found, key=repr)) == (name, sorted(expected, key=repr))


def in_sql(project):
    sql = """SELECT id, ts, v FROM raw.t WHERE "of" = '{}'"""
    return lambda name, settings: project.asset(f"s.{name}", sql.format(name), **settings)


def test_a_batch_changes_the_table_as_its_keys_say(project, client):
    holds(project, client, CASES, in_sql(project))
    deleted = "SELECT max(rows_deleted) FROM system.tasks WHERE asset = 's.missing'"
    assert project.rows(deleted) == [(2,)]
    again = [task for task in project.run().tasks if task.status == "succeeded"]
    assert {(task.rows_written, task.rows_deleted) for task in again} == {(0, 0)}


def test_a_python_asset_merges_likewise(project, client):
    def write(name, settings):
        body, inputs = "return rows.drop_columns('of')", {"rows": "raw.t"}
        python(project, f"s.{name}", body, "rows", inputs=inputs, **settings)

    holds(project, client, {"deleted": CASES["deleted"]}, write)


def test_a_key_that_was_doubled_by_hand_is_single_after_its_next_merge(project, client):
    client.tables.replace(None, "raw.t", table((1, 1, "a")))
    project.asset("s.t", "FROM raw.t", materialize="incremental", unique_key="id").build()
    client.tables.append(None, "s.t", table((1, 0, "twin")))
    succeeded(project.run())
    assert project.rows("FROM s.t") == [(1, 1, "a")]


def test_a_merge_ends_beside_steady_appends_and_loses_none_of_them(project, client):
    """Each build of the asset waits for an append, so it is always outrun."""
    body = f"""
        os.close(os.open({str(project.path.parent / "turn")!r}, os.O_CREAT))
        while os.path.exists({str(project.path.parent / "turn")!r}):
            time.sleep(0.01)
        return pa.table({{"id": [0], "ts": [1], "v": ["merged"]}})
    """
    checks = {"has_id": {"not_null": "id"}}
    python(project, "s.t", body, materialize="incremental", unique_key="id", checks=checks)
    client.tables.replace(None, "s.t", table((0, 0, "old")))
    appended, ended, turn = [], threading.Event(), project.path.parent / "turn"

    def append():
        while not ended.wait(0.01):
            if turn.exists():
                appended.append((len(appended) + 1, 0, "by hand"))
                lakana.Client().tables.append(None, "s.t", table(appended[-1]))
                turn.unlink()

    (thread := threading.Thread(target=append)).start()
    try:
        run = succeeded(project.build())
    finally:
        ended.set()
        thread.join()
    assert any("Starting again" in line for line in logged(run))
    assert project.rows("FROM s.t ORDER BY id") == [(0, 1, "merged"), *appended]
    assert project.rows("SELECT health FROM system.table_health") == [("unchecked",)]


REFUSED = [
    ({"incremental_key": "ts", "latest_by": "ts"}, "latest_by", "needs unique_key"),
    ({"delete_when": "ts > 1"}, "delete_when", "needs unique_key"),
    ({"unique_key": "id", "latest_by": "tss"}, "latest_by", "Did you mean ts?"),
    ({"unique_key": "id", "delete_when": "gone"}, "delete_when", '"gone"'),
    ({"unique_key": "id", "delete_when": "ts"}, "delete_when", "not true or false"),
    ({"unique_key": "id", "delete_when": "max(ts) > 1"}, "delete_when", "does not fit"),
    ({"unique_key": "id", "delete_when": "true) OR (true"}, "delete_when", "one expression"),
    ({"unique_key": "id", "delete_when": "id IN (FROM s.t0)"}, "delete_when", "subquery"),
    ({**LATEST, "incremental_key": "ts", "delete_missing": True}, "delete_missing", "Remove one"),
    ({"unique_key": "id", "replace_by": "ts"}, "replace_by", "Remove one"),
    ({"replace_by": "day"}, "replace_by", "not a column"),
    ({"unique_key": "id", "on_change": "ignore"}, "on_change", "warn, refuse, rebuild or keep"),
    ({"unique_key": "id", "renamed": "ts"}, "renamed", "{amt: amount}"),
    ({"materialize": "table", "on_change": "keep"}, "on_change", "incremental or history"),
    ({"materialize": "history"}, "materialize", "Add unique_key"),
    *(
        ({"materialize": "history", "unique_key": "id", key: value}, key, cause)
        for key, value, cause in [
            ("updated_at", "ts", "Cast it to DATE"),
            ("track", "nope", "not a column"),
            ("on_missing", "delete", "close or keep"),
            ("on_change", "rebuild", "cannot be rebuilt"),
            ("incremental_key", "ts", "only for materialize: incremental"),
        ]
    ),
]


def test_settings_that_cannot_work_are_refused_at_deploy_with_their_line(project):
    for number, (settings, _, _) in enumerate(REFUSED):
        front = {"materialize": "incremental"} | settings
        project.asset(f"s.t{number}", "SELECT 1 AS id, 2 AS ts", **front)
    lines = project.error("deploy").message.splitlines()
    for number, (settings, key, cause) in enumerate(REFUSED):
        line = 2 + list({"materialize": None} | settings).index(key)
        said = [each for each in lines if f"s/t{number}.sql:" in each]
        assert any(f".sql:{line}:" in each and cause in each for each in said), (settings, said)
