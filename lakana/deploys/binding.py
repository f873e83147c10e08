"""Binding a project's queries, without running them, to find wrong columns and types at deploy."""

import logging
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import wait
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property, partial
from itertools import islice
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace

from lakana import names
from lakana.access.scope import Scope
from lakana.builders.file import BadFile
from lakana.builders.registry import builder_of
from lakana.deploys import validation
from lakana.engines.duck import Engine, Session
from lakana.engines.failures import EngineError
from lakana.engines.watchdog import Watchdog
from lakana.errors import AuthenticationError, LakanaError, Unavailable, ValidationError
from lakana.external import catalog_tables, locations, sources
from lakana.external.iceberg_folders import BadTable
from lakana.materializations import contracts
from lakana.materializations.registry import materialization_of
from lakana.project import graph
from lakana.project.layout import CHECKS, CONFIG
from lakana.project.manifest import Asset, Check, Input, Manifest
from lakana.project.problems import Problem
from lakana.query.reader import Reader
from lakana.results.access import Action
from lakana.results.tables import Column
from lakana.sql.query import Query
from lakana.sql.quoting import subquery
from lakana.tables import entries, evolution, metadata, scan, schema, types
from lakana.tables.entries import TableEntry, TableVersion
from lakana.tables.scan import Scan
from lakana.tables.schema import Schema

_log = logging.getLogger("lakana")
_CHECKS_IN_A_BATCH, _ASSETS_ON_A_THREAD, _THREADS = 50, 4, 2
T = TypeVar("T")


def problems(
    scope: Scope, project: Manifest, files: Mapping[str, bytes], *, ask_catalogs: bool
) -> list[Problem]:
    """Of each query for which the schemas of all its inputs can be known."""
    return _bound(scope, project, files, lambda binder: binder.bind_all(ask_catalogs)).problems


def column_types(
    scope: Scope, project: Manifest, files: Mapping[str, bytes], tables: Iterable[str]
) -> dict[str, dict[str, str]]:
    """For each of these tables whose columns can be known without a build, their DuckDB types."""
    found: dict[str, dict[str, str]] = {}
    _bound(scope, project, files, lambda binder: found.update(binder.types_of(set(tables))))
    return found


def _bound(
    scope: Scope, project: Manifest, files: Mapping[str, bytes], work: Callable[["_Binder"], None]
) -> "_Binder":
    watchdog = Watchdog(scope.settings.query_limits__kill_grace_seconds)
    folders = [scope.environment.folder, *sources.folders(scope, project.sources)]
    shared = folders if scope.caller.actor.holds_storage else ()
    with Engine(scope.settings, shared) as engine, ExitStack() as stack:
        sessions = [stack.enter_context(engine.session(watchdog)) for _ in range(_THREADS)]
        binder = _Binder(scope, project, files, sessions[0], sessions[1:])
        with watchdog.limit(scope.settings.query_limits__timeout_seconds):
            watchdog.run(lambda: work(binder))
    return binder


class _Binder(Struct, dict=True):
    scope: Scope
    project: Manifest
    files: Mapping[str, bytes]
    session: Session
    spare_sessions: Sequence[Session]
    problems: list[Problem] = []
    known: dict[str, TableVersion] = {}

    @cached_property
    def _own(self) -> set[str]:
        return {*graph.builders(self.project), *map(names.key, self.project.broken)}

    def bind_all(self, ask_catalogs: bool) -> None:
        if ask_catalogs:
            self._ask_catalogs()
        for table in self.project.inputs:
            if table.column_types and self._knows(table.name):
                with self._reporting(CONFIG, None, self._line_with(CONFIG, table.name)):
                    self._hold_to_contract(table)
        for level in graph.levels(self.project):
            knowable = [a for a in level if not a.query or self._is_knowable(a.query)]
            self._side_by_side(_Binder._asset, knowable, _ASSETS_ON_A_THREAD)
        checks = (check for check in self._not_bound_together() if self._is_knowable(check.query))
        batches = list(iter(lambda: list(islice(checks, _CHECKS_IN_A_BATCH)), []))
        self._side_by_side(_Binder._checks, batches, 1)
        faulty = {problem.path for problem in self.problems}
        for asset in self.project.assets:
            if asset.path not in faulty:
                with self._reporting(asset.path, None):
                    for name in asset.inputs if asset.function and asset.settings else ():
                        self._knows(name)
                    materialization_of(asset).verify_inputs(self._reader(), self.project)
                found = builder_of(asset).problems(self._reader(), self.project, asset)
                self.problems += [problem for problem in found if problem.path not in faulty]

    def _not_bound_together(self) -> list[Check]:
        """A table's tests of single rows are bound as one query, and alone only if that fails."""
        tests: defaultdict[str, list[Check]] = defaultdict(list)
        for check in self.project.checks:
            if check.row_test and len(check.query.tables) == 1 and self._is_knowable(check.query):
                tests[check.table].append(check)
        bound: set[str] = set()
        for table, checks in tests.items():
            with suppress(LakanaError):
                rows = self.session.use(self._reader().table(table).plan)
                listed = ", ".join(check.row_test or "" for check in checks)
                self.session.describe(f"{rows} WHERE false IN ({listed})")
                bound.update(check.full_name for check in checks)
        return [check for check in self.project.checks if check.full_name not in bound]

    def _side_by_side(
        self, bind: Callable[["_Binder", T], None], items: Sequence[T], least: int
    ) -> None:
        """For items that need nothing of each other. A thread gets at least so many."""
        binders = [self, *(replace(self, session=each) for each in self.spare_sessions)]
        count = max(min(len(binders), len(items) // least), 1)

        def work(number: int) -> None:
            for item in items[number::count]:
                bind(binders[number], item)

        others = [self.session.watchdog.start(partial(work, n)) for n in range(1, count)]
        try:
            work(0)
        finally:
            wait(others)
        for outcome in others:
            outcome.result()

    def _checks(self, batch: Sequence[Check]) -> None:
        """A statement costs more than a small query in it, so many checks are bound as one."""
        session, reader = self.session, self._reader()
        try:
            each = [session.use(reader.query(check.query).plan) for check in batch]
            session.describe(f"SELECT {', '.join(f'EXISTS {subquery(q)}' for q in each)}")
        except (Unavailable, AuthenticationError):
            raise
        except LakanaError:
            for check in batch:
                declared_at = None if check.path.startswith(CHECKS + "/") else check.line
                with self._reporting(check.path, check.query, declared_at):
                    session.describe(session.use(reader.query(check.query).plan))

    def types_of(self, tables: set[str]) -> Iterator[tuple[str, dict[str, str]]]:
        """An asset that cannot be bound is taken as the lake has it, and an input as declared."""
        for table in self.project.inputs:
            if table.column_types and not self._knows(table.name):
                with suppress(ValidationError):
                    typed = contracts.typed(self.session, table.column_types)
                    columns = Scan(evolution.evolve(None, 0, typed))
                    self.known[names.key(table.name)] = TableVersion(
                        TableEntry(table.name, ""), columns
                    )
        wanted, built = set(map(names.key, tables)), graph.builders(self.project)
        for asset in reversed(self.project.assets):
            if names.key(asset.name) in wanted:
                wanted.update(map(names.key, asset.inputs))
        for asset in self.project.assets:
            if names.key(asset.name) in wanted and (
                not asset.query or self._is_knowable(asset.query)
            ):
                self._asset(asset)
            self._own.discard(names.key(asset.name))
        self._own.difference_update(built)
        declared = {names.key(table.name): table.columns for table in self.project.inputs}
        for name in filter(self._knows, sorted(tables)):
            with self._reporting(CONFIG, None, 1):
                types = {each.name: each.duckdb_type for each in self._columns(name)}
                if set(map(names.key, declared.get(names.key(name), ()))) <= set(
                    map(names.key, types)
                ):
                    yield name, types

    def _ask_catalogs(self) -> None:
        """A catalog that does not answer here may answer the worker, so that is no problem."""
        tables, silent = catalog_tables.versions(self.scope, self.project), set()
        if not tables or not self.scope.rights.allows(Action.DEPLOY_CODE):
            return
        for path, line, name in validation.inputs_of(self.project):
            key, catalog = names.key(name), catalog_tables.catalog_of(self.project, name)
            if not catalog or catalog in silent or not self._may_read(name):
                continue
            try:
                self.known[key] = TableVersion(tables[key].entry, tables[key].scan)
            except (BadTable, scan.Unreadable) as error:
                self.problems.append(Problem(path, line, str(error)))
            except LakanaError as error:
                silent.add(catalog)
                _log.warning("%s Its tables are not verified.", error)

    def _may_read(self, name: str) -> bool:
        return self.scope.rights.allows(Action.READ_TABLE, name)

    @contextmanager
    def _reporting(self, path: str, query: Query | None, line: int | None = None) -> Iterator[None]:
        """With no `line`, it is found from the message."""
        try:
            yield
        except (Unavailable, AuthenticationError):
            raise
        except sources.NoCheckout:
            return
        except BadFile as error:
            self.problems.append(Problem(path, error.line, error.cause))
        except LakanaError as error:
            self.session.watchdog.check()
            is_about_a_file = isinstance(error, EngineError) and "Binder" not in str(error)
            if query and query.files and is_about_a_file:
                return  # it may not have arrived yet
            line = line or self._line_of_setting(path, str(error))
            line = line or (_line_of(query, str(error)) if query else 1)
            self.problems.append(Problem(path, line, _one_line(error)))

    def _line_of_setting(self, path: str, message: str) -> int | None:
        """The line of the front matter's key with which the message begins, if it does."""
        key = re.match(r"(?:That )?([a-z_]+) ", message)
        return self._line_with(path, key[1]) if key else None

    def _line_with(self, path: str, word: str) -> int | None:
        at = self.files[path].find(word.encode())
        return self.files[path].count(b"\n", 0, at) + 1 if at >= 0 else None

    def _is_knowable(self, query: Query) -> bool:
        if query.files and not self.project.sources:
            return False  # which the project's files alone have shown to be a problem
        if re.search(r"\bpivot(_wider)?\b", query.text, re.IGNORECASE):
            return False  # its columns may come from the data
        return all(self._knows(use.name) for use in query.tables)

    def _knows(self, name: str) -> bool:
        key = names.key(name)
        if key in self.known or key in self._own or names.is_system(name):
            return key in self.known or names.is_system(name)
        entry = entries.lookup(self.scope.state, name)
        if entry is None or not self._may_read(name):
            return False
        if entry.metadata_location:
            columns = metadata.read(entry.metadata_location).schema()
            self.known[key] = TableVersion(entry, Scan(columns))
        elif entry.view and self._is_knowable(entry.view.query):
            self.known[key] = TableVersion(entry)
        elif entry.external and entry.external.format in ("iceberg", "parquet"):
            with suppress(LakanaError):  # its files may be out of this machine's reach
                locations.source(self.scope, self.session, entry)
                self.known[key] = TableVersion(entry)
        return key in self.known

    def _reader(self) -> Reader:
        session = self.session
        return Reader(
            self.scope, session.engine, session.watchdog, self.known, sources=self.project.sources
        )

    def _asset(self, asset: Asset) -> None:
        session, data = self.session, self.files[asset.path]
        with self._reporting(asset.path, asset.query):
            if not (plan := builder_of(asset).bind(self._reader(), session, asset, data)):
                return
            version = materialization_of(asset).bind(session, plan, lambda: self._existing(asset))
            self.known[names.key(asset.name)] = version
            self._hold_to_contract(asset)
            for name in asset.columns:
                if version.scan and not version.scan.schema.find(name):
                    lacking = "%s: `columns` describes %r, which the query lacks."
                    _log.warning(lacking, asset.path, name)

    def _hold_to_contract(self, table: Asset | Input) -> None:
        if table.column_types:
            columns = [
                Column(each.name, schema.describe(each.type), True, None)
                for each in self._columns(table.name)
            ]
            contracts.require(self.session, table.name, table.column_types, columns)

    def _columns(self, table: str) -> tuple[types.Incoming, ...]:
        sql = self.session.use(self._reader().table(table).plan)
        return types.incoming(*self.session.describe(sql), stored=False)

    def _existing(self, asset: Asset) -> Schema | None:
        entry = entries.lookup(self.scope.state, asset.name)
        location = entry and entry.metadata_location
        return metadata.read(location).schema() if location else None


def _line_of(query: Query, message: str) -> int:
    """Where the query first has the name that the message is about, else where it begins."""
    named = re.findall(r"""["']([^"']+)["']|with name (\w+)""", message.partition("\n")[0])
    for quoted, bare in reversed(named) if "does not have a column" in message else named:
        if found := re.search(
            rf"(?<!\w){re.escape(quoted or bare)}(?!\w)", query.text, re.IGNORECASE
        ):
            return query.line_of(found.start())
    return query.line_of(len(query.text) - len(query.text.lstrip()))


def _one_line(error: LakanaError) -> str:
    if not isinstance(error, EngineError):
        return str(error)
    lines = str(error).partition("\n\tCandidate functions")[0].splitlines()
    said = " ".join(line.strip() for line in lines).removeprefix("Binder Error: ").rstrip(".")
    return f"{said}{'' if said.endswith(('!', '?')) else '.'} Correct the query."
