"""The guard: a table's deployed checks, on a write that no run of their project has checked.

The checks run with every right, so that their verdict does not depend on who writes. Each audit is
on record as a run of the project, with the trigger `write`.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import cached_property

from msgspec import Struct
from msgspec.structs import replace

from lakana import clock, names
from lakana.access.scope import Scope, with_tables_under_views
from lakana.checks import measurements, recording, verdicts
from lakana.checks.evaluation import Evaluator
from lakana.checks.verdicts import CheckEvaluation, Verdict
from lakana.engines.duck import Engine, Session
from lakana.engines.watchdog import Watchdog
from lakana.errors import CheckFailed, LakanaError
from lakana.external import catalog_tables
from lakana.history import runs
from lakana.history.deployments import Deployment, load_version
from lakana.history.runs import RunEntry
from lakana.lake.state import Transaction
from lakana.query.reader import Reader
from lakana.records import Record
from lakana.results.runs import Outcome, RollbackOutcome, RunStatus, Trigger
from lakana.tables import entries
from lakana.tables.entries import Mark, TableEntry, TableVersion
from lakana.tables.evolution import Absent, SchemaChangePolicy
from lakana.write.batch import WriteSpec, conform
from lakana.write.updates import MetadataUpdate, RowsUpdate, TableUpdate

_CHECKS_SHOWN = 3


class Audit(Record, frozen=True):
    """What one project's checks found in one table."""

    run: RunEntry
    table: TableEntry
    evaluations: Sequence[CheckEvaluation]
    is_owner: bool
    """The project builds the table, and so may mark it."""
    seen: Mapping[str, TableVersion]
    """By key, the staged states that the checks read."""

    @property
    def verdict(self) -> Verdict:
        return verdicts.verdict(self.evaluations)[0]

    @property
    def mark(self) -> Mark:
        cause = verdicts.verdict(self.evaluations)[1]
        return Mark(
            self.run.id, self.run.repository, cause.check.name if cause else None, by_guard=True
        )

    @property
    def findings(self) -> list[str]:
        """They have no figure of the data, which may be hidden from the writer."""
        is_blocked = self.verdict is Verdict.WITHHOLD
        found = (e for e in self.evaluations if e.outcome is not Outcome.PASSED)
        return [_finding(each) for each in found if each.blocks or not is_blocked]


class Guard(Struct, dict=True):
    """The audits of one commit."""

    scope: Scope
    stack: ExitStack
    given_engine: Engine | None

    @cached_property
    def engine(self) -> Engine:
        return self.given_engine or self.stack.enter_context(Engine(self.scope.settings))

    @cached_property
    def _session(self) -> Session:
        watchdog = Watchdog(self.scope.settings.query_limits__kill_grace_seconds)
        return self.stack.enter_context(self.engine.session(watchdog))

    def audits(
        self, scope: Scope, deployment: Deployment, updates: Sequence[TableUpdate]
    ) -> list[Audit]:
        """Of each guarded table that the updates change, itself or beneath it if it is a view."""
        by_key = {names.key(update.target.name): update for update in updates}

        def entry(key: str) -> TableEntry | None:
            return by_key[key].entry if key in by_key else entries.lookup(scope.state, key)

        run, found = _run(scope, deployment), []
        for key in deployment.guarded:
            changed = with_tables_under_views([key], entry).keys() & by_key.keys()
            if not changed or not (table := entry(key)) or table.not_published:
                continue
            staged = {name: update.version for name, update in by_key.items()}
            branches = [{name: each} for name in changed for each in by_key[name].branches]
            if any(by_key[name].shows_rows for name in changed):
                branches.insert(0, {})
            for other in branches:
                seen = staged | other
                evaluations = self._evaluate(scope, deployment, key, seen)
                audit = Audit(run, table, evaluations, key in deployment.builds, seen)
                if audit.verdict is Verdict.WITHHOLD or not other:
                    found.append(audit)
                if audit.verdict is Verdict.WITHHOLD:
                    break
        return found

    def _evaluate(
        self, scope: Scope, deployment: Deployment, key: str, staged: Mapping[str, TableVersion]
    ) -> list[CheckEvaluation]:
        project = load_version(scope.environment, deployment.version_id).manifest
        scope, session = scope.with_every_right(), self._session
        versions = {**catalog_tables.versions(scope, project), **staged}
        reader = Reader(scope, self.engine, session.watchdog, versions, sources=project.sources)
        asset = next((each for each in project.assets if names.key(each.name) == key), None)
        checks = [check for check in project.checks if names.key(check.table) == key]
        evaluator = Evaluator(reader, session, has_new_rows=True, asset=asset)
        return session.watchdog.run(lambda: evaluator.run(checks))

    def evidence(self, update: TableUpdate, seen: TableVersion) -> RowsUpdate | None:
        """The blocked state in Lakana's own files: another engine deletes those that it wrote."""
        if isinstance(update, RowsUpdate):
            return update
        target, rows, session = update.target, seen.scan, self._session
        is_new = rows and not target.metadata.snapshot(seen.entry.snapshot_id)
        if not (isinstance(update, MetadataUpdate) and rows and is_new):
            return None
        old, spec, removed = target.existing, WriteSpec(), frozenset[str]()
        if (
            old
            and (old.schema.fields, tuple(old.deletes)) == (rows.schema.fields, ())
            and not rows.deletes
        ):
            before, after = ({file.path for file in each.files} for each in (old, rows))
            rows, removed = (
                rows.only(f for f in rows.files if f.path not in before),
                frozenset(before - after),
            )
            spec = WriteSpec(SchemaChangePolicy(Absent.REFUSE, ""))
        plan = self.engine.scanning(rows)
        with suppress(LakanaError):  # the count is recorded all the same
            copy = session.watchdog.run(lambda: conform(session, target, plan, spec).write(removed))
            return copy if isinstance(copy, RowsUpdate) else None
        return None


def record(
    transaction: Transaction,
    audits: Sequence[Audit],
    refusal: CheckFailed | None = None,
    saved: Mapping[str, int | None] | None = None,
) -> None:
    """`saved` has, by table id, the snapshot that holds a blocked state, or None if none does."""
    status = RunStatus.FAILED if refusal else RunStatus.SUCCEEDED
    for run in {audit.run.id: audit.run for audit in audits}.values():
        ending = {"finished_at": clock.now(), "error_message": refusal and str(refusal)}
        transaction.record("runs", **runs.run_row(run, status, **ending))
    for audit in audits:
        before = entries.lookup(transaction.state, audit.table.name)
        is_first = not before or before.not_published
        rollback = RollbackOutcome.UNPUBLISHED if is_first else RollbackOutcome.ROLLED_BACK
        for evaluation in audit.evaluations:
            recording.record(
                transaction,
                replace(evaluation, snapshots=dict(_as_saved(evaluation.snapshots, saved or {}))),
                audit.run.id,
                audit.table.id,
                rollback if refusal else None,
                is_published=not refusal,
            )


def refusal(scope: Scope, audit: Audit, *, has_rows: bool) -> CheckFailed:
    findings, cause = audit.findings, verdicts.verdict(audit.evaluations)[1]
    assert cause
    lines = [
        f"The write was blocked, and {audit.table.name} is as it was.",
        *findings[:_CHECKS_SHOWN],
    ]
    if len(findings) > _CHECKS_SHOWN:
        lines.append(f"See all: `lakana check list --run {audit.run.id}{scope.environment.flag}`")
    command = entries.check_rows_command(scope.environment, audit.run.id, cause.check.full_name)
    if cause.outcome is Outcome.FAILED and has_rows:
        what = "value" if measurements.is_measured(cause.check) else "rows"
        lines.append(f"See the {what}: `{command}`")
    if cause.outcome is Outcome.FAILED and cause.check.anomaly:
        lines.append(f"If the change is real: `{command.replace(' rows ', ' accept ', 1)}`")
    lines.append("Correct the data, or have an admin write it with --no-checks.")
    return CheckFailed("\n".join(lines))


def _as_saved(
    seen: Mapping[str, int | None], saved: Mapping[str, int | None]
) -> Iterator[tuple[str, int | None]]:
    for table_id, snapshot_id in seen.items():
        if table_id not in saved or saved[table_id]:
            yield table_id, saved.get(table_id, snapshot_id)


def _finding(evaluation: CheckEvaluation) -> str:
    check = evaluation.check
    if evaluation.outcome is Outcome.ERRORED:
        said = f"could not run: {evaluation.error}"
    elif measurements.is_measured(check):
        said = f"{'is' if check.anomaly else 'found'} {evaluation.note}."
    else:
        said = f"found {names.counted(evaluation.failing_rows or 0, 'row')}."
    return f"The check {check.full_name} ({check.path}) {said} {check.description or ''}".strip()


def _run(scope: Scope, deployment: Deployment) -> RunEntry:
    caller, now = scope.caller, clock.now()
    return RunEntry(
        clock.new_id(),
        deployment.repository,
        deployment.version_id,
        caller.actor,
        caller.name,
        now,
        steps=(),
        trigger=Trigger.WRITE,
        commit_sha=deployment.commit_sha,
        started_at=now,
    )
