"""How results look to people: within 80 columns, with nothing lost and nothing obeyed."""

from datetime import UTC, datetime, timedelta

import msgspec
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lakana.cli import layout, summary, terminal, tree
from lakana.cli.invocation import Invocation
from lakana.cli.rows import Destination
from lakana.results.runs import CheckResult, Outcome, Run, RunStatus, Task, TaskStatus, Trigger

NOON = datetime(2026, 1, 5, 12, tzinfo=UTC)
LONG_COMMAND = "lakana check rows 0123456789abcdef 'silver.station temperatures/no_missing_station'"


def record(kind, **values):
    required = [field.name for field in msgspec.structs.fields(kind) if field.required]
    return kind(**dict.fromkeys(required) | values)


def task(asset, status=TaskStatus.SUCCEEDED, **values):
    usual = {"attempt": 1, "max_attempts": 3, "started_at": NOON}
    usual["finished_at"] = NOON + timedelta(seconds=1.5)
    return record(Task, asset=asset, status=status, **usual | values)


def check(name, outcome, rows=0, on_failure="block"):
    values = {"outcome": outcome, "failing_rows": rows, "on_failure": on_failure}
    return record(CheckResult, name=f"silver.averages/{name}", check=name, **values)


def run(status, *tasks):
    values = {"id": "0123456789abcdef", "environment": "dev", "trigger": Trigger.MANUAL}
    times = {"started_at": NOON, "finished_at": NOON + timedelta(seconds=3)}
    return record(Run, status=status, tasks=tasks, **values | times)


def show_rows(table):
    Destination(Invocation(tree.root()), None, None, False, None).send(
        lambda most: table.slice(0, most).to_reader()
    )


def test_the_summary_gives_tasks_then_checks_then_failures_then_the_verdict(capsys):
    checks = (
        check("has_rows", Outcome.PASSED),
        check("no_missing_station", Outcome.FAILED, 1),
        check("plausible_range", Outcome.WARNED, 12, "warn"),
    )
    failed = run(
        RunStatus.FAILED,
        task("bronze.readings", rows_written=6000),
        task("silver.averages", TaskStatus.FAILED, checks=checks, error_message="It found 1 row."),
        task("gold.report", TaskStatus.UPSTREAM_FAILED, attempt=0, started_at=None),
    )
    summary.show(Invocation(tree.root()), failed)
    assert capsys.readouterr().out.splitlines() == [
        "task             status           attempt  duration   rows",
        "bronze.readings  succeeded            1/3      1.5s  6,000",
        "silver.averages  failed               1/3      1.5s",
        "gold.report      upstream_failed",
        "",
        "silver.averages: 1 of 3 checks passed, and 1 warned",
        "  passed  has_rows",
        "  failed  no_missing_station    1 row  (block)",
        "  warned  plausible_range     12 rows  (warn)",
        "",
        "silver.averages failed",
        "  It found 1 row.",
        "",
        "Run 0123456789abcdef failed in dev after 3s.",
        "Tasks: 1 succeeded, 1 failed, 1 upstream_failed.",
        "To see a warning's rows:",
        "`lakana check rows 0123456789abcdef silver.averages/plausible_range`",
    ]


def test_a_large_run_names_only_the_checks_that_did_not_pass(capsys):
    fine = [task(f"s.t{n}", checks=(check("quiet", Outcome.PASSED),)) for n in range(30)]
    loud = task("s.loud", checks=(check("noisy", Outcome.WARNED, 2, "warn"),))
    summary.show(Invocation(tree.root()), run(RunStatus.SUCCEEDED, *fine, loud))
    shown = capsys.readouterr().out
    assert shown.count("1 of 1 check passed") == 30
    assert "s.loud: 0 of 1 check passed, and 1 warned" in shown
    assert "warned  noisy" in shown
    assert "quiet" not in shown


@pytest.mark.parametrize(
    "sentence", ["To see the rows, run `{}` and look.", "See the rows: {}", "Rows:\n  {}\nGo on."]
)
def test_a_command_in_a_message_stays_on_one_line(sentence):
    assert any(LONG_COMMAND in line for line in terminal.wrap(sentence.format(LONG_COMMAND), 80))


@given(st.lists(st.text("ab`.界é", min_size=1, max_size=12), max_size=40).map(" ".join))
def test_wrapping_loses_no_word_and_only_a_command_overflows(text):
    lines = terminal.wrap(text, 30)
    assert " ".join(lines).split() == text.split()
    assert all(terminal.width(line) <= 30 or "`" in line for line in lines)


def test_a_list_fits_80_columns_and_keeps_long_names_whole(capsys):
    name = "warehouse.sales." + "very_long_" * 5 + "name"
    note = "a note that is far too long to stand beside the row that it is about"
    rows = [(name, TaskStatus.UPSTREAM_FAILED, 10**9, note), ("s.界", TaskStatus.FAILED, 1, None)]
    layout.table(["task", "status", "rows", "note"], rows, note=True)
    shown = capsys.readouterr().out
    assert max(map(terminal.width, shown.splitlines())) <= 80
    assert all(part in shown for part in (name, note, "1,000,000,000"))


@pytest.mark.parametrize(
    "show",
    [
        terminal.say,
        terminal.verbatim,
        lambda text: layout.table(["a", "note"], [(text, text)], note=True),
        lambda text: layout.fields([(text, text)]),
        lambda text: show_rows(pa.table({text: [text]})),
    ],
)
def test_control_characters_are_spelled_out_and_markup_is_text(capsys, show):
    show("[red]\x1b[2J\x9b\r\u202e")
    shown = capsys.readouterr().out
    assert r"[red]\x1b[2J\x9b\r\u202e" in shown
    assert shown.replace("\n", "").isprintable()


def test_rows_line_up_by_type_and_null_is_named(capsys):
    show_rows(pa.table({"name": ["界", None], "n": [7, 1200]}))
    assert capsys.readouterr().out.splitlines() == [
        "name     n",
        "----  ----",
        "界       7",
        "NULL  1200",
        "(2 rows)",
    ]


def test_a_wide_result_goes_on_in_blocks_and_drops_no_column(capsys):
    show_rows(pa.table({f"column_{n:02}": [f"value_{n:02}"] for n in range(30)}))
    shown = capsys.readouterr().out
    assert max(map(len, shown.splitlines())) <= 80
    assert all(f"value_{n:02}" in shown for n in range(30))


@pytest.mark.parametrize(("count", "ending"), [(0, "(0 rows)"), (50, "(50 rows)"), (51, "more")])
def test_the_screen_gets_50_rows_and_is_told_of_more(capsys, count, ending):
    show_rows(pa.table({"n": pa.array(range(count), pa.int64())}))
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) == 2 + min(count, 50) + 1
    assert ending in lines[-1]


def test_a_task_s_row_counts_its_warnings_once_they_are_many(project, cli):
    wrong = {"expect": "id > 1", "on_failure": "warn"}
    project.asset("s.few", "SELECT 1 AS id", checks={"only": wrong})
    project.asset("s.many", "SELECT 1 AS id", checks={f"c{n}": wrong for n in range(9)})
    few, many = cli("build").expect(0).stdout.splitlines()[1:3]
    assert few.endswith("only warned of 1 row")
    assert many.endswith("9 checks did not pass")
