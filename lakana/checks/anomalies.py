"""Anomaly checks: a metric against its published history, and accepting a real change."""

import math

from msgspec.structs import replace

from lakana import clock, names
from lakana.access.scope import Scope
from lakana.checks import usual_range, verdicts
from lakana.checks.finding import Named, one_named
from lakana.checks.usual_range import Point, Range
from lakana.checks.verdicts import CheckEvaluation
from lakana.engines.duck import Engine, Session
from lakana.errors import Conflict, PermissionDenied, ValidationError
from lakana.history import events
from lakana.history.events import Event
from lakana.lake.state import Transaction
from lakana.project.manifest import Check
from lakana.query import history
from lakana.query.reader import Reading
from lakana.records import Record
from lakana.results.access import Action
from lakana.results.runs import Metric
from lakana.sql import quoting


class _Measured(Record, frozen=True):
    table_id: str | None
    expression: str
    value: float | None
    accepted: bool


def judge(
    scope: Scope, session: Session, check: Check, reading: Reading, only_checks: bool
) -> CheckEvaluation:
    value = session.value(session.use(reading.plan))
    value = value if value is not None and math.isfinite(value) else None
    table, at = reading.tables[names.key(check.table)], clock.now()
    if only_checks:
        at = table.last_write_at or at  # Sunday's rows are still Sunday's on Monday
    past = _history(scope, session.engine, table.id, check, at.timestamp())
    usual = usual_range.expected(past, at.timestamp())
    fault = _fault(value, usual) if usual else None
    learning = f"too little history: {len(past)} of {usual_range.LEAST_HISTORY} values"
    return replace(
        verdicts.judge(check, 1 if fault else 0, 1),
        note=fault if usual else learning,
        value=None if value is None else _figure(value),
        expected=f"{_figure(usual.lower)} to {_figure(usual.upper)}" if usual else None,
        metric={
            "expression": check.query.text,
            "value": value,
            "lower_bound": usual and usual.lower,
            "upper_bound": usual and usual.upper,
        },
    )


def _figure(value: float) -> str:
    return f"{value:,.0f}" if 1e5 <= abs(value) < 1e15 else f"{value:,.6g}"


def _fault(value: float | None, usual: Range) -> str | None:
    """It has no figures, since it reaches webhooks and readers under a mask or a row filter."""
    if value is None:
        return "NULL or not finite, where there has been a number"
    if usual.holds(value):
        return None
    return f"{'below' if value < usual.lower else 'above'} its usual range"


def _history(scope: Scope, engine: Engine, table_id: str, check: Check, at: float) -> list[Point]:
    since = at - (usual_range.WEEKS + 1) * usual_range.WEEK
    # Read with every right, so that the verdict does not depend on who runs the check.
    return history.History(scope.with_every_right(), engine).ask(
        f"""FROM (
            SELECT epoch(min(recorded_at)) AS "at", arg_max(value, recorded_at) AS value,
                bool_or(accepted) AS accepted
            FROM system.metrics
            WHERE table_id = {quoting.text(table_id)} AND {history.where(check_name=check.name)}
                AND expression = {quoting.text(check.query.text)} AND value IS NOT NULL
            GROUP BY run_id HAVING bool_or(published OR accepted)
        )
        QUALIFY "at" > {since}
            OR row_number() OVER (ORDER BY "at" DESC) <= {3 * usual_range.WINDOW}
        ORDER BY "at" """,
        Point,
    )


def accept(scope: Scope, run_id: str, check: str) -> Metric:
    """It decides what may be published, so it takes the rights to run and to write the table."""
    scope.rights.require(Action.RUN)
    with history.opened(scope) as past:
        run_id = past.run_id(run_id)
        result = _find(past, run_id, check)
        table = scope.table(result.table_name, Action.WRITE_TABLE)
        if scope.rights.policies_on(table.name):
            raise PermissionDenied(
                f"{scope.caller.name} is under a row filter or mask on {table.name}, so cannot see "
                "its metrics. Ask someone who has none to accept the value."
            )
        own = history.where(run_id=run_id, table_name=table.name, check_name=result.check_name)
        found = past.ask(
            f"SELECT table_id, expression, value, accepted FROM system.metrics WHERE {own} "
            "ORDER BY recorded_at DESC LIMIT 1",
            _Measured,
        )
    if not found:
        raise ValidationError(
            f"{result.name} has no value in run {run_id} that you may see. "
            "Name an anomaly check that ran."
        )
    measured = found[0]
    if measured.value is None:
        raise Conflict(
            f"{result.name} measured no number in run {run_id}. If that is right, have the check "
            "give one, as with coalesce(..., 0)."
        )

    def decide(transaction: Transaction) -> None:
        if scope.at(transaction.state).table(table.name).id != measured.table_id:
            raise Conflict(
                f"{table.name} was made anew after run {run_id}, and its history with it. "
                "Accept a later run's value."
            )
        if measured.accepted:
            return
        transaction.record(
            "metrics",
            run_id=run_id,
            table_name=table.name,
            table_id=table.id,
            check_name=result.check_name,
            expression=measured.expression,
            value=measured.value,
            published=False,
            accepted=True,
            recorded_at=clock.now(),
        )
        events.audit(
            transaction,
            Event.CHECK_ACCEPTED,
            scope.caller.name,
            table.name,
            run_id=run_id,
            check=result.check_name,
        )

    scope.environment.log.commit(decide)
    return Metric(run_id, result.name, table.name, result.check_name, measured.value)


def _find(past: history.History, run_id: str, name: str) -> Named:
    results = past.ask(
        "SELECT DISTINCT table_name, check_name FROM system.check_results "
        f"WHERE run_id = {quoting.text(run_id)} ORDER BY ALL",
        Named,
    )
    return one_named(results, name, run_id, past.scope.environment)
