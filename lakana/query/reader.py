"""The one way from a table's name to its rows. Grants, marks and policies are all applied here."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime

import system_tables
from lakana import clock, names
from lakana.access.scope import Scope, with_tables_under_views
from lakana.engines import plan as plans
from lakana.engines.duck import Engine, Session
from lakana.engines.plan import Plan
from lakana.engines.watchdog import Watchdog
from lakana.errors import Conflict, NotFound, PermissionDenied, QueryFailed, ValidationError
from lakana.external import sources
from lakana.history.system import short_name
from lakana.query import narrowing, policies, system
from lakana.records import Record
from lakana.results.access import Action
from lakana.results.tables import TableKind
from lakana.sql import binding, constants, quoting
from lakana.sql.query import Comparison, Query, Span, TableUse, TimeTravel
from lakana.tables import entries, metadata, pruning, scan
from lakana.tables.entries import TableEntry, TableVersion
from lakana.tables.metadata import Metadata, Snapshot
from lakana.tables.scan import Scan
from lakana.tables.staging import Pin

_MAX_VIEW_DEPTH = 50


class KeptTable(Conflict):
    """A task or check may not read this table until its owner's checks pass."""


class Reading(Record, frozen=True):
    plan: Plan
    tables: Mapping[str, TableEntry]
    """By key, every table and view that it reads, each with the snapshot that it gets."""
    under_policy: tuple[str, ...] = ()

    @property
    def pins(self) -> dict[str, Pin]:
        return {key: Pin(entry.id, entry.snapshot_id) for key, entry in self.tables.items()}


class Reader(Record, frozen=True):
    scope: Scope
    engine: Engine
    watchdog: Watchdog
    versions: Mapping[str, TableVersion] = {}
    pins: Mapping[str, Pin] = {}
    """By key, the snapshots to read in place of the current ones, published or not."""
    repository: str | None = None
    """The project whose task this is. A task reads no kept table, and no `check_rows`."""
    is_check: bool = False
    """A check may read its own project's kept tables."""
    sources: Sequence[str] = ()
    is_own_sql: bool = False
    """Lakana wrote the query, so the files of a system table need not be out of its reach."""
    check_rows: Mapping[tuple[str, str], Reading] = {}
    """By run and check, the rows that a query's calls of `check_rows` stand for."""
    restricted: dict[object, Plan] = {}
    only: Mapping[str, str] = {}
    """By key, a condition for the rows of a table that it gets."""
    listings: Mapping[str, Plan] = {}
    """By key, relations that describe the tables, such as those of `information_schema`."""
    macros: Sequence[str] = ()
    """Statements that define functions which its queries may call."""
    own_rows: str | None = None
    """The key of one of `versions` that the caller's task made, so that no policy hides it."""

    def session(self) -> Session:
        return self.engine.session(self.watchdog)

    def query(self, query: Query) -> Reading:
        planner = _Planner(self)
        return planner.finish(planner.render(query, ()))

    def table(self, name: str) -> Reading:
        planner = _Planner(self)
        planner.need(name, plans.relation(name), (), ())
        return planner.finish(f"SELECT * FROM {plans.spelled(plans.relation(name))}")

    def entry(self, name: str) -> TableEntry | None:
        version = self.versions.get(names.key(name))
        return version.entry if version else entries.lookup(self.scope.state, name)

    def locate(self, name: str, at: TimeTravel | None = None) -> TableVersion:
        """The state of the table that this reader gets, before any policy."""
        key = names.key(name)
        self.scope.rights.require(Action.READ_TABLE, name)
        if key in self.versions and at is None:
            return self.versions[key]
        if not entries.lookup(self.scope.state, name):
            raise _absent(self.scope, name)
        entry, pin = self.scope.table(name), self.pins.get(key)
        message = entry.state_message(self.scope.environment) or ""
        if entry.not_published and not (pin and pin.snapshot_id and at is None):
            raise Conflict(message)
        if entry.kept and self.repository:
            owned = names.key(entry.kept.repository) == names.key(self.repository)
            if not (owned and self.is_check):
                raise KeptTable(message)
        if entry.kind is TableKind.ARTIFACT:
            raise ValidationError(
                f"{entry.name} is an artifact, which has no rows. Use `lakana artifact download`."
            )
        if pin and pin.table_id != entry.id:
            raise Conflict(f"{entry.name} was made anew after it was checked. Run again.")
        if entry.metadata_location is None:
            if at:
                raise ValidationError(f"{entry.name} has no snapshots in this lake. Leave out AT.")
            return TableVersion(entry)
        table, snapshot = metadata.read(entry.metadata_location), None
        if at:
            snapshot = _travel(self.scope, entry.name, table, at)
        elif pin and pin.snapshot_id not in (None, entry.snapshot_id):
            snapshot = table.snapshot(pin.snapshot_id)
            if snapshot is None:
                raise Conflict(f"The snapshot of {entry.name} that was checked is gone. Run again.")
        if snapshot:
            entry = entry.at(snapshot)
        return TableVersion(entry, scan.scan_of(entry.name, table, snapshot))


class _Governed(Record, frozen=True):
    """A table under a policy, before the caller's share of it is copied."""

    name: str
    whole: Plan | Scan


class _Planner:
    """Gathers the relations of one statement. A scan waits until all its uses are known."""

    def __init__(self, reader: Reader) -> None:
        self.reader = reader
        self.tables: dict[str, TableEntry] = {}
        self.under_policy: list[str] = []
        self._relations: dict[tuple[str, ...], Plan | Scan | _Governed] = {}
        self._uses: dict[str, list[Sequence[Comparison]]] = {}
        self._queries: dict[str, list[Query | None]] = {}
        self._folders: list[str] = []
        self._conditions: dict[tuple[str, ...], str | None] = {}

    def finish(self, sql: str) -> Reading:
        relations: dict[tuple[str, ...], str] = {}
        files: dict[str, int | None] = {}
        for parts, found in self._relations.items():
            conditions = [self._conditions.get(parts)]
            if isinstance(found, _Governed):
                found = self._share(found, parts)
            elif isinstance(found, Scan):
                uses = self._uses[_key(parts)]
                conditions.append(pruning.without_zones(found, uses))
                found = self.reader.engine.scanning(pruning.prune(found, uses))
            relations[parts] = found.sql
            if condition := " AND ".join(map(quoting.subquery, filter(None, conditions))):
                relations[parts] = f"SELECT * FROM {quoting.subquery(found.sql)} WHERE {condition}"
            files.update(found.files)
            self._folders += found.folders
        plan = Plan(sql, relations, files, tuple(self._folders))
        return Reading(plan, self.tables, tuple(self.under_policy))

    def render(self, query: Query, inside: tuple[str, ...]) -> str:
        """The query as written, but for the names that DuckDB cannot resolve by itself."""
        if binding.LOOSE in query.text:
            from lakana.query import text_parameters

            trial = _Planner(self.reader)
            plan = trial.finish(trial._rendered(query, inside)).plan
            with self.reader.session() as session:
                query = text_parameters.unrounded(session, query, plan, self.reader.macros)
        return self._rendered(query, inside)

    def _rendered(self, query: Query, inside: tuple[str, ...]) -> str:
        edits: list[tuple[Span, str]] = []
        for use in query.tables:
            parts = plans.relation(use.name)
            if use.at:
                parts = self._apart()
                edits += [(use.span, _renamed(parts, use)), (use.at.span, "")]
            self.need(use.name, parts, use.filters, inside, use.at, query)
        for span in query.reserved:
            namespace = query.text[span.start : span.end].strip('"')
            edits.append((span, quoting.identifier(plans.set_aside(namespace))))
        edits += self._files(query)
        for call in query.check_rows:
            found, parts = self.reader.check_rows.get((call.run, call.check)), self._apart()
            if found is None:
                raise PermissionDenied(
                    "A task may not read a check's rows. Query them outside the run."
                )
            with self.reader.session() as session:
                self._relations[parts] = policies.copied(session, found.plan, in_order=False)
            self.tables.update(found.tables)
            edits.append(
                (call.span, plans.spelled(parts) + ("" if call.aliased else " check_rows"))
            )
        return query.spliced(edits)

    def _files(self, query: Query) -> list[tuple[Span, str]]:
        reader = self.reader
        found = [sources.resolve(reader.scope, reader.sources, file.path) for file in query.files]
        paths, folders = [path for path, _ in found], tuple(folder for _, folder in found)
        self._folders += folders
        edits = [(f.span, quoting.text(path)) for f, path in zip(query.files, paths, strict=True)]
        if edits and reader.repository:  # only a task, since it takes a pass over the files
            from lakana.query import file_calls

            with reader.session() as session:
                session.use(Plan("", folders=folders))
                edits += file_calls.mended(session, query, paths)
        return edits

    def need(
        self,
        name: str,
        parts: tuple[str, ...],
        filters: Sequence[Comparison],
        inside: tuple[str, ...],
        at: TimeTravel | None = None,
        query: Query | None = None,
    ) -> None:
        self._uses.setdefault(_key(parts), []).append(filters)
        self._queries.setdefault(_key(parts), []).append(query)
        if parts in self._relations:
            return
        if not at and (listing := self.reader.listings.get(names.key(name))):
            self._relations[parts] = listing
            return
        if names.key(name) in inside or len(inside) > _MAX_VIEW_DEPTH:
            path = " -> ".join((*inside[-5:], name))
            raise ValidationError(f"These views read themselves or nest too deep: {path}. Fix one.")
        inside = (*inside, names.key(name))
        if names.is_system(name):
            self._relations[parts] = self._system(name, inside, at)
            return
        found = self.reader.locate(name, at)
        self.tables[names.key(name)] = found.entry
        self._conditions[parts] = self.reader.only.get(names.key(name))
        is_own = not at and names.key(name) == self.reader.own_rows
        if self.reader.scope.rights.policies_on(name) and not is_own:
            self._relations[parts] = self._governed(found, inside)
        else:
            self._relations[parts] = self._whole(found, inside)

    def _whole(self, found: TableVersion, inside: tuple[str, ...]) -> Plan | Scan:
        if found.scan is not None:
            return found.scan
        if found.entry.view:
            return Plan(self.render(found.entry.view.query, inside))
        from lakana.external import locations

        with self.reader.session() as session:
            return locations.source(self.reader.scope, session, found.entry)

    def _governed(self, found: TableVersion, inside: tuple[str, ...]) -> _Governed:
        reader, inner = self.reader, _Planner(self.reader)
        if found.scan is not None and names.key(found.entry.name) in reader.pins:
            found = TableVersion(found.entry, policies.without_new_columns(reader.scope, found))
        whole = inner._whole(found, inside)
        if isinstance(whole, Plan):
            whole = inner.finish(whole.sql).plan.reaching(whole.files, *whole.folders)
        self.tables.update(inner.tables)
        self.under_policy += [found.entry.name, *inner.under_policy]
        return _Governed(found.entry.name, whole)

    def _share(self, found: _Governed, parts: tuple[str, ...]) -> Plan:
        reader, plan, condition = self.reader, found.whole, None
        if isinstance(plan, Scan):
            applying = reader.scope.rights.policies_on(found.name)
            files, condition = narrowing.narrowed(plan, applying, self._uses[_key(parts)])
            plan = reader.engine.scanning(files)
        queries = [None] if self._conditions.get(parts) else self._queries[_key(parts)]
        need = narrowing.Need(narrowing.columns_of(queries), condition)
        memo = (found.name, need, plan.sql, *plan.relations.values())
        if memo not in reader.restricted:
            with reader.session() as session:
                reader.restricted[memo] = policies.restrict(
                    reader.scope, session, found.name, plan, need
                )
        return reader.restricted[memo]

    def _system(self, name: str, inside: tuple[str, ...], at: TimeTravel | None) -> Plan:
        short = short_name(name)
        if at:
            raise ValidationError(f"{name} keeps no past states. Filter on its times instead.")
        if system_tables.folders()[short] == "views":
            return Plan(self.render(system.view(short), inside))
        reader = self.reader
        with reader.session() as session:
            return system.rows(reader.scope, session, short, is_own_sql=reader.is_own_sql)

    def _apart(self) -> tuple[str, ...]:
        return ("lakana.", clock.new_id())


def reached(reader: Reader, tables: Iterable[str]) -> dict[str, TableEntry | None]:
    """By key, these tables and those under the views among them, with no file read."""
    return with_tables_under_views(tables, reader.entry)


def _absent(scope: Scope, name: str) -> NotFound:
    from lakana.history import deployments

    if owner := deployments.owners(scope.state).get(names.key(name)):
        command = f"lakana run --select {names.for_shell(name)}{scope.environment.flag}"
        return NotFound(
            f"{name} is not built yet, though the project {owner} deploys it. Run `{command}`."
        )
    return scope.unknown_table(name)


def _key(parts: tuple[str, ...]) -> str:
    return names.key(".".join(parts))


def _renamed(parts: tuple[str, ...], use: TableUse) -> str:
    alias = "" if use.aliased else f" AS {quoting.identifier(use.name.rpartition('.')[2])}"
    return plans.spelled(parts) + alias


def _travel(scope: Scope, name: str, table: Metadata, at: TimeTravel) -> Snapshot:
    by_version = at.unit.upper() == "VERSION"
    cast = f"CAST({quoting.subquery(at.value)} AS {'BIGINT' if by_version else 'TIMESTAMPTZ'})"
    try:
        value = constants.evaluate(f"SELECT {cast}")[0][0]
    except QueryFailed:
        value = None
    if value is None:
        wanted = "a snapshot id" if by_version else "a time, such as TIMESTAMP '2026-01-31 08:00'"
        raise ValidationError(f"AT ({at.unit} => {at.value}) of {name} needs {wanted}.")
    if isinstance(value, datetime):
        snapshot = table.published_at(clock.millis(value))
    else:
        snapshot = table.snapshot(value)
    history = f"See `lakana table history {names.for_shell(name)}{scope.environment.flag}`."
    if snapshot is None:
        raise NotFound(f"{name} has no snapshot at {value}, or it has expired. {history}")
    if not table.was_published(snapshot):
        raise Conflict(f"The snapshot {value} of {name} was never published. {history}")
    return snapshot
