"""A check's result as rows of `system.check_results` and `system.metrics`."""

import msgspec

from lakana.checks.verdicts import CheckEvaluation
from lakana.lake.state import Transaction
from lakana.results.runs import Outcome, RollbackOutcome


def record(
    transaction: Transaction,
    evaluation: CheckEvaluation,
    run_id: str,
    table_id: str | None,
    rollback: RollbackOutcome | None,
    *,
    is_published: bool,
) -> None:
    check = evaluation.check
    about = {
        "run_id": run_id,
        "table_name": check.table,
        "table_id": table_id,
        "check_name": check.name,
    }
    snapshots = evaluation.failing_rows and msgspec.json.encode(evaluation.snapshots).decode()
    transaction.record(
        "check_results",
        **about,
        path=check.path,
        on_failure=check.on_failure,
        outcome=evaluation.outcome,
        failing_rows=evaluation.failing_rows,
        error=evaluation.error,
        rollback_outcome=rollback if evaluation.stops_the_task else None,
        policy_note=evaluation.policy_note,
        note=evaluation.note,
        snapshots=snapshots or None,
        finished_at=evaluation.finished_at,
        value=evaluation.value,
        expected=evaluation.expected,
        description=None if evaluation.outcome is Outcome.PASSED else check.description,
    )
    if evaluation.metric:
        transaction.record(
            "metrics",
            **about,
            **evaluation.metric,
            published=is_published,
            accepted=False,
            recorded_at=evaluation.finished_at,
        )
