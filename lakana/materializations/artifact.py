"""`output="artifact"`: each build adds a version of the files that a function made."""

from lakana.builders.builder import Output, RowRequest
from lakana.materializations.materialization import Build
from lakana.materializations.without_rows import WithoutRows
from lakana.project.manifest import Check, Materialize
from lakana.write.updates import DefinitionUpdate, TableUpdate


class Artifact(WithoutRows):
    name = Materialize.ARTIFACT
    takes = Output.FILES

    def check_problem(self, check: Check) -> str:
        return f"{check.table} is an artifact, which has no rows to check. Remove the check."

    def stage(self, build: Build, request: RowRequest) -> TableUpdate:
        version = build.builder.files(build.attempt, self.asset, request.target)
        return DefinitionUpdate(
            request.target, version, properties={"comment": self.asset.description}
        )
