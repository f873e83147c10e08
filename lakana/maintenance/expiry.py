"""Expiry: old tags, branches and snapshots leave a table's metadata. No file is deleted."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timedelta

from msgspec.structs import replace

from lakana import clock, names
from lakana.lake.state import State, Transaction
from lakana.maintenance import references
from lakana.maintenance.call import Call, Tally
from lakana.project.manifest import Retention
from lakana.results.access import Action
from lakana.tables import artifacts, entries, metadata, staging
from lakana.tables.entries import TableEntry
from lakana.tables.metadata import FAILED_CHECK_TAG, Metadata, Ref, Snapshot
from lakana.tables.staging import HOLDS, CommitConflict, Hold
from lakana.write.commit import AppliedUpdate, Write, commit
from lakana.write.updates import MetadataUpdate

TAGS_KEPT = timedelta(days=7)


def expire(call: Call, tally: Tally) -> None:
    assert tally.entry
    log, retention, now = call.scope.environment.log, call.retention(tally.entry.name), clock.now()
    if tally.entry.artifact:
        _expire_versions(call, tally)
    target = call.target(tally, staging.new_stage(log.state))
    if target is None:
        return
    table, table_id = target.metadata, target.entry.id
    tags = old_tags(table, now)
    untagged = replace(table, refs={name: r for name, r in table.refs.items() if name not in tags})
    # A dry run's compaction made no snapshot, but the real one would count among the last.
    last = retention.keep_last - bool(call.dry_run and tally.files_compacted)
    expired = unwanted(untagged, now, retention.keep_days, last)
    expired -= held(table, table_id, log.state.all(HOLDS))
    if not tags and not expired:
        return
    call.safe_point()
    call.say(f"expiring snapshots of {target.name}")

    def also(transaction: Transaction, _: Sequence[AppliedUpdate]) -> None:
        if expired & held(table, table_id, transaction.state.all(HOLDS)):
            raise CommitConflict(f"A run has begun to read {target.name}.")
        call.audit(transaction, tally)

    revised = untagged.without(expired)
    if call.is_unattended:
        gone = tuple(each for each in table.snapshots if each.snapshot_id in expired)
        tally.released.update(references.files_of(replace(table, snapshots=gone)))
    if call.dry_run:
        tally.foreseen = revised
    else:
        revised = replace(revised, last_updated_ms=table.next_timestamp())
        commit(
            call.scope, [Write(MetadataUpdate(target, revised), action=Action.MAINTAIN_TABLE)], also
        )
        call.changed(tally, target)
    tally.snapshots_expired, tally.tags_removed = len(expired), tags


def backlog(state: State, entry: TableEntry, retention: Retention) -> int:
    """How many snapshots, tags or versions of an artifact would go."""
    if entry.artifact:
        return 0 if state.all(HOLDS) else _first_version(entry, retention) - entry.first_version
    table, now = metadata.read(entry.metadata_location or ""), clock.now()
    expired = unwanted(table, now, retention.keep_days, retention.keep_last)
    return len(expired - held(table, entry.id, state.all(HOLDS))) + len(old_tags(table, now))


def _expire_versions(call: Call, tally: Tally) -> None:
    """Only an artifact that has a retention loses versions, and none while a run may read one."""
    assert tally.entry
    log, key = call.scope.environment.log, names.key(tally.entry.name)
    entry = entries.lookup(log.state, key)
    if not entry or not entry.artifact or not call.has_retention(key) or log.state.all(HOLDS):
        return
    first = _first_version(entry, call.retention(key))

    def decide(transaction: Transaction) -> None:
        if entries.lookup(transaction.state, key) != entry or transaction.state.all(HOLDS):
            raise CommitConflict(f"A run has begun to use {entry.name}.")
        transaction.put(entries.TABLES, key, replace(entry, first_version=first))
        call.audit(transaction, tally)

    if first > entry.first_version and not call.dry_run:
        if call.is_unattended:
            tally.released.update(artifacts.locations(entry.artifact, entry.first_version))
        log.commit(decide)
        call.has_advanced = tally.is_audited = True
    tally.snapshots_expired = first - entry.first_version


def _first_version(entry: TableEntry, retention: Retention) -> int:
    assert entry.artifact
    limit = clock.now() - timedelta(days=retention.keep_days)
    versions = enumerate(artifacts.versions(entry.artifact, entry.first_version))
    return min(v.number for at, v in versions if at < retention.keep_last or v.created_at > limit)


def old_tags(table: Metadata, now: datetime) -> tuple[str, ...]:
    """The refs that have outlived their own `max-ref-age-ms`, or that of a failed check's tag."""

    def is_old(name: str, ref: Ref) -> bool:
        age, snapshot = ref.max_ref_age_ms, table.snapshot(ref.snapshot_id)
        if age is None and ref.type == "tag" and name.startswith(FAILED_CHECK_TAG):
            age = TAGS_KEPT // timedelta(milliseconds=1)
        return bool(snapshot and age and snapshot.timestamp_ms <= clock.millis(now) - age)

    return tuple(sorted(n for n, ref in table.refs.items() if n != "main" and is_old(n, ref)))


def unwanted(table: Metadata, now: datetime, keep_days: float, keep_last: int) -> set[int]:
    """Snapshots that are old, are not among the last published, and that no ref keeps."""
    logged = [entry.snapshot_id for entry in table.snapshot_log]
    latest = list(dict.fromkeys(reversed(logged)))[:keep_last]
    kept = {table.current_snapshot_id, *latest, *(ref.snapshot_id for ref in table.refs.values())}
    if keep_days:
        limit = clock.millis(now - timedelta(days=keep_days))
        kept |= {s.snapshot_id for s in table.snapshots if s.timestamp_ms > limit}
        kept |= {entry.snapshot_id for entry in table.snapshot_log if entry.timestamp_ms > limit}
    for name, ref in table.refs.items():
        if ref.type == "branch":
            least = ref.min_snapshots_to_keep or (0 if name == "main" else keep_last)
            for count, each in enumerate(_ancestry(table, ref.snapshot_id)):
                age = clock.millis(now) - each.timestamp_ms
                if count >= least and (
                    not ref.max_snapshot_age_ms or age >= ref.max_snapshot_age_ms
                ):
                    break
                kept.add(each.snapshot_id)
    return {s.snapshot_id for s in table.snapshots if s.snapshot_id not in kept}


def _ancestry(table: Metadata, snapshot_id: int | None) -> Iterator[Snapshot]:
    """The snapshot and its ancestors, the newest first."""
    left: dict[int | None, Snapshot] = {each.snapshot_id: each for each in table.snapshots}
    while snapshot := left.pop(snapshot_id, None):
        yield snapshot
        snapshot_id = snapshot.parent_snapshot_id


def held(table: Metadata, table_id: str, holds: Iterable[Hold]) -> set[int]:
    """What an active run may read: its pin, and all that was written or restored after it."""
    logged, found = [entry.snapshot_id for entry in table.snapshot_log], set[int]()
    for hold in (hold for hold in holds if not hold.for_clone):
        pins = [pin.snapshot_id for pin in hold.pins if pin.table_id == table_id]
        # With no snapshot pinned, the table is younger than the run, or had no rows then.
        for pinned in map(table.snapshot, pins or [None]):
            since = pinned.sequence_number if pinned else 0
            found.update(s.snapshot_id for s in table.snapshots if s.sequence_number >= since)
            if pinned and pinned.snapshot_id in logged:
                found.update(logged[logged.index(pinned.snapshot_id) :])
    return found
