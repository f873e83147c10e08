"""A caller's query, as a stream of Arrow batches, within its time limit and counted as a read."""

import logging
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from msgspec.structs import replace

from lakana import durations, names
from lakana.access.scope import Scope
from lakana.engines.duck import Engine, Session
from lakana.engines.plan import Plan
from lakana.engines.watchdog import TimedOut, Watchdog
from lakana.errors import LakanaError, TooLarge, ValidationError
from lakana.formats import previews
from lakana.history import events, fold
from lakana.query import running
from lakana.query.reader import Reader, Reading
from lakana.results.access import Action
from lakana.sql import binding, quoting
from lakana.sql.parse import QueryRefused, analysis, parse
from lakana.sql.query import Form, Query
from lakana.storage import patience

if TYPE_CHECKING:
    import pyarrow as pa

T = TypeVar("T")
_BATCH_ROWS = 65_536


def parsed(scope: Scope, text: str, parameters: binding.Values | None = None) -> Query:
    if len(text) <= scope.settings.query_limits__max_statement_chars:
        text = binding.bound(text, parameters)
    return parsed_with(parse, scope, text)


def parsed_with(parser: Callable[..., T], scope: Scope, text: str) -> T:
    scope.rights.require(Action.SUBMIT_QUERY)
    try:
        return parser(text, max_chars=scope.settings.query_limits__max_statement_chars)
    except QueryRefused as error:
        if "\n" in text.strip():
            error.args = (f"Line {error.line}: {error}",)
        raise


def reading_of(reader: Reader, query: Query) -> Reading:
    if query.form is Form.SHOW_TABLES:
        listed = quoting.texts(entry.name for entry in reader.scope.readable_tables())
        return Reading(Plan(f"SELECT unnest({listed}::VARCHAR[]) AS name"), {})
    if any(names.is_under(use.name, "information_schema") for use in query.tables):
        from lakana.query import information_schema

        keys = {names.key(use.name) for use in query.tables} - reader.listings.keys()
        own = information_schema.views(keys, reader.scope, reader.engine.scratch)
        reader = replace(reader, listings={**own, **reader.listings})
    reading = reader.query(query)
    if query.form is Form.EXPLAIN and (asked := analysis(reading.plan.sql)):
        from lakana.query import profiles

        with reader.session() as session:
            return replace(reading, plan=profiles.analyzed(session, reading.plan, asked))
    return reading


def time_limit(scope: Scope, asked: float | None) -> float:
    most = scope.settings.query_limits__timeout_seconds
    if asked is not None and not 0 < asked <= most:
        raise ValidationError(
            f"The timeout must be above 0 and at most {durations.describe(most)}, which is "
            "LAKANA_QUERY_LIMITS__TIMEOUT_SECONDS."
        )
    return asked or most


def stream(
    scope: Scope,
    read: Callable[[Reader], Reading],
    *,
    sql: str = "",
    max_rows: int | None = None,
    timeout: float | None = None,
) -> "pa.RecordBatchReader":
    """Raises here if the query cannot begin. It counts as a read once the stream is at its end.

    With its `sql`, it is listed among the running queries.
    """
    import pyarrow as pa

    if max_rows is not None and max_rows < 0:
        raise ValidationError("The most rows to give cannot be negative.")
    found = batches(scope, read, sql, max_rows, time_limit(scope, timeout))
    return pa.RecordBatchReader.from_batches(next(found), found)


def count(scope: Scope, reading: Reading) -> None:
    lake, log = scope.environment.lake, scope.environment.log
    if not reading.tables:
        return
    try:
        log.commit(lambda t: events.count_reads(t, scope.caller.name, reading.tables.values()))
    except LakanaError as error:
        if not lake.said_reads_are_uncounted:
            lake.said_reads_are_uncounted = True
            logging.getLogger("lakana").warning("This read was not counted. %s", error)
    else:
        fold.fold_if_due(lake, log, scope.settings)


def _as_arrow(relation: Any, size: int) -> Any:
    import pyarrow as pa

    try:
        return relation.to_arrow_reader(size)
    except pa.ArrowInvalid as error:
        if "Recursion level" not in str(error):
            raise
        raise TooLarge(
            "A column of the result is nested too deeply for Arrow. Select a part of it, or give "
            "it as text with to_json()."
        ) from None


def batches(
    scope: Scope,
    read: Callable[[Reader], Reading],
    text: str,
    max_rows: int | None,
    seconds: float,
    relation: Callable[[Session, str], Any] = lambda session, sql: session.connection.sql(sql),
) -> Generator[Any, None, None]:
    """The schema first, then the batches. `relation` makes DuckDB's relation of the plan's SQL."""
    size = min(_BATCH_ROWS, max_rows or _BATCH_ROWS)
    with _executing(scope, read, text, seconds) as (session, sql, watched):
        arrow = watched(lambda: _as_arrow(relation(session, sql), size))
        fetch, given = partial(next, iter(arrow), None), 0
        batch = watched(fetch)
        yield arrow.schema
        while batch is not None:
            batch = batch if max_rows is None else batch.slice(0, max_rows - given)
            given += len(batch)
            yield batch
            batch = None if given == max_rows else watched(fetch)


def preview(
    scope: Scope, read: Callable[[Reader], Reading], sql: str, limit: int, timeout: float | None
) -> previews.Preview:
    """The first rows as text. It needs no Arrow, whose import takes longer than a small query."""
    with _executing(scope, read, sql, time_limit(scope, timeout)) as (session, planned, watched):
        first: previews.Preview = watched(
            lambda: previews.of(session.connection.sql(planned), limit)
        )
    return first


@contextmanager
def _executing(
    scope: Scope, read: Callable[[Reader], Reading], text: str, seconds: float
) -> Iterator[tuple[Session, str, Callable[[Callable[[], Any]], Any]]]:
    """A session, the plan's SQL, and what to call DuckDB through. The read counts at the end."""
    watchdog, left = Watchdog(scope.settings.query_limits__kill_grace_seconds), seconds

    def watched(work: Callable[[], T]) -> T:
        # Only the engine's time counts, so that a slow consumer does not fail the query.
        nonlocal left
        began = time.monotonic()
        try:
            with watchdog.limit(left):
                return watchdog.run(work)
        except TimedOut:
            raise TimedOut(seconds) from None
        finally:
            left -= time.monotonic() - began

    with ExitStack() as stack:
        if text:
            stack.enter_context(running.listed(scope, text, watchdog))
        engine = stack.enter_context(Engine(scope.settings))
        session = stack.enter_context(engine.session(watchdog))

        def begin() -> tuple[Reading, str]:
            reading = read(Reader(scope, engine, watchdog))
            return reading, session.use(reading.plan)

        reading, sql = watched(begin)
        yield session, sql, lambda work: watched(session.guarded()(work))
    with patience.within(left):
        count(scope, reading)
