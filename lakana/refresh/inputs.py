"""The tables that a query reads: what they are now, and how they differ from a `Basis`."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Sequence

import duckdb
import msgspec
from msgspec.structs import replace

from lakana import names
from lakana.engines.duck import Session
from lakana.engines.plan import Plan
from lakana.query.reader import Reader, reached
from lakana.records import Record
from lakana.refresh import costs, ranges
from lakana.refresh.changes import Delta, Rebuild
from lakana.refresh.planner import Planner, Text
from lakana.refresh.ranges import ALL, Ranges
from lakana.refresh.rules.registry import RULES
from lakana.results.tables import TableKind
from lakana.sql.query import Comparison
from lakana.tables import metadata, pruning, schema
from lakana.tables.changelog import FileChanges, Unknown, files_changed
from lakana.tables.entries import Basis, InputVersion, TableVersion
from lakana.tables.scan import Scan, scan_of
from lakana.write.changed_rows import ChangedVersion

_RULES_VERSION = 2
"""Raise it when a rule stores other partial results, or no longer gives the same rows."""


class Sides(Record, frozen=True):
    """One table, as SELECTs."""

    name: str
    old: Callable[[Ranges], str]
    new: Callable[[Ranges], str]
    delta: Delta
    rows: int
    """In the larger of its two states."""
    changed: int = 0
    """The rows in the files of the delta."""
    changed_files: Scan | None = None
    """Those files, unless a mask may show other values than they hold."""


class Inputs:
    """Making one raises `Rebuild` unless snapshots decide all that the query reads."""

    def __init__(self, reader: Reader, text: Text) -> None:
        self.reader, self.text = reader, text
        self.tables: dict[str, TableVersion] = {}
        self.views: dict[str, Text] = {}
        self._versions: dict[str, InputVersion] = {}
        self._policies: list[object] = []
        self.reach = Plan("")
        """The files of every SELECT given out so far."""
        text.require_repeatable()
        for key in sorted(reached(reader, (use.name for use in text.query.tables))):
            self._add(key)

    @property
    def rows(self) -> int:
        return sum(costs.rows_in(_scan(found).files) for found in self.tables.values())

    @property
    def has_policies(self) -> bool:
        return bool(self._policies)

    def basis(self, logic: object) -> Basis:
        caller = self.reader.scope.caller
        policies = _hash(self._policies, caller.groups) if self._policies else ""
        made_by = _hash(logic, duckdb.__version__, _RULES_VERSION)
        return Basis(made_by, caller.name, self._versions, policies)

    def planner(self, session: Session) -> Planner:
        def find(name: str) -> Text | str:
            key = names.key(name)
            return self.views.get(key) or self._select(key, _scan(self.tables[key]).only(()))

        return Planner(session, RULES, find)

    def changes_since(self, before: Basis, now: Basis) -> dict[str, FileChanges]:
        """By key, the changes of the tables that have any."""
        if before.logic != now.logic:
            raise Rebuild("the query, its settings or the engine's version changed")
        if before.principal != now.principal:
            raise Rebuild("the table was last built by another principal")
        if before.policies != now.policies:
            raise Rebuild("a row filter or mask policy on an input changed")
        for key in sorted(self.views.keys() & before.inputs.keys()):
            if before.inputs[key].shape != now.inputs[key].shape:
                raise Rebuild(f"the query of {self.views[key].origin} changed")
        found = {key: self._changes(key, before.inputs.get(key)) for key in self.tables}
        return {key: changes for key, changes in found.items() if changes}

    def sides(self, before: Basis | None, changes: dict[str, FileChanges]) -> dict[str, Sides]:
        filters = self._filters()
        return {
            key: self._sides(key, filters[key], before, changes.get(key)) for key in self.tables
        }

    def _sides(
        self,
        key: str,
        filters: Sequence[Sequence[Comparison]],
        before: Basis | None,
        change: FileChanges | None,
    ) -> Sides:
        table, is_masked = self.tables[key], bool(self.reader.scope.rights.policies_on(key))

        def selector(scan: Scan) -> Callable[[Ranges], str]:
            scan = scan if is_masked else pruning.prune(scan, filters)
            whole = self._select(key, scan)  # now, so that `reach` has all its files

            def within(wanted: Ranges) -> str:
                files = ranges.files_within(scan, ALL if is_masked or scan.deletes else wanted)
                return (
                    whole if len(files) == len(scan.files) else self._select(key, scan.only(files))
                )

            return within

        scan, name = _scan(table), table.entry.name
        new, rows = selector(scan), costs.rows_in(scan.files)
        if not (before and change):
            return Sides(name, new, new, Delta(), rows)
        old, both = self._at(table, before.inputs[key].snapshot_id), (change.added, change.removed)
        delta = Delta(*(selector(each)(ALL) if each.files else None for each in both))
        files = scan.only(file for each in both for file in each.files)
        rows, changed = max(rows, costs.rows_in(old.files)), costs.rows_in(files.files)
        return Sides(name, selector(old), new, delta, rows, changed, None if is_masked else files)

    def _add(self, key: str) -> None:
        if names.is_system(key):
            raise Rebuild(f"it reads the system table {key}")
        found, policies = self.reader.locate(key), self.reader.scope.rights.policies_on(key)
        entry = found.entry
        if entry.kind is TableKind.EXTERNAL or not (entry.view or found.scan):
            raise Rebuild(f"it reads the external table {entry.name}")
        if any(policy.volatile or entry.view for policy in policies):
            raise Rebuild(f"the policy on {entry.name} reads the clock or is on a view")
        self._policies += policies
        if entry.view:
            self.views[key] = Text(entry.view.query, f"the view {entry.name}")
            self.views[key].require_repeatable()
            self._versions[key] = InputVersion("", None, _hash(entry.view.query.text))
        else:
            self.tables[key], scan = found, _scan(found)
            self._versions[key] = InputVersion(
                entry.id, entry.snapshot_id, _shape(scan), _rows(scan)
            )

    def _changes(self, key: str, before: InputVersion | None) -> FileChanges | None:
        found, now = self.tables[key], self._versions[key]
        entry, scan = found.entry, _scan(found)
        if not before or before.table_id != entry.id:
            raise Rebuild(f"{entry.name} was made anew")
        if before.shape != now.shape:
            raise Rebuild(f"the schema of {entry.name} changed")
        if before.snapshot_id in (entry.snapshot_id, entry.compacted_from or entry.snapshot_id):
            _require_as_read(entry.name, before, scan)
            return None
        table = metadata.read(entry.metadata_location or "")
        is_staged = not table.snapshot(entry.snapshot_id)
        until = table.current.snapshot_id if is_staged and table.current else entry.snapshot_id
        changes = files_changed(entry.name, table, before.snapshot_id, until, by_rows=True)
        if isinstance(changes, Unknown):
            raise Rebuild(changes.reason)
        if _shape(changes.added) != now.shape:
            raise Rebuild(f"the schema of {entry.name} changed")
        _require_as_read(entry.name, before, self._at(found, before.snapshot_id))
        if not is_staged:
            return changes
        published = self._at(found, until)
        if scan.deletes or published.deletes or changes.added.deletes:
            raise Rebuild(f"{entry.name} has another engine's delete files")
        staged = found.changes if isinstance(found, ChangedVersion) else None
        return _after(changes, _difference(published, scan) if staged is None else staged)

    def _at(self, found: TableVersion, snapshot_id: int | None) -> Scan:
        table = metadata.read(found.entry.metadata_location or "")
        if (snapshot := table.snapshot(snapshot_id)) is None:
            return Scan(_scan(found).schema)
        scan = scan_of(found.entry.name, table, snapshot)
        is_same = scan.schema.fields == _scan(found).schema.fields
        return Scan(_scan(found).schema, scan.files, scan.deletes, scan.is_uniform and is_same)

    def _select(self, key: str, scan: Scan) -> str:
        """Those files of the table, as its reader may see them."""
        reader, version = self.reader, TableVersion(self.tables[key].entry, scan)
        plan = replace(reader, versions={key: version}).table(version.entry.name).plan
        self.reach = self.reach.reaching(plan.files)
        (sql,) = plan.relations.values()
        return sql

    def _filters(self) -> dict[str, list[Sequence[Comparison]]]:
        found: dict[str, list[Sequence[Comparison]]] = defaultdict(list)
        for text in (self.text, *self.views.values()):
            for use in text.query.tables:
                found[names.key(use.name)].append(use.filters)
        return found


def _scan(found: TableVersion) -> Scan:
    assert found.scan is not None
    return found.scan


def _rows(scan: Scan) -> int | None:
    return None if scan.deletes else costs.rows_in(scan.files)


def _require_as_read(name: str, before: InputVersion, published: Scan) -> None:
    if before.rows is not None and before.rows != _rows(published):
        raise Rebuild(f"{name} gained rows between its last reading and its publication")


def _difference(before: Scan, after: Scan) -> FileChanges:
    old, new = ({file.path for file in scan.files} for scan in (before, after))
    return FileChanges(
        after.only(file for file in after.files if file.path not in old),
        before.only(file for file in before.files if file.path not in new),
    )


def _after(first: FileChanges, then: FileChanges) -> FileChanges:
    if not first:
        return then
    columns = then.added.schema
    return FileChanges(
        Scan(columns, (*first.added.files, *then.added.files)),
        Scan(columns, (*first.removed.files, *then.removed.files)),
    )


def _shape(scan: Scan) -> str:
    """A column's description is no part of it."""
    fields = scan.schema.fields
    ids = [field.id for field in schema.walk(fields)]
    return _hash(ids, [(field.name, schema.describe(field.type)) for field in fields])


def _hash(*facts: object) -> str:
    return hashlib.sha256(msgspec.json.encode(facts)).hexdigest()[:16]
