"""`table explain`: how a table and its checks would be refreshed, or what prevents that."""

from collections.abc import Sequence

from lakana.engines.duck import Session
from lakana.engines.plan import Plan
from lakana.errors import NotFound
from lakana.project.manifest import Asset, Check, OnFailure
from lakana.query.reader import Reader
from lakana.refresh import checks as refreshed_checks
from lakana.refresh import partial_results
from lakana.refresh.changes import Rebuild
from lakana.refresh.inputs import Inputs
from lakana.refresh.planner import Text
from lakana.refresh.refreshing import QUARANTINES
from lakana.results.refresh import CheckRefresh, RefreshPlan, RefreshStep
from lakana.results.runs import RefreshMode


def explain(reader: Reader, asset: Asset, checks: Sequence[Check], *, is_auto: bool) -> RefreshPlan:
    """For a query that could have `refresh: auto`, whether or not it has."""
    assert asset.query
    steps: list[tuple[str, str]] = []
    with reader.session() as session:
        session.use(Plan(""))
        try:
            if any(check.on_failure is OnFailure.QUARANTINE for check in checks):
                raise Rebuild(QUARANTINES)
            inputs = Inputs(reader, Text(asset.query, asset.path))
            planner = inputs.planner(session)
            for step in partial_results.steps_to_store(planner.plan(inputs.text)):
                partial_results.no_rows_of(session, step)
            steps, reason = planner.steps, None if is_auto else "it does not have `refresh: auto`"
        except Rebuild as rebuild:
            reason = str(rebuild)
        explained = [_of_check(reader, session, check, reason) for check in checks]
    return RefreshPlan(
        asset.name,
        "auto" if is_auto else "full",
        RefreshMode.FULL if reason else RefreshMode.INCREMENTAL,
        reason,
        tuple(RefreshStep(*step) for step in steps),
        tuple(explained),
    )


def _of_check(reader: Reader, session: Session, check: Check, obstacle: str | None) -> CheckRefresh:
    try:
        if obstacle:
            raise Rebuild("its table is built in full")
        inputs = refreshed_checks.inputs_of(reader, check)
        refreshed_checks.keyed_steps(inputs.planner(session).plan(inputs.text))
    except (Rebuild, NotFound) as rebuild:
        return CheckRefresh(check.name, RefreshMode.FULL, str(rebuild))
    return CheckRefresh(check.name, RefreshMode.INCREMENTAL, None)
