"""`materialize: table`: each build replaces all the rows."""

from lakana.builders.builder import RowRequest
from lakana.materializations.materialization import Build, Materialization
from lakana.project.manifest import Materialize
from lakana.write.updates import TableUpdate


class Table(Materialization):
    name = Materialize.TABLE

    def stage(self, build: Build, request: RowRequest) -> TableUpdate:
        with build.rows(request) as batch:
            return batch.write()
