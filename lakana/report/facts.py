"""What the report says, asked of the system tables with the caller's own rights.

Times in a chart's series are whole seconds since 1970, which keeps the page small.
"""

from datetime import datetime
from typing import Any

from msgspec.structs import replace

from lakana.access.scope import Scope
from lakana.history.deployments import DEPLOYMENTS
from lakana.query import history
from lakana.records import Record
from lakana.report import catalog, causes
from lakana.report.catalog import Definition
from lakana.results.access import Action
from lakana.results.health import Health
from lakana.results.runs import Outcome, RollbackOutcome, RunStatus, TaskStatus
from lakana.sql import binding

RECENT = 30
# These bound the page's size, however long the history.
_MOST_RUNS, _MOST_RANKED, _MOST_FLAKY, _LONGEST_TEXT = 1000, 10, 100, 600


class Check(Record, frozen=True, omit_defaults=True):
    name: str
    outcome: Outcome
    on_failure: str
    run_id: str
    history: str
    """For each of its table's `checked_at`, the outcome's first letter or `-`."""
    failing_rows: int | None = None
    error: str | None = None
    value: str | None = None
    expected: str | None = None
    note: str | None = None
    description: str | None = None
    rollback_outcome: RollbackOutcome | None = None
    is_outdated: bool = False
    """Whether a later build failed before it came to this check."""
    finding: str | None = None
    """Unless it passed, what it found, in words."""

    @property
    def is_failing(self) -> bool:
        return self.outcome in (Outcome.FAILED, Outcome.ERRORED) and self.on_failure != "warn"


class Refresh(Record, frozen=True, omit_defaults=True):
    """A table's latest build that succeeded."""

    run_id: str
    at: int
    seconds: float | None = None
    rows_written: int | None = None
    rows_deleted: int | None = None
    mode: str | None = None
    reason: str | None = None
    build_reason: str | None = None
    reused_from: str | None = None
    warnings: str | None = None


class Table(Record, frozen=True, omit_defaults=True):
    name: str
    health: Health
    reason: str
    state: str | None
    owner: str | None
    description: str | None
    row_count: int | None
    last_write_at: datetime | None
    last_run_id: str | None
    last_build_status: TaskStatus | None
    error: str | None
    """Why its last build failed, unless a check of that build says why."""
    error_quotes_data: bool
    is_checked_since: bool
    """Whether its checks ran after its last build."""
    inputs: list[str]
    built_at: list[int]
    statuses: list[TaskStatus]
    row_counts: list[int | None]
    """None for a build that published nothing."""
    withheld: list[tuple[int, int]]
    """When a failed build ended, and the rows that it wrote and did not publish."""
    checked_at: list[int]
    checks: list[Check]
    refresh: Refresh | None
    definition: Definition = Definition()


class Run(Record, frozen=True, omit_defaults=True):
    id: str
    lane: str
    status: RunStatus
    began_at: datetime
    seconds: float | None
    tasks: int
    failed: int
    stands_failed: bool = False
    """It failed as a whole, and no later run of its lane has ended either way."""
    error: str | None = None
    can_resume: bool = False


class Facts(Record, frozen=True):
    tables: list[Table]
    """The worst first."""
    runs: list[Run]
    """The latest first."""
    slowest: list[dict[str, Any]]
    flaky: list[dict[str, Any]]
    stale: list[dict[str, Any]]
    unread: list[dict[str, Any]] | None
    """None for a caller who may not see reads."""


_TABLES = f"""
WITH own_builds AS (
    SELECT lower(k.asset) AS key, k.*
    FROM system.tasks AS k
    LEFT JOIN system.tables AS t ON lower(t.table_name) = lower(k.asset)
    LEFT JOIN (
        SELECT table_id, min(finished_at) AS first_at FROM system.tasks GROUP BY table_id
    ) AS f ON f.table_id = t.table_id
    WHERE k.kind = 'asset' AND k.finished_at IS NOT NULL AND CASE
        WHEN k.table_id IS NOT NULL THEN k.table_id = t.table_id
        ELSE coalesce(k.finished_at >= coalesce(f.first_at, t.last_write_at), true)
    END
), builds AS (
    SELECT key,
        list(epoch(finished_at)::BIGINT ORDER BY finished_at) AS built_at,
        list(status ORDER BY finished_at) AS statuses,
        list(row_count ORDER BY finished_at) AS row_counts,
        list([epoch(finished_at)::BIGINT, rows_written] ORDER BY finished_at)
            FILTER (status = 'failed' AND row_count IS NULL AND rows_written IS NOT NULL)
            AS withheld
    FROM (
        SELECT key, status, row_count, rows_written, finished_at FROM own_builds
        QUALIFY row_number() OVER (PARTITION BY key ORDER BY finished_at DESC) <= {RECENT}
    )
    GROUP BY key
), refreshes AS (
    SELECT key, struct_pack(
        run_id, "at" := epoch(finished_at)::BIGINT,
        seconds := round(epoch(finished_at - started_at), 2), rows_written, rows_deleted,
        mode := refresh_mode, reason := left(refresh_reason, {_LONGEST_TEXT}),
        build_reason := left(build_reason, {_LONGEST_TEXT}), reused_from,
        warnings := left(warnings, {_LONGEST_TEXT})
    ) AS refresh
    FROM own_builds
    SEMI JOIN (
        SELECT key, max(finished_at) AS finished_at
        FROM own_builds WHERE status = 'succeeded' GROUP BY key
    ) USING (key, finished_at)
    QUALIFY row_number() OVER (PARTITION BY key) = 1
), rounds AS (
    SELECT table_id, run_id, max(finished_at) AS ended
    FROM system.check_results
    GROUP BY table_id, run_id
    QUALIFY row_number() OVER (PARTITION BY table_id ORDER BY ended DESC) <= {RECENT}
), histories AS (
    SELECT c.table_id, c.check_name AS name, c.outcome, c.on_failure, c.run_id, c.failing_rows,
        left(c.error, {_LONGEST_TEXT}) AS error, c.finished_at, c.rollback_outcome,
        string_agg(coalesce(left(r.outcome, 1), '-'), '' ORDER BY n.ended) AS history,
        list(epoch(n.ended)::BIGINT ORDER BY n.ended) AS checked_at
    FROM system.latest_checks AS c
    JOIN rounds AS n ON n.table_id = c.table_id
    LEFT JOIN system.check_results AS r
        ON r.table_id = c.table_id AND r.check_name = c.check_name AND r.run_id = n.run_id
    WHERE NOT c.retired
    GROUP BY ALL
), results AS (
    SELECT h.table_id, any_value(checked_at) AS checked_at,
        list(
            struct_pack(
                name, h.outcome, h.on_failure, h.run_id, history, h.failing_rows, h.error,
                h.rollback_outcome, r.value, r.expected, r.note,
                description := left(r.description, {_LONGEST_TEXT})
            )
            ORDER BY name
        ) AS checks,
        max(h.finished_at) AS checked_last
    FROM histories AS h
    LEFT JOIN (
        FROM system.check_results WHERE outcome <> 'passed'
        QUALIFY row_number() OVER (PARTITION BY table_id, check_name ORDER BY finished_at DESC) = 1
    ) AS r ON r.table_id = h.table_id AND r.check_name = h.name AND r.finished_at = h.finished_at
    GROUP BY h.table_id
), edges AS (
    SELECT table_name, list(input_name ORDER BY input_name) AS inputs
    FROM system.lineage
    GROUP BY table_name
)
SELECT h.table_name AS name, h.health, h.reason, h.state, left(h.owner, 100) AS owner,
    left(t.description, {_LONGEST_TEXT}) AS description,
    h.row_count, h.last_write_at, h.last_run_id, h.last_build_status,
    left(k.error_message, {_LONGEST_TEXT}) AS error,
    coalesce(k.error_quotes_data, false) AS error_quotes_data,
    coalesce(r.checked_last > h.last_build_at, false) AS is_checked_since, f.refresh,
    coalesce(e.inputs, []) AS inputs,
    coalesce(b.built_at, []) AS built_at,
    coalesce(b.statuses, []) AS statuses,
    coalesce(b.row_counts, []) AS row_counts,
    coalesce(b.withheld, []) AS withheld,
    coalesce(r.checked_at, []) AS checked_at,
    coalesce(r.checks, []) AS checks
FROM system.table_health AS h
LEFT JOIN system.tables AS t ON t.table_id = h.table_id
LEFT JOIN (FROM system.tasks WHERE status = 'failed') AS k
    ON k.run_id = h.last_run_id AND lower(k.asset) = lower(h.table_name)
LEFT JOIN edges AS e ON e.table_name = h.table_name
LEFT JOIN builds AS b ON b.key = lower(h.table_name)
LEFT JOIN refreshes AS f ON f.key = lower(h.table_name)
LEFT JOIN results AS r ON r.table_id = h.table_id
ORDER BY list_position(['failing', 'warning', 'healthy', 'unchecked'], h.health), name
"""

_RUNS = f"""
SELECT run_id AS id, repository || ' / ' || coalesce(job, trigger) AS lane, status,
    coalesce(started_at, created_at) AS began_at,
    round(epoch(finished_at - started_at), 2) AS seconds,
    coalesce(tasks, 0) AS tasks, coalesce(failed, 0) AS failed,
    status = 'failed' AND error_message IS NOT NULL AND trigger NOT IN ('write', 'library')
        AND finished_at = max(finished_at) FILTER (status IN ('failed', 'succeeded'))
            OVER (PARTITION BY repository, coalesce(job, trigger)) AS stands_failed,
    CASE WHEN stands_failed THEN left(error_message, {_LONGEST_TEXT}) END AS error,
    coalesce(
        status IN ('failed', 'cancelled') AND trigger NOT IN ('write', 'library')
            AND list_contains($deployed::VARCHAR[], project_version_id)
            AND run_id NOT IN (SELECT coalesce(resumed_from_run_id, '') FROM system.runs),
        false
    ) AS can_resume
FROM system.runs
LEFT JOIN (
    SELECT run_id, count(*) AS tasks, count(*) FILTER (status = 'failed') AS failed
    FROM system.tasks
    GROUP BY run_id
) USING (run_id)
ORDER BY began_at DESC
LIMIT {_MOST_RUNS}
"""


def gather(scope: Scope) -> Facts:
    scope.rights.require(Action.READ_ENVIRONMENT)
    with history.opened(scope) as past:

        def view(name: str, order: str) -> list[dict[str, Any]]:
            return past.ask(f"FROM system.{name} ORDER BY {order}", dict[str, Any])

        sees_reads = scope.rights.allows(Action.ADMIN)
        deployed = [each.version_id for each in past.scope.state.all(DEPLOYMENTS)]
        tables = past.ask(_TABLES, Table)
        runs = past.ask(binding.bound(_RUNS, {"deployed": deployed}), Run)
        defined = catalog.definitions(past.scope, [table.name for table in tables])
        return Facts(
            [_explained(table, defined[table.name]) for table in tables],
            # A run's message may name any table.
            runs if scope.rights.sees_everything else [replace(r, error=None) for r in runs],
            view("slowest_assets", f"median_seconds DESC, asset LIMIT {_MOST_RANKED}"),
            view("flaky_checks", f"spells DESC, table_name, check_name LIMIT {_MOST_FLAKY}"),
            view("stale_tables", "refreshed_at, table_name"),
            view("unread_tables", "size_bytes DESC, table_name") if sees_reads else None,
        )


def _explained(table: Table, definition: Definition) -> Table:
    """With its present cause, and without the text that its reader must not get."""
    is_broken = table.last_build_status is TaskStatus.FAILED and not any(
        check.run_id == table.last_run_id and check.is_failing for check in table.checks
    )
    is_outdated = is_broken and not table.is_checked_since
    checks = [
        replace(
            check,
            finding=_finding(check, definition),
            is_outdated=is_outdated and check.run_id != table.last_run_id,
        )
        for check in table.checks
    ]
    error = causes.of_build(table.error, table.error_quotes_data, definition.path)
    refresh = table.refresh
    if refresh and definition.is_restricted:  # the reasons name inputs, and count their changes
        refresh = replace(refresh, reason=None, build_reason=None)
    return replace(
        table,
        reason="its last build failed" if is_outdated and table.state != "kept" else table.reason,
        owner=table.owner or definition.owner,
        description=definition.description or table.description,
        error=error if is_broken else None,
        checks=checks,
        refresh=refresh,
        definition=replace(definition, owner=None, description=None),
    )


def _finding(check: Check, definition: Definition) -> str | None:
    if check.outcome is Outcome.PASSED:
        return None
    if check.error:
        return f"could not run: {check.error}"
    declared = definition.checks.get(check.name)
    is_measured = check.expected or (declared and declared.is_measured)
    rows = None if is_measured else check.failing_rows
    said = causes.of_check(rows=rows, value=check.value, expected=check.expected, note=check.note)
    return said or check.outcome
