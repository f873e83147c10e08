"""SQL assets: one query, which runs on DuckDB."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from lakana.attempts import Attempt
from lakana.builders.builder import AssetFile, Builder, Definition, Output, RowRequest
from lakana.engines.duck import Session
from lakana.engines.plan import Plan
from lakana.project import sql_file, text
from lakana.project.manifest import Asset, Engine, Language
from lakana.query.reader import Reader
from lakana.sql import aliases, parse, pushdown, tokens
from lakana.sql.query import Query
from lakana.tables.grid import ANY_WINDOW, Window
from lakana.write.batch import Batch, conform


class SqlBuilder(Builder):
    language = Language.SQL
    suffixes = ("sql",)
    gives = Output.ROWS | Output.QUERY
    ignored_defaults = ()
    runs_side_by_side = True
    engine = Engine.DUCKDB

    def builds(self, asset: Asset) -> bool:
        return super().builds(asset) and asset.engine is self.engine

    def define(self, file: AssetFile) -> Definition:
        report = file.report
        front, body, line = sql_file.split(text.decode(file.data), report)
        found = file.settings(front)
        if (
            front
            and found.get("dialect") is Engine.SPARK
            and found.get("engine") is not Engine.SPARK
        ):
            if front.get("engine") and not front.get("dialect"):
                del found["dialect"]
            else:
                report.add(front.line_of("dialect"), "dialect: spark needs engine: spark. Add it.")
        has_window = not front or bool(front.get("window"))
        query = report.attempt(_read, file.queries, body, line, found.get("dialect"), has_window)
        if query:
            found |= {"query": query, "inputs": tuple(use.name for use in query.tables)}
        return Definition(front, found, query and query.text.strip())

    def bind(self, reader: Reader, session: Session, asset: Asset, data: bytes) -> Plan | None:
        is_ours = asset.dialect is Engine.DUCKDB
        return reader.query(query_of(asset)).plan if is_ours else None

    def logic(self, asset: Asset, read: Callable[[str], bytes | None]) -> str | None:
        return tokens.normalised_hash(asset.query.text) if asset.query else None

    def logics_before(self, asset: Asset, renames: Sequence[tuple[str, str]]) -> Iterable[str]:
        return aliases.hashes_before(asset.query.text, renames) if asset.query and renames else ()

    def is_deterministic(self, asset: Asset) -> bool:
        return bool(asset.query and not asset.query.volatile and not asset.query.files)

    @contextmanager
    def rows(self, attempt: Attempt, asset: Asset, request: RowRequest) -> Iterator[Batch]:
        plan = attempt.counted(attempt.reader().query(query_for(asset, request))).plan
        yield conform(attempt.session, request.target, plan, request.spec)


def query_for(asset: Asset, request: RowRequest) -> Query:
    """The asset's query, whose scans skip the files that hold no row of the request."""
    query, new = query_of(asset, request.window), request.since and request.since.comparison
    return pushdown.narrowed(query, new) if new and asset.dialect is Engine.DUCKDB else query


def query_of(asset: Asset, window: Window | None = None) -> Query:
    """The asset's query for that window. With none, it is only fit to be bound."""
    assert asset.query
    if asset.dialect is Engine.SPARK:
        from lakana.builders.spark import dialect

        return dialect.with_values(asset.query, (window or ANY_WINDOW).parameters)
    return parse.with_values(asset.query, (window or ANY_WINDOW).parameters)


def _read(
    queries: sql_file.Queries, body: str, line: int, dialect: Engine | None, has_window: bool
) -> Query:
    if dialect is not Engine.SPARK:
        return queries.read(body, line, has_window=has_window)
    from lakana.builders.spark.dialect import parse_spark, with_constants

    query, constants = parse_spark(body, line, queries.max_chars), {}
    for each in query.parameters:
        at = query.line_of(each.span.start)
        if variable := queries.expander.value_of(each.name, at, has_window):
            constants[each.name] = variable.sql
    query = with_constants(query, constants) if constants else query
    return sql_file.with_known_parameters(query, has_window=has_window)
