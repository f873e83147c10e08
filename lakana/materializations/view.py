"""`materialize: view`: the query is stored, and runs whenever it is read."""

from collections.abc import Callable

from lakana.builders.builder import Output, RowRequest
from lakana.engines.duck import Session
from lakana.engines.plan import Plan
from lakana.materializations.materialization import Build
from lakana.materializations.without_rows import WithoutRows
from lakana.project.manifest import Check, Materialize, OnFailure
from lakana.results.tables import TableKind
from lakana.tables import entries
from lakana.tables.entries import TableEntry, TableVersion
from lakana.tables.schema import Schema
from lakana.write.batch import stage_view
from lakana.write.updates import TableUpdate


class View(WithoutRows):
    name = Materialize.VIEW
    takes = Output.QUERY

    def check_problem(self, check: Check) -> str | None:
        if check.on_failure in (OnFailure.KEEP, OnFailure.QUARANTINE):
            cause = f"{check.table} is a view, which has no rows to {check.on_failure}."
            return f"{cause} Use block or warn."
        return None

    def bind(
        self, session: Session, plan: Plan, existing: Callable[[], Schema | None]
    ) -> TableVersion:
        assert self.asset.query
        session.describe(session.use(plan))
        view = entries.View(self.asset.query, ())
        return TableVersion(TableEntry(self.asset.name, "", TableKind.VIEW, view=view))

    def stage(self, build: Build, request: RowRequest) -> TableUpdate:
        attempt, query = build.attempt, self.asset.query
        assert query
        plan = attempt.counted(attempt.reader().query(query)).plan
        return stage_view(attempt.session, request.target, query, plan, request.spec)
