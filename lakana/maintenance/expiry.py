"""Expiry: old failed-check tags and old snapshots leave a table's metadata. No file is deleted."""

from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta

from msgspec.structs import replace

from lakana import clock
from lakana.lake.state import Transaction
from lakana.maintenance.call import Call, Tally
from lakana.results.access import Action
from lakana.tables import staging
from lakana.tables.metadata import FAILED_CHECK_TAG, Metadata
from lakana.tables.staging import HOLDS, CommitConflict, Hold
from lakana.write.commit import AppliedUpdate, Write, commit
from lakana.write.updates import MetadataUpdate

TAGS_KEPT = timedelta(days=7)


def expire(call: Call, tally: Tally) -> None:
    log, retention, now = call.scope.environment.log, call.retention, clock.now()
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
    if call.dry_run:
        tally.foreseen = revised
    else:
        revised = replace(revised, last_updated_ms=table.next_timestamp())
        commit(
            call.scope, [Write(MetadataUpdate(target, revised), action=Action.MAINTAIN_TABLE)], also
        )
        call.changed(tally, target)
    tally.snapshots_expired, tally.tags_removed = len(expired), tags


def old_tags(table: Metadata, now: datetime) -> tuple[str, ...]:
    limit = clock.millis(now - TAGS_KEPT)
    old = {snapshot.snapshot_id for snapshot in table.snapshots if snapshot.timestamp_ms <= limit}
    failed = ((name, ref) for name, ref in table.refs.items() if name.startswith(FAILED_CHECK_TAG))
    return tuple(sorted(n for n, ref in failed if ref.type == "tag" and ref.snapshot_id in old))


def unwanted(table: Metadata, now: datetime, keep_days: float, keep_last: int) -> set[int]:
    """Snapshots that are old, have no tag or branch, and are not among the last published."""
    logged = [entry.snapshot_id for entry in table.snapshot_log]
    latest = list(dict.fromkeys(reversed(logged)))[:keep_last]
    kept = {table.current_snapshot_id, *latest, *(ref.snapshot_id for ref in table.refs.values())}
    if keep_days:
        limit = clock.millis(now - timedelta(days=keep_days))
        kept |= {s.snapshot_id for s in table.snapshots if s.timestamp_ms > limit}
        kept |= {entry.snapshot_id for entry in table.snapshot_log if entry.timestamp_ms > limit}
    return {s.snapshot_id for s in table.snapshots if s.snapshot_id not in kept}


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
