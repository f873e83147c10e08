"""When a rebuild is cheaper than a refresh, and when bookkeeping pays."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from lakana.refresh.changes import Rebuild
from lakana.tables.changelog import FileChanges
from lakana.tables.manifests import DataFile

MANY_ROWS = 100_000
"""Reading fewer costs about as much as the statements that would avoid it."""
_WORTH_A_REBUILD = 200_000
"""A change in fewer rows is worked out, to spare the tables downstream."""
FEW_ROWS = 1000
"""With fewer in all its inputs, no way to build a table is worth choosing over another."""
FILE_BYTES = 64 * 2**20
"""A removed row costs the rewriting of its file. Maintenance leaves files of this size alone."""
_SMALL_FILES = 8


def rows_in(files: Iterable[DataFile]) -> int:
    return sum(file.rows for file in files)


def require_few_files(changes: Iterable[FileChanges], total: int) -> None:
    """A half of the rows are appended, or a quarter lie in replaced files, which count twice."""
    in_changed_files = sum(rows_in((*c.added.files, *c.removed.files)) for c in changes)
    if in_changed_files > _WORTH_A_REBUILD and 2 * in_changed_files > total:
        raise Rebuild("so many of the inputs' files changed that a rebuild is cheaper")


def require_few_rows(name: str, changed: int, of: int, total: int) -> None:
    """A small table that changes whole may change every row that is joined to it."""
    if total >= FEW_ROWS and changed > of:
        raise Rebuild(f"so many rows of {name} changed that a rebuild is cheaper")


def require_few_groups(in_touched_groups: int, total: int) -> None:
    if in_touched_groups > _WORTH_A_REBUILD and 4 * in_touched_groups > total:
        raise Rebuild("so many groups changed that a rebuild is cheaper")


def to_compact(files: Iterable[DataFile]) -> Iterator[DataFile]:
    """The small files of each partition that has many.

    One that outweighs all the smaller ones stays, so that no row is rewritten again and again.
    """
    partitions = defaultdict(list)
    for file in sorted(files, key=lambda file: file.rows):
        if file.size < FILE_BYTES // 4:
            partitions[file.spec_id, file.partition].append(file)
    for small in partitions.values():
        while len(small) >= _SMALL_FILES and small[-1].rows > 2 * rows_in(small[:-1]):
            small.pop()
        yield from small if len(small) >= _SMALL_FILES else ()
