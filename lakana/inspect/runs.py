"""Runs, tasks, check results and logs, read back from the system tables."""

from collections import defaultdict

from msgspec.structs import asdict, replace

from lakana import names
from lakana.query.history import History, where
from lakana.results.runs import CheckResult, LogLine, Notification, Outcome, Run, RunSummary, Task
from lakana.sql import quoting
from lakana.tables import entries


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
    checks = defaultdict(list)
    for result in check_results(history, None, run_id=run_id):
        checks[names.key(result.table)].append(result)
    tasks = history.ask(
        "SELECT * REPLACE (coalesce(string_split(warnings, chr(10)), []) AS warnings) "
        f"FROM system.tasks {of_run} ORDER BY position",
        Task,
    )
    notifications = f"FROM system.notifications {of_run} ORDER BY created_at"
    return Run(
        **asdict(summary),
        notifications=tuple(history.ask(notifications, Notification)),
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
    return [replace(each, kept=True) if _keeps(history, each) else each for each in results]


def _keeps(history: History, result: CheckResult) -> bool:
    if result.on_failure != "keep" or result.outcome not in (Outcome.FAILED, Outcome.ERRORED):
        return False
    entry = entries.lookup(history.scope.state, result.table)
    return bool(entry and entry.kept and entry.kept.run_id == result.run_id)


def logs(history: History, run_id: str, asset: str | None) -> list[LogLine]:
    return history.ask(
        f"FROM system.task_logs WHERE {where(run_id=run_id, asset=asset)} "
        "ORDER BY logged_at, asset, attempt, line",
        LogLine,
    )
