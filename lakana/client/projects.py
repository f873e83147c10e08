"""`client.projects`: deploying projects, and looking at what is deployed."""

import os
from pathlib import Path

from lakana.client.operation import IN_ENVIRONMENT, Resource, checked_limit, operation
from lakana.deploys import deploying, describing
from lakana.errors import LakanaError, NotFound
from lakana.history import deployments
from lakana.history.deployments import DEPLOYMENTS
from lakana.project import locate
from lakana.project.files import ProjectFiles, read_project
from lakana.query import history
from lakana.results.access import Action
from lakana.results.deploys import Deploy, Deployment, PastDeploy, ProjectVersion


class Projects(Resource):
    def deploy(
        self,
        environment: str | None,
        directory: str | os.PathLike[str] | None = None,
        *,
        ref: str | None = None,
        working_tree: bool = False,
        dry_run: bool = False,
    ) -> Deploy:
        """Store the project that is in or above the directory as a version, and make it current."""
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
        return self._deploy(environment, files, dry_run)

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
        self, environment: str | None, files: ProjectFiles, dry_run: bool = False
    ) -> Deploy:
        """Store a project's files as a version, and make it current."""
        connection = self._connection
        try:
            scope = connection.scope(environment, may_be_new=True, root=connection.project_root)
        except LakanaError:  # a fault in lakana.yaml is reported with the project's others
            scope = connection.scope(environment, may_be_new=True)
        return deploying.deploy(scope, files, dry_run=dry_run)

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
