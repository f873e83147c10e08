"""The one commit by which any table changes. Failing data is committed only as a tag."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from lakana import names
from lakana.access.scope import Scope
from lakana.checks import blocked_names
from lakana.checks.verdicts import Verdict
from lakana.engines import writing
from lakana.engines.duck import Engine
from lakana.errors import CheckFailed, Unavailable
from lakana.history import events
from lakana.history.deployments import DEPLOYMENTS, Deployment
from lakana.history.events import Event
from lakana.lake.lake import Environment
from lakana.lake.state import State, Transaction
from lakana.records import Record
from lakana.results.access import Action
from lakana.results.runs import RollbackOutcome
from lakana.results.tables import TableKind
from lakana.tables import entries, staging
from lakana.tables.entries import TABLES, Mark, Provenance, TableEntry
from lakana.tables.metadata import RUN_ID
from lakana.tables.staging import CommitConflict
from lakana.write import guard as guards
from lakana.write import old_metadata
from lakana.write.guard import Audit, Guard
from lakana.write.updates import (
    DefinitionUpdate,
    MetadataUpdate,
    Removal,
    RowsUpdate,
    TableUpdate,
    Target,
)

T = TypeVar("T")
_REBASES = 50


class Write(Record, frozen=True):
    """An update, and what its commit is to do and record."""

    update: TableUpdate
    verdict: Verdict = Verdict.PUBLISH_UNCHECKED
    mark: Mark | None = None
    """The run that wrote it, if one did, and the check that stopped it, if one did."""
    provenance: Provenance | None = None
    event: Event | None = None
    """The audit event, in place of the one that the verdict gives."""
    details: Mapping[str, object] = {}
    action: Action | None = None
    """The right that it needs, if not the one to create or write the table."""
    is_checked: bool = False
    """Whether all the table's checks ran on it, though the verdict leaves its mark alone."""
    precedes_appends: bool = False
    """Rows appended by hand meanwhile may stay, as if they had come just after this write."""

    @property
    def project(self) -> str | None:
        """The key of the project whose run checked it. The library's writes have an event."""
        return names.key(self.mark.repository) if self.mark and not self.event else None


class AppliedUpdate(Record, frozen=True):
    """What the commit does to one table."""

    before: TableEntry | None
    after: TableEntry | None
    rollback: RollbackOutcome | None = None
    files: Mapping[str, bytes] = {}
    saves_rows: bool = False
    update: TableUpdate | None = None
    """As it is published, on top of whatever came meanwhile."""
    audits: Sequence[Audit] = ()
    """What the guard found in the table."""


class _Moved(Exception):
    pass


def commit(
    scope: Scope,
    writes: Sequence[Write],
    also: Callable[[Transaction, Sequence[AppliedUpdate]], T],
    engine: Engine | None = None,
) -> T:
    """Commit the writes and their events with what `also` adds, or raise and commit nothing.

    The caller's rights are those of this moment, not of when the work began. `engine` has the
    local copies of data files that are bound for S3. Raises `CommitConflict` if a write no longer
    fits its table and must be made again, and `CheckFailed` if the guard blocks one.
    """
    if writes and not scope.caller.actor.holds_storage:
        scope = scope.acting_as(scope.caller.actor, scope.environment.lake.refresh())
    with ExitStack() as stack:
        return _commit(Guard(scope, stack, engine), writes, also)


def _commit(
    guard: Guard, writes: Sequence[Write], also: Callable[[Transaction, Sequence[AppliedUpdate]], T]
) -> T:
    scope, saved = guard.scope, set[str]()
    log, engine = scope.environment.log, guard.given_engine
    copies = engine.copies if engine else {}

    def decide(
        guarding: Sequence[Deployment],
        applied: Sequence[AppliedUpdate],
        audits: Sequence[Audit],
        transaction: Transaction,
    ) -> T:
        if _guarding(transaction.state) != guarding:
            raise _Moved
        result, now = also(transaction, applied), scope.at(transaction.state)
        guards.record(transaction, audits)
        for write, each in zip(writes, applied, strict=True):
            _put(transaction, now, write, each)
        return result

    for _ in range(_REBASES):
        state = log.state
        guarding = _guarding(state)
        applied = [_applied_in(state, write, guarding) for write in writes]
        audits = _audits(guard, state, writes, applied)
        if any(audit.verdict is Verdict.WITHHOLD for audit in audits):
            raise _blocked(guard, writes, applied, audits)
        applied = [_as_audited(each, audits) for each in applied]
        files: dict[str, bytes | Path] = {}
        for write, each in zip(writes, applied, strict=True):
            files |= writing.local_files(write.update.added if each.saves_rows else (), copies)
            files |= each.files
        try:
            _save(scope.environment, writes, {path: files[path] for path in files.keys() - saved})
            saved |= files.keys()
        except Unavailable:
            if any(write.verdict is not Verdict.WITHHOLD for write in writes):
                raise
            applied = [AppliedUpdate(a.before, a.before, RollbackOutcome.FAILED) for a in applied]

        with suppress(_Moved):
            result = log.commit(partial(decide, guarding, applied, audits))
            if engine:
                engine.uploaded({f.path: f.size for write in writes for f in write.update.added})
            for each in applied:
                if each.after:
                    old_metadata.delete_if_due(scope.environment, each.before, each.after)
            return result
    raise CommitConflict(f"Others keep writing {writes[0].update.target.name}. Try again later.")


def _guarding(state: State) -> list[Deployment]:
    return [deployment for deployment in state.all(DEPLOYMENTS) if deployment.guarded]


def _audits(
    guard: Guard, state: State, writes: Sequence[Write], applied: Sequence[AppliedUpdate]
) -> list[Audit]:
    """A project's own run has checked what it writes, and maintenance adds no row."""
    found: list[Audit] = []
    for deployment in () if guard.scope.skips_checks else _guarding(state):
        updates = [
            each.update
            for write, each in zip(writes, applied, strict=True)
            if each.update
            and write.action is not Action.MAINTAIN_TABLE
            and write.project != names.key(deployment.repository)
        ]
        found += guard.audits(guard.scope.at(state), deployment, updates) if updates else ()
    return found


def _as_audited(applied: AppliedUpdate, audits: Sequence[Audit]) -> AppliedUpdate:
    after = applied.after
    own = [audit for audit in audits if after and audit.table.name == after.name]
    if not after or not own:
        return applied
    for audit in own:
        if audit.is_owner:
            kept = audit.mark if audit.verdict is Verdict.PUBLISH_AS_KEPT else None
            after = replace(after, kept=kept)
    return replace(applied, after=replace(after, unchecked=False), audits=own)


def _blocked(
    guard: Guard, writes: Sequence[Write], applied: Sequence[AppliedUpdate], audits: Sequence[Audit]
) -> CheckFailed:
    """Commit the results, with the failing states as tags, and give the error to raise."""
    cause = next(audit for audit in audits if audit.verdict is Verdict.WITHHOLD)
    withheld, named, saved = [], [], dict[str, int | None]()
    for write, each in zip(writes, applied, strict=True):
        seen = cause.seen.get(names.key(write.update.target.name))
        if not each.update or not seen:
            continue
        target = each.update.target
        if rows := guard.evidence(each.update, seen):
            withheld.append(Write(rows, Verdict.WITHHOLD, cause.mark, action=write.action))
            saved[target.entry.id] = rows.change.snapshot_id
        elif target.is_new or not target.metadata.snapshot(seen.entry.snapshot_id):
            saved[target.entry.id] = None
            if seen.entry.has_rows and not isinstance(each.update, MetadataUpdate):
                named.append(seen.entry)
    has_rows = bool(named) or saved.get(cause.table.id, 0) is not None
    refusal = guards.refusal(guard.scope, cause, has_rows=has_rows)

    def record(transaction: Transaction, _: object) -> None:
        guards.record(transaction, audits, refusal, saved)
        for entry in named:
            blocked_names.put(transaction, cause.run.id, entry)

    _commit(Guard(guard.scope, guard.stack, guard.engine), withheld, record)
    return refusal


def _put(transaction: Transaction, scope: Scope, write: Write, applied: AppliedUpdate) -> None:
    target, after = write.update.target, applied.after
    if write.action:
        scope.rights.require(write.action, target.name)
    else:
        scope.rights.require_write(target.name)
    if entries.lookup(scope.state, target.name) != applied.before:
        raise _Moved
    if scope.skips_checks and not isinstance(write.update, Removal):
        scope.rights.require(Action.ADMIN, target.name)
        events.audit(transaction, Event.CHECKS_SKIPPED, scope.caller.name, target.name)
    if isinstance(write.update, Removal):
        transaction.delete(TABLES, names.key(target.name))
    elif after and after != applied.before:
        if applied.files or after.artifact:
            staging.require_intact(scope.state, target.stage)
        transaction.put(TABLES, names.key(target.name), after)
    who, details = scope.caller.name, write.details
    if after and applied.audits and after.kept != target.entry.kept:
        marking = Event.TABLE_KEPT if after.kept else Event.TABLE_KEPT_CLEARED
        events.audit(transaction, marking, who, target.name, run_id=applied.audits[0].run.id)
    if write.event:
        made = {"snapshot_id": after.snapshot_id} if after else {}
        events.audit(transaction, write.event, who, target.name, **made, **details)
    elif write.mark and not _is_quarantine(target) and (event := _event(write.verdict, applied)):
        about = {"run_id": write.mark.run_id, "check": write.mark.check}
        events.audit(
            transaction, event, who, target.name, **about, rollback_outcome=applied.rollback
        )


def _is_quarantine(target: Target) -> bool:
    """Its table's event covers it."""
    return names.key(target.name).endswith(names.QUARANTINE_SUFFIX)


def _event(verdict: Verdict, applied: AppliedUpdate) -> Event | None:
    """What is audited of a run's write. A plain publish is on record as its task."""
    if verdict is Verdict.PUBLISH and applied.before and applied.before.kept:
        return Event.TABLE_KEPT_CLEARED
    return {
        Verdict.WITHHOLD: Event.TABLE_ROLLED_BACK,
        Verdict.PUBLISH_AS_KEPT: Event.TABLE_KEPT,
    }.get(verdict)


def _save(
    environment: Environment, writes: Sequence[Write], files: Mapping[str, bytes | Path]
) -> None:
    try:
        environment.lake.store.put(files)
    except Exception:
        for write in writes:  # a file that maintenance removed is no fault of the storage
            staging.require_intact(environment.log.refresh(), write.update.target.stage)
        raise


def _applied_in(state: State, write: Write, guarding: Sequence[Deployment]) -> AppliedUpdate:
    target = write.update.target
    now = entries.lookup(state, target.name)
    if write.precedes_appends and any(names.key(target.name) in d.guarded for d in guarding):
        write = replace(write, precedes_appends=False)  # no check saw the two together
    if target.is_new and now and now.is_vacant:
        return replace(_apply(write, None), before=now)
    return _apply(write, now)


def _apply(write: Write, now: TableEntry | None) -> AppliedUpdate:
    """The write applied to the table as it stands now, which may not be as it began."""
    update, began = write.update, write.update.target
    target = began
    if now != (None if began.is_new else began.entry):
        target = Target(began.environment, began.stage, now or began.entry, now is None)
    is_same_table = (now.id if now else None) == (None if began.is_new else began.entry.id)
    rows_moved = not is_same_table or target.entry.version != began.entry.version
    if write.verdict is Verdict.WITHHOLD:
        return _withhold(write, target, now, is_same_table, rows_moved)
    if is_passed := is_same_table and rows_moved and _precedes(write, target):
        rows_moved = False
    if not is_same_table or (target is not began and not update.fits(target, rows_moved)):
        raise CommitConflict(f"{began.name} was changed by someone else meanwhile. Try again.")
    if isinstance(update, Removal):
        return AppliedUpdate(now, None)
    after, files = update.applied_to(target, {RUN_ID: write.mark.run_id} if write.mark else {})
    after = _marked(after, target.entry, write)
    if is_passed:  # no check has seen the appended rows
        after = replace(after, unchecked=True, provenance=None)
    rebased = update if target is began else replace(update, target=target)
    return AppliedUpdate(now, after, None, files, saves_rows=True, update=rebased)


def _precedes(write: Write, now: Target) -> bool:
    """Whether the write may come before all that happened meanwhile: only appends by hand."""
    update, began, table = write.update, write.update.target.metadata, now.metadata
    if not write.precedes_appends or not began.current or table.schema() != began.schema():
        return False
    snapshot = table.current
    while snapshot and snapshot.snapshot_id != began.current.snapshot_id:
        if snapshot.summary.get("operation") != "append" or RUN_ID in snapshot.summary:
            return False
        snapshot = table.snapshot(snapshot.parent_snapshot_id)
    return bool(snapshot) and not (isinstance(update, RowsUpdate) and update.change.replaces_all)


def _marked(after: TableEntry, before: TableEntry, write: Write) -> TableEntry:
    keeps_rows = after.version == before.version or write.update.keeps_rows
    marks = {Verdict.PUBLISH: None, Verdict.PUBLISH_AS_KEPT: write.mark}
    is_checked = write.is_checked or write.verdict in marks
    return replace(
        after,
        kept=marks.get(write.verdict, before.kept),
        unchecked=not is_checked and (before.unchecked or not keeps_rows),
        not_published=before.not_published if keeps_rows else None,
        provenance=write.provenance
        or (before.provenance if keeps_rows and not write.mark else None),
    )


def _withhold(
    write: Write, target: Target, now: TableEntry | None, is_same_table: bool, rows_moved: bool
) -> AppliedUpdate:
    update = write.update
    if isinstance(update, DefinitionUpdate) or target.entry.kind is not TableKind.TABLE:
        return AppliedUpdate(now, now, RollbackOutcome.NOT_A_TABLE)
    if not isinstance(update, RowsUpdate):
        return AppliedUpdate(now, now, RollbackOutcome.NOTHING_WRITTEN)
    is_first = target.is_new or target.entry.not_published is not None
    outcome = RollbackOutcome.UNPUBLISHED if is_first else RollbackOutcome.ROLLED_BACK
    if rows_moved:
        outcome = RollbackOutcome.CHANGED_SINCE
    # An increment's older files may be gone with their snapshots.
    is_stranded = rows_moved and not update.change.replaces_all
    if not is_same_table or is_stranded or not update.ids_agree(target):
        return AppliedUpdate(now, now, outcome)
    assert write.mark
    after, files = update.tagged(target, write.mark.run_id, is_first=is_first)
    after = replace(after, not_published=write.mark if is_first else None)
    return AppliedUpdate(now, after, outcome, files, saves_rows=True)
