"""`client.maintenance`: compacting tables, expiring snapshots and deleting unneeded files."""

from collections.abc import Callable
from contextvars import ContextVar

from lakana.client.operation import IN_ENVIRONMENT, Resource, operation
from lakana.results.maintenance import MaintenanceRun, MaintenanceStep

Progress = Callable[[MaintenanceStep], object]

# A function cannot be an operation's argument, so it travels beside the call.
_progress: ContextVar[Progress | None] = ContextVar("progress", default=None)


class Maintenance(Resource):
    def run(
        self,
        environment: str | None,
        table: str | None = None,
        *,
        keep_days: float | None = None,
        keep_last: int | None = None,
        older_than_hours: float = 72,
        dry_run: bool = False,
        progress: Progress | None = None,
    ) -> MaintenanceRun:
        """Maintain a table or, with none named, the whole environment.

        `keep_days` and `keep_last` are by default those of a table's `retention`, else 7 and 5.
        One table's failure is raised. Of many, the others are still maintained, and the result's
        status is `failed`. A server reports no `progress`.
        """
        token = _progress.set(progress)
        try:
            return self._run(environment, table, keep_days, keep_last, older_than_hours, dry_run)
        finally:
            _progress.reset(token)

    @operation("POST", IN_ENVIRONMENT + "/maintenance")
    def _run(
        self,
        environment: str | None,
        table: str | None = None,
        keep_days: float | None = None,
        keep_last: int | None = None,
        older_than_hours: float = 72,
        dry_run: bool = False,
    ) -> MaintenanceRun:
        """Maintain a table or, with none named, the whole environment."""
        from lakana.maintenance import maintaining
        from lakana.maintenance.call import Call, Keeping

        keeping = Keeping(keep_days, keep_last, older_than_hours)
        call = Call(self._connection.scope(environment), keeping, dry_run, _progress.get())
        return maintaining.everything(call) if table is None else maintaining.one(call, table)
