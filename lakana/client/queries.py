"""`client.queries`: those that are running, and what is behind `Client.sql`."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from lakana.access.scope import Scope
from lakana.checks import failing_rows
from lakana.client.operation import IN_ENVIRONMENT, Resource, operation
from lakana.formats.previews import Preview
from lakana.query import queries, running
from lakana.query.reader import Reader, Reading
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
        scope, read = self._planned(environment, query, timeout, parameters)
        return queries.stream(scope, read, sql=query, max_rows=max_rows, timeout=timeout)

    def _preview(
        self, environment: str | None, query: str, limit: int, timeout: float | None
    ) -> Preview:
        """`_stream`'s first rows as text, for one who holds the lake."""
        with self._connection.auditing(
            "queries.stream", environment or self._connection.environment
        ):
            scope, read = self._planned(environment, query, timeout)
            return queries.preview(scope, read, query, limit, timeout)

    def _planned(
        self,
        environment: str | None,
        query: str,
        timeout: float | None,
        parameters: Parameters | None = None,
    ) -> tuple[Scope, Callable[[Reader], Reading]]:
        with patience.within(timeout):
            scope = self._connection.scope(environment, may_be_new=True)
        parsed = queries.parsed(scope, query, parameters)
        return scope, lambda reader: queries.reading_of(
            failing_rows.resolving(reader, parsed), parsed
        )

    @operation("GET", IN_ENVIRONMENT + "/queries")
    def list(self, environment: str | None) -> Running:
        """The caller's running queries, or everyone's for an admin. The oldest is first."""
        return running.queries(self._connection.scope(environment))

    @operation("POST", IN_ENVIRONMENT + "/queries/{query_id}/stop")
    def stop(self, environment: str | None, query_id: str) -> RunningQuery:
        """Stop a running query. Whoever waits for its rows gets `QueryFailed`."""
        return running.stop(self._connection.scope(environment), query_id)
