"""Running plans on DuckDB: the databases of one query or run, and each thread's session."""

import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, Self

import duckdb

from lakana import clock
from lakana.engines import failures
from lakana.engines.plan import Plan
from lakana.engines.sandbox import Catalog, Database, Reach
from lakana.engines.threads import start_thread
from lakana.engines.watchdog import Watchdog
from lakana.settings import Settings
from lakana.sql import quoting
from lakana.storage.folder import explained
from lakana.storage.scratch import Scratch
from lakana.tables import types
from lakana.tables.scan import Scan

_SMALL_COPY, _ALL_COPIES = 16 * 2**20, 512 * 2**20
_VIEWS_IN_A_CATALOG, _IDLE_CATALOGS = 200, 32


class Engine:
    """The scratch folder and the databases of one query or one run.

    Plans that stay inside `folders` share one database, which is slow to open, and its memory.
    Any other plan gets a database of its own, with one of `shares` parts of the memory.
    """

    def __init__(self, settings: Settings, folders: Iterable[str] = (), shares: int = 1) -> None:
        self.settings, self._shares = settings, shares
        self._folder = Scratch()
        self._root = self._folder.path
        self.scratch = self._root / "shared"
        with explained(str(self.scratch)):
            self.scratch.mkdir()
        self.copies: dict[str, str] = {}
        """Local copies of files that this process wrote for S3."""
        self._copied_bytes = 0
        self._reach = Reach((), (str(self.scratch), *folders))
        self._shared: Database | None = None
        self._idle: list[Catalog] = []
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._shared, self._idle = None, []
        self._folder.close()

    def private_path(self, suffix: str = "") -> Path:
        """A new name outside `scratch`, for what only plans that list it may read."""
        return self._root / (clock.new_id() + suffix)

    def session(self, watchdog: Watchdog) -> "Session":
        return Session(self, watchdog)

    def scanning(self, found: Scan, *, with_file: bool = False) -> Plan:
        if any(file.vector for file in found.deletes):
            from lakana.tables import deletion_vectors

            found = deletion_vectors.as_position_deletes(found, self._root)
        files = {self.copies.get(path, path): size for path, size in found.sizes.items()}
        return Plan(found.sql(self.copies, with_file=with_file), files=files)

    def uploaded(self, sizes: Mapping[str, int]) -> None:
        """Small copies stay, since later tasks of the run are likely to read them."""
        for location, size in sizes.items():
            if size <= _SMALL_COPY and self._copied_bytes < _ALL_COPIES:
                self._copied_bytes += size
            elif copy := self.copies.pop(location, None):
                Path(copy).unlink()

    def catalog_for(self, plan: Plan) -> Catalog:
        memory = self.settings.query_limits__memory
        if not self._reach.covers(plan):
            reach = Reach(plan.files, (str(self.scratch), *plan.folders))
            return Catalog(Database(reach, memory and memory // self._shares, self.private_path()))
        with self._lock:
            self._shared = self._shared or Database(self._reach, memory, self.private_path())
            fitting = (c for c in reversed(self._idle) if plan.relations and c.has(plan))
            oldest = self._idle[0] if len(self._idle) >= _IDLE_CATALOGS else None
            if found := next(fitting, oldest):
                self._idle.remove(found)
            return found or Catalog(self._shared)

    def take_back(self, catalog: Catalog) -> None:
        with self._lock:
            if catalog.database is self._shared and len(catalog.defined) < _VIEWS_IN_A_CATALOG:
                self._idle.append(catalog)
                return
        catalog.close()


class Session:
    """One thread's use of the engine. It can name only the tables of plans that it was given."""

    def __init__(self, engine: Engine, watchdog: Watchdog) -> None:
        self.engine, self.watchdog = engine, watchdog
        self._catalog: Catalog | None = None
        self._spooled: list[Path] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def connection(self) -> duckdb.DuckDBPyConnection:
        assert self._catalog, "no plan is in use"
        return self._catalog.connection

    def close(self) -> None:
        catalog, self._catalog = self._catalog, None
        if catalog and self.watchdog.has_given_up:
            start_thread(catalog.close)  # It would wait for a query that ignores its interrupt.
        elif catalog:
            catalog.close()

    def pass_on(self) -> None:
        """End a task: drop its spools, and leave its views to the next, which may need them."""
        while self._spooled:
            self._spooled.pop().unlink(missing_ok=True)
        catalog, self._catalog = self._catalog, None
        if catalog:
            self.engine.take_back(catalog)

    def use(self, plan: Plan) -> str:
        """Make the plan's tables readable, and return its SQL.

        Whatever the session has made itself survives only if it could reach these files already.
        """
        if not self._catalog or not self._catalog.database.reach.covers(plan):
            self.close()
            self._catalog = self.engine.catalog_for(plan)
        if filesystem := self._catalog.database.filesystem:
            filesystem.know({path: size for path, size in plan.files.items() if size})
        if statements := self._catalog.statements_for(plan):
            try:
                self.rows(";".join(statements))
            except BaseException:
                self.close()
                raise
        return plan.sql

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        with self.guarded():
            return self.connection.execute(sql).fetchall()

    def value(self, sql: str) -> Any:
        return self.rows(sql)[0][0]

    def records(self, sql: str) -> list[dict[str, Any]]:
        """For Lakana's own short answers, never for a table's rows."""
        rows = self.rows(sql)
        names = [column[0] for column in self.connection.description]
        return [dict(zip(names, row, strict=True)) for row in rows]

    def spool(self, sql: str, at: Path | None = None, *, in_order: bool = True) -> str:
        """Run the query once, into a scratch file, and return what to put after FROM to read it."""
        self._spooled.append(at or self.engine.scratch / f"{clock.new_id()}.parquet")
        path = str(self._spooled[-1])
        # To keep the order, DuckDB holds rows in memory until those before them are written.
        how = "" if in_order else ", PRESERVE_ORDER false, ROW_GROUP_SIZE 32768"
        self.rows(f"COPY {quoting.subquery(sql)} TO {quoting.text(path)} (FORMAT parquet{how})")
        return f"read_parquet({quoting.files([path])}, hive_partitioning = false)"

    def describe(self, sql: str) -> tuple[list[str], list[Any]]:
        """The query's column names and DuckDB types, without running it."""
        with self.guarded():
            relation = self.connection.sql(sql)
            return relation.columns, relation.types

    def columns(self, sql: str) -> tuple[types.Incoming, ...]:
        return types.incoming(*self.describe(sql))

    @contextmanager
    def guarded(self) -> Iterator[None]:
        """Around any use of `connection`: it can be interrupted, and raises Lakana's errors."""
        filesystem = self._catalog and self._catalog.database.filesystem
        reading = filesystem.used_by(self.watchdog.reason) if filesystem else nullcontext()
        try:
            with self.watchdog.interruptible(self.connection.interrupt), reading:
                yield
        except (duckdb.Error, OSError) as error:
            self.watchdog.check()
            raise failures.translate(error, is_remote=bool(filesystem)) from error
