"""An update that records the rows it adds and removes, where it rewrites many others with them.

Whatever builds on the table's changes then reads those, and need not compare the rewritten files.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import msgspec
from msgspec.structs import asdict, replace

from lakana.tables.changelog import FileChanges
from lakana.tables.entries import TableVersion
from lakana.tables.extra_files import CHANGED_ROWS, ChangedRows, ExtraFile
from lakana.tables.manifests import DataFile
from lakana.write.updates import RowsUpdate

WORTH_RECORDING = 100_000
"""How many rows must only move to other files. Fewer are compared as quickly."""


@dataclass(frozen=True)
class ChangedVersion(TableVersion):
    """A staged table that knows how it differs from the published one."""

    changes: FileChanges | None = None


class UpdateWithExtraFiles(RowsUpdate, frozen=True, dict=True):
    extra: tuple[DataFile, ...] = ()
    """New files that are no data files. See `extra_files`."""
    changes: FileChanges | None = None

    @property
    def added(self) -> tuple[DataFile, ...]:
        return (*self.change.added, *self.extra)

    @cached_property
    def version(self) -> TableVersion:
        plain = RowsUpdate(self.target, self.change).version
        return ChangedVersion(plain.entry, plain.scan, self.changes)


def with_extra_files(
    update: RowsUpdate, changes: FileChanges | None, others: Sequence[DataFile] = ()
) -> RowsUpdate:
    """The update, which also saves the `others` and the files of its changed rows."""
    change, extra, record = update.change, list(others), None
    if changes is not None:
        sides = (changes.added.files, changes.removed.files)
        data = {file.path for file in change.added}
        extra += (file for files in sides for file in files if file.path not in data)
        listed = (tuple(ExtraFile(f.path, f.rows, f.size) for f in files) for files in sides)
        record = msgspec.json.encode(ChangedRows(change.snapshot_id, *listed)).decode()
    own = asdict(update)
    own["change"] = replace(change, state={**change.state, CHANGED_ROWS: record})
    return UpdateWithExtraFiles(**own, extra=tuple(extra), changes=changes)
