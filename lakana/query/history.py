"""Lakana's own questions to the system tables: SQL that the caller could have written."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar

import msgspec
from msgspec import Struct

from lakana import storage
from lakana.access.scope import Scope
from lakana.engines.duck import Engine
from lakana.engines.watchdog import Watchdog
from lakana.errors import Conflict, NotFound
from lakana.history import fold
from lakana.history.runs import RUNS
from lakana.query.reader import Reader
from lakana.sql import quoting
from lakana.sql.parse import parse

T = TypeVar("T")


class History(Struct):
    scope: Scope
    engine: Engine

    def ask(self, sql: str, kind: type[T]) -> list[T]:
        """The rows, as records with the columns' names."""
        try:
            return self._ask(sql, kind)
        except storage.Missing:  # later folds have merged a file away
            self.scope.environment.lake.refresh()
            self.scope = self.scope.refreshed()
            return self._ask(sql, kind)

    def run_id(self, given: str, *, has_tasks: bool = False) -> str:
        """The id of the run that a unique prefix or `last` stands for.

        `last` is a guarded write only if that was blocked, and the run need not have tasks.
        """
        if self.scope.state.get(RUNS, given):
            return given
        last = "trigger <> 'write'" + " OR status = 'failed'" * (not has_tasks)
        matching = last if given == "last" else f"starts_with(run_id, {quoting.text(given)})"
        sql = f"SELECT run_id FROM system.runs WHERE {matching} ORDER BY created_at DESC LIMIT 2"
        found = [row["run_id"] for row in self.ask(sql, dict[str, str])]
        environment = self.scope.environment
        if not found or not given:
            raise NotFound(
                f"There is no run {given!r} in {environment.name}. "
                f"See `lakana runs list{environment.flag}`."
            )
        if len(found) > 1 and given != "last":
            raise Conflict(f"{given!r} begins both {found[0]} and {found[1]}. Give more of the id.")
        return found[0]

    def _ask(self, sql: str, kind: type[T]) -> list[T]:
        watchdog = Watchdog(0)
        reader = Reader(self.scope, self.engine, watchdog, is_own_sql=True)
        plan = reader.query(parse(sql, max_chars=len(sql))).plan
        with self.engine.session(watchdog) as session:
            return [msgspec.convert(row, kind) for row in session.records(session.use(plan))]


@contextmanager
def opened(scope: Scope) -> Iterator[History]:
    logs = (scope.environment.log, scope.environment.lake.log)
    with Engine(scope.settings, map(fold.folder_of, logs)) as engine:
        yield History(scope, engine)


def where(**equal: str | None) -> str:
    """A condition for each column that is given a value, whatever its case."""
    given = {column: quoting.text(value) for column, value in equal.items() if value is not None}
    return " AND ".join(f"lower({c}) = lower({value})" for c, value in given.items()) or "true"
