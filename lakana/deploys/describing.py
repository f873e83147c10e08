"""A version as its caller may see it, and what deploying it changes."""

from collections.abc import Iterable, Iterator

from lakana import names
from lakana.access import secrets
from lakana.access.scope import Scope
from lakana.builders.registry import builder_of
from lakana.checks import circles
from lakana.deploys import changes, consequences, guarding
from lakana.errors import LakanaError
from lakana.history import deployments
from lakana.history.deployments import DEPLOYMENTS, Version
from lakana.project import graph
from lakana.project.files import ProjectFiles
from lakana.project.manifest import Check, Manifest
from lakana.results.access import Action
from lakana.results.deploys import (
    Changes,
    Deploy,
    DeployedAsset,
    DeployedCheck,
    DeployedInput,
    Deployment,
    ProjectVersion,
)
from lakana.sql.query import Query
from lakana.tables import entries


def deploy(scope: Scope, version: Version, files: ProjectFiles | None, *, dry_run: bool) -> Deploy:
    """A version that is stored already needs no `files`."""
    project, read = version.manifest, files.files.get if files else None
    existing = scope.state.get(DEPLOYMENTS, names.key(project.repository))
    before = deployments.load_version(scope.environment, existing.version_id) if existing else None
    changed = changes.compare(earlier := before.manifest if before else None, project)
    stranded = [
        f"{entry.name} is kept and no longer built, so no run can clear its mark now. "
        "Delete the table, or put its asset back."
        for name in changed.removed
        if (entry := entries.lookup(scope.state, name)) and entry.kept
    ]
    return Deploy(
        version.id,
        project.repository,
        scope.environment.name,
        version.commit_sha,
        dry_run,
        changed,
        _downstream(scope, project, changed),
        tuple(_check(scope, check) for check in project.checks),
        (
            *(files.warnings if files else ()),
            *consequences.warnings(scope, earlier, project, changed, read),
            *stranded,
            *circles.warnings(project),
            *guarding.warnings(scope, project),
            *_unbound(scope, project, existing),
            *_lacking(scope, project),
        ),
    )


def deployment(scope: Scope, existing: deployments.Deployment) -> Deployment:
    return Deployment(
        existing.repository,
        scope.environment.name,
        existing.version_id,
        existing.commit_sha,
        existing.run_as,
        existing.deployed_by,
        existing.deployed_at,
    )


def project_version(scope: Scope, version: Version) -> ProjectVersion:
    project = version.manifest
    assets = (
        DeployedAsset(
            asset.name,
            asset.path,
            asset.materialize,
            asset.description,
            asset.owner,
            asset.tags,
            asset.inputs if _may_read(scope, asset.inputs) else (),
            _sql(scope, asset.query) if _may_read(scope, [asset.name]) else None,
            asset.retries,
            asset.retry_delay,
            asset.timeout,
        )
        for asset in project.assets
    )
    return ProjectVersion(
        version.id,
        project.repository,
        version.commit_sha,
        project.format,
        version.created_by,
        version.created_at,
        project.properties,
        tuple(assets),
        tuple(_check(scope, check) for check in project.checks),
        tuple(job.name for job in project.jobs),
        project.vars,
        tuple(
            DeployedInput(each.name, each.description, each.owner, each.columns, each.column_types)
            for each in project.inputs
            if _may_read(scope, [each.name])
        ),
    )


def how_to_bind(scope: Scope, repository: str) -> str:
    return (
        f"`lakana deployments set-run-as --principal {repository}-jobs --create "
        f"--repo {repository}{scope.environment.flag}`"
    )


def _unbound(
    scope: Scope, project: Manifest, existing: deployments.Deployment | None
) -> Iterator[str]:
    scheduled = [job.name for job in project.jobs if job.schedule or job.when_changed]
    if scheduled and not (existing and existing.run_as):
        yield (
            f"No schedule fires ({', '.join(scheduled)}), since {project.repository} has no run "
            f"principal. To give it one: {how_to_bind(scope, project.repository)}"
        )


def _lacking(scope: Scope, project: Manifest) -> Iterator[str]:
    for consequence, name, needed in _secrets_of(project):
        try:
            entry = secrets.usable(scope.environment, scope.state, name)
        except LakanaError as error:
            yield f"{consequence} {error}"
            continue
        if needed and needed not in entry.keys:
            mend = secrets.command(scope.environment, "rotate", entry.name)
            yield f"{consequence} The secret {entry.name} has no {needed}. To store one: {mend}"


def _secrets_of(project: Manifest) -> Iterator[tuple[str, str, str | None]]:
    """What fails without each, its name, and a key that it must hold."""
    for job in project.jobs:
        if job.notify:
            yield f"The job {job.name} cannot notify.", job.notify.webhook, "url"
        if job.heartbeat:
            yield f"The job {job.name} has no heartbeat.", job.heartbeat, "url"
    if project.openlineage:
        yield "No OpenLineage event can be sent.", project.openlineage, "url"
    for asset in project.assets:
        for name, key in builder_of(asset).secrets(asset):
            yield f"{asset.name} cannot be built.", name, key
    for name, catalog in project.catalogs.items():
        if catalog.secret:
            yield f"The catalog {name} cannot be reached.", catalog.secret, None


def _check(scope: Scope, check: Check) -> DeployedCheck:
    return DeployedCheck(
        check.full_name,
        check.table,
        check.name,
        check.path,
        check.on_failure,
        check.inherits_on_failure,
        check.description,
        _sql(scope, check.query),
    )


def _sql(scope: Scope, query: Query | None) -> str | None:
    return query.text if query and _may_read(scope, (use.name for use in query.tables)) else None


def _may_read(scope: Scope, tables: Iterable[str]) -> bool:
    return all(scope.rights.allows(Action.READ_TABLE, name) for name in tables)


def _downstream(scope: Scope, project: Manifest, changed: Changes) -> tuple[str, ...]:
    start = {names.key(name) for name in (*changed.sql_changed, *changed.removed)}
    if not start:
        return ()
    projects = [project] + [
        deployments.load_version(scope.environment, other.version_id).manifest
        for other in scope.state.all(DEPLOYMENTS)
        if names.key(other.repository) != names.key(project.repository)
    ]
    readers: dict[str, list[str]] = {}
    for each in projects:
        built = graph.builders(each)
        for asset in each.assets:
            for key in map(names.key, asset.inputs):
                readers.setdefault(names.key(built[key].name) if key in built else key, []).append(
                    asset.name
                )
    found: dict[str, str] = {}
    waiting = list(start)
    while waiting:
        fresh = {
            names.key(n): n for n in readers.get(waiting.pop(), ()) if names.key(n) not in found
        }
        found |= fresh
        waiting += fresh
    reached = (name for key, name in sorted(found.items()) if key not in start)
    return tuple(name for name in reached if _may_read(scope, [name]))
