"""`materialize: incremental` with a `unique_key`: each row replaces the one that has its key."""

from lakana.builders.builder import RowRequest
from lakana.materializations.incremental import Incremental
from lakana.materializations.materialization import Build
from lakana.project import values
from lakana.project.manifest import Asset
from lakana.tables.schema import Schema
from lakana.write.updates import TableUpdate


class Merge(Incremental):
    keys = {**Incremental.keys, "unique_key": values.columns}
    reads_the_mark_again = True

    @classmethod
    def fits(cls, asset: Asset) -> bool:
        return super().fits(asset) and bool(asset.unique_key)

    def columns(self, given: Schema) -> Schema:
        for name in self.asset.unique_key:
            given.column(name, "unique_key")
        return super().columns(given)

    def stage(self, build: Build, request: RowRequest) -> TableUpdate:
        with build.rows(request) as batch:
            return batch.merge(self.asset.unique_key)
