"""Trimming a log: old entries are emptied and old checkpoints deleted. No number is ever freed."""

import itertools
from contextlib import suppress
from datetime import timedelta

from lakana import clock
from lakana.access.scope import Scope
from lakana.errors import LakanaError
from lakana.history.runs import RUNS
from lakana.lake.log import Log
from lakana.lake.state import Keyspace, Transaction
from lakana.maintenance.call import Call, Keeping, OutOfTime, Tally
from lakana.storage import Store, patience
from lakana.tables import staging
from lakana.tables.staging import HOLDS

_TRIMMED = Keyspace("log_trimmed_at", int)
_LONG_LOG = 1000
_EMPTIED_BYTES, _LARGE_BYTES = 48, 8192
_BATCH, _THREADS = 500, 16
_DRAFTS_KEPT, _A_COMMIT = timedelta(hours=1), timedelta(minutes=1)


def trim_if_long(scope: Scope, *, whole: bool) -> None:
    """Unless `whole`, only the few large entries are emptied. A failure is left for next time."""
    log, key = scope.environment.log, "whole" if whole else "large"
    if log.state.position - (log.state.get(_TRIMMED, key) or 0) > _LONG_LOG:
        with suppress(OutOfTime, LakanaError):
            above = _EMPTIED_BYTES if whole else _LARGE_BYTES
            trim(Call(scope, Keeping()), log, clock.millis(clock.now()), Tally(), above)
            log.commit(lambda t: t.put(_TRIMMED, key, t.state.position))


def trim(call: Call, log: Log, cutoff: int, tally: Tally, above: int = _EMPTIED_BYTES) -> None:
    lake, state = call.scope.environment.lake, log.verified()
    first, last = log.entry_location(1), log.entry_location(state.folded_through)
    drafted_by = min(cutoff, clock.millis(clock.now() - _DRAFTS_KEPT))
    numbers, checkpoints, drafts = [], [], []
    for file in lake.store.list(log.folder):
        location, written = file.location, clock.millis(file.modified_at)
        if location.endswith(".tmp"):
            drafts += [file] if written < drafted_by else []
        elif location.startswith(f"{log.folder}/checkpoints/"):
            checkpoints.append(file)
        elif first < location <= last and file.size > above and written < cutoff:
            numbers.append(_number(location))
    newest = max((file.location for file in checkpoints), default="")
    if numbers:
        newest = max(newest, log.checkpoint_location(state.position))
    old = [*drafts, *(file for file in checkpoints if file.location < newest)]
    if not call.dry_run:
        if numbers:
            call.safe_point()
            log.write_checkpoint(state)
        lake.delete(file.location for file in old)
    tally.files_deleted += len(old)
    tally.bytes_deleted += sum(file.size for file in old)
    waiting = iter(() if call.dry_run else numbers)
    with patience.pool(_THREADS) as pool:
        while batch := list(itertools.islice(waiting, _BATCH)):
            call.safe_point()
            list(pool.map(log.empty, batch))
            call.has_advanced = True


def empty_all(log: Log, store: Store) -> None:
    """Leave nothing in the log but its present state, since earlier rows may have quoted data."""
    state = log.verified()
    first, last = log.entry_location(1), log.entry_location(state.position)
    listed, newest = list(store.list(log.folder)), log.checkpoint_location(state.position)
    full = (f.location for f in listed if first < f.location <= last and f.size > _EMPTIED_BYTES)
    numbers = [_number(location) for location in full if location.endswith(".json")]
    log.write_checkpoint(state)
    log.write_head()
    with patience.pool(_THREADS) as pool:
        list(pool.map(log.empty, numbers))
    drafted_by = clock.now() - _A_COMMIT
    store.delete(
        file.location
        for file in listed
        if f"{log.folder}/checkpoints/" < file.location < newest
        or (file.location.endswith(".tmp") and file.modified_at < drafted_by)
    )


def _number(location: str) -> int:
    return int(location.rpartition("/")[2].removesuffix(".json"))


def release_runless_holds(transaction: Transaction) -> None:
    """A run that has lost its worker keeps its hold: another may take it over."""
    limit = clock.millis(clock.now() - _DRAFTS_KEPT)
    for key, hold in transaction.state.items(HOLDS):
        is_owned = hold.for_clone or transaction.state.get(RUNS, key) is not None
        if not is_owned and staging.stage_time(hold.stage) < limit:
            transaction.delete(HOLDS, key)
