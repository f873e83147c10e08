"""`lakana try`: the files on disk, built in a clone, and what that does to each table."""

from collections.abc import Callable, Mapping

from msgspec.structs import asdict, replace

from lakana import names
from lakana.access.scope import Scope
from lakana.deploys import deploying, validation
from lakana.errors import LakanaError, Unavailable
from lakana.history import deployments
from lakana.history.runs import RunEntry, RunOptions, Step
from lakana.inspect import diff, runs
from lakana.project import problems
from lakana.project.files import ProjectFiles
from lakana.project.manifest import Manifest
from lakana.query import history, queries
from lakana.query.reader import Reader, Reading
from lakana.results.access import Action
from lakana.results.runs import Outcome, RunStatus, Task, TaskKind
from lakana.results.tables import TableKind
from lakana.results.trials import TableChange, Trial, TriedTable, UnitTestResult
from lakana.runs import foreground, requests
from lakana.tables import entries
from lakana.trials import clones, edits, unit_tests
from lakana.trials.edits import Edits


class _TestsFailed(Exception):
    pass


def try_change(
    source: Scope,
    files: ProjectFiles,
    keep: str | None,
    full_refresh: bool,
    progress: Callable[[Task], None] | None = None,
) -> Trial:
    tests: list[UnitTestResult] = []
    trial = Trial(RunStatus.FAILED, source.environment.name, keep)

    def test(scope: Scope, files: ProjectFiles, project: Manifest) -> None:
        if found := validation.of_names(source, project):  # only it knows of other projects
            raise problems.refusal(found)
        tests.extend(unit_tests.results_of(scope, files, project))
        if any(each.outcome is not Outcome.PASSED for each in tests):
            raise _TestsFailed

    with clones.cloned(source, keep) as (clone, before):
        try:
            deployed = deploying.deploy(clone, files, dry_run=False, test=test)
        except _TestsFailed:
            return replace(trial, tests=tuple(tests))
        clone = clone.refreshed()
        project = deployments.load_version(clone.environment, deployed.project_version_id).manifest
        changed = edits.changes(edited := Edits.of(before, project))
        trial = replace(trial, status=RunStatus.SUCCEEDED, tests=tuple(tests))
        if (run := _run(clone, edited, changed, full_refresh)).steps:
            foreground.execute(clone, run, progress)
            with history.opened(clone := clone.refreshed()) as past:
                ended = runs.run(past, run.id)
            trial = replace(
                trial, status=ended.status, tasks=ended.tasks, error_message=ended.error_message
            )
        built = {task.asset for task in trial.tasks if task.status.is_success}
        return replace(
            trial,
            tables=tuple(
                _compared(clone, before, name, change, name in built)
                for name, change in changed.items()
                if source.rights.allows(Action.READ_TABLE, name)
            ),
        )


def _run(
    clone: Scope, edited: Edits, changed: Mapping[str, TableChange], full_refresh: bool
) -> RunEntry:
    """It builds the changed tables, and then checks those whose checks the change bears on."""
    deployment = deployments.current(clone.environment, clone.state, edited.project.repository)
    chosen = [name for name, change in changed.items() if change is not TableChange.REMOVED]
    run = requests.of_assets(clone, deployment, chosen, RunOptions(full_refresh))
    steps, keys = list(run.steps), set(map(names.key, chosen))
    planned, builds = {names.key(step.asset) for step in steps}, tuple(range(len(steps)))
    for key, checks in edited.checks.items():
        read = {names.key(use.name) for check in checks for use in check.query.tables}
        if key not in planned and (edited.has_new_checks(key) or read & keys):
            steps.append(Step(len(steps), checks[0].table, TaskKind.SOURCE_CHECK, 1, (), builds))
    return replace(run, steps=tuple(steps))


def _compared(
    clone: Scope, before: Scope, name: str, change: TableChange, is_built: bool
) -> TriedTable:
    found = TriedTable(name, change)
    old, new = (entries.lookup(side.state, name) for side in (before, clone))
    had_rows = bool(old and not old.not_published and old.kind is not TableKind.ARTIFACT)
    has_rows = bool(is_built and new and new.kind is not TableKind.ARTIFACT)
    # The clone's log counts the reads, so that a try makes no table look used.
    earlier = clone.at(before.state)
    try:
        if not (had_rows and has_rows):
            rows_before = _count(earlier, name) if had_rows else None
            rows_after = _count(clone, name) if has_rows else None
            return replace(found, rows_before=rows_before, rows_after=rows_after)
        facts = asdict(diff.compare(clone, name, earlier, None, ()))
        return replace(found, **{k: facts[k] for k in facts if k in found.__struct_fields__})
    except Unavailable:
        raise
    except LakanaError as error:
        return replace(found, notes=(f"It could not be compared. {error}",))


def _count(scope: Scope, name: str) -> int:
    def counting(reader: Reader) -> Reading:
        plan = reader.table(name).plan
        return Reading(plan.selecting(f"SELECT count(*) FROM ({plan.sql})"), {})

    return int(queries.stream(scope, counting).read_all()[0][0].as_py())
