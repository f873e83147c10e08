"""The audit of write-audit-publish: a table's checks, on the state that would be published."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress

from msgspec.structs import replace

from lakana import storage
from lakana.checks import declared, measurements, verdicts
from lakana.checks.verdicts import CheckEvaluation, Sifted
from lakana.engines import failures
from lakana.engines import plan as plans
from lakana.engines.duck import Session
from lakana.engines.watchdog import Stopped
from lakana.errors import AuthenticationError, LakanaError, Unavailable
from lakana.project.manifest import Asset, Check, OnFailure
from lakana.query.reader import KeptTable, Reader, Reading
from lakana.records import Record
from lakana.results.runs import Outcome
from lakana.sql import quoting
from lakana.tables.entries import TableEntry

_NOT_THE_CHECKS_FAULT = (Unavailable, Stopped, AuthenticationError, storage.Missing)
_TESTS_IN_A_SCAN = 250
_CHECKS_IN_A_STATEMENT, _SMALL_BYTES, _QUICK_SECONDS = 25, 2**18, 1

_Counts = dict[str, tuple[int | None, Reading]]


class Evaluator(Record, frozen=True):
    """Runs one table's checks on the state that its reader gets."""

    reader: Reader
    session: Session
    count: Callable[[Reader, Check], int] | None = None
    """Counts a check's rows on an engine other than DuckDB."""
    has_new_rows: bool = False
    only_checks: bool = False
    """Nothing is being built, so the rows are as old as the table's last write."""
    sifted: Mapping[str, Sifted] = {}
    quarantine: TableEntry | None = None
    asset: Asset | None = None
    known: Mapping[str, int] = {}
    """By name, the counts of checks that need not be run."""

    def run(self, checks: Sequence[Check]) -> list[CheckEvaluation]:
        """What each check finds, whatever the others found."""
        if narrowed := [check for check in checks if declared.rows_seen(self.asset, check)]:
            reader = replace(self.reader, only=declared.rows_seen(self.asset, narrowed[0]))
            found = replace(self, reader=reader, count=None, asset=None).run(narrowed)
            found += self.run([check for check in checks if check not in narrowed])
            return sorted(found, key=lambda each: checks.index(each.check))
        counted = self.sifted.keys() | self.known.keys()
        left = [check for check in checks if check.name not in counted]
        shared = self._in_shared_scans(left)
        shared |= self._in_shared_statements([c for c in left if c.name not in shared])
        return [self._evaluate(c, *shared.get(c.name, (self.known.get(c.name),))) for c in checks]

    def _evaluate(
        self, check: Check, failing: int | None = None, reading: Reading | None = None
    ) -> CheckEvaluation:
        try:
            with self._time_limit():
                reading = reading or self.reader.query(check.query)
                return self._with_evidence(self._judge(check, reading, failing), reading)
        except _NOT_THE_CHECKS_FAULT:
            raise
        except LakanaError as error:
            return CheckEvaluation(
                check,
                Outcome.ERRORED,
                error=failures.without_data(error),
                met_a_kept_table=isinstance(error, KeptTable),
                cause=error,
            )

    def _judge(self, check: Check, reading: Reading, failing: int | None) -> CheckEvaluation:
        if sifted := self.sifted.get(check.name):
            found = _as_warning(verdicts.judge(check, sifted.failing, sifted.total))
            return (
                replace(found, note="quarantined") if sifted.failing and sifted.set_aside else found
            )
        if check.anomaly:
            from lakana.checks import anomalies

            return anomalies.judge(
                self.reader.scope, self.session, check, reading, self.only_checks
            )
        if failing is None:
            failing = self.count(self.reader, check) if self.count else self._rows_of(reading)
        found = self._weighed(check, reading, failing)
        if check.on_failure is not OnFailure.QUARANTINE or not failing:
            return found
        # It tolerates only new rows that were set aside. Old ones can no longer be, nor blocked.
        return (
            replace(found, outcome=Outcome.FAILED, note=None)
            if self.has_new_rows
            else _as_warning(found)
        )

    def _weighed(self, check: Check, reading: Reading, failing: int) -> CheckEvaluation:
        if failing and (measured := measurements.judge(self.session, check, reading)):
            return measured
        if not (failing and check.tolerate and check.tolerate.is_percent):
            return verdicts.judge(check, failing, 0)
        total = self._rows_of(self.reader.table(check.table))
        if declared.settings_of(check, "unique") is None:
            return verdicts.judge(check, failing, total)
        keys = self.session.use(reading.plan)
        last = len(self.session.describe(keys)[0])  # by place: a key may be called occurrences
        rows = self.session.value(f"SELECT sum(#{last}) FROM {quoting.subquery(keys)}")
        found = verdicts.judge(check, failing, total, rows)
        return replace(found, note=found.note or f"{rows:,} of {total:,} rows have a repeated key")

    def _rows_of(self, reading: Reading) -> int:
        sql = self.session.use(reading.plan)
        return int(self.session.value(f"SELECT count(*) FROM {quoting.subquery(sql)}"))

    def _in_shared_statements(self, checks: Sequence[Check]) -> _Counts:
        """A statement costs as much as a query of small tables, so such checks share one."""
        found: _Counts = {}
        alike = defaultdict[object, list[tuple[str, Reading]]](list)
        plain = [check for check in checks if not (self.count or check.anomaly)]
        for check in plain:
            with suppress(LakanaError), self._time_limit():
                reading = self.reader.query(check.query)
                found[check.name] = (None, reading)
                if _reads_little(reading.plan):
                    alike[tuple(reading.plan.relations.items())].append((check.name, reading))
        for same in alike.values():
            for start in range(0, len(same) - 1, _CHECKS_IN_A_STATEMENT):
                found |= self._in_one_statement(dict(same[start : start + _CHECKS_IN_A_STATEMENT]))
        return found

    def _in_one_statement(self, readings: Mapping[str, Reading]) -> _Counts:
        """Nothing if one of them is broken or slow, so that each then runs alone."""
        with suppress(LakanaError), self._time_limit(), self.session.watchdog.trial(_QUICK_SECONDS):
            each = (
                f"SELECT {number}, count(*) FROM {quoting.subquery(self.session.use(reading.plan))}"
                for number, reading in enumerate(readings.values())
            )
            counts = dict(self.session.rows(" UNION ALL ".join(each)))
            return {name: (counts[n], readings[name]) for n, name in enumerate(readings)}
        return {}

    def _in_shared_scans(self, checks: Sequence[Check]) -> _Counts:
        """The counts of the checks that test one row at a time, and what each read."""
        tests = [check for check in checks if check.row_test and len(check.query.tables) == 1]
        found: _Counts = {}
        for start in range(0, 0 if self.count else len(tests), _TESTS_IN_A_SCAN):
            found |= self._in_one_scan(tests[start : start + _TESTS_IN_A_SCAN])
        return found

    def _in_one_scan(self, checks: Sequence[Check]) -> _Counts:
        """If the scan fails, each half is tried, so that only the broken check runs alone."""
        if len(checks) < 2:
            return {}
        counts = ", ".join(f"count_if({quoting.subquery(c.row_test or '')})" for c in checks)
        table = plans.spelled(plans.relation(checks[0].table))
        with suppress(LakanaError), self._time_limit():
            reading = self.reader.table(checks[0].table)
            self.session.use(reading.plan)
            try:
                found = self.session.rows(f"SELECT {counts} FROM {table}")[0]
            except failures.EngineError:
                half = len(checks) // 2
                return self._in_one_scan(checks[:half]) | self._in_one_scan(checks[half:])
            return {c.name: (count or 0, reading) for c, count in zip(checks, found, strict=True)}
        return {}

    def _with_evidence(self, found: CheckEvaluation, reading: Reading) -> CheckEvaluation:
        seen = reads = tuple(reading.tables.values())
        if self.quarantine and found.check.name in self.sifted:
            seen += (self.quarantine,)
        note = (
            f"It ran as {self.reader.scope.caller.name}, under a row filter or mask, so the hidden "
            "data went unchecked."
        )
        return replace(
            found,
            reads=reads,
            snapshots={entry.id: entry.snapshot_id for entry in seen},
            policy_note=note if reading.under_policy else None,
        )

    def _time_limit(self) -> AbstractContextManager[None]:
        return self.session.watchdog.limit(self.reader.scope.settings.query_limits__timeout_seconds)


def _reads_little(plan: plans.Plan) -> bool:
    sizes = (size or _SMALL_BYTES for size in plan.files.values())
    return not plan.folders and sum(sizes) < _SMALL_BYTES


def _as_warning(found: CheckEvaluation) -> CheckEvaluation:
    """The result of a quarantine check, which fails only by passing a tolerance."""
    if found.outcome is Outcome.FAILED and not found.check.tolerate:
        return replace(found, outcome=Outcome.WARNED)
    return found
