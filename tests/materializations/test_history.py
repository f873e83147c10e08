"""`materialize: history`: every version of each key."""

from datetime import date

import pyarrow as pa

from tests.support.outside import outside_rows
from tests.support.python_assets import python, succeeded

HISTORY = {"materialize": "history", "unique_key": "id"}
PLAIN, DATED = "SELECT id, plan, note FROM raw.t", "FROM raw.t"
COLUMNS = pa.schema({"id": pa.int64(), "plan": pa.string(), "note": pa.string(), "ts": pa.date32()})


def load(client, *rows):
    """Each row's time is a day of January 2026."""
    rows = [(*row[:3], row[3] and date(2026, 1, row[3])) for row in rows]
    records = [dict(zip(COLUMNS.names, row, strict=True)) for row in rows]
    client.tables.replace(None, "raw.t", pa.Table.from_pylist(records, COLUMNS))


def on(day):
    return "--as-of", f"2026-01-{day:02}"


def versions(project, table):
    sql = f"""SELECT concat(id, ' ', plan, note, ' ', day(valid_from), '-', day(valid_to))
        FROM {table} ORDER BY id, valid_from, valid_to"""
    return ", ".join(text.strip() for (text,) in project.rows(sql))


DAYS = {
    10: [(1, "a", "x", 1), (2, "a", "x", 1), (None, "a", "x", 1)],
    11: [(1, "b", "x", 2), (None, "a", "y", 3)],
    12: [(1, "c", "x", 2), (2, "a", "x", 1), (None, "a", "y", 3)],
}
KINDS = {
    "by_clock": (
        *(PLAIN, {}),
        "1 ax 10-11, 1 bx 11-12, 1 cx 12-, 2 ax 10-11, 2 ax 12-, ax 10-11, ay 11-",
    ),
    "tracking": (
        *(PLAIN, {"track": "plan", "on_missing": "keep"}),
        "1 ax 10-11, 1 bx 11-12, 1 cx 12-, 2 ax 10-, ay 10-",
    ),
    "by_column": (
        *(DATED, {"updated_at": "ts"}),
        "1 ax 1-2, 1 bx 2-, 2 ax 1-11, 2 ax 12-, ax 1-3, ay 3-",
    ),
    "by_column_tracking": (
        *(DATED, {"updated_at": "ts", "track": "plan", "partition_by": "month(valid_from)"}),
        "1 ax 1-2, 1 bx 2-, 2 ax 1-11, 2 ax 12-, ay 1-",
    ),
}


def holds(project, client, kinds):
    for name, (sql, settings, _) in kinds.items():
        project.asset(f"s.{name}", sql, **HISTORY, **settings)
    for day, rows in DAYS.items():
        load(client, *rows)
        succeeded(project.build(*on(day)))
    assert {name: versions(project, f"s.{name}") for name in kinds} == {
        name: expected for name, (_, _, expected) in kinds.items()
    }


def test_each_change_ends_a_version_and_opens_the_next(project, client):
    holds(project, client, KINDS)
    before = project.rows("SELECT snapshot_id FROM system.tables ORDER BY table_name")
    run = succeeded(project.run(*on(13), "--full-refresh"))
    assert {(task.rows_written, *task.warnings) for task in run.tasks} == {(0,)}
    assert project.rows("SELECT snapshot_id FROM system.tables ORDER BY table_name") == before
    location = client.tables.get(None, "s.by_clock").metadata_location
    assert set(outside_rows(location)) == set(project.rows("FROM s.by_clock"))


def test_a_python_history_on_s3_ends_its_versions_when_it_yields_nothing(s3_lake, project, client):
    body = "yield from rows.drop_columns('ts').to_batches()"
    python(project, "s.t", body, "rows", inputs={"rows": "raw.t"}, **HISTORY)
    for day, rows in ((10, [(1, "a", "x", 1)]), (11, [])):
        load(client, *rows)
        succeeded(project.build(*on(day)))
    assert versions(project, "s.t") == "1 ax 10-11"


def test_only_deleting_the_table_discards_a_history(project, client):
    load(client, (1, "a", "x", 1))
    project.asset("s.t", PLAIN).build()
    assert "--full-refresh" in project.asset("s.t", PLAIN, **HISTORY).build().tasks[0].error_message
    succeeded(project.run(*on(10), "--full-refresh"))
    for kind in ({"materialize": "table"}, {"materialize": "view"}, {"unique_key": "id"}):
        settings = {"materialize": "incremental"} | kind
        run = project.asset("s.t", PLAIN, **settings).build("--full-refresh")
        assert "lakana table delete s.t" in run.task("s.t").error_message
    assert versions(project, "s.t") == "1 ax 10-"
    client.tables.delete(None, "s.t")
    succeeded(project.run())


def test_a_new_column_is_null_in_old_versions_and_a_renamed_one_makes_none(project, client):
    load(client, (1, "a", "x", 1))
    project.asset("s.t", "SELECT id, plan AS tier FROM raw.t", **HISTORY).build(*on(10))
    settings = {**HISTORY, "renamed": {"tier": "plan"}}
    task = project.asset("s.t", "SELECT id, plan FROM raw.t", **settings).build(*on(11)).tasks[0]
    assert (task.rows_written, task.warnings) == (0, [])
    project.asset("s.t", PLAIN, **settings).build(*on(12))
    assert versions(project, "s.t") == "1 a 10-12, 1 ax 12-"


def test_a_history_that_gains_updated_at_takes_changes_dated_before_its_versions(project, client):
    load(client, (1, "a", "x", 1), (2, "a", "x", 1), (3, "a", "x", 1))
    project.asset("s.without", PLAIN, **HISTORY).asset("s.with", DATED, **HISTORY).build(*on(10))
    load(client, (1, "b", "x", 5), (2, "a", "x", 1), (3, "b", "x", 11))
    for name in ("s.without", "s.with"):
        project.asset(name, DATED, **HISTORY, updated_at="ts")
    succeeded(project.build(*on(12)))
    load(client, (1, "b", "x", 5), (2, "b", "x", 2), (3, "c", "x", 11))
    succeeded(project.run(*on(13)))
    expected = "1 ax 10-12, 1 bx 12-, 2 ax 10-13, 2 bx 13-, 3 ax 10-11, 3 bx 11-"
    assert (versions(project, "s.without"), versions(project, "s.with")) == (expected, expected)


def test_replacing_a_history_by_hand_says_how_to_get_it_back(project, client, cli):
    load(client, (1, "a", "x", 1))
    project.asset("s.t", PLAIN, **HISTORY).build(*on(10))
    rows = client.sql("FROM s.t").slice(0, 0)
    assert "history" not in str(client.tables.append(None, "s.t", rows).warnings)
    warning = client.tables.replace(None, "s.t", rows).warnings[-1]
    cli(*warning.split("`")[1].split()[1:]).expect(0)
    assert versions(project, "s.t") == "1 ax 10-"


def test_declared_checks_see_the_current_versions_and_check_files_all(project, client, cli):
    checks = {
        "one_each": {"unique": "id"},
        "few": {"row_count": {"max": 2}},
        "has_note": {"not_null": "note", "on_failure": "warn"},
        "known": {"expect": "plan <> 'bad'", "on_failure": "quarantine"},
    }
    project.asset("s.t", PLAIN, **HISTORY, checks=checks)
    project.check("s.t/past", "FROM s.t WHERE valid_to IS NOT NULL", on_failure="warn")
    load(client, (1, "a", None, 1), (2, "a", "x", 1))
    project.build(*on(10))
    load(client, (1, "b", None, 1), (2, "bad", "x", 1))
    run = succeeded(project.run(*on(11)))
    found = {check.check: check.failing_rows for check in run.task("s.t").checks}
    assert found == {"one_each": 0, "few": 0, "has_note": 1, "known": 1, "past": 1}
    assert [row.plan for row in cli.json("check", "rows", run.id, "has_note")] == ["b"]
    assert versions(project, "s.t") == "1 a 10-11, 1 b 11-, 2 ax 10-"


def test_rows_that_would_spoil_the_past_fail_the_task(project, client):
    causes = {
        "twice": ("FROM raw.t", {}, "1 key repeated"),
        "undated": ("FROM raw.t WHERE plan = 'c'", {"updated_at": "ts"}, "'ts' is the updated_at"),
        "earlier": ("FROM raw.t WHERE plan <> 'c'", {}, "--as-of"),
    }
    for name, (sql, settings, _) in causes.items():
        project.asset(f"s.{name}", sql, **HISTORY, **settings)
    load(client, (1, "a", "x", 1), (2, "a", "y", 1))
    succeeded(project.asset("s.key", PLAIN + " WHERE id > 0", **HISTORY).build(*on(10)))
    project.asset("s.key", PLAIN + " LIMIT 1", materialize="history", unique_key="plan")
    load(client, (1, "b", "x", 1), (1, "c", "x", None))
    run = project.build(*on(9))
    assert "rows that the table has" in run.task("s.key").error_message
    for name, (_, _, cause) in causes.items():
        assert cause in run.task(f"s.{name}").error_message
    project.asset("s.own", "SELECT 1 AS id, now() AS Valid_From", **HISTORY)
    assert "adds the column 'Valid_From' itself" in project.error("deploy").message
