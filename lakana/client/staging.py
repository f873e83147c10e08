"""A table staged for a program's own checks, whose results are recorded with the publish."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from lakana import clock, storage
from lakana.access.scope import Scope
from lakana.checks import deployed
from lakana.checks.verdicts import Verdict
from lakana.client.connection import Operation
from lakana.client.operation import TABLE, Resource
from lakana.engines import frames
from lakana.engines.duck import Engine, Session
from lakana.engines.watchdog import Watchdog
from lakana.errors import Conflict, ValidationError
from lakana.history import fold, runs
from lakana.history.events import Event
from lakana.history.runs import RunEntry
from lakana.lake.state import Transaction
from lakana.results.runs import Outcome, RunStatus, Trigger
from lakana.results.tables import WriteMode
from lakana.tables import staging
from lakana.tables.entries import Mark
from lakana.write import inputs, loading
from lakana.write.batch import WriteSpec, conform
from lakana.write.commit import AppliedUpdate, Write, commit
from lakana.write.updates import Target

if TYPE_CHECKING:
    from lakana.client import Client

Results = Sequence[tuple[str, bool, int | None]]
"""Each check's name, whether it passed, and how many rows failed it, if that is known."""

_REPOSITORY = "tollkeeper"


def stage_table(client: "Client", environment: str | None, name: str, frame: Any) -> "StagedTable":
    """Write a frame as the table's next rows, for the caller to audit and then publish."""
    tables, connection = client.tables, client._connection
    if not tables._is_direct:
        raise ValidationError("Staging needs the lake itself. Make the client with `lake=`.")

    def stage(_: Resource, environment: str | None) -> StagedTable:
        return StagedTable(lambda: connection.scope(environment, create=True), name, frame)

    # Called as an operation, though no server offers it, so that a refusal is audited.
    staged: StagedTable = connection.call(Operation("POST", TABLE, stage), tables, environment)
    return staged


class StagedTable:
    def __init__(self, open_scope: Callable[[], Scope], name: str, frame: Any) -> None:
        self._open_scope, scope = open_scope, open_scope()
        target = Target.of(scope, name, staging.new_stage(scope.state))
        loading.require_fit(target, WriteMode.REPLACE)
        self._scope, self._engine, self._is_open = scope, Engine(scope.settings), True
        caller, now = scope.caller, clock.now()
        self._run = RunEntry(
            clock.new_id(),
            _REPOSITORY,
            None,
            caller.actor,
            caller.name,
            now,
            (),
            trigger=Trigger.LIBRARY,
            started_at=now,
        )
        try:
            with self._engine.session(watchdog := Watchdog(0)) as session:
                rows = inputs.from_arrow(self._engine, watchdog, frames.as_arrow(frame))
                self._staged = conform(session, target, rows, WriteSpec()).write()
                self.files = self._local_files(session)
                """Local Parquet files, at least one, that hold just the rows to be published."""
        except BaseException:
            self._engine.close()
            raise

    def publish(self, results: Results) -> None:
        self._commit(results, Verdict.PUBLISH_UNCHECKED)

    def withhold(self, results: Results) -> None:
        self._commit(results, Verdict.WITHHOLD)

    def discard(self) -> None:
        if self._is_open:
            self._scope.environment.lake.delete(f.path for f in self._staged.added)
        self._is_open = False
        self._engine.close()

    def _local_files(self, session: Session) -> list[str]:
        rows = self._staged.version.scan
        assert rows
        if rows.files:
            return [self._engine.copies.get(f.path) or storage.local(f.path) for f in rows.files]
        session.spool(rows.sql(), empty := self._engine.scratch / "empty.parquet")
        return [str(empty)]

    def _commit(self, results: Results, verdict: Verdict) -> None:
        if not self._is_open:
            raise Conflict("This staged table was published or discarded already. Stage it again.")
        self._open_scope()  # which raises if the token was revoked during the session
        self._is_open = False
        scope, run, withheld = self._scope, self._run, verdict is Verdict.WITHHOLD
        failed = next((name for name, passed, _ in results if not passed), None)

        def record(transaction: Transaction, all_applied: Sequence[AppliedUpdate]) -> None:
            table, now = all_applied[0].after or self._staged.target.entry, clock.now()
            status = RunStatus.FAILED if withheld else RunStatus.SUCCEEDED
            transaction.record("runs", **runs.run_row(run, status, finished_at=now))
            failure = Outcome.FAILED if withheld else Outcome.WARNED
            for name, passed, failing_rows in results:
                transaction.record(
                    "check_results",
                    run_id=run.id,
                    table_name=table.name,
                    table_id=table.id,
                    check_name=name,
                    on_failure="block" if withheld else "warn",
                    outcome=Outcome.PASSED if passed else failure,
                    failing_rows=failing_rows,
                    rollback_outcome=None if passed else all_applied[0].rollback,
                    finished_at=now,
                )

        mark, event = Mark(run.id, _REPOSITORY, failed), None if withheld else Event.TABLE_WRITTEN
        is_checked = bool(results) and not deployed.has_checks(scope, self._staged.target.name)
        details = {"run_id": run.id}
        write = Write(self._staged, verdict, mark, None, event, details, is_checked=is_checked)
        with self._engine as engine:
            commit(scope, [write], record, engine)
        fold.try_fold(scope.environment.lake, scope.environment.log, scope.settings)
