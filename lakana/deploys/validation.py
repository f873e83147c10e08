"""A project's problems that only its environment can show: inputs, owners and rights."""

from collections.abc import Iterator

from lakana import names
from lakana.access.scope import Scope
from lakana.errors import LakanaError
from lakana.external import catalog_tables, sources
from lakana.history import deployments
from lakana.project import graph
from lakana.project.layout import CONFIG
from lakana.project.manifest import Asset, Check, Manifest, Materialize
from lakana.project.problems import Problem
from lakana.results.access import Action
from lakana.results.tables import TableKind
from lakana.tables import entries


def of_names(scope: Scope, project: Manifest) -> list[Problem]:
    """Tables that are another project's, unknown or closed to whoever deploys."""
    owners, own = deployments.owners(scope.state), names.key(project.repository)
    others = {key: owner for key, owner in owners.items() if names.key(owner) != own}
    built = {*graph.builders(project), *map(names.key, project.broken)}
    problems = list(_of_catalogs(project))
    for asset in project.assets:
        entry = entries.lookup(scope.state, asset.name)
        if owner := others.get(names.key(asset.name)):
            message = f"The project {owner} builds {asset.name}. Rename it, or remove it there."
            problems.append(Problem(asset.path, 1, message))
        elif entry and entry.kind is TableKind.EXTERNAL:
            problems.append(
                Problem(asset.path, 1, f"{entry.name} is an external table. Rename it.")
            )
        elif not scope.rights.allows(
            Action.WRITE_TABLE if entry else Action.CREATE_TABLE, asset.name
        ):
            message = f"{scope.caller.name} may not write {asset.name}. Ask an admin for a grant."
            problems.append(Problem(asset.path, 1, message))
    for path, line, name in inputs_of(project):
        key = names.key(name)
        if key in built or names.is_system(name):
            continue
        if not scope.rights.allows(Action.READ_TABLE, name):
            message = f"{scope.caller.name} lacks READ_TABLE on {name}. Ask an admin for a grant."
            problems.append(Problem(path, line, message))
        elif not (
            key in others
            or catalog_tables.catalog_of(project, name)
            or entries.lookup(scope.state, name)
        ):
            known = [*(a.name for a in project.assets), *(e.name for e in scope.readable_tables())]
            message = (
                f"There is no table {name} in {scope.environment.name}, and no project builds it."
                f"{names.suggestion(name, known)} Correct the name, or load the table first."
            )
            problems.append(Problem(path, line, message))
    for folder in sources.folders(scope, project.sources):
        try:
            sources.require_readable(scope, folder)
        except LakanaError as error:
            problems.append(Problem(CONFIG, 1, f"sources: {error}"))
    return problems


def _of_catalogs(project: Manifest) -> Iterator[Problem]:
    """Only a run of this project can read its catalogs, and only as their tables stand."""
    queries: list[Asset | Check] = [*project.assets, *project.checks]
    for each in queries:
        is_view = isinstance(each, Asset) and each.materialize == Materialize.VIEW
        for use in each.query.tables if each.query else ():
            if each.query and (is_view or use.at) and catalog_tables.catalog_of(project, use.name):
                what, remedy = ("A view", "Make it a table") if is_view else ("AT", "Leave it out")
                message = f"{what} cannot read {use.name}, of an outside catalog. {remedy}."
                yield Problem(each.path, each.query.line_of(use.span.start), message)


def inputs_of(project: Manifest) -> Iterator[tuple[str, int, str]]:
    """The file, line and name of each mention of a table."""
    yield from ((CONFIG, 1, name) for job in project.jobs for name in job.when_changed)
    for asset in project.assets:
        if asset.query is None:
            yield from ((asset.path, 1, name) for name in asset.inputs)
    queries: list[Asset | Check] = [*project.assets, *project.checks]
    for each in queries:
        if query := each.query:
            yield from ((each.path, query.line_of(u.span.start), u.name) for u in query.tables)
