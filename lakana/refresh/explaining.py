"""`table explain`: how a table and its checks would be refreshed, or what prevents that."""

from lakana import names
from lakana.access.scope import Scope
from lakana.engines.duck import Engine, Session
from lakana.engines.plan import Plan
from lakana.engines.watchdog import Watchdog
from lakana.errors import NotFound, ValidationError
from lakana.history import deployments
from lakana.project.manifest import Asset, Check, OnFailure
from lakana.query.reader import Reader
from lakana.refresh import checks, partial_results
from lakana.refresh.changes import Rebuild
from lakana.refresh.inputs import Inputs
from lakana.refresh.planner import Text
from lakana.refresh.setting import AUTO, FULL, QUARANTINES, REFRESH, obstacle_to_refresh
from lakana.results.access import Action
from lakana.results.refresh import CheckRefresh, RefreshPlan, RefreshStep
from lakana.results.runs import RefreshMode


def of_table(scope: Scope, name: str) -> RefreshPlan:
    """It judges the deployed query, as the caller would run it, and not the next change's size."""
    asset, own = _deployed(scope, name)
    setting, steps, reason = asset.setting(REFRESH, str, FULL), [], None
    watchdog = Watchdog(scope.settings.query_limits__kill_grace_seconds)
    with Engine(scope.settings) as engine, engine.session(watchdog) as session:
        reader = Reader(scope, engine, watchdog)
        session.use(Plan(""))
        try:
            steps = _steps(reader, session, asset, own)
            reason = None if setting == AUTO else "it does not have `refresh: auto`"
        except Rebuild as rebuild:
            reason = str(rebuild)
        explained = tuple(_of_check(reader, session, check, reason) for check in own)
    mode = RefreshMode.FULL if reason else RefreshMode.INCREMENTAL
    return RefreshPlan(asset.name, setting, mode, reason, tuple(steps), explained)


def _deployed(scope: Scope, name: str) -> tuple[Asset, list[Check]]:
    scope.rights.require(Action.READ_TABLE, name)
    key = names.key(name)
    if owner := deployments.owners(scope.state).get(key):
        version_id = deployments.current(scope.environment, scope.state, owner).version_id
        project = deployments.load_version(scope.environment, version_id).manifest
        for asset in (each for each in project.assets if names.key(each.name) == key):
            return asset, [check for check in project.checks if names.key(check.table) == key]
    raise ValidationError(
        f"No deployed asset builds {scope.table(name).name}, so nothing refreshes it. "
        "Name a table that a project builds."
    )


def _steps(reader: Reader, session: Session, asset: Asset, own: list[Check]) -> list[RefreshStep]:
    if obstacle := obstacle_to_refresh(asset):
        raise Rebuild(obstacle)
    if any(check.on_failure is OnFailure.QUARANTINE for check in own):
        raise Rebuild(QUARANTINES)
    assert asset.query
    inputs = Inputs(reader, Text(asset.query, asset.path))
    planner = inputs.planner(session)
    for step in partial_results.steps_to_store(planner.plan(inputs.text)):
        partial_results.no_rows_of(session, step)
    return [RefreshStep(*step) for step in planner.steps]


def _of_check(reader: Reader, session: Session, check: Check, obstacle: str | None) -> CheckRefresh:
    try:
        if obstacle:
            raise Rebuild("its table has no automatic refresh")
        inputs = checks.inputs_of(reader, check)
        checks.keyed_steps(inputs.planner(session).plan(inputs.text))
    except (Rebuild, NotFound) as rebuild:
        return CheckRefresh(check.name, RefreshMode.FULL, str(rebuild))
    return CheckRefresh(check.name, RefreshMode.INCREMENTAL, None)
