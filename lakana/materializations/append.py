"""`materialize: incremental` with an `incremental_key` alone: the newer rows are added."""

from lakana.builders.builder import RowRequest
from lakana.materializations.incremental import Incremental
from lakana.materializations.materialization import Build
from lakana.write.updates import TableUpdate


class Append(Incremental):
    def stage(self, build: Build, request: RowRequest) -> TableUpdate:
        with build.rows(request) as batch:
            return batch.write()
