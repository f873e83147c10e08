"""The audit of write-audit-publish: a table's checks, on the state that would be published."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from lakana import storage
from lakana.attempts import Attempt, Built, Sifted
from lakana.checks import verdicts
from lakana.checks.verdicts import CheckEvaluation
from lakana.engines import failures
from lakana.engines import plan as plans
from lakana.engines.watchdog import Stopped
from lakana.errors import AuthenticationError, LakanaError, PermissionDenied, Unavailable
from lakana.project.manifest import Check, Engine, OnFailure
from lakana.query.reader import KeptTable, Reader, Reading
from lakana.results.runs import Outcome
from lakana.sql import quoting

_NOT_THE_CHECKS_FAULT = (Unavailable, Stopped, AuthenticationError, storage.Missing)


def run_checks(attempt: Attempt, reader: Reader, built: Built | None) -> list[CheckEvaluation]:
    """Every check runs, whatever the others found."""
    sifted = built.sifted if built else {}
    counts = _in_one_scan(attempt, reader, [c for c in attempt.checks if c.name not in sifted])
    is_existing = not (built and built.staged.change)  # so no row can be set aside, or blocked
    evaluations = []
    for check in attempt.checks:
        try:
            with attempt.watchdog.limit(attempt.scope.settings.query_limits__timeout_seconds):
                reading = reader.query(check.query)
                if check.name in sifted:
                    evaluation = _of_quarantine(check, sifted[check.name])
                else:
                    evaluation = _find(attempt, reader, check, reading, counts.get(check.name))
                    if check.on_failure is OnFailure.QUARANTINE and evaluation.failing_rows:
                        evaluation = (
                            _as_warning(evaluation) if is_existing else _as_failure(evaluation)
                        )
            evaluations.append(_with_evidence(attempt, evaluation, attempt.counted(reading), built))
        except _NOT_THE_CHECKS_FAULT:
            raise
        except LakanaError as error:
            if isinstance(error, PermissionDenied):
                attempt.refusals.append(error)
            attempt.log(f"The check {check.name} could not run: {error}")
            evaluations.append(
                CheckEvaluation(
                    check,
                    Outcome.ERRORED,
                    error=failures.without_data(error),
                    met_a_kept_table=isinstance(error, KeptTable),
                )
            )
    return evaluations


def _find(
    attempt: Attempt, reader: Reader, check: Check, reading: Reading, failing: int | None
) -> CheckEvaluation:
    if check.anomaly:
        from lakana.checks import anomalies

        return anomalies.judge(attempt, check, reading)
    if failing is None:
        failing = _count(attempt, reader, check, reading)
    total = 0
    if failing and check.tolerate and check.tolerate.is_percent:
        total = _count(attempt, reader, None, reader.table(check.table))
    return verdicts.judge(check, failing, total)


def _count(attempt: Attempt, reader: Reader, check: Check | None, reading: Reading) -> int:
    if check and _engine(attempt) is Engine.SPARK:
        from lakana.builders.spark import builder as spark_assets

        return spark_assets.count(attempt, reader, check)
    sql = attempt.session.use(reading.plan)
    return int(attempt.session.value(f"SELECT count(*) FROM {quoting.subquery(sql)}"))


def _in_one_scan(attempt: Attempt, reader: Reader, checks: Sequence[Check]) -> dict[str, int]:
    """The counts of the checks that test one row at a time. If that fails, each runs alone."""
    tests = {c.name: c.row_test for c in checks if c.row_test and len(c.query.tables) == 1}
    if len(tests) < 2 or _engine(attempt) is Engine.SPARK:
        return {}
    counts = ", ".join(f"count(*) FILTER ({quoting.subquery(test)})" for test in tests.values())
    table = plans.spelled(plans.relation(attempt.step.asset))
    limit = attempt.watchdog.limit(attempt.scope.settings.query_limits__timeout_seconds)
    with suppress(LakanaError), limit:
        attempt.session.use(reader.table(attempt.step.asset).plan)
        return dict(
            zip(tests, attempt.session.rows(f"SELECT {counts} FROM {table}")[0], strict=True)
        )
    return {}


def _engine(attempt: Attempt) -> Engine:
    asset = attempt.execution.assets.get(attempt.key)
    return asset.engine if asset else Engine.DUCKDB


def _of_quarantine(check: Check, sifted: Sifted) -> CheckEvaluation:
    evaluation = _as_warning(verdicts.judge(check, sifted.failing, sifted.total))
    return (
        replace(evaluation, note="quarantined")
        if sifted.failing and sifted.set_aside
        else evaluation
    )


def _as_warning(evaluation: CheckEvaluation) -> CheckEvaluation:
    """A quarantine check fails only by passing a tolerance."""
    if evaluation.outcome is Outcome.FAILED and not evaluation.check.tolerate:
        return replace(evaluation, outcome=Outcome.WARNED)
    return evaluation


def _as_failure(evaluation: CheckEvaluation) -> CheckEvaluation:
    """A quarantine check tolerates only rows that were set aside."""
    return replace(evaluation, outcome=Outcome.FAILED, note=None)


def _with_evidence(
    attempt: Attempt, evaluation: CheckEvaluation, reading: Reading, built: Built | None
) -> CheckEvaluation:
    seen = list(reading.tables.values())
    if built and built.quarantine and evaluation.check.name in built.sifted:
        seen.append(built.quarantine.version.entry)
    policy_note = None
    if reading.under_policy:
        policy_note = (
            f"It ran as {attempt.scope.caller.name}, under a row filter or mask, so the hidden "
            "data went unchecked."
        )
    return replace(
        evaluation, snapshots={e.id: e.snapshot_id for e in seen}, policy_note=policy_note
    )
