"""`client.checks`: check results, the rows that a check found, and running checks alone."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from lakana.checks import failing_rows
from lakana.client.operation import IN_ENVIRONMENT, checked_limit, listed, operation
from lakana.client.runs import RUN, Progress, Starter
from lakana.history import deployments
from lakana.inspect import runs
from lakana.query import history, queries
from lakana.results.access import Action
from lakana.results.runs import CheckResult, Metric, Run

if TYPE_CHECKING:
    import pyarrow as pa

_DEFAULT_LIMIT = 100
Results = list[CheckResult]


class Checks(Starter):
    @operation("GET", IN_ENVIRONMENT + "/check-results")
    def list(
        self,
        environment: str | None,
        *,
        run_id: str | None = None,
        table: str | None = None,
        limit: int | None = None,
    ) -> Results:
        """Check results, the latest run's first. With no limit: all of one run, else 100."""
        most = checked_limit(limit) if limit is not None else None if run_id else _DEFAULT_LIMIT
        scope = self._connection.scope(environment)
        with history.opened(scope) as past:
            found = runs.check_results(
                past, most, run_id=run_id and past.run_id(run_id), table=table
            )
        if table is not None and not found:
            scope.table(table)
        return found

    @operation("GET", RUN + "/check-rows")
    def rows(
        self,
        environment: str | None,
        run_id: str,
        check: str,
        *,
        max_rows: int | None = None,
        timeout: float | None = None,
    ) -> "pa.RecordBatchReader":
        """The rows that the check found in that run."""
        return queries.stream(
            self._connection.scope(environment),
            lambda reader: failing_rows.plan(reader, run_id, check),
            max_rows=max_rows,
            timeout=timeout,
        )

    @operation("POST", RUN + "/accepted-metrics")
    def accept(self, environment: str | None, run_id: str, check: str) -> Metric:
        """Take the value that an anomaly check measured in that run as the new normal."""
        from lakana.checks import anomalies

        return anomalies.accept(self._connection.scope(environment), run_id, check)

    def run(
        self,
        environment: str | None,
        *,
        select: Sequence[str] = (),
        repository: str | None = None,
        wait: bool = True,
        progress: Progress | None = None,
    ) -> Run:
        """Run the checks on the published tables and record the results. Nothing is built."""
        repository = self._connection.repository(repository, environment)
        globs = listed(select)
        return self._follow(
            environment, lambda c: c._run(environment, globs, repository), wait, progress
        )

    @operation("POST", IN_ENVIRONMENT + "/check-runs")
    def _run(
        self, environment: str | None, select: Sequence[str] = (), repository: str | None = None
    ) -> Run:
        """Queue a run of the checks alone."""
        from lakana.runs import requests

        scope = self._scope(environment)
        scope.rights.require(Action.RUN)
        deployment = deployments.current(scope.environment, scope.state, repository)
        return self._submit(scope, requests.checking(scope, deployment, select))
