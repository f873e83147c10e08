"""Folding: moving the rows in a log's tail into the system tables, exactly once.

The commit that moves the tables' pointers also moves the watermark. Each fold merges small files
and drops the oldest snapshot, so the tables stay compact with no maintenance.
"""

import logging
import threading
import uuid
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import date, timedelta
from pathlib import Path
from typing import TYPE_CHECKING

import system_tables
from lakana import clock, storage
from lakana.engines.plan import Plan
from lakana.engines.watchdog import Watchdog
from lakana.errors import AuthenticationError, LakanaError, Unavailable
from lakana.history import system
from lakana.history.system import FOLDED, Folded
from lakana.lake.lake import Lake
from lakana.lake.log import Log
from lakana.lake.state import Keyspace, State, Transaction
from lakana.records import Record
from lakana.settings import Settings
from lakana.storage import patience
from lakana.tables import change, manifests, metadata, staging
from lakana.tables.change import Change
from lakana.tables.manifests import DataFile
from lakana.tables.metadata import Metadata
from lakana.tables.staging import CommitConflict

if TYPE_CHECKING:  # asking whether a fold is due must not load DuckDB
    from lakana.engines.duck import Engine

SNAPSHOTS_KEPT = 8
READS = "table_reads"
OLDEST_READ = Keyspace("oldest_read", date)
"""The first day among the folded read counts, so that no file is read to know if any is too old."""
LEFT_OVER = Keyspace("unfolded_rows", int)
"""How many rows the last fold had to leave in the tail. They do not make another fold due."""

_LONG_TAIL, _OLD_TAIL = 500, timedelta(minutes=15)
_ALWAYS_MERGED_ROWS, _NEVER_MERGED_BYTES = 2000, 64 * 2**20
_folding = threading.Lock()


class _Staged(Record, frozen=True):
    name: str
    folded: Folded
    files: dict[str, bytes | Path]
    garbage: tuple[str, ...]
    oldest_read: date | None


def is_due(state: State) -> bool:
    if len(state.tail) - (state.get(LEFT_OVER) or 0) >= _LONG_TAIL:
        return True
    return bool(state.tail_since and clock.now() - state.tail_since > _OLD_TAIL)


def fold_if_due(lake: Lake, log: Log, settings: Settings) -> None:
    if is_due(log.state) and _folding.acquire(blocking=False):
        try:
            try_fold(lake, log, settings)
        finally:
            _folding.release()


def try_fold(lake: Lake, log: Log, settings: Settings, engine: "Engine | None" = None) -> None:
    """A fold that fails loses nothing, so it never fails the work that it follows."""
    try:
        fold(lake, log, settings, engine=engine)
    except LakanaError as error:
        logging.getLogger("lakana").debug("History was not folded: %s", error)


def fold(
    lake: Lake,
    log: Log,
    settings: Settings,
    *,
    rewrite: Mapping[str, str] | None = None,
    forgets: bool = False,
    engine: "Engine | None" = None,
) -> bool:
    """Fold the tail. False if another fold or maintenance came between.

    `rewrite` maps tables to a SELECT over `everything`, all their rows, whose result they become.
    With `forgets`, those tables keep no earlier snapshot.
    A table that cannot be folded is warned of, and its rows stay in the tail.
    """
    state, rewrite = log.state, rewrite or {}
    names = sorted({row.table for _, row in state.tail} | rewrite.keys())
    if not names or any(name not in system_tables.folders() for name in names):
        return not names  # a later release's rows wait for that release
    if engine is None:
        from lakana.engines.duck import Engine

        with Engine(settings, [folder_of(log)]) as engine:
            return fold(lake, log, settings, rewrite=rewrite, forgets=forgets, engine=engine)
    from lakana.engines.failures import without_data

    stage = staging.new_stage(state)
    with patience.pool(len(names)) as pool:
        work = {
            name: pool.submit(
                _stage, engine, state, folder_of(log), stage, name, rewrite.get(name), forgets
            )
            for name in names
        }
    failed = {n: e for n, done in work.items() if isinstance(e := done.exception(), LakanaError)}
    staged = [done.result() for name, done in work.items() if name not in failed]
    for name, error in failed.items():
        if not staged and isinstance(error, Unavailable | AuthenticationError):
            raise error  # the storage's or the credentials' fault, not the table's
        logging.getLogger("lakana").warning(
            "system.%s cannot be folded, so its new rows wait in the log. %s",
            *(name, without_data(error)),
        )
    left = [row for _, row in state.tail if row.table in failed]
    files = {location: content for table in staged for location, content in table.files.items()}
    lake.store.put(files)

    def decide(transaction: Transaction) -> None:
        now = transaction.state
        staging.require_intact(now, stage)
        if now.folded_through != state.folded_through or any(
            now.get(FOLDED, name) != state.get(FOLDED, name) for name in names
        ):
            raise CommitConflict("Another process folded the history first.")
        # Tables that had no rows in the tail are complete up to here as well.
        transaction.folded_through = state.position
        transaction.rows += left
        if len(left) != (now.get(LEFT_OVER) or 0):
            transaction.put(LEFT_OVER, "", len(left))
        for table in staged:
            transaction.put(FOLDED, table.name, table.folded)
            if table.oldest_read:
                transaction.put(OLDEST_READ, "", table.oldest_read)
            elif table.name == READS:
                transaction.delete(OLDEST_READ, "")

    try:
        log.commit(decide)
    except CommitConflict:
        lake.delete(files)
        return False
    with patience.pool(1) as pool, suppress(LakanaError):
        pool.submit(log.write_head)
        lake.delete(location for table in staged for location in table.garbage)
    for name in failed.keys() & rewrite.keys():
        raise failed[name]
    return True


def folder_of(log: Log) -> str:
    """A log's system tables lie beside it."""
    return log.folder.removesuffix("/log") + "/system"


def _stage(
    engine: "Engine",
    state: State,
    folder: str,
    stage: str,
    name: str,
    rewrite: str | None,
    forgets: bool,
) -> _Staged:
    from lakana.engines import writing

    before = state.get(FOLDED, name)
    table = metadata.read(before.metadata_location) if before else _new_table(folder, name)
    existing, rows = system.folded_scan(state, name), system.tail_rows(state, name)
    merged = existing.only(existing.files if rewrite else _to_merge(existing.files, len(rows)))
    spool = engine.scratch / f"{clock.new_id()}.json"
    sql = f"{merged.sql()} UNION ALL {system.rows_sql(name, rows, spool)}"
    if rewrite:
        sql = f"WITH everything AS ({sql}) {rewrite}"
    spec = table.spec(table.default_spec_id)
    with engine.session(Watchdog(0)) as session:
        session.use(writing.writing_to(Plan(sql, files=merged.sizes), table.location))
        added = writing.write_files(session, sql, existing.schema, spec, table.location, stage)
    spool.unlink()
    removed = frozenset(file.path for file in merged.files)
    after, files = change.add_snapshot(table, Change(existing.schema, spec, added, removed), stage)
    superseded = before.superseded if before else ()
    if before and table.current:
        still = {manifest.manifest_path for manifest in manifests.manifests_of(after.current)}
        dropped = {m.manifest_path for m in manifests.manifests_of(table.current)} - still
        superseded += ((before.metadata_location, table.current.manifest_list, *dropped, *removed),)
    expired = max(len(superseded) + 1 - (1 if forgets and rewrite else SNAPSHOTS_KEPT), 0)
    after = after.without(snapshot.snapshot_id for snapshot in after.snapshots[:expired])
    revision = change.revise(after, stage, files, before.metadata_location if before else None)
    return _Staged(
        name,
        Folded(revision.location, superseded[expired:]),
        {**writing.local_files(added, engine.copies), **revision.files},
        tuple(location for group in superseded[:expired] for location in group),
        _oldest_day(after) if name == READS else None,
    )


def _oldest_day(table: Metadata) -> date | None:
    day = table.schema().column("day", "the fold").id
    days = [
        int.from_bytes(f.lower_bounds[day], "little") for f in manifests.files_of(table.current)
    ]
    return date(1970, 1, 1) + timedelta(min(days)) if days else None


def _to_merge(files: Sequence[DataFile], new_rows: int) -> list[DataFile]:
    """Files at most twice the size of what joins them, so a row is rewritten log(n) times."""
    merged = []
    for file in sorted(files, key=lambda file: file.rows):
        if file.rows > max(2 * new_rows, _ALWAYS_MERGED_ROWS) or file.size > _NEVER_MERGED_BYTES:
            break
        merged.append(file)
        new_rows += file.rows
    return merged


def _new_table(folder: str, name: str) -> Metadata:
    properties = {"comment": system_tables.definition(name).description}
    return Metadata(storage.uri(f"{folder}/{name}"), str(uuid.uuid4()), properties=properties)
