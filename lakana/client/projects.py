"""`client.projects`: deploying projects, and looking at what is deployed."""

import os
from collections.abc import Callable, Mapping, Sequence, Set
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace

from lakana.access.scope import Scope
from lakana.client.operation import IN_ENVIRONMENT, Resource, checked_limit, listed, operation
from lakana.deploys import deploying, describing
from lakana.errors import LakanaError, NotFound, ValidationError
from lakana.history import deployments
from lakana.history.deployments import DEPLOYMENTS
from lakana.project import layout, locate
from lakana.project.files import ProjectFiles, read_project
from lakana.query import history
from lakana.results.access import Action
from lakana.results.deploys import Deploy, Deployment, PastDeploy, ProjectVersion
from lakana.results.runs import Task
from lakana.results.trials import Trial, UnitTestResult

if TYPE_CHECKING:
    import pyarrow as pa


class Projects(Resource):
    _progress: Callable[[Task], None] | None = None

    def deploy(
        self,
        environment: str | None,
        directory: str | os.PathLike[str] | None = None,
        *,
        ref: str | None = None,
        working_tree: bool = False,
        dry_run: bool = False,
        vars: Mapping[str, object] | None = None,
        tests: bool = True,
    ) -> Deploy:
        """Store the project that is in or above the directory as a version, and make it current.

        `vars` are values in place of those of lakana.yaml. The unit tests must pass first, unless
        `tests` is false.
        """
        files = self._files(environment, directory, vars, ref, working_tree)
        return self._deploy(environment, files, dry_run, tests)

    def test(
        self,
        environment: str | None,
        directory: str | os.PathLike[str] | None = None,
        *,
        select: Sequence[str] = (),
        exclude: Sequence[str] = (),
        vars: Mapping[str, object] | None = None,
    ) -> list[UnitTestResult]:
        """Run the unit tests of the files on disk. They need no data and write nothing."""
        files = self._files(environment, directory, vars)
        return self._test(environment, files, listed(select), listed(exclude))

    def preview(
        self,
        environment: str | None,
        table: str,
        directory: str | os.PathLike[str] | None = None,
        *,
        limit: int | None = None,
        vars: Mapping[str, object] | None = None,
    ) -> "pa.RecordBatchReader":
        """The rows that the files on disk would give the table. Nothing is published."""
        return self._preview(environment, self._files(environment, directory, vars), table, limit)

    def try_change(
        self,
        against: str,
        directory: str | os.PathLike[str] | None = None,
        *,
        keep: str | None = None,
        full_refresh: bool = False,
        vars: Mapping[str, object] | None = None,
        progress: Callable[[Task], None] | None = None,
    ) -> Trial:
        """Build the files on disk in a clone of that environment, and compare its tables.

        The clone is removed, unless `keep` names it. Through a server there is no `progress`.
        """
        trying = Projects(self._connection, self._transport)
        trying._progress = progress
        return trying._try(against, self._files(against, directory, vars), keep, full_refresh)

    def _files(
        self,
        environment: str | None,
        directory: str | os.PathLike[str] | None,
        vars: Mapping[str, object] | None,
        ref: str | None = None,
        working_tree: bool = True,
    ) -> ProjectFiles:
        connection = self._connection
        root = locate.find_root(Path(directory)) if directory else connection.project_root
        if root is None:
            raise NotFound(
                f"There is no lakana.yaml in {directory or 'this folder'} or above it. "
                "Go to the project's folder, or start one with `lakana init`."
            )
        connection.project_root = root
        lake = connection.location(environment) if self._is_direct else None
        files = read_project(root, ref=ref, working_tree=working_tree, lake=lake)
        return replace(files, vars={name: _as_text(name, v) for name, v in (vars or {}).items()})

    def rollback(
        self, environment: str | None, *, to: str | None = None, repository: str | None = None
    ) -> Deploy:
        """Make the version before the current one, or the one named, current again."""
        return self._rollback(environment, to, self._connection.repository(repository, environment))

    def version(
        self,
        environment: str | None,
        version_id: str | None = None,
        *,
        repository: str | None = None,
    ) -> ProjectVersion:
        """A version's assets and checks. With no id, the current version's."""
        repository = self._connection.repository(repository, environment)
        return self._version(environment, version_id or "current", repository)

    @operation("GET", IN_ENVIRONMENT + "/deploys")
    def deploys(
        self, environment: str | None, *, repository: str | None = None, limit: int = 50
    ) -> list[PastDeploy]:
        """Past deploys and rollbacks, the latest first."""
        with history.opened(self._connection.scope(environment)) as past:
            return past.ask(
                f"FROM system.deploys WHERE {history.where(repository=repository)} "
                f"ORDER BY deployed_at DESC LIMIT {checked_limit(limit)}",
                PastDeploy,
            )

    @operation("GET", IN_ENVIRONMENT + "/deployments")
    def deployments(self, environment: str | None) -> list[Deployment]:
        """Each project's current version."""
        scope = self._connection.scope(environment)
        scope.rights.require(Action.READ_ENVIRONMENT)
        found = sorted(scope.state.all(DEPLOYMENTS), key=lambda each: each.repository)
        return [describing.deployment(scope, each) for each in found]

    @operation("POST", IN_ENVIRONMENT + "/deploys")
    def _deploy(
        self,
        environment: str | None,
        files: ProjectFiles,
        dry_run: bool = False,
        tests: bool = True,
    ) -> Deploy:
        """Store a project's files as a version, and make it current."""
        test: deploying.Test | None = None
        if tests and any(map(layout.is_unit_test, files.files)):
            from lakana.trials import unit_tests

            test = unit_tests.require_passing
        return deploying.deploy(self._scope(environment), files, dry_run=dry_run, test=test)

    @operation("POST", IN_ENVIRONMENT + "/unit-tests")
    def _test(
        self,
        environment: str | None,
        files: ProjectFiles,
        select: Sequence[str] = (),
        exclude: Sequence[str] = (),
    ) -> list[UnitTestResult]:
        """Run the unit tests among a project's files."""
        from lakana.trials import unit_tests

        return unit_tests.run(self._scope(environment), files, select, exclude)

    @operation("POST", IN_ENVIRONMENT + "/previews")
    def _preview(
        self, environment: str | None, files: ProjectFiles, table: str, limit: int | None = None
    ) -> "pa.RecordBatchReader":
        """The rows that a project's files would give a table."""
        from lakana.trials import previews

        return previews.preview(self._scope(environment), files, table, limit)

    @operation("POST", IN_ENVIRONMENT + "/trials")
    def _try(
        self,
        environment: str | None,
        files: ProjectFiles,
        keep: str | None = None,
        full_refresh: bool = False,
    ) -> Trial:
        """Build a project's files in a clone, and compare. It answers once all that is done."""
        from lakana.trials import trying

        scope = self._scope(environment)
        if not scope.environment.exists:
            raise scope.environment.lake.missing()
        return trying.try_change(scope, files, keep, full_refresh, self._progress)

    def _scope(self, environment: str | None) -> Scope:
        connection = self._connection
        try:
            return connection.scope(environment, may_be_new=True, root=connection.project_root)
        except LakanaError:  # a fault in lakana.yaml is reported with the project's others
            return connection.scope(environment, may_be_new=True)

    @operation("POST", IN_ENVIRONMENT + "/rollbacks")
    def _rollback(
        self, environment: str | None, to: str | None = None, repository: str | None = None
    ) -> Deploy:
        """Make an earlier version current again."""
        return deploying.rollback(self._connection.scope(environment), repository, to)

    @operation("GET", IN_ENVIRONMENT + "/project-versions/{version_id}")
    def _version(
        self, environment: str | None, version_id: str, repository: str | None = None
    ) -> ProjectVersion:
        """A version's assets and checks. The id `current` stands for the project's current one."""
        scope = self._connection.scope(environment)
        scope.rights.require(Action.READ_ENVIRONMENT)
        if version_id == "current":
            version_id = deployments.current(scope.environment, scope.state, repository).version_id
        return describing.project_version(
            scope, deployments.load_version(scope.environment, version_id)
        )


def _as_text(name: str, value: object) -> str:
    """A variable's value, as `--var` takes it."""
    if value is None or isinstance(value, Mapping | Set):
        raise ValidationError(
            f"The variable {name} was given {value!r:.80}. Give it one value or a list, or leave "
            "it out."
        )
    is_json = isinstance(value, bool | list | tuple)
    return msgspec.json.encode(value).decode() if is_json else str(value)
