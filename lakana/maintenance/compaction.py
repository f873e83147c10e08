"""Compaction: a partition's small files, and files with deleted rows, rewritten as fewer files."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence, Set

from msgspec.structs import replace

from lakana import storage
from lakana.engines import writing
from lakana.engines.duck import Engine, Session
from lakana.engines.plan import Plan
from lakana.engines.watchdog import Watchdog
from lakana.maintenance.call import Call, Tally
from lakana.records import Record
from lakana.results.access import Action
from lakana.sql import quoting
from lakana.tables import manifests, sorting, staging
from lakana.tables.change import Change, add_snapshot
from lakana.tables.entries import COMPACTED_FROM
from lakana.tables.manifests import Content, DataFile
from lakana.tables.metadata import Metadata, PartitionSpec
from lakana.tables.scan import Scan
from lakana.tables.staging import CommitConflict
from lakana.write.commit import Write, commit
from lakana.write.updates import MetadataUpdate, Target

_SMALL_BYTES = writing.FILE_BYTES // 4
_FILES_AT_ONCE = 1000
_REBASES = 10
_FEWEST_UNATTENDED = 16
_KEPT = ("path", "rows", "size", "spec_id", "partition", "content", "sequence_number")

Group = tuple[DataFile, ...]


class _Files(Record, frozen=True):
    """A table's files without their statistics, which would take most of the memory."""

    data: Group
    deletes: Group


def compact(call: Call, tally: Tally) -> None:
    scope = call.scope
    target = call.target(tally, staging.new_stage(scope.environment.log.state))
    files = _files(target.metadata) if target else None
    fewest = _FEWEST_UNATTENDED if call.is_unattended else 2
    if not target or not files or not (files.deletes or groups(files.data, fewest=fewest)):
        return
    call.safe_point()
    call.say(f"compacting {target.name}")
    watchdog = Watchdog(scope.settings.query_limits__kill_grace_seconds)
    with Engine(scope.settings) as engine, engine.session(watchdog) as session:
        with_deletes = with_deleted_rows(session, files.deletes)
        planned = groups(files.data, with_deletes, fewest)
        if call.dry_run:
            tally.files_compacted = sum(map(len, planned))
            return
        added: list[DataFile] = []
        removed: set[str] = set()
        for group in planned:
            # The delete files all go at once, so every file that they name must be rewritten.
            if removed and call.is_overdue and not any(f.path in with_deletes for f in group):
                continue
            added += _rewritten(session, target, group, files.deletes)
            removed.update(file.path for file in group)
        _publish(call, tally, target, files.deletes, added, frozenset(removed))
    tally.files_compacted = len(removed)
    if len(removed) < sum(map(len, planned)):
        call.safe_point()


def groups(
    files: Iterable[DataFile], with_deletes: Set[str] = frozenset(), fewest: int = 2
) -> list[Group]:
    """The files to rewrite together: of one partition, in the order of their writing."""
    partitions = defaultdict(list)
    for file in sorted(files, key=lambda file: file.sequence_number or 0):
        if file.size < _SMALL_BYTES or file.path in with_deletes:
            partitions[file.spec_id, file.partition].append(file)
    packed = (group for members in partitions.values() for group in _packed(members))
    return [
        group
        for group in packed
        if len(group) >= fewest or any(f.path in with_deletes for f in group)
    ]


def _packed(files: Sequence[DataFile]) -> Iterator[Group]:
    start = size = 0
    for index, file in enumerate(files):
        if size and (size + file.size > writing.FILE_BYTES or index - start == _FILES_AT_ONCE):
            yield tuple(files[start:index])
            start, size = index, 0
        size += file.size
    yield tuple(files[start:])


def _stream(table: Metadata) -> Iterator[DataFile]:
    for manifest in manifests.manifests_of(table.current):
        yield from manifests.stream(manifest)


def _files(table: Metadata) -> _Files | None:
    """None for a table that has what only the engine that wrote it can rewrite."""
    found: dict[int, list[DataFile]] = {Content.DATA: [], Content.POSITION_DELETES: []}
    bare = DataFile("", 0, 0)
    for file in _stream(table):
        if file.content not in found or file.format != "PARQUET":
            return None
        found[file.content].append(replace(bare, **{name: getattr(file, name) for name in _KEPT}))
    return _Files(*map(tuple, found.values()))


def with_deleted_rows(session: Session, deletes: Group) -> set[str]:
    if not deletes:
        return set()
    sizes = {storage.local(file.path): file.size for file in deletes}
    rows = f"read_parquet({quoting.files(sizes)}, hive_partitioning = false)"
    sql = session.use(Plan(f"SELECT DISTINCT file_path FROM {rows}", files=sizes))
    return {path for (path,) in session.rows(sql)}


def _rewritten(session: Session, target: Target, group: Group, deletes: Group) -> list[DataFile]:
    """The group's rows are of one partition, so no transform is needed, whoever defined it."""
    engine, columns, first = session.engine, target.metadata.schema(), group[0]
    sql = session.use(
        writing.writing_to(engine.scanning(Scan(columns, group, deletes)), target.location)
    )
    whole, order = PartitionSpec(first.spec_id, ()), sorting.order_for(target.metadata, columns)
    files = writing.write_files(session, sql, columns, whole, target.location, target.stage, order)
    # Saved now, so that the local disk never holds more than one group of a table on S3.
    target.environment.lake.store.put(writing.local_files(files, engine.copies))
    engine.uploaded({file.path: file.size for file in files})
    return [replace(file, partition=first.partition) for file in files]


def _publish(
    call: Call,
    tally: Tally,
    began: Target,
    deletes: Group,
    added: Sequence[DataFile],
    removed: frozenset[str],
) -> None:
    """Rows that others appended meanwhile do not undo the work."""
    target: Target | None = began
    for _ in range(_REBASES):
        if target is None or not (target is began or _still_fits(began, target, deletes, removed)):
            break
        table = target.metadata
        change = Change(
            table.schema(),
            table.spec(table.default_spec_id),
            tuple(added),
            removed | {file.path for file in deletes},
            keeps_rows=True,
            is_exact=True,
        )
        # So that --skip-unchanged sees the same rows, unless the columns were altered since.
        origin = target.entry.compacted_from or target.entry.snapshot_id
        summary = {COMPACTED_FROM: str(origin)} if target.entry.altered_schema_id is None else {}
        revised, files = add_snapshot(table, change, began.stage, summary)
        target.environment.lake.store.put({storage.local(p): data for p, data in files.items()})
        write = Write(
            MetadataUpdate(target, revised),
            provenance=target.entry.provenance,
            action=Action.MAINTAIN_TABLE,
        )
        try:
            commit(call.scope, [write], lambda t, _: call.audit(t, tally))
        except CommitConflict:
            staging.require_intact(target.environment.log.refresh(), began.stage)
            target = call.target(tally, began.stage)
        else:
            call.changed(tally, target)
            return
    raise CommitConflict(f"{began.name} was changed while it was compacted.")


def _still_fits(began: Target, now: Target, deletes: Group, removed: frozenset[str]) -> bool:
    files = _files(now.metadata)
    return (
        files is not None
        and now.metadata.schema().fields == began.metadata.schema().fields
        and {file.path for file in files.deletes} == {file.path for file in deletes}
        and removed <= {file.path for file in files.data}
    )
