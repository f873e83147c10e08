"""A database asset's build: the rows that its materialization needs, from one transaction."""

import importlib
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from itertools import chain
from typing import cast
from urllib.parse import SplitResult, parse_qs, unquote, urlsplit

import pyarrow as pa
from msgspec.structs import replace

from lakana import names
from lakana.access import secrets
from lakana.attempts import Attempt
from lakana.builders.builder import RowRequest
from lakana.builders.database import conversion
from lakana.builders.database.source import Column, Source
from lakana.builders.python.logs import TaskLog
from lakana.errors import LakanaError, ValidationError
from lakana.project.manifest import Asset, Materialize
from lakana.tables import types
from lakana.write import amending, inputs
from lakana.write.batch import Batch, conform

_SOURCES = {
    **dict.fromkeys(("postgresql", "postgres"), ("postgres", "Postgres")),
    **dict.fromkeys(("mysql", "mariadb"), ("mysql", "MySql")),
    "sqlite": ("sqlite", "Sqlite"),
}
"""By scheme, the module, which is also the extra that has its driver, and the class."""


@contextmanager
def rows(
    attempt: Attempt,
    asset: Asset,
    request: RowRequest,
    secret: str,
    table: str | None = None,
    query: str = "",
) -> Iterator[Batch]:
    session, spec, target = attempt.session, request.spec, request.target
    with _connected(attempt, secret) as source:
        if table:
            parts = (quoted or bare for quoted, bare in re.findall(r'"([^"]+)"|([^.]+)', table))
            table = ".".join(map(source.quoted, parts))
        query = table or f"({query.strip().rstrip(';')}\n) AS source"
        columns = source.columns(query, table)
        types.require_distinct([column.name for column in columns])
        chosen = ", ".join(f"{c.fetched} AS {source.quoted(c.name)}" for c in columns)
        sql = f"SELECT {chosen} FROM {query}{_filter(source, columns, asset, request)}"
        batches = _watched(attempt, source, source.batches(sql, columns))
        first = next(batches)
        stream = pa.RecordBatchReader.from_batches(first.schema, chain([first], batches))
        sent = inputs.from_arrow(session.engine, attempt.watchdog, stream)
    stored = target.existing.schema if target.existing and spec.policy else None
    columns = [
        replace(column, type=conversion.measured(session, session.use(sent), column, stored))
        for column in columns
    ]
    plan = sent.selecting(f"SELECT {conversion.selected(columns)} FROM ({sent.sql})")
    if spec.policy and not request.window and asset.materialize != Materialize.HISTORY:
        spec = replace(spec, policy=replace(spec.policy, may_rewrite=True))
    yield amending.amended(conform(session, target, plan, spec))


@contextmanager
def _connected(attempt: Attempt, secret: str) -> Iterator[Source]:
    """Whatever fails meanwhile names the secret, and never its password."""
    scope = attempt.scope
    given = secrets.reveal(scope.environment, scope.state, secret).get("url", "").strip()
    url = _parsed(given, secret, secrets.command(scope.environment, "rotate", secret))
    passwords = [url.password or "", *parse_qs(url.query).get("password", ())]
    source = _source(url.scheme)

    def cancel() -> None:
        with suppress(*source.errors):
            source.cancel()

    with TaskLog(attempt, [given, *passwords, *map(unquote, passwords)]).hiding_in_errors():
        try:
            with _explained(attempt, source):
                source.connect(url, scope.checkout.folder if scope.checkout else None)
                try:
                    with attempt.watchdog.interruptible(cancel):
                        yield source
                finally:
                    with suppress(*source.errors):
                        source.close()
        except LakanaError as error:
            if not attempt.watchdog.reason():
                error.args = (f"Reading from {secret}: {error}",)
            raise


def _parsed(given: str, secret: str, mend: str) -> SplitResult:
    with suppress(ValueError):
        url = urlsplit(re.sub(r"^(\w+)\+\w+:", r"\1:", given))  # less SQLAlchemy's driver
        is_placed = url.hostname or re.search(r"\b(host|unix_socket)=", url.query)
        is_whole = url.netloc.count("@") == given.count("@") <= 1 and "#" not in given
        if url.scheme == "sqlite" or (
            url.scheme in _SOURCES and is_placed and is_whole and url.port != 0
        ):
            return url
    raise ValidationError(
        f"The secret {secret} needs a url like postgresql://USER:PASSWORD@HOST:PORT/DATABASE, "
        "mysql://... or sqlite:///FILE. In a password, write @ as %40, / as %2F, ? as %3F and # "
        f"as %23. To store one: {mend}"
    )


def _source(scheme: str) -> Source:
    extra, name = _SOURCES[scheme]
    try:
        module = importlib.import_module(f"lakana.builders.database.{extra}")
    except ImportError:
        raise ValidationError(
            f"The driver for {scheme} is missing. Install it with `pip install 'lakana[{extra}]'`."
        ) from None
    return cast(Source, getattr(module, name)())


@contextmanager
def _explained(attempt: Attempt, source: Source) -> Iterator[None]:
    try:
        yield
    except source.errors as error:
        raise attempt.watchdog.reason() or source.failure(error) from None


def _watched(
    attempt: Attempt, source: Source, batches: Iterator[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    with _explained(attempt, source):
        for batch in batches:
            attempt.watchdog.check()
            yield batch


def _filter(source: Source, columns: Sequence[Column], asset: Asset, request: RowRequest) -> str:
    """A WHERE that keeps at least the rows of the request, and those whose NULL must fail it."""
    by_name = {names.key(column.name): column for column in columns if not column.is_list}
    bounds, column = list[tuple[str, str]](), None
    if (since := request.since) and since.value is not None:
        column, bounds = by_name.get(names.key(since.column)), [(since.operator, since.value)]
    elif window := request.window:
        column = by_name.get(names.key(asset.settings["window"]["column"]))
        ends = (window.start, window.end)
        if column and column.type == "DATE":
            ends = (window.start.replace(tzinfo=UTC), window.end.replace(tzinfo=UTC))
        bounds = [(">=", str(ends[0])), ("<", str(ends[1]))]
    tests = [_test(source, column, *bound) for bound in bounds] if column else []
    if not column or not all(tests):
        return ""
    return f" WHERE {' AND '.join(tests)} OR {source.quoted(column.name)} IS NULL"


def _test(source: Source, column: Column, operator: str, value: str) -> str:
    """Empty where the database might order the values otherwise than DuckDB does."""
    name = source.quoted(column.name)
    if column.type == "VARCHAR":
        return source.compared_as_bytes(name, operator, value) if "\0" not in value else ""
    if column.type.startswith(("DATE", "TIMESTAMP")):
        with suppress(ValueError):
            moment = datetime.fromisoformat(value)
            moment = moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
            return source.compared_as_times(name, operator, str(moment))
    is_number = column.type.startswith(("INTEGER", "BIGINT", "DECIMAL", "DOUBLE"))
    return f"{name} {operator} {value}" if is_number and re.fullmatch(r"-?[\d.]+", value) else ""
