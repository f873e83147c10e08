"""`client.runs`: starting runs, and looking at them."""

import logging
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import date
from typing import TYPE_CHECKING, Any

from lakana import names
from lakana.access import choices
from lakana.client.operation import (
    IN_ENVIRONMENT,
    Interrupted,
    Resource,
    checked_limit,
    listed,
    operation,
)
from lakana.errors import Conflict, LakanaError
from lakana.history import deployments, fold
from lakana.history.runs import RUNS, RunOptions
from lakana.inspect import runs
from lakana.query import history
from lakana.results.access import Action
from lakana.results.runs import LogLine, Run, RunStatus, RunSummary, Task
from lakana.storage import patience

if TYPE_CHECKING:
    from lakana.access.scope import Scope
    from lakana.history.runs import RunEntry

Progress = Callable[[Task], None]
"""Called on the caller's thread: first for every task, then at each change of a task's state."""

RUN = IN_ENVIRONMENT + "/runs/{run_id}"
_POLL_SECONDS = 0.5
Summaries = list[RunSummary]
Lines = list[LogLine]


class Starter(Resource):
    """What the operations that start a run have in common.

    Such an operation queues its run. For a caller who holds the lake and will wait, it executes
    the run as well.
    """

    _is_worker = False
    _progress: Progress | None = None

    def _follow(
        self,
        environment: str | None,
        start: Callable[[Any], Run],
        wait: bool,
        progress: Progress | None,
    ) -> Run:
        starter = type(self)(self._connection, self._transport)
        starter._is_worker, starter._progress = wait and self._is_direct, progress
        run, reader = start(starter), Runs(self._connection, self._transport)
        shown: dict[str, Task] = {}
        try:
            if wait and run.status is RunStatus.QUEUED:
                logging.getLogger("lakana").info(
                    "Run %s is queued, and starts when a `lakana worker` takes it.", run.id
                )
            while wait:
                for task in run.tasks if progress and not starter._is_worker else ():
                    if progress and shown.get(task.asset) != task:
                        progress(task)
                    shown[task.asset] = task
                if run.status.is_final:
                    break
                time.sleep(_POLL_SECONDS)
                run = reader.get(environment, run.id)
        except KeyboardInterrupt:
            with suppress(Conflict):
                reader.cancel(environment, run.id)
            raise Interrupted(reader.get(environment, run.id)) from None
        for task in () if starter._is_worker else run.tasks:
            for warning in task.warnings:
                logging.getLogger("lakana").warning("%s: %s", task.asset, warning)
        return run

    def _scope(self, environment: str | None) -> "Scope":
        root = self._connection.project_root if self._is_worker else None
        return self._connection.scope(environment, root=root)

    def _submit(self, scope: "Scope", run: "RunEntry") -> Run:
        from lakana.runs import foreground, lifecycle

        try:
            if self._is_worker:
                end = foreground.execute(scope, run, self._progress)
                if end and (ended := runs.just_ended(scope.at(end), run.id, scope.state.position)):
                    return ended
            else:
                scope.environment.log.commit(lambda transaction: lifecycle.create(transaction, run))
        except KeyboardInterrupt:
            with suppress(LakanaError), patience.within(0):
                if (ended := _described(scope.refreshed(), run.id)).status.is_final:
                    raise Interrupted(ended) from None
            raise
        return _described(scope.refreshed(), run.id)


class Runs(Starter):
    def start(
        self,
        environment: str | None,
        *,
        select: Sequence[str] = (),
        exclude: Sequence[str] = (),
        upstream: bool = False,
        downstream: bool = False,
        full_refresh: bool = False,
        atomic: bool = False,
        skip_unchanged: bool = False,
        start: str | date | None = None,
        end: str | date | None = None,
        as_of: str | date | None = None,
        reuse: str | None = None,
        verify_refresh: bool = False,
        repository: str | None = None,
        wait: bool = True,
        progress: Progress | None = None,
    ) -> Run:
        """Run the current deployment. Without `wait`, or through a server, a worker executes it.

        `start` and `end` choose windows to build again, and `as_of` stands in for the clock.
        `reuse` names an environment whose tables are taken where building would give the same.
        """
        repository = self._connection.repository(repository, environment)
        globs, left_out = listed(select), listed(exclude)
        flags = (upstream, downstream, full_refresh, atomic, skip_unchanged)
        times = [None if each is None else str(each) for each in (start, end, as_of)]
        later: dict[str, Any] = {
            "exclude": left_out,
            "reuse": reuse,
            "verify_refresh": verify_refresh,
        }
        return self._follow(
            environment,
            lambda r: r._start(environment, globs, *flags, repository, *times, **later),
            wait,
            progress,
        )

    def resume(
        self,
        environment: str | None,
        run_id: str,
        *,
        wait: bool = True,
        progress: Progress | None = None,
    ) -> Run:
        """Start a new run of the tasks that did not succeed in that one."""
        return self._follow(environment, lambda r: r._resume(environment, run_id), wait, progress)

    @operation("GET", RUN)
    def get(self, environment: str | None, run_id: str) -> Run:
        """A run with its tasks and check results. The id may be a unique prefix, or `last`."""
        return _described(self._connection.scope(environment), run_id)

    def wait(self, environment: str | None, run_id: str, *, timeout: float | None = None) -> Run:
        """The run once it has ended. Giving up, after `timeout` seconds, leaves it as it is."""
        began, run = time.monotonic(), self.get(environment, run_id)
        while not run.status.is_final:
            if timeout is not None and time.monotonic() - began >= timeout:
                raise Conflict(f"The run {run.id} is still {run.status}. Wait again, or cancel it.")
            time.sleep(_POLL_SECONDS)
            run = self.get(environment, run.id)
        return run

    @operation("GET", IN_ENVIRONMENT + "/runs")
    def list(
        self,
        environment: str | None,
        *,
        status: RunStatus | None = None,
        job: str | None = None,
        limit: int = 20,
    ) -> Summaries:
        """Runs, the latest first."""
        status = None if status is None else choices.member(RunStatus, "a run's status", status)
        with history.opened(self._connection.scope(environment)) as past:
            return runs.summaries(past, checked_limit(limit), status=status, job=job)

    @operation("GET", RUN + "/logs")
    def logs(self, environment: str | None, run_id: str, *, task: str | None = None) -> Lines:
        """What the run's tasks printed or had to say."""
        scope = self._connection.scope(environment)
        with history.opened(scope) as past:
            run = runs.run(past, past.run_id(run_id))
            if scope.caller.name not in (run.run_as, run.triggered_by):
                scope.rights.require(Action.ADMIN)
            known = [each.asset for each in run.tasks]
            if task is not None and names.key(task) not in map(names.key, known):
                listing = f"See `lakana runs show {run.id}{scope.environment.flag}`."
                raise names.unknown("task", task, known, listing)
            return runs.logs(past, run.id, task)

    @operation("POST", RUN + "/cancel")
    def cancel(self, environment: str | None, run_id: str) -> Run:
        """End the run now. Its worker, if it has one, can publish nothing more."""
        from lakana.runs import lifecycle

        scope = self._connection.scope(environment)
        scope.rights.require(Action.RUN)
        if not scope.state.get(RUNS, run_id):
            with history.opened(scope) as past:
                run_id = past.run_id(run_id)
        log = scope.environment.log
        log.commit(lambda transaction: lifecycle.cancel(transaction, run_id, scope.caller.name))
        fold.try_fold(scope.environment.lake, log, scope.settings)
        return _described(scope.refreshed(), run_id)

    @operation("POST", IN_ENVIRONMENT + "/runs")
    def _start(
        self,
        environment: str | None,
        select: Sequence[str] = (),
        upstream: bool = False,
        downstream: bool = False,
        full_refresh: bool = False,
        atomic: bool = False,
        skip_unchanged: bool = False,
        repository: str | None = None,
        start: str | None = None,
        end: str | None = None,
        as_of: str | None = None,
        exclude: Sequence[str] = (),
        verify_refresh: bool = False,
        reuse: str | None = None,
    ) -> Run:
        """Queue a run of the current deployment."""
        from lakana.runs import requests

        scope = self._scope(environment)
        scope.rights.require(Action.RUN)
        deployment = deployments.current(scope.environment, scope.state, repository)
        reuse = reuse and scope.environment.lake.environment(reuse).name
        flags = RunOptions(
            full_refresh, atomic, skip_unchanged, verify_refresh=verify_refresh, reuse=reuse
        )
        options = requests.timed(flags, start, end, as_of)
        run = requests.building(
            scope,
            deployment,
            select,
            options,
            upstream=upstream,
            downstream=downstream,
            exclude=exclude,
        )
        return self._submit(scope, run)

    @operation("POST", RUN + "/resume")
    def _resume(self, environment: str | None, run_id: str) -> Run:
        """Queue a run of the tasks that did not succeed in that one."""
        from lakana.runs import requests

        scope = self._scope(environment)
        return self._submit(scope, requests.resuming(scope, run_id))


def _described(scope: "Scope", run_id: str) -> Run:
    with history.opened(scope) as past:
        return runs.run(past, past.run_id(run_id))
