"""What a deploy means for rows that exist: warnings of changed increments and of removed assets."""

from collections.abc import Callable, Iterator
from functools import partial

from lakana import names
from lakana.access.scope import Scope
from lakana.builders.registry import builder_of
from lakana.deploys import validation
from lakana.history import deployments, leftovers
from lakana.history.deployments import DEPLOYMENTS
from lakana.materializations import keeping
from lakana.materializations.keeping import KeepsRows
from lakana.materializations.registry import materialization_of
from lakana.project import graph
from lakana.project.manifest import Asset, Manifest
from lakana.results.access import Action
from lakana.results.deploys import Changes
from lakana.tables import entries
from lakana.write.updates import Target

Read = Callable[[str], bytes | None]


def warnings(
    scope: Scope, before: Manifest | None, project: Manifest, changed: Changes, read: Read | None
) -> Iterator[str]:
    """`read` gives the project's files, if they are not stored yet."""
    touched = set(map(names.key, (*changed.added, *changed.sql_changed, *changed.removed)))
    stored = partial(deployments.find_file, scope.environment)
    earlier = {names.key(asset.name): asset for asset in before.assets} if before else {}
    for asset in project.assets:
        if (key := names.key(asset.name)) in touched:
            was = (
                _logic(earlier[key], partial(stored, before)) if before and key in earlier else None
            )
            yield from (f"{asset.path}: {doubt}" for doubt in materialization_of(asset).doubts())
            yield from _of_kept_rows(scope, asset, was, read or partial(stored, project))
    yield from _of_leftovers(scope, project, touched, bool(changed.removed))


def _logic(asset: Asset, read: Read) -> str | None:
    is_kept = isinstance(materialization_of(asset), KeepsRows)
    return builder_of(asset).logic(asset, read) if is_kept else None


def _of_kept_rows(scope: Scope, asset: Asset, was: str | None, read: Read) -> Iterator[str]:
    entry, materialization = entries.lookup(scope.state, asset.name), materialization_of(asset)
    if not entry or not entry.may_hold_rows or not isinstance(materialization, KeepsRows):
        return
    target = Target(scope.environment, "", entry, False)
    logic, state = _logic(asset, read), target.state
    said = f"{asset.path}: {entry.name} holds rows that an earlier query made."
    if set(keeping.other_logics(state, logic)) - keeping.only_renamed(target, asset):
        yield f"{said} {materialization.consequence()}"
    elif was not in (None, logic) and not keeping.has_record(state):
        remedy = materialization.remedy
        yield f"{said} It has no record of that, so new rows join them unless you {remedy}."


def _of_leftovers(
    scope: Scope, project: Manifest, touched: set[str], has_removed: bool
) -> Iterator[str]:
    if not touched:
        return
    place = (scope.environment, scope.state, project.repository, graph.builders(project))
    paths = {asset.path for asset in project.assets if names.key(asset.name) in touched}
    others = (
        deployments.load_version(scope.environment, other.version_id).manifest
        for other in (scope.state.all(DEPLOYMENTS) if has_removed else ())
        if names.key(other.repository) != names.key(project.repository)
    )
    for each in (project, *others):
        where = "" if each is project else f"In the project {each.repository}, "
        for path, line, table in dict.fromkeys(validation.inputs_of(each)):
            if (
                (names.key(table) in touched or (each is project and path in paths))
                and scope.rights.allows(Action.READ_TABLE, table)
                and leftovers.is_leftover(*place, table)
            ):
                yield f"{where}{path}:{line}: {leftovers.message(table)}"
