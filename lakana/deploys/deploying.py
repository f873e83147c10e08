"""Making a version of a project current: a new one, or one that was current before."""

import hashlib
from collections.abc import Callable

import msgspec
from msgspec.structs import replace

from lakana import clock, names
from lakana.access.scope import Scope
from lakana.builders.registry import builder_of
from lakana.deploys import binding, describing, guarding, validation
from lakana.errors import Conflict
from lakana.history import deployments, events, jobs
from lakana.history.deployments import DEPLOYMENTS, Deployment, Version
from lakana.history.events import Event
from lakana.lake.state import Transaction
from lakana.project import graph, problems, text
from lakana.project.files import ProjectFiles
from lakana.project.layout import CONFIG
from lakana.project.manifest import Manifest
from lakana.results.access import Action
from lakana.results.deploys import Deploy
from lakana.tables import entries
from lakana.version import __version__

_VERSIONS_TO_STEP_BACK = 50


Test = Callable[[Scope, ProjectFiles, Manifest], None]
"""Raises unless the project's unit tests pass."""


def deploy(scope: Scope, files: ProjectFiles, *, dry_run: bool, test: Test | None = None) -> Deploy:
    scope.rights.require(Action.DEPLOY)
    if files.working_tree and scope.environment.entry.protected and not dry_run:
        raise Conflict(
            f"{scope.environment.name} is protected, so it takes only commits. "
            f"Commit the project, then `lakana deploy{scope.environment.flag}`."
        )
    version = _unchanged(scope, files, test) or _new_version(scope, files, test)
    result = describing.deploy(scope, version, files, dry_run=dry_run)
    if not dry_run:
        scope = scope if scope.environment.exists else scope.with_lake()
        existing = scope.state.get(DEPLOYMENTS, names.key(result.repository))
        before = (
            deployments.load_version(scope.environment, existing.version_id) if existing else None
        )
        if not before or before.id != version.id:
            stored = set(before.manifest.files.values()) if before else set()
            wanted = (p for p, digest in version.manifest.files.items() if digest not in stored)
            deployments.save_version(
                scope.environment, version, {p: files.files[p] for p in wanted}
            )
        scope.environment.log.commit(lambda t: _make_current(t, scope, version, "deploy"))
    return result


def rollback(scope: Scope, repository: str | None, to: str | None) -> Deploy:
    scope.rights.require(Action.DEPLOY)
    environment = scope.environment
    if to is None:
        existing = deployments.current(environment, scope.state, repository)
        if not existing.earlier:
            raise Conflict(f"{existing.repository} has no earlier version in {environment.name}.")
        to = existing.earlier[-1]
    version = deployments.load_version(environment, to)
    if version.working_tree and environment.entry.protected:
        raise Conflict(
            f"The version {to} came from a working tree, and {environment.name} is protected. "
            "Name one from a commit with --to."
        )
    _require_rights(scope, version.manifest)
    if found := validation.of_names(scope, version.manifest):
        raise problems.refusal(found)
    result = describing.deploy(scope, version, None, dry_run=False)
    environment.log.commit(lambda t: _make_current(t, scope, version, "rollback"))
    return result


def _new_version(scope: Scope, files: ProjectFiles, test: Test | None) -> Version:
    from lakana.compiler.project import compile_project

    project, found = compile_project(files, scope.environment.configured_as, scope.settings)
    if scope.environment.entry.tried_by:  # its tables must not stand in for the source's
        project = replace(project, mirror=None)
    _require_rights(scope, project)
    is_configured = all(problem.path != CONFIG for problem in found)
    found += validation.of_names(scope, project)
    found += binding.problems(scope, project, files.files, ask_catalogs=is_configured)
    if found:
        raise problems.refusal(found)
    if test:
        test(scope, files, project)
    digest = _digest(scope, files, project, bool(test))
    before = scope.state.get(DEPLOYMENTS, names.key(project.repository))
    return Version(
        # Not random, so that a dry run names the version that the deploy will make.
        text.fingerprint(digest, scope.environment.name, before and before.version_id)[:16],
        project,
        scope.caller.name,
        clock.now(),
        files.commit_sha,
        files.working_tree,
        digest,
    )


def _unchanged(scope: Scope, files: ProjectFiles, test: Test | None) -> Version | None:
    """The current version, if compiling and binding these files again could only give it."""
    own = scope.checkout and scope.state.get(DEPLOYMENTS, names.key(scope.checkout.repository))
    if not own or files.problems:
        return None
    version = deployments.load_version(scope.environment, own.version_id)
    if version.digest != _digest(scope, files, version.manifest, bool(test)):
        return None
    _require_rights(scope, version.manifest)
    return None if validation.of_names(scope, version.manifest) else version


def _digest(scope: Scope, files: ProjectFiles, project: Manifest, is_tested: bool) -> str:
    read = {names.key(name) for asset in project.assets for name in asset.inputs}
    read |= {names.key(use.name) for check in project.checks for use in check.query.tables}
    outside = (
        entries.lookup(scope.state, key) for key in sorted(read - graph.builders(project).keys())
    )
    shapes = [entry and (entry.kind, entry.columns()) for entry in outside]
    origin = (files.digest(), files.commit_sha, files.working_tree)
    facts = (__version__, origin, scope.settings, is_tested, shapes)
    return hashlib.sha256(msgspec.json.encode(facts)).hexdigest()


def _require_rights(scope: Scope, project: Manifest) -> None:
    """Python, databases and catalogs get the worker's own access, and a bound project another's."""
    if project.catalogs or any(builder_of(asset).has_worker_access for asset in project.assets):
        scope.rights.require(Action.DEPLOY_CODE)
    existing = scope.state.get(DEPLOYMENTS, names.key(project.repository))
    if existing and existing.run_as:
        scope.rights.require(Action.ACT_AS)
    guarding.require_sight(scope, project)


def _make_current(transaction: Transaction, scope: Scope, version: Version, action: str) -> None:
    project, key = version.manifest, names.key(version.manifest.repository)
    _require_rights(scope.at(transaction.state), project)
    builds, owners = tuple(graph.builders(project)), deployments.owners(transaction.state)
    for table in builds:
        if names.key(owners.get(table, key)) != key:
            raise Conflict(
                f"The project {owners[table]} has just come to build {table}. Rename it."
            )
    before = transaction.state.get(DEPLOYMENTS, key)
    earlier = before.earlier if before else ()
    if action == "rollback" and earlier[-1:] == (version.id,):
        earlier = earlier[:-1]
    elif before and before.version_id != version.id:
        earlier = (*earlier, before.version_id)[-_VERSIONS_TO_STEP_BACK:]
    who, now = scope.caller.name, clock.now()
    after = Deployment(
        project.repository, version.id, who, now, version.commit_sha, builds, project.jobs
    )
    after = replace(
        after,
        run_as=before.run_as if before else None,
        earlier=earlier,
        has_retention=any(asset.retention for asset in project.assets),
        openlineage=project.openlineage,
        mirror=project.mirror,
        guarded=guarding.guarded(scope.at(transaction.state), project),
        mirror_catalog=project.catalogs.get(project.mirror or ""),
    )
    jobs.put_deployment(transaction, after, now)
    facts = {"project_version_id": version.id, "commit_sha": version.commit_sha}
    transaction.record(
        "deploys",
        **facts,
        repository=project.repository,
        action=action,
        deployed_by=who,
        deployed_at=now,
    )
    event = Event.PROJECT_DEPLOYED if action == "deploy" else Event.PROJECT_ROLLED_BACK
    events.audit(transaction, event, who, project.repository, **facts)
