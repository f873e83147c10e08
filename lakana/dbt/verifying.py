"""Comparing what Lakana built from an import with what dbt built: rows, and tests' verdicts."""

from collections.abc import Iterable, Iterator
from enum import StrEnum
from pathlib import Path

import duckdb
import sqlglot
from sqlglot import exp

from lakana import names
from lakana.client import Client
from lakana.dbt import warehouse
from lakana.dbt.conversion import Conversion, PlacedCheck
from lakana.dbt.manifest import Node
from lakana.dbt.scratch_build import ScratchBuild
from lakana.dbt.translation import is_volatile
from lakana.errors import LakanaError
from lakana.records import Record
from lakana.results.runs import CheckResult, Outcome, Run
from lakana.results.trials import UnitTestResult
from lakana.sql import quoting
from lakana.storage.scratch import Scratch


class Match(StrEnum):
    EQUAL = "equal"
    DIFFERENT = "different"
    NOT_BUILT = "not_built"


class Verified(Record, frozen=True):
    table: str
    outcome: Match
    detail: str | None = None
    tests: int = 0
    """How many of its tests had their verdicts compared."""


def verify(converted: Conversion, into: Path, db: duckdb.DuckDBPyConnection) -> list[Verified]:
    with Scratch() as folder:
        client = Client(folder / "lake", environment="dev")
        client._connection._token = None  # LAKANA_TOKEN is of another lake.
        build = ScratchBuild(converted, db, client)
        try:
            run, unit_tests = build.run(client.projects._files(None, into, None))
        except LakanaError as error:
            faults = [f"{table}: {fault}" for table, fault in build.not_brought.items()]
            why = " ".join([*faults[:2], *str(error).splitlines()[:3]])
            found = [
                Verified(table, Match.NOT_BUILT, build.refused.get(table, why))
                for table in converted.built_by_dbt
            ]
        else:
            found = list(_compared(converted, db, build, run, unit_tests))
        return sorted(found, key=lambda each: each.table)


def _compared(
    converted: Conversion,
    db: duckdb.DuckDBPyConnection,
    build: ScratchBuild,
    run: Run,
    unit_tests: list[UnitTestResult],
) -> Iterator[Verified]:
    """Each table that dbt builds, and each other table whose tests disagree."""
    tasks = {task.asset: task for task in run.tasks}
    results = {(c.table, c.check): c for task in run.tasks for c in task.checks}
    tests: dict[str, list[str | None]] = {t: [*why] for t, why in build.refused_checks.items()}
    for placed in converted.tests:
        if result := results.get((placed.table, placed.name)):
            tests.setdefault(placed.table, []).append(_disagreement(db, placed, result))
    for test in unit_tests:
        fault = None if test.outcome is Outcome.PASSED else f"{test.test}: {test.message}"
        tests.setdefault(test.test.partition("/")[0], []).append(fault)
    rows = _Rows(converted, db, build.client)
    for table in dict.fromkeys([*converted.built_by_dbt, *tests]):
        node, task = converted.built_by_dbt.get(table), tasks.get(table)
        faults = list(filter(None, tests.get(table, ())))
        if node and table not in converted.assets:
            yield Verified(table, Match.NOT_BUILT, "It was left out.")
        elif node and table in build.refused:
            yield Verified(table, Match.NOT_BUILT, build.refused[table])
        elif node and task and not task.status.is_success:
            yield Verified(table, Match.NOT_BUILT, task.error_message or "An input was not built.")
        elif node or faults:
            outcome, detail = rows.match(table, node) if node else (Match.EQUAL, None)
            if outcome is Match.EQUAL and faults:
                outcome, detail = Match.DIFFERENT, " ".join(faults[:5])
            elif outcome is Match.EQUAL and node and table in build.afresh:
                detail = rows.afresh(table, node, build.afresh[table])
            yield Verified(table, outcome, detail, len(tests.get(table, ())))


class _Rows:
    """Compares tables, each after those that it reads."""

    def __init__(
        self, converted: Conversion, db: duckdb.DuckDBPyConnection, client: Client
    ) -> None:
        self._converted, self._db, self._client = converted, db, client
        self._tied: dict[str, str] = {}
        """By table that is equal but for the order of ties, a copy of Lakana's rows."""

        self._different: set[str] = set()

    def match(self, table: str, node: Node) -> tuple[Match, str | None]:
        db = self._db
        try:
            self._take_dbts(warehouse.rows_of(table, node))
        except duckdb.Error as error:
            return Match.NOT_BUILT, f"dbt's is not there: {warehouse.cause(error)} Run `dbt build`."
        try:
            self._take_lakanas(table)
            outcome, detail = _match(db, node)
            if outcome is Match.DIFFERENT and (after_ties := self._after_ties(node)):
                outcome, detail = Match.EQUAL, after_ties
        except (duckdb.Error, LakanaError) as error:
            return Match.DIFFERENT, f"The rows cannot be compared: {warehouse.cause(error)}"
        if outcome is Match.DIFFERENT:
            detail = f"{detail}{self._likely_cause(node)}"
            self._different.add(table)
        if outcome is Match.EQUAL and detail:
            self._tied[table] = f"lakana_tied_{len(self._tied)}"
            db.execute(f"ALTER TABLE lakana_rows RENAME TO {self._tied[table]}")
        return outcome, detail

    def afresh(self, table: str, node: Node, copy: str) -> str | None:
        """Says so if the whole query, which `copy` holds, has other rows than dbt has kept."""
        rows = warehouse.rows_of(table, node)
        if node.resource_type == "snapshot":
            rows = f"SELECT * EXCLUDE (valid_from, valid_to) FROM ({rows}) WHERE valid_to IS NULL"
        try:
            self._take_dbts(rows)
            self._take_lakanas(copy)
            outcome, detail = _match(self._db, node)
        except (duckdb.Error, LakanaError) as error:
            outcome, detail = Match.NOT_BUILT, warehouse.cause(error)
        said = "A run leaves dbt's rows as they are, but a build from nothing would not give them."
        return None if outcome is Match.EQUAL else f"{said} {detail}"

    def _take_dbts(self, query: str) -> None:
        self._db.execute(f"CREATE OR REPLACE TEMP TABLE dbt_rows AS {query}")

    def _take_lakanas(self, table: str) -> None:
        self._db.register("lakana_stream", self._client.stream(f"FROM {quoting.table(table)}"))
        self._db.execute("CREATE OR REPLACE TEMP TABLE lakana_rows AS FROM lakana_stream")

    def _likely_cause(self, node: Node) -> str:
        relations = self._converted.relations
        read = (
            relations.histories.get(p, relations.names[p]) for p in self._converted.read_by(node)
        )
        if before := sorted(self._different.intersection(read)):
            return f" It reads {', '.join(before)}, where the rows differ already."
        if node.language == "sql" and is_volatile(node.compiled_code or ""):
            return " It reads the clock or a random number."
        return ""

    def _after_ties(self, node: Node) -> str | None:
        """Says so if dbt's own SQL gives Lakana's rows once its inputs' ties fall as Lakana's."""
        db, relations, nodes = self._db, self._converted.relations, self._converted.nodes
        if node.language != "sql" or len(db.table("dbt_rows")) != len(db.table("lakana_rows")):
            return None
        instead = {table: nodes[n].relation_name or "" for n, table in relations.names.items()}
        query, read = relations.rewritten(node.compiled_code or "", instead | self._tied)
        if not (tied := sorted(read & self._tied.keys())):
            return None
        self._take_dbts(f"FROM (\n{query}\n)")
        is_equal = _match(db, node)[0] is Match.EQUAL
        return f"It follows the order of ties in {', '.join(tied)}." if is_equal else None


def _match(db: duckdb.DuckDBPyConnection, node: Node) -> tuple[Match, str | None]:
    ours, theirs = (
        dict(zip(map(names.key, side.columns), map(str, side.types), strict=True))
        for side in (db.table("lakana_rows"), db.table("dbt_rows"))
    )
    if odd := ours.keys() ^ theirs.keys():
        return Match.DIFFERENT, f"Only one side has the columns {', '.join(sorted(odd))}."
    exact, rounded = {}, {}
    for name in theirs:
        kinds, column = {ours[name], theirs[name]}, quoting.identifier(name)
        exact[name] = f"{column}::VARCHAR" if "VARCHAR" in kinds else column
        # The last digits of a floating-point sum depend on the order of its rows.
        rounded[name] = f"printf('%.11e', {column} + 0)" if kinds == {"DOUBLE"} else exact[name]

    def differ(columns: Iterable[str]) -> bool:
        return any(_unmatched(db, [rounded[name] for name in columns]))

    if not any(counts := _unmatched(db, exact.values())) or not differ(rounded):
        return Match.EQUAL, None
    numbered = {n: by for n, by in _row_numbers(node).items() if {n, *by} <= rounded.keys()}
    others = rounded.keys() - numbered.keys()
    if numbered and not differ(others) and not any(differ([n, *by]) for n, by in numbered.items()):
        return Match.EQUAL, f"{', '.join(numbered)} numbers tied rows in another order."
    detail = f"Only Lakana has {names.counted(counts[0], 'row')}, and only dbt {counts[1]:,}."
    if counts[0] == counts[1] and (columns := [name for name in rounded if differ([name])]):
        detail += f" They differ in {', '.join(columns)}."
    return Match.DIFFERENT, detail


def _unmatched(db: duckdb.DuckDBPyConnection, columns: Iterable[str]) -> tuple[int, ...]:
    """How many rows only Lakana has, and how many only dbt."""
    listed = ", ".join(columns) or "0"
    a, b = (f"SELECT {listed} FROM {side}_rows" for side in ("lakana", "dbt"))
    return db.execute(
        f"SELECT (SELECT count(*) FROM ({a} EXCEPT ALL {b})), "
        f"(SELECT count(*) FROM ({b} EXCEPT ALL {a}))"
    ).fetchall()[0]


def _row_numbers(node: Node) -> dict[str, list[str]]:
    """By column that is a `row_number()`, the columns that decide it. SQL leaves ties open."""
    try:
        query = sqlglot.parse_one(node.compiled_code or "", "duckdb")
    except sqlglot.errors.SqlglotError:
        return {}
    return {
        names.key(window.parent.alias): [names.key(c.name) for c in window.find_all(exp.Column)]
        for window in query.find_all(exp.Window)
        if isinstance(window.this, exp.RowNumber) and isinstance(window.parent, exp.Alias)
    }


def _disagreement(
    db: duckdb.DuckDBPyConnection, placed: PlacedCheck, result: CheckResult
) -> str | None:
    ours, theirs = result.outcome, _verdict(db, placed.node)
    # Here every check only warns, so that the tables after it are compared too.
    blocks = placed.settings.get("on_failure") != "warn"
    if ours is Outcome.WARNED and blocks:
        is_too_many = (result.failing_rows or 0) > placed.settings.get("tolerate", 0)
        ours = Outcome.FAILED if is_too_many else ours
    return None if ours is theirs else f"{placed.name} {ours} here, and {theirs} in dbt."


def _verdict(db: duckdb.DuckDBPyConnection, test: Node) -> Outcome:
    """That of dbt's own SQL on dbt's own tables."""
    measure, config = test.config.get("fail_calc") or "count(*)", test.config
    error_if, warn_if = (config.get(key) or "!= 0" for key in ("error_if", "warn_if"))
    try:
        [(is_error, is_warning)] = db.execute(
            f"SELECT {measure} {error_if}, {measure} {warn_if} FROM (\n{test.compiled_code}\n)"
        ).fetchall()
    except (duckdb.Error, ValueError):
        return Outcome.ERRORED
    if is_error and not test.only_warns:
        return Outcome.FAILED
    return Outcome.WARNED if is_warning else Outcome.PASSED
