"""`client.queries`: those that are running, and what is behind `Client.sql`."""

from typing import TYPE_CHECKING

from lakana.checks import failing_rows
from lakana.client.operation import IN_ENVIRONMENT, Resource, operation
from lakana.query import queries, running
from lakana.results.tables import RunningQuery
from lakana.storage import patience

if TYPE_CHECKING:
    import pyarrow as pa

Running = list[RunningQuery]
_Scalar = bool | int | float | str | None
Parameters = dict[str, _Scalar | list[_Scalar]] | list[_Scalar | list[_Scalar]]


class Queries(Resource):
    @operation("POST", IN_ENVIRONMENT + "/query")
    def _stream(
        self,
        environment: str | None,
        query: str,
        *,
        max_rows: int | None = None,
        timeout: float | None = None,
        parameters: Parameters | None = None,
    ) -> "pa.RecordBatchReader":
        """Run one read-only query, with all its tables read at one commit.

        `parameters` has the values for each `$name`, or in order for `$1` or `?`.
        """
        with patience.within(timeout):
            scope = self._connection.scope(environment, may_be_new=True)
        parsed = queries.parsed(scope, query, parameters)
        return queries.stream(
            scope,
            lambda reader: queries.reading_of(failing_rows.resolving(reader, parsed), parsed),
            sql=query,
            max_rows=max_rows,
            timeout=timeout,
        )

    @operation("GET", IN_ENVIRONMENT + "/queries")
    def list(self, environment: str | None) -> Running:
        """The caller's running queries, or everyone's for an admin. The oldest is first."""
        return running.queries(self._connection.scope(environment))

    @operation("POST", IN_ENVIRONMENT + "/queries/{query_id}/stop")
    def stop(self, environment: str | None, query_id: str) -> RunningQuery:
        """Stop a running query. Whoever waits for its rows gets `QueryFailed`."""
        return running.stop(self._connection.scope(environment), query_id)
