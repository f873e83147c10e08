"""Quarantine: sorting a table's new rows into those to publish and those for `T__quarantine`."""

from collections.abc import Callable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from lakana import names
from lakana.checks import orphans
from lakana.checks.failing_rows import QUARANTINE_CHECKS, QUARANTINE_RUN, QUARANTINE_TIME
from lakana.checks.verdicts import Sifted, is_tolerated
from lakana.engines import plan as plans
from lakana.engines.duck import Session
from lakana.engines.failures import EngineError
from lakana.engines.plan import Plan
from lakana.errors import Conflict, NotFound, PermissionDenied
from lakana.project.manifest import Check
from lakana.query.reader import Reader
from lakana.sql import quoting
from lakana.tables import schema
from lakana.tables.entries import TableVersion
from lakana.tables.scan import Scan

_FAILED = '"lakana.failed"'


class QuarantineFilter(Struct):
    """Takes the bad rows out of each batch of one build, and keeps them."""

    reader: Reader
    session: Session
    checks: Sequence[Check]
    log: Callable[[str], object]
    sifted: dict[str, Sifted] = {}
    _marked: list[str] = []
    _gave_up: bool = False

    def good_rows(self, batch: Plan, table: TableVersion, earlier: Scan | None) -> Plan:
        """The rows that pass. With more bad ones than are tolerated, all of them, to be blocked.

        `table` has the rows that the batch joins, and `earlier` those that are set aside already.
        """
        session = self.session
        assert table.scan
        if self._gave_up:
            return batch
        new_rows = f"SELECT * FROM {session.spool(session.use(batch), in_order=False)}"
        try:
            marked = self._marked_with_orphans(new_rows, table)
        except (EngineError, Conflict, NotFound, PermissionDenied) as error:
            self.log(f"No row could be set aside: {error}")
            self.sifted, self._gave_up = {}, True
            return Plan(new_rows)  # each check now runs by itself, and blocks unless it passes
        if earlier:
            marked = self._not_yet_in(earlier, marked, table.scan)
        total = session.value(f"SELECT count(*) FROM {marked}")
        failing = dict(
            session.rows(
                f"SELECT name, count(*) FROM (SELECT unnest({_FAILED}) AS name FROM {marked}) "
                "GROUP BY name"
            )
        )
        found = [(check, failing.get(check.name, 0)) for check in self.checks]
        if any(
            c.tolerate and not is_tolerated(c.tolerate, *self._sum(c, n, total)) for c, n in found
        ):
            self._gave_up = True
        self.sifted = {c.name: Sifted(*self._sum(c, n, total), not self._gave_up) for c, n in found}
        rows = f"SELECT * EXCLUDE ({_FAILED}) FROM {marked}"
        if self._gave_up:
            return Plan(rows)
        self._marked.append(marked)
        return Plan(f"{rows} WHERE {_FAILED} = []")

    def bad_rows(self, run_id: str) -> Plan | None:
        """The rows for the quarantine table. None if none could be set aside."""
        selects = (
            f"SELECT * EXCLUDE ({_FAILED}), {quoting.text(run_id)} AS {QUARANTINE_RUN}, "
            f"{_FAILED} AS {QUARANTINE_CHECKS}, now() AS {QUARANTINE_TIME} "
            f"FROM {marked} WHERE {_FAILED} <> []"
            for marked in self._marked
        )
        return Plan(" UNION ALL ".join(selects)) if self._marked else None

    def _sum(self, check: Check, failing: int, total: int) -> tuple[int, int]:
        """With those of the build's earlier batches."""
        before = self.sifted.get(check.name, Sifted(0, 0, True))
        return before.failing + failing, before.total + total

    def _marked_with_orphans(self, rows: str, table: TableVersion) -> str:
        """The new rows, marked. A row that is set aside is no longer there to be referred to."""
        assert table.scan
        session, staying, bad = self.session, rows, 0
        links = orphans.links(self.checks)
        existing = session.engine.scanning(table.scan).sql
        while True:
            marked = session.spool(session.use(self._marking(rows, staying, table)), in_order=False)
            is_bad = f"{_FAILED} <> []"
            before = bad
            bad = session.value(f"SELECT count_if({is_bad}) FROM {marked}") if links else 0
            if not bad or bad <= before:
                return marked
            good = orphans.without(links, marked, is_bad, existing)
            staying = f"SELECT * EXCLUDE ({_FAILED}) FROM {session.spool(good)}"

    def _marking(self, rows: str, staying: str, table: TableVersion) -> Plan:
        """The new rows, with the names of the checks that each fails."""
        assert table.scan
        name, plan = table.entry.name, self.session.engine.scanning(table.scan)
        reader = replace(self.reader, versions={**self.reader.versions, names.key(name): table})
        # A check that looks up its own table sees the existing rows and the new ones that stay.
        own = f"{plan.sql} UNION ALL {staying}"
        relations: dict[tuple[str, ...], str] = {}
        tests = []
        for check in self.checks:
            found = reader.query(check.query).plan
            relations.update(found.relations)
            plan = plan.reaching(found.files, *found.folders)
            spelled = plans.spelled(plans.relation(check.query.tables[0].name))
            test = found.sql.removeprefix(f"SELECT * FROM {spelled} WHERE ")
            tests.append(f"CASE WHEN {quoting.subquery(test)} THEN {quoting.text(check.name)} END")
        own_key = names.key(".".join(plans.relation(name)))
        relations |= {parts: own for parts in relations if names.key(".".join(parts)) == own_key}
        # Its name ends as the table's does, so a check may qualify a column by any part of that.
        relations[new := ("lakana.new", *plans.relation(name))] = rows
        failed = f"list_filter([{', '.join(tests)}], lambda name: name IS NOT NULL)"
        sql = f"SELECT *, {failed} AS {_FAILED} FROM {plans.spelled(new)}"
        return replace(plan, sql=sql, relations=relations)

    def _not_yet_in(self, aside: Scan, marked: str, table: Scan) -> str:
        """The rows less those set aside before: an increment gives a bad row again in each run."""
        session, fields = self.session, table.schema.fields
        types = {f.name: schema.to_duckdb(f.type) for f in aside.schema.fields}
        if any(types.get(f.name) != schema.to_duckdb(f.type) for f in fields):
            return marked
        old = session.use(session.engine.scanning(aside))
        return session.spool(
            f"SELECT new.* FROM {marked} AS new ANTI JOIN ({old}) AS old "
            f"ON new.{_FAILED} = old.{QUARANTINE_CHECKS} AND {quoting.same(f.name for f in fields)}"
        )
