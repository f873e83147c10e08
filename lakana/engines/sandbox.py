"""DuckDB in a sandbox: a database reaches only the files that it was opened for."""

import glob
import itertools
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import duckdb

from lakana import storage
from lakana.engines.plan import Plan, spelled
from lakana.sql import databases, quoting

_catalogs = itertools.count()


class Reach:
    def __init__(self, files: Iterable[str], folders: Iterable[str]) -> None:
        self.files = frozenset(files)
        self.folders = tuple(folder.rstrip("/") + "/" for folder in folders)

    def covers(self, plan: Plan) -> bool:
        return all(
            path in self.files or (path + "/").startswith(self.folders)
            for path in (*plan.files, *plan.folders)
        )


class Database:
    def __init__(self, reach: Reach, memory: int | None, spill: Path) -> None:
        self.reach = reach
        self.filesystem: Any = None
        self.connection = databases.blank()
        if memory:
            self.connection.execute(f"SET memory_limit = '{memory}B'")
        if any(map(storage.is_remote, (*reach.files, *reach.folders))):
            from lakana.storage.filesystem import ObjectFilesystem

            self.filesystem = ObjectFilesystem()
            self.connection.register_filesystem(self.filesystem)

        def allowed(paths: Iterable[str]) -> str:
            return quoting.texts({form for path in paths for form in (path, glob.escape(path))})

        self.connection.execute(
            "SET GLOBAL TimeZone = 'UTC'; SET GLOBAL Calendar = 'gregorian';"
            # With it, DuckDB turns a TRY_CAST of a CSV's column into a cast that fails.
            "SET GLOBAL disabled_optimizers = 'type_pushdown';"
            "SET GLOBAL lambda_syntax = 'ENABLE_SINGLE_ARROW';"
            f"SET temp_directory = {quoting.text(str(spill))};"
            f"SET allowed_paths = {allowed(reach.files)};"
            f"SET allowed_directories = {allowed(reach.folders)};"
            "SET enable_external_access = false; SET lock_configuration = true"
        )


class Catalog:
    """A connection with a namespace of its own, in which each table of its plans is a view."""

    def __init__(self, database: Database) -> None:
        self.database, self.connection = database, database.connection.cursor()
        self.defined: dict[bytes, str] = {}
        self._name = f'"lakana.{next(_catalogs)}"'
        self._opening = [f"ATTACH ':memory:' AS {self._name}; USE {self._name}"]

    def has(self, plan: Plan) -> bool:
        return all(self.defined.get(_key(parts)) == sql for parts, sql in plan.relations.items())

    def statements_for(self, plan: Plan) -> list[str]:
        """What defines the plan's tables. If running it fails, the catalog is of no more use."""
        statements, self._opening = self._opening, []
        for parts, sql in plan.relations.items():
            for depth in range(1, len(parts)):
                if (key := _key((*parts[:depth], ""))) not in self.defined:
                    self.defined[key] = ""
                    schema = f"{self._name}.{spelled(parts[:depth])}"
                    statements.append(f"CREATE SCHEMA IF NOT EXISTS {schema}")
            if self.defined.get(_key(parts)) != sql:
                self.defined[_key(parts)] = sql
                statements.append(  # each query that reads it binds it anyway
                    f"CREATE OR REPLACE VIEW {spelled(parts)} WITH (DEFER_BINDING) "
                    f"AS {quoting.subquery(sql)}"
                )
        return statements

    def close(self) -> None:
        with suppress(duckdb.Error):
            self.connection.execute(f"USE memory; DETACH {self._name}")
        with suppress(duckdb.Error):  # One that a given-up query still uses closes as that ends.
            self.connection.close()


def _key(parts: tuple[str, ...]) -> bytes:
    """DuckDB ignores the case of ASCII letters only, as `bytes.lower` does."""
    return "\0".join(parts).encode().lower()
