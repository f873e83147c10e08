"""What views and artifacts share: the table has no snapshots, so it keeps no rows."""

from collections.abc import Iterator

from lakana.builders.builder import RowRequest
from lakana.errors import Conflict
from lakana.materializations.materialization import Build, Materialization
from lakana.tables.metadata import RUN_ID


class WithoutRows(Materialization):
    def problems(self) -> Iterator[tuple[str, str]]:
        for key in ("partition_by", "sort_by"):
            if getattr(self.asset, key):
                yield key, f"Only tables have {key}. Remove it."

    def plan(self, build: Build) -> RowRequest:
        """Raises if the table has rows that no single build made, as they would be lost."""
        made = build.target.entry.provenance
        may_go = build.is_full_refresh or (made and made.basis)
        snapshot = None if may_go else build.target.metadata.current
        if snapshot and (RUN_ID not in snapshot.summary or not snapshot.added_all_rows):
            raise Conflict(
                f"{build.target.name} holds rows from increments or writes by hand, which making "
                f"it a {self.name} would delete for good. To go ahead, run with --full-refresh."
            )
        return super().plan(build)
