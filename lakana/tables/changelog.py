"""The data files that came and went between two snapshots of a table."""

from collections import Counter
from collections.abc import Callable
from itertools import pairwise

from msgspec.structs import replace

from lakana.records import Record
from lakana.tables.extra_files import ChangedRows, changed_rows
from lakana.tables.manifests import DataFile
from lakana.tables.metadata import ERASED, Metadata, Snapshot
from lakana.tables.scan import Scan, scan_of


class FileChanges(Record, frozen=True):
    """The later rows are the earlier ones plus `added` less `removed`, as multisets.

    A row that only moved to another file is in both. Either may have files of the snapshots
    between, which the later one no longer lists.
    """

    added: Scan
    removed: Scan

    def __bool__(self) -> bool:
        return bool(self.added.files or self.removed.files)


class Unknown(Record, frozen=True):
    """The files do not show what changed. `reason` is a clause that names the table."""

    reason: str


def files_changed(
    name: str, table: Metadata, since_id: int | None, until_id: int | None, *, by_rows: bool = False
) -> FileChanges | Unknown:
    """What changed from one snapshot to another, under the current schema. None is no snapshot.

    A compaction counts for nothing, unless a snapshot between the two has expired. With
    `by_rows`, a snapshot that recorded its changed rows gives those files, which have no bounds.
    """
    since, until = table.snapshot(since_id), table.snapshot(until_id)
    if (since is None) != (since_id is None) or (until is None) != (until_id is None):
        return Unknown(f"the snapshot of {name} that was last read has expired")
    if since and ERASED in since.summary:
        return Unknown(f"rows of {name} were erased")
    columns = table.schema()
    types = {field.id: field.type for field in columns.fields}
    if since and any(types.get(f.id) != f.type for f in table.schema(since).fields):
        return Unknown(f"the columns of {name} changed")

    def scan(snapshot: Snapshot | None) -> Scan:
        return scan_of(name, table, snapshot) if snapshot else Scan(columns, is_uniform=True)

    def sides(first: Snapshot | None, last: Snapshot | None) -> tuple[Scan, Scan]:
        if not (last and (rows := recorded(first, last))):
            return scan(first), scan(last)
        removed, added = ([f.as_data for f in files] for files in (rows.removed, rows.added))
        return scan(first).only(removed), scan(last).only(added)

    def recorded(parent: Snapshot | None, child: Snapshot) -> ChangedRows | None:
        is_step = by_rows and parent and child.parent_snapshot_id == parent.snapshot_id
        return changed_rows(table, child) if is_step else None

    spans = [sides(*span) for span in _spans(table, since, until, recorded)]
    scans = [each for span in spans for each in span]
    if len({frozenset(file.path for file in each.deletes) for each in scans}) > 1:
        return Unknown(f"another engine changed the delete files of {name}")
    weights: Counter[str] = Counter()
    files: dict[str, DataFile] = {}
    for before, after in spans:
        weights.subtract(file.path for file in before.files)
        weights.update(file.path for file in after.files)
        files.update((file.path, file) for file in (*before.files, *after.files))
    is_uniform = all(each.is_uniform and each.schema.fields == columns.fields for each in scans)
    read = replace(scans[0] if scans else scan(None), schema=columns, is_uniform=is_uniform)
    added, removed = (read.only(map(files.__getitem__, w.elements())) for w in (weights, -weights))
    return FileChanges(added, removed)


def _spans(
    table: Metadata,
    since: Snapshot | None,
    until: Snapshot | None,
    stands_alone: Callable[[Snapshot | None, Snapshot], object],
) -> list[tuple[Snapshot | None, Snapshot | None]]:
    """The stretches of history from `since` to `until` that lie between compactions."""
    by_id: dict[int | None, Snapshot] = {s.snapshot_id: s for s in table.snapshots}
    line = [until]
    while line[-1] is not since:
        if line[-1] is None:  # not an ancestor, or the line is broken
            return [(since, until)]
        line.append(by_id.pop(line[-1].parent_snapshot_id, None))
    spans: list[tuple[Snapshot | None, Snapshot | None]] = []
    is_open = False
    for parent, child in pairwise(reversed(line)):
        if parent and child and child.summary.get("operation") == "replace":
            continue
        is_alone = bool(child and stands_alone(parent, child))
        joins = is_open and not is_alone and spans[-1][1] is parent
        spans.append((spans.pop()[0] if joins else parent, child))
        is_open = not is_alone
    return spans
