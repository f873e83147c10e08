"""SQL assets: one query, which runs on DuckDB."""

from collections.abc import Iterator
from contextlib import contextmanager

from lakana.attempts import Attempt
from lakana.builders.builder import AssetFile, Builder, Definition, Output, RowRequest
from lakana.engines.duck import Session
from lakana.engines.plan import Plan
from lakana.project import sql_file, text
from lakana.project.manifest import Asset, Engine, Language
from lakana.query.reader import Reader
from lakana.write.batch import Batch, conform


class SqlBuilder(Builder):
    language = Language.SQL
    suffixes = ("sql",)
    gives = Output.ROWS | Output.QUERY
    ignored_defaults = ()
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
        if found.get("dialect") is Engine.SPARK:
            from lakana.builders.spark.dialect import parse_spark

            query = report.attempt(parse_spark, body, line, file.queries.max_chars)
        else:
            query = report.attempt(file.queries.read, body, line)
        if query:
            found |= {"query": query, "inputs": tuple(use.name for use in query.tables)}
        return Definition(front, found, query and query.text.strip())

    def bind(self, reader: Reader, session: Session, asset: Asset, data: bytes) -> Plan | None:
        is_ours = asset.dialect is Engine.DUCKDB
        return reader.query(asset.query).plan if asset.query and is_ours else None

    def is_deterministic(self, asset: Asset) -> bool:
        return bool(asset.query and not asset.query.volatile and not asset.query.files)

    @contextmanager
    def rows(self, attempt: Attempt, asset: Asset, request: RowRequest) -> Iterator[Batch]:
        assert asset.query
        plan = attempt.counted(attempt.reader().query(asset.query)).plan
        yield conform(attempt.session, request.target, plan, request.spec)
