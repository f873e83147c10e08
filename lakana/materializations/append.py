"""`materialize: incremental` with an `incremental_key` alone: the newer rows are added."""

from lakana.builders.builder import RowRequest
from lakana.materializations import marks
from lakana.materializations.incremental import Incremental
from lakana.materializations.materialization import Build
from lakana.sql import quoting
from lakana.tables.scan import Scan
from lakana.write.batch import Batch
from lakana.write.updates import TableUpdate


class Append(Incremental):
    def increment(self, build: Build, request: RowRequest) -> TableUpdate:
        assert request.since
        with build.rows(request) as batch:
            key, existing = batch.columns.column(request.since.column, ""), batch.existing
            if request.since.value is None:
                self.require_value(build, batch, "incremental_key", key.name)
            ahead = existing and marks.after(existing, key, marks.horizon(build))
            if ahead and ahead.files:
                batch = _not_yet_in(ahead, batch, quoting.identifier(key.name))
            return batch.write()


def _not_yet_in(ahead: Scan, batch: Batch, key: str) -> Batch:
    """Rows beyond the mark come in each run. A time keeps as many rows as the query gives it."""
    session, stored = batch.session, batch.session.engine.scanning(ahead)
    rows, count = session.spool(session.use(batch.plan)), '"lakana.count"'
    counts = (
        f"SELECT {key}, sum({count}) AS {count} FROM (SELECT {key}, 1 AS {count} FROM {rows} "
        f"UNION ALL SELECT {key}, -1 FROM ({stored.sql})) GROUP BY ALL"
    )
    return batch.with_rows(
        stored.selecting(
            f"SELECT new.* FROM (FROM {rows} EXCEPT ALL FROM ({stored.sql})) new "
            f"JOIN ({counts}) lacking ON new.{key} = lacking.{key} "
            f"QUALIFY row_number() OVER (PARTITION BY new.{key}) <= lacking.{count}"
        )
    )
