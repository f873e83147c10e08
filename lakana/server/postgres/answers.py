"""A query of a connection's: through the gate and the reader, with its values in wire form."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from typing import Any

import pyarrow as pa
from msgspec.structs import replace

from lakana.checks import failing_rows
from lakana.client.connection import Connection, Operation
from lakana.client.operation import IN_ENVIRONMENT
from lakana.engines.duck import Session
from lakana.query import queries
from lakana.query.reader import Reader, Reading
from lakana.results.access import Action
from lakana.server.postgres import dialect, types
from lakana.server.postgres.catalog import Catalog
from lakana.server.postgres.preferences import Preferences
from lakana.server.postgres.refusals import Code, Refusal
from lakana.server.postgres.rows import Column


class Answer:
    """A query's columns, and its rows that are not taken yet."""

    def __init__(self, columns: Sequence[Column], batches: Generator[Any, None, None]) -> None:
        self.columns, self._batches = columns, batches
        self._rest: pa.RecordBatch | None = None

    def take(self, most: int | None) -> Iterator[pa.RecordBatch]:
        while most != 0:
            batch, self._rest = self._rest, None
            if batch is None and (batch := next(self._batches, None)) is None:
                return
            if most is not None:
                batch, self._rest = batch.slice(0, most), batch.slice(most) or None
                most -= len(batch)
            if len(batch):
                yield batch

    def close(self) -> None:
        self._batches.close()


def of_texts(names: Sequence[str], rows: Sequence[Sequence[str]]) -> Answer:
    batch = pa.record_batch(list(map(list, zip(*rows, strict=True))), names)
    return Answer([(name, types.Sent(types.TEXT)) for name in names], (each for each in [batch]))


def forms(given: Sequence[int], count: int) -> list[bool]:
    """Whether each value is binary. No code stands for text, and one code for all the values."""
    if len(given) not in (0, 1, count) or not set(given) <= {0, 1}:
        raise Refusal(Code.PROTOCOL_VIOLATION, "The format codes do not fit. Give 0 or 1 for each.")
    return list(map(bool, given)) if len(given) == count else [any(given)] * count


class Sql:
    """One caller's way to the lake. A refusal is audited under the name of its method here."""

    def __init__(self, connection: Connection, preferences: Preferences, process: int) -> None:
        self._connection, self._preferences, self._process = connection, preferences, process

    def audited(self, method: Any, *arguments: object) -> Any:
        operation = Operation("POST", IN_ENVIRONMENT, method)
        return self._connection.call(operation, self, self._connection.environment, *arguments)

    def connect(self, environment: str) -> None:
        self._connection.scope(environment).rights.require(Action.SUBMIT_QUERY)

    def query(self, environment: str, text: str, given: Sequence[int] | None) -> Answer:
        """`given` are the format codes. With None the query is only described, and is no read."""
        scope = self._connection.scope(environment)
        catalog, called = Catalog(scope, self._preferences, self._process), set[str]()
        sql, most = text, scope.settings.query_limits__timeout_seconds
        if len(text) <= scope.settings.query_limits__max_statement_chars:
            sql, called = dialect.translated(text, catalog)
        query = queries.parsed(scope, sql)
        if edits := dialect.whole_names(query, catalog):
            query = queries.parsed(scope, query.spliced(edits))
        readings, columns, macros = list[Reading](), list[Column](), list[str]()

        def read(reader: Reader) -> Reading:
            views = catalog.views((use.name for use in query.tables), reader.engine.scratch)
            macros.extend(catalog.macros(called, reader.engine.scratch))
            reader = replace(failing_rows.resolving(reader, query), listings=views, macros=macros)
            readings.append(queries.reading_of(reader, query))
            return readings[0]

        def relation(session: Session, sql: str) -> Any:
            for macro in macros:
                session.rows(macro)
            found = session.connection.sql(sql)
            columns.extend(map(dialect.column, found.columns, map(str, found.types)))
            sent = [each for _, each in columns]
            if given is None:
                return session.connection.sql("SELECT 1")
            # Named first, since a lambda cannot refer to a column by its place.
            named = found.project(", ".join(f"#{n + 1} AS c{n}" for n in range(len(sent))))
            pairs = enumerate(zip(sent, forms(given, len(sent)), strict=True))
            return named.project(", ".join(f"{s.sql(f'c{n}', b)} AS c{n}" for n, (s, b) in pairs))

        def batches() -> Generator[Any, None, None]:
            seconds = min(self._preferences.timeout or most, most)
            with closing(queries.batches(scope, read, text, None, seconds, relation)) as found:
                yield next(found)
                for batch in found:
                    try:
                        yield batch
                    except GeneratorExit:  # Tools take a first page of rows, and that is a read.
                        queries.count(scope, readings[0])
                        raise

        answer = Answer(columns, started := batches())
        next(started)
        if given is None:
            answer.close()
        return answer
