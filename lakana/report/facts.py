"""What the report says, asked of the system tables with the caller's own rights.

Times in a chart's series are whole seconds since 1970, which keeps the page small.
"""

from datetime import datetime
from typing import Any

from lakana.access.scope import Scope
from lakana.query import history
from lakana.records import Record
from lakana.results.access import Action
from lakana.results.health import Health
from lakana.results.runs import Outcome, RunStatus, TaskStatus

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


class Table(Record, frozen=True):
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
    """Why its last build failed, unless that quotes data."""
    inputs: list[str]
    built_at: list[int]
    statuses: list[TaskStatus]
    row_counts: list[int | None]
    checked_at: list[int]
    checks: list[Check]


class Run(Record, frozen=True):
    id: str
    lane: str
    status: RunStatus
    began_at: datetime
    seconds: float | None
    tasks: int
    failed: int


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
    SELECT lower(k.asset) AS key, k.status, k.row_count, k.finished_at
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
        list(row_count ORDER BY finished_at) AS row_counts
    FROM (
        FROM own_builds
        QUALIFY row_number() OVER (PARTITION BY key ORDER BY finished_at DESC) <= {RECENT}
    )
    GROUP BY key
), rounds AS (
    SELECT table_id, run_id, max(finished_at) AS ended
    FROM system.check_results
    GROUP BY table_id, run_id
    QUALIFY row_number() OVER (PARTITION BY table_id ORDER BY ended DESC) <= {RECENT}
), histories AS (
    SELECT c.table_id, c.check_name AS name, c.outcome, c.on_failure, c.run_id, c.failing_rows,
        left(c.error, {_LONGEST_TEXT}) AS error,
        string_agg(coalesce(left(r.outcome, 1), '-'), '' ORDER BY n.ended) AS history,
        list(epoch(n.ended)::BIGINT ORDER BY n.ended) AS checked_at
    FROM system.latest_checks AS c
    JOIN rounds AS n ON n.table_id = c.table_id
    LEFT JOIN system.check_results AS r
        ON r.table_id = c.table_id AND r.check_name = c.check_name AND r.run_id = n.run_id
    WHERE NOT c.retired
    GROUP BY ALL
), results AS (
    SELECT table_id, any_value(checked_at) AS checked_at,
        list(
            struct_pack(name, outcome, on_failure, run_id, history, failing_rows, error)
            ORDER BY name
        ) AS checks
    FROM histories
    GROUP BY table_id
), edges AS (
    SELECT table_name, list(input_name ORDER BY input_name) AS inputs
    FROM system.lineage
    GROUP BY table_name
)
SELECT h.table_name AS name, h.health, h.reason, h.state, left(h.owner, 100) AS owner,
    left(t.description, {_LONGEST_TEXT}) AS description,
    h.row_count, h.last_write_at, h.last_run_id, h.last_build_status,
    CASE WHEN k.error_quotes_data IS NOT TRUE
        THEN left(k.error_message, {_LONGEST_TEXT}) END AS error,
    coalesce(e.inputs, []) AS inputs,
    coalesce(b.built_at, []) AS built_at,
    coalesce(b.statuses, []) AS statuses,
    coalesce(b.row_counts, []) AS row_counts,
    coalesce(r.checked_at, []) AS checked_at,
    coalesce(r.checks, []) AS checks
FROM system.table_health AS h
LEFT JOIN system.tables AS t ON t.table_id = h.table_id
LEFT JOIN (FROM system.tasks WHERE status = 'failed') AS k
    ON k.run_id = h.last_run_id AND lower(k.asset) = lower(h.table_name)
LEFT JOIN edges AS e ON e.table_name = h.table_name
LEFT JOIN builds AS b ON b.key = lower(h.table_name)
LEFT JOIN results AS r ON r.table_id = h.table_id
ORDER BY list_position(['failing', 'warning', 'healthy', 'unchecked'], h.health), name
"""

_RUNS = f"""
SELECT run_id AS id, repository || ' / ' || coalesce(job, trigger) AS lane, status,
    coalesce(started_at, created_at) AS began_at,
    round(epoch(finished_at - started_at), 2) AS seconds,
    coalesce(tasks, 0) AS tasks, coalesce(failed, 0) AS failed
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
        return Facts(
            past.ask(_TABLES, Table),
            past.ask(_RUNS, Run),
            view("slowest_assets", f"median_seconds DESC, asset LIMIT {_MOST_RANKED}"),
            view("flaky_checks", f"spells DESC, table_name, check_name LIMIT {_MOST_FLAKY}"),
            view("stale_tables", "refreshed_at, table_name"),
            view("unread_tables", "size_bytes DESC, table_name") if sees_reads else None,
        )
