"""SQL assets with `engine: spark`. What needs sqlglot or pyspark is imported only for them."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial

from lakana.attempts import Attempt
from lakana.builders.builder import RowRequest
from lakana.builders.sql import SqlBuilder
from lakana.project.manifest import Asset, Check, Engine, Manifest
from lakana.project.problems import Problem
from lakana.query.reader import Reader
from lakana.write.batch import Batch


class SparkBuilder(SqlBuilder):
    runs_side_by_side = False
    engine = Engine.SPARK

    def problems(self, reader: Reader, project: Manifest, asset: Asset) -> Iterable[Problem]:
        from lakana.builders.spark import validation

        return validation.problems(project, asset, reader)

    @contextmanager
    def rows(self, attempt: Attempt, asset: Asset, request: RowRequest) -> Iterator[Batch]:
        from lakana.builders.spark import running

        yield from running.rows(attempt, asset, request)

    def counter(self, attempt: Attempt) -> Callable[[Reader, Check], int]:
        from lakana.builders.spark import running

        return partial(running.count, attempt)
