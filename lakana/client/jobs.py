"""`client.jobs`: the jobs of the deployed projects, and whom they act as."""

from msgspec.structs import replace

from lakana.client.operation import IN_ENVIRONMENT, operation
from lakana.client.runs import Progress, Runs, Starter
from lakana.deploys import describing, run_principals
from lakana.history.triggers import AlreadyStarted
from lakana.results.access import Action
from lakana.results.deploys import Deployment
from lakana.results.jobs import Job, NotifyTest
from lakana.results.runs import Run
from lakana.runs import requests
from lakana.scheduling import jobs

JOB = IN_ENVIRONMENT + "/jobs/{name}"
Listing = list[Job]


class Jobs(Starter):
    """Where no `repository` is given, a job is this folder's project's, else any project's."""

    @operation("GET", IN_ENVIRONMENT + "/jobs")
    def list(self, environment: str | None, *, repository: str | None = None) -> Listing:
        """The jobs of every project, or of the one named."""
        scope = self._connection.scope(environment)
        scope.rights.require(Action.READ_ENVIRONMENT)
        return [jobs.described(scope, *found) for found in jobs.of(scope, repository)]

    def run(
        self,
        environment: str | None,
        name: str,
        *,
        repository: str | None = None,
        wait: bool = True,
        progress: Progress | None = None,
        key: str | None = None,
    ) -> Run:
        """Run the job now, paused or not, as the project's run principal if it has one.

        A `key` that the job has been given before starts nothing, and gives that run again.
        """
        project = self._connection.repository(repository, environment)
        return self._follow(
            environment, lambda jobs: jobs._run(environment, name, project, key), wait, progress
        )

    def pause(self, environment: str | None, name: str, *, repository: str | None = None) -> Job:
        """Stop the job's schedule. A run that has begun goes on."""
        return self._pause(environment, name, self._connection.repository(repository, environment))

    def resume(self, environment: str | None, name: str, *, repository: str | None = None) -> Job:
        """Let the schedule fire again, from now on."""
        return self._resume(environment, name, self._connection.repository(repository, environment))

    def notify_test(
        self, environment: str | None, name: str, *, repository: str | None = None
    ) -> NotifyTest:
        """Send the job's webhook one made-up notification, and say what came of it."""
        project = self._connection.repository(repository, environment)
        return self._notify_test(environment, name, project)

    def set_run_as(
        self,
        environment: str | None,
        principal: str,
        *,
        create: bool = False,
        repository: str | None = None,
    ) -> Deployment:
        """Have the project's jobs act as that service account. `create` makes it, with grants."""
        project = self._connection.repository(repository, environment)
        return self._set_run_as(environment, principal, create, project)

    @operation("POST", JOB + "/run")
    def _run(
        self,
        environment: str | None,
        name: str,
        repository: str | None = None,
        key: str | None = None,
    ) -> Run:
        """Queue a run of the job, unless it has one with that key."""
        scope = self._scope(environment)
        scope.rights.require(Action.RUN)
        deployment, job = jobs.find(scope, name, repository)
        if deployment.run_as:
            scope.rights.require(Action.ACT_AS)
        if key is not None and (started := jobs.run_with_key(scope, deployment, job, key)):
            return Runs(self._connection, self._transport).get(environment, started)
        try:
            return self._submit(
                scope, replace(requests.of_job(scope, deployment, job), run_key=key)
            )
        except AlreadyStarted as other:
            return Runs(self._connection, self._transport).get(environment, other.run_id)

    @operation("POST", JOB + "/pause")
    def _pause(self, environment: str | None, name: str, repository: str | None = None) -> Job:
        """Stop the job's schedule."""
        return self._set_paused(environment, name, repository, paused=True)

    @operation("POST", JOB + "/resume")
    def _resume(self, environment: str | None, name: str, repository: str | None = None) -> Job:
        """Let the job's schedule fire again."""
        return self._set_paused(environment, name, repository, paused=False)

    @operation("POST", JOB + "/notify-test")
    def _notify_test(
        self, environment: str | None, name: str, repository: str | None = None
    ) -> NotifyTest:
        """Send the job's webhook one made-up notification."""
        scope = self._connection.scope(environment)
        scope.rights.require(Action.DEPLOY)
        return jobs.notify_test(scope, *jobs.find(scope, name, repository))

    @operation("POST", IN_ENVIRONMENT + "/run-principals")
    def _set_run_as(
        self,
        environment: str | None,
        principal: str,
        create: bool = False,
        repository: str | None = None,
    ) -> Deployment:
        """Bind a project to the service account that its jobs act as."""
        scope = self._connection.scope(environment)
        bound = run_principals.bind(scope, repository, principal, create=create)
        return describing.deployment(scope, bound)

    def _set_paused(
        self, environment: str | None, name: str, repository: str | None, *, paused: bool
    ) -> Job:
        scope = self._connection.scope(environment)
        scope.rights.require(Action.RUN)
        found = jobs.find(scope, name, repository)
        jobs.set_paused(scope, *found, paused=paused)
        return jobs.described(scope.at(scope.environment.log.state), *found)
