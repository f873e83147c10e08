"""The one commit by which any table changes. Failing data is committed only as a tag."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from lakana import names
from lakana.engines import writing
from lakana.errors import Unavailable
from lakana.lake.lake import Environment
from lakana.lake.state import Transaction
from lakana.results.runs import RollbackOutcome
from lakana.results.tables import TableKind
from lakana.tables import change as changes
from lakana.tables import entries, staging
from lakana.tables.change import Change
from lakana.tables.entries import TABLES, Mark, Provenance, TableEntry
from lakana.tables.metadata import FAILED_CHECK_TAG, RUN_ID, WITHHELD, Metadata
from lakana.tables.staging import CommitConflict
from lakana.write.updates import TableUpdate, Target

T = TypeVar("T")
_REBASES = 50


class Verdict(Enum):
    PUBLISH = auto()
    """Its checks passed, so any mark is lifted."""
    PUBLISH_UNCHECKED = auto()
    """A mark stays as it is."""
    PUBLISH_AS_KEPT = auto()
    WITHHOLD = auto()


@dataclass(frozen=True)
class Write:
    staged: TableUpdate
    verdict: Verdict = Verdict.PUBLISH_UNCHECKED
    mark: Mark | None = None
    """The run that wrote it, if one did, and the check that stopped it, if one did."""
    provenance: Provenance | None = None


@dataclass(frozen=True)
class AppliedUpdate:
    """What the commit does to one table."""

    before: TableEntry | None
    after: TableEntry | None
    rollback: RollbackOutcome | None = None
    files: Mapping[str, bytes] = field(default_factory=dict)
    saves_rows: bool = False


class _Moved(Exception):
    pass


def publish(
    environment: Environment,
    writes: Sequence[Write],
    also: Callable[[Transaction, Sequence[AppliedUpdate]], T],
    copies: Mapping[str, str] | None = None,
) -> T:
    """Commit the writes together with what `also` adds, or raise and commit nothing.

    `copies` has the local copies of data files that are bound for S3. Raises `CommitConflict` if a
    write no longer fits its table and must be made again.
    """
    log, saved = environment.log, set[str]()
    for _ in range(_REBASES):
        state = log.state
        all_applied = [_land(w, entries.lookup(state, w.staged.target.name)) for w in writes]
        files: dict[str, bytes | Path] = {}
        for write, applied in zip(writes, all_applied, strict=True):
            added = write.staged.change.added if write.staged.change and applied.saves_rows else ()
            files |= writing.local_files(added, copies or {})
            files |= applied.files
        try:
            _save(environment, writes, {path: files[path] for path in files.keys() - saved})
            saved |= files.keys()
        except Unavailable:
            if any(write.verdict is not Verdict.WITHHOLD for write in writes):
                raise
            all_applied = [
                AppliedUpdate(each.before, each.before, RollbackOutcome.FAILED)
                for each in all_applied
            ]

        def decide(transaction: Transaction, all_applied: list[AppliedUpdate] = all_applied) -> T:
            result = also(transaction, all_applied)
            for write, applied in zip(writes, all_applied, strict=True):
                target = write.staged.target
                if entries.lookup(transaction.state, target.name) != applied.before:
                    raise _Moved
                if applied.files or write.staged.artifact:
                    staging.require_intact(transaction.state, target.stage)
                if applied.after and applied.after != applied.before:
                    transaction.put(TABLES, names.key(target.name), applied.after)
            return result

        try:
            return log.commit(decide)
        except _Moved:
            continue
    raise CommitConflict(f"Others keep writing {writes[0].staged.target.name}. Try again later.")


def _save(
    environment: Environment, writes: Sequence[Write], files: Mapping[str, bytes | Path]
) -> None:
    try:
        environment.lake.store.put(files)
    except Exception:
        for write in writes:  # a file that maintenance removed is no fault of the storage
            staging.require_intact(environment.log.refresh(), write.staged.target.stage)
        raise


def _land(write: Write, now: TableEntry | None) -> AppliedUpdate:
    """The write applied to the table as it stands now, which may not be as it began."""
    staged, began = write.staged, write.staged.target
    target = began
    if now != (None if began.is_new else began.entry):
        target = Target(began.environment, began.stage, now or began.entry, now is None)
    is_same_table = (now.id if now else None) == (None if began.is_new else began.entry.id)
    rows_moved = not is_same_table or target.entry.version != began.entry.version
    if write.verdict is Verdict.WITHHOLD:
        return _withhold(write, target, now, is_same_table, rows_moved)
    if not is_same_table or (target is not began and not _rebases(staged, target, rows_moved)):
        raise CommitConflict(f"{began.name} was changed by someone else meanwhile. Try again.")
    after, files = staged.without_snapshots(target.entry), dict[str, bytes]()
    if after is None:
        table = staged.revised or target.metadata
        if staged.change:
            summary = {RUN_ID: write.mark.run_id} if write.mark else {}
            table, files = changes.add_snapshot(table, staged.change, target.stage, summary)
        table, after = _with_properties(table, staged.properties), target.entry
        if table is not target.metadata:
            revision = changes.revise(table, target.stage, files)
            after, files = after.pointing_to(revision.location, table), revision.files
    return AppliedUpdate(now, _marked(after, target.entry, write), None, files, saves_rows=True)


def _marked(after: TableEntry, before: TableEntry, write: Write) -> TableEntry:
    keeps_rows = after.version == before.version or bool(
        write.staged.change and write.staged.change.keeps_rows
    )
    kept = {Verdict.PUBLISH: None, Verdict.PUBLISH_AS_KEPT: write.mark}.get(
        write.verdict, before.kept
    )
    return replace(
        after,
        kept=kept,
        not_published=before.not_published if keeps_rows else None,
        provenance=write.provenance
        or (before.provenance if keeps_rows and not write.mark else None),
    )


def _withhold(
    write: Write, target: Target, now: TableEntry | None, is_same_table: bool, rows_moved: bool
) -> AppliedUpdate:
    staged, change = write.staged, write.staged.change
    if staged.view or staged.artifact or target.entry.kind is not TableKind.TABLE:
        return AppliedUpdate(now, now, RollbackOutcome.NOT_A_TABLE)
    if change is None:
        return AppliedUpdate(now, now, RollbackOutcome.NOTHING_WRITTEN)
    is_first = target.is_new or target.entry.not_published is not None
    outcome = RollbackOutcome.UNPUBLISHED if is_first else RollbackOutcome.ROLLED_BACK
    if rows_moved:
        outcome = RollbackOutcome.CHANGED_SINCE
    checked = staged.version.scan
    if not is_same_table or not _ids_agree(staged.target.metadata, target.metadata, change):
        return AppliedUpdate(now, now, outcome)
    if rows_moved and checked and not change.replaces_all:
        return AppliedUpdate(now, now, outcome)  # its older files may be gone with their snapshots
    assert write.mark
    run_id = write.mark.run_id
    summary, tag = {RUN_ID: run_id, WITHHELD: "true"}, FAILED_CHECK_TAG + run_id
    table, files = changes.add_snapshot(target.metadata, change, target.stage, summary, tag)
    if is_first:
        table = _with_properties(table, staged.properties)
    revision = changes.revise(table, target.stage, files)
    after = target.entry.pointing_to(revision.location, table)
    after = replace(after, not_published=write.mark if is_first else None)
    return AppliedUpdate(now, after, outcome, revision.files, saves_rows=True)


def _rebases(staged: TableUpdate, target: Target, rows_moved: bool) -> bool:
    """Whether what was checked is still what would be published, on top of the newer metadata."""
    began, change = staged.target, staged.change
    if staged.revised or staged.external or staged.artifact:
        return False
    if change is None:
        return bool(staged.view) or not rows_moved
    if not _ids_agree(began.metadata, target.metadata, change):
        return False
    if not rows_moved or (change.replaces_all and not staged.is_increment):
        return True
    if not staged.is_blind or change.replaces_all or target.entry.kind is not TableKind.TABLE:
        return False
    return target.metadata.schema().fields in (began.metadata.schema().fields, change.schema.fields)


def _ids_agree(began: Metadata, now: Metadata, change: Change) -> bool:
    """The staged files have their ids in them, so nobody else may have given those out since."""
    columns_agree = (
        change.schema.highest_id() <= began.last_column_id
        or now.last_column_id == began.last_column_id
        or any(schema.fields == change.schema.fields for schema in now.schemas)
    )
    specs_agree = change.spec in now.partition_specs or now.partition_specs == began.partition_specs
    return columns_agree and specs_agree


def _with_properties(table: Metadata, wanted: Mapping[str, str | None] | None) -> Metadata:
    merged = {**table.properties, **(wanted or {})}
    properties = {key: value for key, value in merged.items() if value is not None}
    return table if properties == table.properties else replace(table, properties=properties)
