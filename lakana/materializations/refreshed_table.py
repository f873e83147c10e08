"""`materialize: table` with `refresh: auto`: each build works on its inputs' changes alone."""

from msgspec.structs import replace

from lakana import names
from lakana.builders.builder import RowRequest
from lakana.errors import QueryFailed
from lakana.materializations.materialization import Build
from lakana.materializations.table import Table
from lakana.project import values
from lakana.project.manifest import Asset
from lakana.refresh.setting import AUTO, FULL, QUARANTINES, REFRESH
from lakana.results.runs import RefreshMode
from lakana.write.batch import Batch
from lakana.write.updates import Refresh, TableUpdate


class RefreshedTable(Table):
    keys = {REFRESH: values.choice((AUTO, FULL))}

    @classmethod
    def fits(cls, asset: Asset) -> bool:
        return super().fits(asset) and asset.settings.get(REFRESH) == AUTO

    def stage(self, build: Build, request: RowRequest) -> TableUpdate:
        from lakana.refresh import refreshing

        with build.rows(request) as batch:
            if build.quarantine:
                refresh = Refresh(RefreshMode.FULL, QUARANTINES)
                return replace(batch.write(), refresh=refresh)
            attempt, is_full = build.attempt, build.is_full_refresh
            update = refreshing.stage(attempt, self.asset, batch, is_full_refresh=is_full)
            assert update.refresh
            attempt.log(f"Refresh: {update.refresh.mode}, as {update.refresh.reason}.")
            verifies = attempt.execution.run.options.verify_refresh
            if verifies and update.refresh.mode is not RefreshMode.FULL:
                _verify(update, batch)
            return update


def _verify(update: TableUpdate, whole: Batch) -> None:
    from lakana.refresh.verification import differences

    assert update.version.scan is not None
    extra, lacking = differences(whole.session, update.version.scan, whole.plan)
    if extra or lacking:
        raise QueryFailed(
            f"--verify-refresh found that {update.target.name} would differ from a full build: "
            f"{names.counted(extra, 'row')} too many and {lacking:,} missing. If the query leaves "
            "ties to chance, break them. Else run with --full-refresh, and report this."
        )
