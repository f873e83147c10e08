"""Unit tests and a tried change for people: on a terminal, and as Markdown for a pull request."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from lakana import names
from lakana.cli import layout, summary, terminal
from lakana.results.runs import Outcome, RunStatus, TaskStatus
from lakana.results.trials import Trial, TriedTable, UnitTestResult

_ROWS_SHOWN = 10
_HEADER = ("table", "change", "rows before", "rows after", "what differs")
_LONGEST_COMMENT = 60_000
"""GitHub takes 65,536 characters."""


def show_trial(trial: Trial) -> None:
    if trial.tests:
        show_tests(trial.tests)
        terminal.say()
    if trial.tables:
        layout.table(_HEADER, map(_row, trial.tables), note=True)
        terminal.say()
    for subject, said in _problems(trial):
        terminal.say(subject, colour="red")
        terminal.say(said, indent=2)
    terminal.say(_outcome(trial), label=_verdict(trial), colour=layout.COLOURS[trial.status])


def as_markdown(trial: Trial) -> str:
    """It has no sample rows, since more people can read a comment than a table."""
    lines = ["### lakana try", "", f"**{_verdict(trial)}** {_text(_outcome(trial))}", ""]
    lines += [_tally(trial.tests), ""] if trial.tests else []
    failed = [(test.test, test.message) for test in trial.tests if test.message]
    if problems := [*failed, *_problems(trial)]:
        lines += [*(f"- **{_text(subject)}**: {_text(said)}" for subject, said in problems), ""]
    if trial.tables:
        lines += [_cells(_HEADER), "|---|---|--:|--:|---|", *map(_cells, map(_row, trial.tables))]
    text = "\n".join(lines).rstrip() + "\n"
    if len(text) > _LONGEST_COMMENT:
        return text[:_LONGEST_COMMENT].rpartition("\n")[0] + "\n\nThe rest is left out.\n"
    return text


def _cells(row: Iterable[object]) -> str:
    texts = ("" if c is None else f"{c:,}" if isinstance(c, int) else _text(str(c)) for c in row)
    return f"| {' | '.join(texts)} |"


def _text(text: str) -> str:
    """On one line, with all that Markdown, HTML, links or mentions could act on as entities."""
    line = " ".join(terminal.clean(" ".join(text.split()))[:2000].split())
    acting = r"[^\w\s.,;:'\"/%=?+-]|(?<![^\W_])_|_(?![^\W_])|:(?=\S)|(?<=www)\."
    # GitHub finds mentions and addresses even after entities, but not across a comment.
    return re.sub(acting, lambda m: f"&#{ord(m[0])};" + "<!-- -->" * (m[0] in "@#:."), line)


def _verdict(trial: Trial) -> str:
    return "Passed." if trial.status is RunStatus.SUCCEEDED else "Failed."


def _outcome(trial: Trial) -> str:
    said = f"{names.counted(len(trial.tables), 'table')} of {trial.against} would change."
    if any(test.message for test in trial.tests):
        said = "No table was built, as a unit test did not pass."
    return said + (f" The clone is kept as {trial.environment}." if trial.environment else "")


def _row(table: TriedTable) -> tuple[object, ...]:
    counts = {"added": table.rows_added, "removed": table.rows_removed}
    counts["changed"] = table.rows_changed
    notes = [f"{names.counted(count, 'row')} {word}" for word, count in counts.items() if count]
    if table.changed_columns:
        notes.append(f"values of {', '.join(each.column for each in table.changed_columns)}")
    notes += [f"column {each.column} {each.change}" for each in table.schema_changes]
    said = "; ".join([*notes, *table.notes]) or ("nothing" if table.rows_added == 0 else None)
    return table.table, table.change, table.rows_before, table.rows_after, said


def _problems(trial: Trial) -> Iterator[tuple[str, str]]:
    if trial.error_message:
        yield "The run", trial.error_message
    for task in trial.tasks:
        found = [check for check in task.checks if check.outcome is not Outcome.PASSED]
        for check in found:
            rows = summary.rows_found(check)
            said = (rows and names.counted(rows, "row"), summary.check_note(check))
            yield f"{check.name} {check.outcome}", "; ".join(each for each in said if each)
        has_cause = any(check.outcome is not Outcome.WARNED for check in found)
        if not task.status.is_success and not (has_cause and task.status is TaskStatus.FAILED):
            yield f"{task.asset} {task.status}", task.error_message or task.note or ""
        yield from ((f"{task.asset} warns", warning) for warning in task.warnings)


def _tally(results: Sequence[UnitTestResult]) -> str:
    counts = ", ".join(f"{n} {word}" for word, n in Counter(r.outcome for r in results).items())
    return f"{names.counted(len(results), 'unit test')}: {counts}."


def show_tests(results: Sequence[UnitTestResult]) -> None:
    for result in results:
        if result.message:
            terminal.say(result.test, label=result.outcome, colour="red")
            terminal.verbatim(result.message, indent=2)
            layout.table(None, list(_differences(result))[:_ROWS_SHOWN], note=True, indent=2)
            terminal.say()
    none = "There are no such unit tests. Write one as unit_tests/NAMESPACE/TABLE/NAME.yaml."
    terminal.say(_tally(results) if results else none)


def _differences(result: UnitTestResult) -> Iterator[tuple[str, str]]:
    """Each missing row beside the unexpected one that is most like it, if they share a cell."""

    def cells(row: dict[str, Any]) -> dict[str, str]:
        return {name: json.dumps(value, ensure_ascii=False) for name, value in row.items()}

    def listed(row: dict[str, str]) -> str:
        return ", ".join(f"{name}={value}" for name, value in row.items())

    left = list(map(cells, result.unexpected))
    for row in map(cells, result.missing):
        near = max(left, key=lambda other: len(other.items() & row.items()), default=None)
        same = {name: row[name] for name in row if near and near[name] == row[name]}
        if near is None or not (same or len(result.missing) == len(left) == 1):
            yield "missing", listed(row)
            continue
        left.remove(near)
        changes = (f"{name} is {near[name]}, not {row[name]}" for name in row if name not in same)
        yield "differs", f"{listed(same)}: {'; '.join(changes)}".removeprefix(": ")
    yield from (("unexpected", listed(row)) for row in left)
