"""Runs, tasks, check results and logs, read back from the system tables."""

from collections import defaultdict
from operator import itemgetter
from typing import Any

from msgspec import convert, json
from msgspec.structs import asdict, replace

import system_tables
from lakana import names
from lakana.access.scope import Scope
from lakana.history.notifications import NOTIFICATIONS
from lakana.lake.state import State
from lakana.query.history import History, where
from lakana.results.runs import CheckResult, LogLine, Notification, Outcome, Run, RunSummary, Task
from lakana.sql import quoting
from lakana.tables import entries

_CHECK = itemgetter("table_name", "check_name")


def summaries(history: History, limit: int, **equal: str | None) -> list[RunSummary]:
    environment = quoting.text(history.scope.environment.name)
    return history.ask(
        f"SELECT run_id AS id, {environment} AS environment, * FROM system.runs "
        f"WHERE {where(**equal)} ORDER BY created_at DESC LIMIT {limit}",
        RunSummary,
    )


def run(history: History, run_id: str) -> Run:
    (summary,) = summaries(history, 1, run_id=run_id)
    of_run = f"WHERE run_id = {quoting.text(run_id)}"
    tasks = history.ask(
        "SELECT * REPLACE (coalesce(string_split(warnings, chr(10)), []) AS warnings) "
        f"FROM system.tasks {of_run} ORDER BY position",
        Task,
    )
    sent = history.ask(f"FROM system.notifications {of_run} ORDER BY created_at", Notification)
    return _whole(summary, tasks, check_results(history, None, run_id=run_id), sent)


def just_ended(scope: Scope, run_id: str, began_at: int) -> Run | None:
    """What `run` gives, with no query, if the log has all its rows since that position unfolded."""
    state = scope.state
    if not scope.caller.actor.holds_storage or state.folded_through > began_at:
        return None

    def rows(table: str) -> list[dict[str, Any]]:
        nulls = dict.fromkeys(column.name for column in system_tables.definition(table).columns)
        recent = (row.values for at, row in state.tail if at > began_at and row.table == table)
        return [nulls | row for row in map(json.decode, recent) if row.get("run_id") == run_id]

    if rows("notifications") or any(each.run_id == run_id for each in state.all(NOTIFICATIONS)):
        return None
    (summary,) = (
        row | {"id": run_id, "environment": scope.environment.name} for row in rows("runs")
    )
    tasks: list[dict[str, Any]] = [
        row | {"warnings": row["warnings"].split("\n") if row["warnings"] else []}
        for row in sorted(rows("tasks"), key=itemgetter("position"))
    ]
    results = [
        row | {"name": f"{table}/{check}", "table": table, "check": check, "kept": False}
        for row in sorted(rows("check_results"), key=_CHECK)
        for table, check in [_CHECK(row)]
    ]
    checks = _with_marks(state, convert(results, list[CheckResult]))
    return _whole(convert(summary, RunSummary), convert(tasks, list[Task]), checks, [])


def _whole(
    summary: RunSummary, tasks: list[Task], results: list[CheckResult], sent: list[Notification]
) -> Run:
    checks = defaultdict(list)
    for result in results:
        checks[names.key(result.table)].append(result)
    return Run(
        **asdict(summary),
        notifications=tuple(sent),
        tasks=tuple(replace(task, checks=tuple(checks[names.key(task.asset)])) for task in tasks),
    )


def check_results(
    history: History, limit: int | None, table: str | None = None, **equal: str | None
) -> list[CheckResult]:
    """The latest run's first. Those of a table include the ones under its earlier names."""
    entry = entries.lookup(history.scope.state, table) if table else None
    own = f"{where(table_name=table)} OR {where(table_id=entry.id) if entry else 'false'}"
    results = history.ask(
        """SELECT table_name || '/' || check_name AS name, table_name AS "table", """
        f"""check_name AS "check", false AS kept, * """
        f"FROM system.check_results WHERE {where(**equal)} AND ({own}) "
        "ORDER BY max(finished_at) OVER (PARTITION BY run_id) DESC, run_id, table_name, check_name "
        + ("" if limit is None else f"LIMIT {limit}"),
        CheckResult,
    )
    return _with_marks(history.scope.state, results)


def _with_marks(state: State, results: list[CheckResult]) -> list[CheckResult]:
    return [replace(each, kept=True) if _keeps(state, each) else each for each in results]


def _keeps(state: State, result: CheckResult) -> bool:
    if result.on_failure != "keep" or result.outcome not in (Outcome.FAILED, Outcome.ERRORED):
        return False
    entry = entries.lookup(state, result.table)
    return bool(entry and entry.kept and entry.kept.run_id == result.run_id)


def logs(history: History, run_id: str, asset: str | None) -> list[LogLine]:
    return history.ask(
        f"FROM system.task_logs WHERE {where(run_id=run_id, asset=asset)} "
        "ORDER BY logged_at, asset, attempt, line",
        LogLine,
    )
