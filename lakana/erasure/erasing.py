"""`table erase`: one commit in each environment that has the table, and then the old files go.

Each step leaves a whole lake, and a second call does whatever the first did not.
"""

from collections.abc import Iterator, Sequence
from functools import partial

from msgspec import Struct
from msgspec.structs import asdict, replace

from lakana import names, storage
from lakana.access.scope import Scope
from lakana.engines.duck import Engine
from lakana.engines.watchdog import Watchdog
from lakana.erasure import reach, rewriting
from lakana.erasure.reach import Reach
from lakana.errors import Conflict, ValidationError
from lakana.external import mirroring
from lakana.history import events, fold
from lakana.history.events import Event
from lakana.lake.lake import ENVIRONMENTS
from lakana.lake.state import State, Transaction
from lakana.maintenance import cloning, logs, orphans, texts
from lakana.maintenance.call import Call, Keeping, Tally
from lakana.results.access import Action
from lakana.results.maintenance import ErasedTable, Erasure
from lakana.sql.parse import parse_expression
from lakana.sql.query import Expression
from lakana.tables import entries, metadata, staging
from lakana.tables.entries import TABLES, Provenance, TableEntry
from lakana.tables.staging import HOLDS, CommitConflict
from lakana.write.commit import AppliedUpdate, Write, commit
from lakana.write.updates import MetadataUpdate, Target

_TRIES = 5


def erase(scope: Scope, name: str, where: str, *, downstream: bool, dry_run: bool) -> Erasure:
    scope.rights.require(Action.ADMIN)
    table = scope.table(name)
    if table.metadata_location is None:
        raise ValidationError(
            f"{table.name} is of the kind {table.kind.lower()}, and has no rows in this lake. "
            "Erase them from the tables or files that it reads."
        )
    work = _Erase(scope, table, _parsed(scope, table, where), downstream, dry_run)
    if not dry_run:
        scope.environment.lake.require_writable()
    # Again, since a clone may have been made of an environment before that lost its rows.
    while waiting := [r for r in work.reaches() if r.scope.environment.name not in work.done]:
        for each in (found.scope for found in waiting):
            each.rights.require(Action.ADMIN)
            if not dry_run:
                cloning.release_stale(each.environment)
                each.environment.log.commit(logs.release_runless_holds)
                _require_rest(each, each.environment.log.state)
        for found in waiting:
            work.erase_in(found)
    if not dry_run:
        work.purge()
    return work.result()


def _parsed(scope: Scope, table: TableEntry, where: str) -> Expression:
    found = parse_expression(where, max_chars=scope.settings.query_limits__max_statement_chars)
    known = rewriting.known_columns(metadata.read(table.metadata_location or ""))
    for column in found.columns:
        if names.key(column) not in known:
            see = f"See `lakana table get {names.for_shell(table.name)}{scope.environment.flag}`."
            spelled = (each.name for each in known.values())
            raise names.unknown(f"column of {table.name} named", column, spelled, see)
    if not found.columns:
        raise ValidationError(
            "The condition names no column, so it would erase all rows or none. Name one, or use "
            "`lakana table delete`."
        )
    return found


def _require_rest(scope: Scope, state: State) -> None:
    """A run may have read the rows, and would keep their files or publish them again."""
    for key, hold in state.items(HOLDS):
        name, cancel = scope.environment.name, f"lakana runs cancel {key}{scope.environment.flag}"
        raise Conflict(
            f"{name} is being cloned. Erase again once that has ended."
            if hold.for_clone
            else f"A run is active in {name}. Wait for it or `{cancel}`, then erase again."
        )


class _Erase(Struct):
    scope: Scope
    table: TableEntry
    where: Expression
    downstream: bool
    dry_run: bool
    done: dict[str, Reach] = {}
    counts: list[ErasedTable] = []
    notes: dict[str, None] = {}

    def reaches(self) -> list[Reach]:
        return reach.of(self._everywhere(), self.table.id, self.where, downstream=self.downstream)

    def erase_in(self, found: Reach) -> None:
        name = found.scope.environment.name
        for tries_left in reversed(range(_TRIES)):
            try:
                self.counts += self._try_in(found)
                break
            except (CommitConflict, storage.Missing):
                if not tries_left:
                    raise
            found = next((r for r in self.reaches() if r.scope.environment.name == name), found)
        self.done[name] = found

    def purge(self) -> None:
        """Delete what nothing needs any more, staged files and those of deleted tables among it."""
        for found in self.done.values():
            environment = found.scope.environment
            if not any(texts.clear_of(found.scope, sorted(found.tasks)) for _ in range(_TRIES)):
                raise Conflict(
                    "Others keep writing the history, so it was not cleared. Erase again."
                )
            logs.empty_all(environment.log, environment.lake.store)
            mirroring.catch_up(found.scope)
        ids = {entry.id for found in self.done.values() for entry in found.tables}
        held = set[str]()
        for scope in self._everywhere():
            # One that has deleted the table may still hold the files that its clones had.
            name, store = scope.environment.name, scope.environment.lake.store
            folders = (entries.folder_of(scope.environment, each) for each in ids)
            if name in self.done or any(any(store.list(folder)) for folder in folders):
                held |= _collect(scope, ids, is_own=name == self.scope.environment.name)
        if held & ids:
            raise Conflict(
                "The rows are in no table, but a run or a clone that is under way keeps their old "
                "files. Erase again once it has ended."
            )

    def result(self) -> Erasure:
        here, name = self.scope.environment.name, self.table.name
        rows = sum(
            each.rows for each in self.counts if (each.environment, each.name) == (here, name)
        )
        unreached = tuple(
            entry.name if place == here else f"{entry.name} in {place}"
            for place, found in self.done.items()
            for entry in found.readers
        )
        namesakes = (
            f"{scope.environment.name} has a {name} of its own, which is not erased."
            for scope in self._everywhere()
            if (entry := entries.lookup(scope.state, name))
            and entry.id != self.table.id
            and scope.rights.allows(Action.READ_TABLE, name)
        )
        is_remote = storage.is_remote(self.scope.environment.folder)
        beyond = (
            "The bucket's old versions of objects" if is_remote else "The disk's own snapshots"
        ) + ", backups, exports and tables written by hand from these rows are out of reach."
        notes = (*self.notes, *namesakes, *reach.sources(self.scope, name), beyond)
        return Erasure(name, self.dry_run, rows, tuple(self.counts), unreached, notes)

    def _everywhere(self) -> list[Scope]:
        lake, caller, settings = self.scope.environment.lake, self.scope.caller, self.scope.settings
        opened = map(lake.open, lake.refresh().all(ENVIRONMENTS))
        return [Scope(each, each.log.refresh(), caller, settings) for each in opened]

    def _try_in(self, found: Reach) -> list[ErasedTable]:
        scope, counts, writes = found.scope, list[ErasedTable](), list[Write]()
        target = partial(Target, scope.environment, staging.new_stage(scope.state), is_new=False)
        with Engine(scope.settings) as engine, engine.session(Watchdog(0)) as session:
            for entry, condition in found.erased:
                rewrite = rewriting.Rewrite(session, target(entry), condition)
                counts.append(rewrite.counts)
                for column in rewrite.lacking():
                    said = f"Some rows of {entry.name} were written with no column {column}."
                    self.notes[f"{said} It is NULL in them."] = None
                if not self.dry_run:
                    writes += _writes(rewrite.target, rewrite.revised())
        for each in (target(entry) for entry in found.readers if entry.metadata_location):
            writes += _writes(each, rewriting.without_derived(each.metadata))

        def also(transaction: Transaction, _: Sequence[AppliedUpdate]) -> None:
            scope.at(transaction.state).rights.require(Action.ADMIN)
            _require_rest(scope, transaction.state)
            if any(entries.lookup(transaction.state, e.name) != e for e, _ in found.erased):
                raise CommitConflict(f"Others keep writing {self.table.name}. Erase again.")
            for each in counts:
                figures = {k: v for k, v in asdict(each).items() if isinstance(v, int)}
                events.audit(
                    transaction, Event.TABLE_ERASED, scope.caller.name, each.name, **figures
                )

        if not self.dry_run:
            commit(scope, writes, also)
        return counts


def _collect(scope: Scope, ids: set[str], *, is_own: bool) -> set[str]:
    """Returns the ids of the tables whose files had to stay."""
    call = Call(scope.with_every_right(), Keeping(older_than_hours=0), is_erasing=True)
    folders = [entries.folder_of(scope.environment, each) for each in ids]
    collector = orphans.Collector(call, past=[*folders, fold.folder_of(scope.environment.log)])
    tally = Tally()
    for entry in scope.state.all(TABLES):
        if entry.id in ids:
            collector.clear_table(Tally(entry))
    collector.clear_deleted_tables(tally)
    collector.clear_system_tables(scope.environment.log, collector.cutoff, tally)
    if is_own:
        collector.clear_retired_environments(tally)
    return collector.held


def _writes(target: Target, revised: metadata.Metadata) -> Iterator[Write]:
    """The table's next build starts from nothing that it had remembered."""
    if revised != target.metadata:
        update = MetadataUpdate(target, replace(revised, last_updated_ms=revised.next_timestamp()))
        made = target.entry.provenance
        forgotten = made and Provenance(None, None, made.repository)
        yield Write(update, provenance=forgotten, action=Action.MAINTAIN_TABLE)
