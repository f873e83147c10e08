"""Quarantine: a table's bad new rows go to `T__quarantine`, in the same commit."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from lakana import names
from lakana.attempts import Attempt, Sifted
from lakana.checks.failing_rows import QUARANTINE_CHECKS, QUARANTINE_RUN, QUARANTINE_TIME
from lakana.checks.verdicts import is_tolerated
from lakana.engines import plan as plans
from lakana.engines.failures import EngineError
from lakana.engines.plan import Plan
from lakana.errors import Conflict, NotFound, PermissionDenied
from lakana.materializations import merge as increments
from lakana.project.manifest import Check
from lakana.sql import quoting
from lakana.tables import schema
from lakana.tables.entries import TableVersion
from lakana.tables.evolution import Absent, SchemaChangePolicy
from lakana.tables.scan import Scan
from lakana.write.batch import WriteSpec, stage_rows
from lakana.write.updates import TableUpdate, Target

_FAILED = '"lakana.failed"'


@dataclass
class QuarantineFilter:
    attempt: Attempt
    target: Target
    checks: Sequence[Check]
    is_increment: bool
    quarantined: TableUpdate | None = None
    sifted: dict[str, Sifted] = field(default_factory=dict)

    def __call__(self, batch: Plan, existing: Scan) -> Plan:
        """The good rows. With more bad ones than are tolerated, all of them, to be blocked."""
        session = self.attempt.session
        new_rows = f"SELECT * FROM {session.spool(session.use(batch))}"
        try:
            marked = session.spool(session.use(self._marking(new_rows, existing)))
        except (EngineError, Conflict, NotFound, PermissionDenied) as error:
            self.attempt.log(f"No row could be set aside: {error}")
            return Plan(new_rows)  # each check now runs by itself, and blocks unless it passes
        kept_aside = Target.of(
            self.attempt.scope, self.target.name + names.QUARANTINE_SUFFIX, self.target.stage
        )
        if self.is_increment and kept_aside.existing:
            marked = self._not_yet_in(kept_aside.existing, marked, existing)
        counts = ", ".join(
            f"count(*) FILTER (list_contains({_FAILED}, {quoting.text(check.name)}))"
            for check in self.checks
        )
        ((total, *failing),) = session.rows(f"SELECT count(*), {counts} FROM {marked}")
        found = list(zip(self.checks, failing, strict=True))
        allowed = all(not c.tolerate or is_tolerated(c.tolerate, n, total) for c, n in found)
        self.sifted = {check.name: Sifted(count, total, allowed) for check, count in found}
        rows = f"SELECT * EXCLUDE ({_FAILED}) FROM {marked}"
        if not allowed:
            return Plan(rows)
        self.quarantined = self._set_aside(kept_aside, marked)
        return Plan(f"{rows} WHERE {_FAILED} = []")

    def _marking(self, rows: str, existing: Scan) -> Plan:
        """The new rows, with the names of the checks that each fails."""
        attempt = self.attempt
        reader = attempt.reader(is_check=True, own=TableVersion(self.target.entry, existing))
        plan = attempt.execution.engine.scanning(existing)
        # A check that looks up its own table sees the standing rows and the new ones.
        own = f"{plan.sql} UNION ALL {rows}"
        relations: dict[tuple[str, ...], str] = {}
        tests = []
        for check in self.checks:
            found = reader.query(check.query).plan
            relations.update(found.relations)
            plan = plan.reaching(found.files, *found.folders)
            table = plans.spelled(plans.relation(check.query.tables[0].name))
            test = found.sql.removeprefix(f"SELECT * FROM {table} WHERE ")
            tests.append(f"CASE WHEN {quoting.subquery(test)} THEN {quoting.text(check.name)} END")
        own_key = names.key(".".join(plans.relation(self.target.name)))
        relations |= {parts: own for parts in relations if names.key(".".join(parts)) == own_key}
        failed = f"list_filter([{', '.join(tests)}], lambda name: name IS NOT NULL)"
        alias = quoting.identifier(self.target.name.rpartition(".")[2])
        sql = f"SELECT *, {failed} AS {_FAILED} FROM ({rows}) AS {alias}"
        return replace(plan, sql=sql, relations=relations)

    def _not_yet_in(self, aside: Scan, marked: str, table: Scan) -> str:
        """An increment's query gives a bad row again on every run, but it is new only once."""
        session, fields = self.attempt.session, table.schema.fields
        types = {f.name: schema.to_duckdb(f.type) for f in aside.schema.fields}
        if any(types.get(f.name) != schema.to_duckdb(f.type) for f in fields):
            return marked
        old = session.use(session.engine.scanning(aside))
        return session.spool(
            f"SELECT new.* FROM {marked} AS new ANTI JOIN ({old}) AS old "
            f"ON new.{_FAILED} = old.{QUARANTINE_CHECKS} AND {increments.same(fields)}"
        )

    def _set_aside(self, target: Target, marked: str) -> TableUpdate:
        attempt, name = self.attempt, target.name
        sql = (
            f"SELECT * EXCLUDE ({_FAILED}), {quoting.text(attempt.execution.run.id)} AS "
            f"{QUARANTINE_RUN}, {_FAILED} AS {QUARANTINE_CHECKS}, now() AS {QUARANTINE_TIME} "
            f"FROM {marked} WHERE {_FAILED} <> []"
        )
        how = WriteSpec(
            SchemaChangePolicy(
                Absent.FILL, f"delete {name}, which has the old type", may_rewrite=True
            ),
            properties={"comment": f"The rows that the checks of {self.target.name} set aside."},
        )
        return replace(stage_rows(attempt.session, target, Plan(sql), how), is_blind=True)
