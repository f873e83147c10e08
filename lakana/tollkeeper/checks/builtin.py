"""The five built-in checks. Those of one audit share one read of the staged data."""

import re
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from typing import TYPE_CHECKING, Any

import duckdb

from lakana.errors import LakanaError, QueryFailed
from lakana.sql import quoting
from lakana.tollkeeper.checks.base import BaseCheck, CheckResult
from lakana.tollkeeper.checks.staged_data import StagedData
from lakana.tollkeeper.errors import BadArgument

if TYPE_CHECKING:
    import polars


class _BuiltIn(BaseCheck):
    def run(self, version_ref: str, *, conn: Any = None) -> CheckResult:
        (result,) = _run_together([self], version_ref)
        return result

    @abstractmethod
    def _reads(self, columns: Sequence[str]) -> Iterable[str]:
        """The columns that it may read, given those that there are."""

    @abstractmethod
    def _judge(self, data: StagedData) -> CheckResult: ...

    def _counted(self, count: int, what: str) -> CheckResult:
        return CheckResult(self.name, count == 0, f"{count} {what}", failing_rows=count)


class NullCheck(_BuiltIn):
    """Fails on any NULL in the column."""

    def __init__(self, column: str) -> None:
        self.column = column

    def _reads(self, columns: Sequence[str]) -> Iterable[str]:
        return [self.column]

    def _judge(self, data: StagedData) -> CheckResult:
        nulls = data.count(f"FROM data WHERE {data.column(self.column)} IS NULL")
        return self._counted(nulls, f"nulls in '{self.column}'")


class RowCountCheck(_BuiltIn):
    """Fails on fewer rows than the minimum."""

    def __init__(self, min_rows: int) -> None:
        self.min_rows = min_rows

    def _reads(self, columns: Sequence[str]) -> Iterable[str]:
        return []

    def _judge(self, data: StagedData) -> CheckResult:
        rows = data.count("FROM data")
        details = f"{rows} rows, minimum {self.min_rows}"
        return CheckResult(self.name, rows >= self.min_rows, details)


class UniqueCheck(_BuiltIn):
    """Fails on a repeated combination of the columns. NULLs equal each other."""

    def __init__(self, columns: str | Iterable[str]) -> None:
        self.columns = [columns] if isinstance(columns, str) else list(columns)
        if not self.columns:
            raise BadArgument("UniqueCheck has no columns. Name at least one.")

    def _reads(self, columns: Sequence[str]) -> Iterable[str]:
        return self.columns

    def _judge(self, data: StagedData) -> CheckResult:
        key = ", ".join(map(data.column, self.columns))
        groups = data.count(f"SELECT {key} FROM data GROUP BY ALL HAVING count(*) > 1")
        return self._counted(groups, f"duplicate groups on {self.columns}")


class SqlCheck(_BuiltIn):
    """Fails on a row where the DuckDB condition is false. The staged table is `data`."""

    def __init__(self, name: str, condition: str) -> None:
        self.name = name
        self.condition = condition

    def _reads(self, columns: Sequence[str]) -> Iterable[str]:
        text = self.condition.casefold()
        # These reach columns without naming them.
        if re.search(r"\b(columns|data)\b|#\d", text):
            return columns
        return [name for name in columns if name.casefold().replace('"', '""') in text]

    def _judge(self, data: StagedData) -> CheckResult:
        for column in data.odd_dates():
            # As text they would sort by their first digits, with no error.
            ordered = rf"""\b{re.escape(column)}"?\s*([<>]=?|between)\s*'\d{{4}}-"""
            if re.search(ordered, self.condition, re.IGNORECASE):
                raise QueryFailed(f"Read the dates of '{column}' with strptime to compare them.")
        verdicts = f"SELECT {quoting.subquery(self.condition)} FROM data"
        wrong = data.count(f"FROM ({verdicts}) WHERE list_contains([*COLUMNS(*)], false)")
        return self._counted(wrong, f"rows violate '{self.name}'")


class ExpressionCheck(_BuiltIn):
    """Fails on a row where the Polars expression is false."""

    def __init__(self, name: str, polars_expr: "polars.Expr") -> None:
        if not hasattr(polars_expr, "meta"):
            raise BadArgument(
                f"The check {name!r} needs a Polars expression, such as pl.col('amount') > 0. "
                "For SQL text, use SqlCheck."
            )
        self.name = name
        self.polars_expr = polars_expr

    def _reads(self, columns: Sequence[str]) -> Iterable[str]:
        meta = self.polars_expr.meta
        return columns if meta.has_multiple_outputs() else meta.root_names()

    def _judge(self, data: StagedData) -> CheckResult:
        import polars as pl

        frame = pl.DataFrame(data.arrow(self._reads(data.columns)))
        try:
            try:
                verdicts = frame.select(self.polars_expr)
            except pl.exceptions.PolarsError:
                # A column with no values has no type, and Polars' text functions demand one.
                verdicts = frame.cast({pl.Null: pl.String}).select(self.polars_expr)
        except pl.exceptions.PolarsError as error:
            raise QueryFailed(str(error)) from error
        if odd := [kind for kind in verdicts.dtypes if kind not in (pl.Boolean, pl.Null)]:
            raise QueryFailed(f"The expression gives {odd[0]}. Make it true or false.")
        wrong = verdicts.filter(pl.any_horizontal(~pl.all().cast(pl.Boolean))).height
        return self._counted(wrong, f"rows violate '{self.name}'")


def run_all(checks: Sequence[BaseCheck], version_ref: str, conn: Any) -> list[CheckResult]:
    """The result of each check, in order."""
    for check in checks:
        if isinstance(check, type) or not hasattr(check, "run"):
            raise BadArgument(f"{check!r} is not a check. Pass instances, such as NullCheck('id').")
    # A subclass with a `run` of its own is a custom check.
    shared = [c for c in checks if isinstance(c, _BuiltIn) and type(c).run is _BuiltIn.run]
    done = dict(zip(map(id, shared), _run_together(shared, version_ref), strict=True))
    return [done.get(id(check)) or _run_custom(check, version_ref, conn) for check in checks]


def _run_custom(check: BaseCheck, version_ref: str, conn: Any) -> CheckResult:
    result = check.run(version_ref, conn=conn)
    if not isinstance(result, CheckResult):
        raise BadArgument(
            f"{type(check).__name__}.run returned {type(result).__name__}. "
            "Return CheckResult(self.name, passed, details)."
        )
    return result


def _run_together(checks: Sequence[_BuiltIn], version_ref: str) -> Iterator[CheckResult]:
    """A check that cannot run fails, with the reason, and the others still run."""
    if not checks:
        return
    with closing(StagedData()) as data:
        try:
            data.open(version_ref)
            others = [check for check in checks if not isinstance(check, NullCheck)]
            data.load(
                [name for check in others for name in check._reads(data.columns)],
                for_nulls=[check.column for check in checks if isinstance(check, NullCheck)],
            )
        except (duckdb.Error, LakanaError) as error:
            yield from (_could_not_run(check, error) for check in checks)
            return
        for check in checks:
            try:
                yield check._judge(data)
            except (duckdb.Error, LakanaError) as error:
                yield _could_not_run(check, error, data.surprises(check._reads(data.columns)))


def _could_not_run(check: BaseCheck, error: Exception, hint: str = "") -> CheckResult:
    reason = re.split(r"\n\s*\n|\nPossible ", str(error))[0]
    return CheckResult(check.name, False, f"could not run: {' '.join(reason.split())}{hint}")
