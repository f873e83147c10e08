"""Queries, behind `Client.sql` and `Client.stream`."""

from typing import TYPE_CHECKING

from lakana.checks import failing_rows
from lakana.client.operation import IN_ENVIRONMENT, Resource, operation
from lakana.query import queries

if TYPE_CHECKING:
    import pyarrow as pa


class Queries(Resource):
    @operation("POST", IN_ENVIRONMENT + "/query")
    def stream(
        self,
        environment: str | None,
        query: str,
        *,
        max_rows: int | None = None,
        timeout: float | None = None,
    ) -> "pa.RecordBatchReader":
        """Run one read-only query, with all its tables read at one commit."""
        scope = self._connection.scope(environment, may_be_new=True)
        parsed = queries.parsed(scope, query)
        return queries.stream(
            scope,
            lambda reader: queries.reading_of(failing_rows.resolving(reader, parsed), parsed),
            max_rows=max_rows,
            timeout=timeout,
        )
