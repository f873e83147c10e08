"""One unit test at work: its tables, the asset's build, and the comparison."""

import json
from collections.abc import Iterator, Mapping
from datetime import datetime
from decimal import Decimal
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from lakana import names
from lakana.attempts import Attempt, Built
from lakana.builders.registry import builder_of
from lakana.checks.evaluation import Evaluator
from lakana.compiler.macros import Expander
from lakana.compiler.variables import Variable
from lakana.engines.plan import Plan
from lakana.engines.watchdog import Watchdog
from lakana.history.runs import RunOptions
from lakana.lake.state import Transaction
from lakana.materializations.materialization import Build
from lakana.materializations.registry import materialization_of
from lakana.materializations.windows.materialization import Windows
from lakana.project.manifest import Asset, Check, Engine, Language, OnFailure
from lakana.project.problems import Fault, Problem
from lakana.project.sql_file import Queries
from lakana.query.reader import Reader
from lakana.records import Record
from lakana.results.runs import Outcome
from lakana.results.tables import Column
from lakana.results.trials import UnitTestResult
from lakana.sql import clocks, quoting
from lakana.sql.parse import QueryRefused, parse_many
from lakana.sql.query import Query
from lakana.tables import schema, windows
from lakana.tables.entries import TABLES
from lakana.trials import fixtures, rehearsal
from lakana.trials.definitions import Rows, UnitTest
from lakana.trials.fixtures import Shape
from lakana.trials.rehearsal import Rehearsal
from lakana.write.batch import conform
from lakana.write.updates import RowsUpdate, Target

_MOST_ROWS = 100
_Rows = tuple[dict[str, Any], ...]
_Reading = TypeVar("_Reading", Asset, Check)


class Case(Record, frozen=True):
    name: str
    path: str
    test: UnitTest
    asset: Asset
    checks: tuple[Check, ...]
    vars: Mapping[str, str]
    files: Mapping[str, bytes]

    def run(
        self, stage: Rehearsal, shapes: Mapping[str, Shape], watchdog: Watchdog
    ) -> UnitTestResult:
        """Raises a `Fault` for a problem of the test, and Lakana's error for one of the build."""
        test, asset, checks = self.test, self.asset, self._needed_checks()
        self._require_fitting(checks)
        if test.now:
            asset, checks = _frozen(asset, test.now), [_frozen(each, test.now) for each in checks]
        start, end = (time.isoformat() for time in test.window) if test.window else (None, None)
        options = RunOptions(atomic=True, window_start=start, window_end=end, as_of=test.now)
        with stage.attempt(asset, checks, {}, options, watchdog) as attempt:
            given = {}
            for name, rows in test.given.items():
                shape = shapes.get(names.key(name)) or Shape(name, {}, is_complete=False)
                columns = tuple(Column(c, (kind or "").lower()) for c, kind in shape.types.items())
                query = Query(self._plan(attempt, attempt.reader(), rows, shape).sql)
                given[names.key(name)] = rehearsal.as_view(name, query, columns)
            attempt.execution.versions.update(given)
            built = rehearsal.build(attempt, self._target(attempt, shapes))
            reader = attempt.reader(is_check=True, own=built.update.version)
            missing, unexpected = self._differences(attempt, reader)
            faults = list(self._of_checks(attempt, reader, built))
        if test.expect and (missing or unexpected):
            counts = f"{names.counted(len(missing), 'row')} missing, {len(unexpected)} unexpected"
            faults.insert(0, (test.expect.line, f"The result differs from expect: {counts}."))
        message = "\n".join(str(Problem(self.path, *fault)) for fault in faults) or None
        outcome = Outcome.FAILED if faults else Outcome.PASSED
        return UnitTestResult(self.name, outcome, missing, unexpected, self.path, message)

    def _needed_checks(self) -> list[Check]:
        """Those that the test names, and those that take rows out of the table."""
        known = [check.name for check in self.checks]
        for name, (_, line) in self.test.checks.items():
            if names.key(name) not in map(names.key, known):
                cause = f"{self.asset.name} has no check {name!r}.{names.suggestion(name, known)}"
                raise Fault(line, f"{cause} Correct the name.")
        named = set(map(names.key, self.test.checks))
        return [
            check
            for check in self.checks
            if names.key(check.name) in named or check.on_failure is OnFailure.QUARANTINE
        ]

    def _require_fitting(self, checks: list[Check]) -> None:
        test, asset = self.test, self.asset
        reads_outside = asset.query.files if asset.query else asset.language != Language.FILE
        if asset.function.secrets if asset.function else reads_outside:
            cause = f"{asset.name} reads from outside the lake, which a unit test cannot give."
            raise Fault(1, f"{cause} Move its logic to an asset that reads its table.")
        if ("window" in asset.settings) != bool(test.window) and (test.window or not test.now):
            step = "has no window. Remove" if test.window else "is built by windows. Add"
            raise Fault(1, f"{asset.name} {step} `window: {{start, end}}`.")
        if test.now and asset.dialect is Engine.SPARK:
            raise Fault(1, "The clock of dialect: spark cannot be frozen. Remove now.")
        given = {*map(names.key, test.given), names.key(asset.name)}
        for name in (*asset.inputs, *(use.name for each in checks for use in each.query.tables)):
            if names.key(name) not in given:
                raise Fault(1, f"The input {name} is not given. Add it, with [] for no rows.")
        read = [*asset.inputs, *(use.name for each in self.checks for use in each.query.tables)]
        for name, rows in test.given.items():
            if names.key(name) == names.key(asset.name) or names.is_system(name):
                raise Fault(rows.line, f"{name} cannot be given. Its own rows go under existing.")
            # A Python asset may read more through its client.
            if asset.query and names.key(name) not in map(names.key, read):
                cause = f"{asset.name} does not read {name}.{names.suggestion(name, read)}"
                raise Fault(rows.line, f"{cause} Correct or remove it.")

    def _plan(
        self, attempt: Attempt, reader: Reader, rows: Rows, shape: Shape, is_expected: bool = False
    ) -> Plan:
        if not rows.query:
            columns = shape.with_columns(rows.columns)
            if is_expected:
                named = set(map(names.key, rows.columns)) or set(map(names.key, columns))
                columns = {name: columns[name] for name in columns if names.key(name) in named}
            return Plan(fixtures.of_cells(rows, columns, is_expected=is_expected))
        most, line = attempt.scope.settings.query_limits__max_statement_chars, rows.query.line
        constants = {name: Variable("", sql) for name, sql in self.vars.items()}
        queries = Queries({}, most, Expander(self.files, constants, most, []))
        query = queries.read(str(rows.query.value), line)
        query = _with_clock(query, self.test.now) if self.test.now else query
        if unknown := [u.name for u in query.tables if names.key(u.name) not in reader.versions]:
            raise Fault(line, f"The query reads {unknown[0]}, which a test cannot. Use VALUES.")
        plan = reader.query(query).plan
        sql = attempt.session.use(plan)
        return plan.selecting(
            fixtures.of_query(attempt.session, sql, line, shape, is_expected=is_expected)
        )

    def _target(self, attempt: Attempt, shapes: Mapping[str, Shape]) -> Target:
        """The table as the build finds it: new, or with the rows of `existing`."""
        target, rows = rehearsal.blank(attempt), self.test.existing
        if not rows:
            return target
        asset, session = attempt.execution.assets[attempt.key], attempt.session
        builder, shape = builder_of(asset), shapes[attempt.key]
        if plan := builder.bind(attempt.reader(), session, asset, self.files[asset.path]):
            if not (scan := materialization_of(asset).bind(session, plan, lambda: None).scan):
                raise Fault(rows.line, f"{asset.name} keeps no rows. Remove existing.")
            shape = Shape(
                asset.name, {f.name: schema.to_duckdb(f.type) for f in scan.schema.fields}
            )
        plan = self._plan(attempt, attempt.reader(), rows, shape)
        spec = Build(attempt, asset, target, builder, record=_first_record(asset)).spec
        entry, files = conform(session, target, plan, spec).write().applied_to(target, {})
        target.environment.lake.store.put(files)
        change = Transaction(state := attempt.scope.state)
        change.put(TABLES, attempt.key, entry)
        attempt.scope = attempt.scope.at(state.after(change.entry(), state.position + 1))
        return replace(target, entry=entry, is_new=False)

    def _differences(self, attempt: Attempt, reader: Reader) -> tuple[_Rows, _Rows]:
        if not (rows := self.test.expect):
            return (), ()
        session, actual = attempt.session, reader.table(self.asset.name).plan
        types = dict(zip(*session.describe(session.use(actual)), strict=True))
        shape = Shape(self.asset.name, {name: str(kind) for name, kind in types.items()})
        expected = self._plan(attempt, reader, rows, shape, is_expected=True)
        wanted = dict(zip(*session.describe(session.use(expected)), strict=True))
        listed = quoting.identifiers(wanted)
        # DuckDB would round the finer of two wide decimals to compare them.
        found = ", ".join(
            f"CAST({quoting.identifier(name)} AS {kind})"
            if kind.id == "decimal" and kind != types[name]
            else quoting.identifier(name)
            for name, kind in wanted.items()
        )
        counted = (
            f'SELECT {listed}, sum(".")::BIGINT AS "." FROM (SELECT *, 1 AS "." FROM '
            f"({expected.sql}) UNION ALL SELECT {found}, -1 FROM ({actual.sql})) "
            f'GROUP BY {listed} HAVING sum(".") <> 0'
        )
        differing = session.rows(f"SELECT 1 FROM ({counted}) LIMIT 1") and session.rows(
            f'SELECT ".", to_json(struct_pack({listed})) FROM ({counted}) QUALIFY row_number() '
            f'OVER (PARTITION BY "." > 0 ORDER BY {listed}) <= {_MOST_ROWS} ORDER BY {listed}'
        )

        def side(sign: int) -> _Rows:
            texts = (text for n, text in differing for _ in range(min(n * sign, _MOST_ROWS)))
            return tuple(json.loads(t, parse_float=_number, parse_constant=str) for t in texts)

        return side(1)[:_MOST_ROWS], side(-1)[:_MOST_ROWS]

    def _of_checks(
        self, attempt: Attempt, reader: Reader, built: Built
    ) -> Iterator[tuple[int, str]]:
        """The line and the message for each check that has another outcome than the test's."""
        wanted = {names.key(name): each for name, each in self.test.checks.items()}
        evaluator = Evaluator(
            reader,
            attempt.session,
            builder_of(self.asset).counter(attempt),
            has_new_rows=isinstance(built.update, RowsUpdate),
            sifted=built.sifted,
        )
        for found in evaluator.run([c for c in attempt.checks if names.key(c.name) in wanted]):
            outcome, line = wanted[names.key(found.check.name)]
            # A check that only warns has found its rows all the same.
            if found.outcome is not outcome and (found.outcome, outcome) != (
                Outcome.WARNED,
                Outcome.FAILED,
            ):
                said = f"The check {found.check.name} {found.outcome}, but should have {outcome}."
                yield line, f"{said} {found.error or ''}".strip()


def _first_record(asset: Asset) -> dict[str, str]:
    """What a table must remember for its rows to count as this asset's. No window is built yet."""
    if not isinstance(materialization := materialization_of(asset), Windows):
        return {}
    own = materialization.settings
    record = windows.WindowRecord(own.column, own.grid, own.first)
    return {windows.RECORD: msgspec.json.encode(record).decode()}


def _number(text: str) -> float | str:
    """As text, if a float would lose digits."""
    return float(text) if Decimal(repr(float(text))) == Decimal(text) else text


def _frozen(reading: _Reading, now: datetime) -> _Reading:
    if not reading.query or not reading.query.volatile:
        return reading
    reading = replace(reading, query=_with_clock(reading.query, now))
    if isinstance(reading, Check) and reading.row_test:
        return replace(reading, row_test=clocks.frozen(reading.row_test, now))
    return reading


def _with_clock(query: Query, now: datetime) -> Query:
    text = clocks.frozen(query.text, now)
    (found,) = parse_many([(text, query.first_line)], max_chars=len(text))
    if isinstance(found, QueryRefused):
        raise found
    return found
