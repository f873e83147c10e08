"""Running one `INSERT`, `UPDATE`, `DELETE` or `MERGE` as one snapshot.

A query finds the changes, each with the file and the position of the row that it is for. Only the
files that have such a row are written again.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property

from msgspec import Struct
from msgspec.structs import astuple, replace

from lakana import names
from lakana.access.scope import Scope
from lakana.checks import failing_rows
from lakana.engines.duck import Engine, Session
from lakana.engines.plan import Plan
from lakana.engines.watchdog import Watchdog
from lakana.errors import Conflict, PermissionDenied, ValidationError
from lakana.history.events import Event
from lakana.query import queries
from lakana.query.reader import Reader, Reading
from lakana.results.access import Action
from lakana.results.tables import Modified, TableKind
from lakana.sql import binding, quoting
from lakana.sql.parse import parse
from lakana.sql.query import Query
from lakana.sql.statements import Clause, Match, Statement, Verb, parse_statement
from lakana.tables import pruning, schema
from lakana.tables.entries import TableEntry
from lakana.tables.evolution import Absent, SchemaChangePolicy
from lakana.tables.scan import FILE_COLUMN, ROW_COLUMN, Scan
from lakana.tables.schema import Field
from lakana.write import manual_writes
from lakana.write.batch import WriteSpec, conform
from lakana.write.updates import OnConflict, TableUpdate, Target

_FILE, _ROW, _CLAUSE = f'"{FILE_COLUMN}"', f'"{ROW_COLUMN}"', '"lakana.clause"'
_TARGET, _SOURCE = '"lakana target"', '"lakana source"'
_OPENING = f"WITH {_TARGET} AS NOT MATERIALIZED "
_SAME_COLUMNS = SchemaChangePolicy(Absent.REFUSE, "replace the table")


def execute(scope: Scope, text: str, timeout: float | None) -> Modified:
    statement = queries.parsed_with(parse_statement, scope, text)
    watchdog, counts = Watchdog(scope.settings.query_limits__kill_grace_seconds), list[int]()
    if names.is_system(statement.table):
        names.check_new_table(statement.table)
    scope.table(statement.table, Action.WRITE_TABLE)
    with (
        Engine(scope.settings) as engine,
        engine.session(watchdog) as session,
        watchdog.limit(queries.time_limit(scope, timeout)),
    ):

        def stage(scope: Scope, target: Target) -> tuple[TableUpdate, Sequence[TableEntry]]:
            changes = _Changes(statement, Reader(scope, engine, watchdog), session, target)
            update, counts[:] = watchdog.run(changes.stage)
            return update, list(changes.reading.tables.values())

        written = manual_writes.apply(
            scope, statement.table, stage, Event.TABLE_WRITTEN, engine=engine, mode=statement.verb
        )
    return Modified(*astuple(written), *counts)


class _Changes(Struct, dict=True):
    statement: Statement
    reader: Reader
    session: Session
    target: Target
    _assigned: dict[int, list[int]] = {}
    """By field id, the clauses that give it a value."""

    def stage(self) -> tuple[TableUpdate, list[int]]:
        """The table's next state, and the numbers of rows inserted, updated and deleted."""
        session, clauses = self.session, self.statement.clauses
        changes = session.spool(self._typed(session.use(self.reading.plan)))
        found = session.rows(
            f"SELECT {_CLAUSE}, {_FILE}, count(*) FILTER ({_ROW} IS NULL) + count(DISTINCT {_ROW}) "
            f"FROM {changes} GROUP BY ALL"
        )
        counts = Counter[str]()
        for number, _, count in found:
            counts[clauses[number].verb] += count
        self._refuse_repeats(changes)
        touched = sorted({file for _, file, _ in found if file is not None})
        is_blind = self.statement.verb is Verb.INSERT
        is_blind &= names.key(self.target.name) not in self.reading.tables
        spec = WriteSpec(_SAME_COLUMNS, OnConflict.APPEND if is_blind else OnConflict.REBUILD)
        batch = conform(session, self.target, self._rewritten(changes, touched), spec)
        update = batch.write(frozenset(self._candidates.files[index].path for index in touched))
        totals = [counts[verb] for verb in (Verb.INSERT, Verb.UPDATE, Verb.DELETE)]
        return replace(update, rows_written=sum(totals[:2]), rows_deleted=totals[2]), totals

    @cached_property
    def _existing(self) -> Scan:
        scope, entry = (
            self.reader.scope,
            self.reader.scope.table(self.target.name, Action.WRITE_TABLE),
        )
        if scope.rights.policies_on(entry.name):
            refusal = PermissionDenied(
                f"{entry.name} has a row filter or a column mask for {scope.caller.name}, so a "
                "statement would act on what they hide. Ask someone who has none."
            )
            refusal._resource = entry.name
            raise refusal
        if entry.kind is not TableKind.TABLE:
            raise Conflict(f"{entry.name} is of the kind {entry.kind}, and has no rows of its own.")
        if self.target.existing is None:
            raise Conflict(entry.state_message(scope.environment))
        return self.target.existing

    @property
    def _fields(self) -> Sequence[Field]:
        return self._existing.schema.fields

    @cached_property
    def _candidates(self) -> Scan:
        """The files that may hold a row which the statement is for."""
        statement, condition = self.statement, self.statement.clauses[0].condition
        if statement.verb is Verb.INSERT:
            return self._existing.only(())
        if statement.source or statement.ctes or not condition or binding.LOOSE in condition:
            return self._existing
        own = f"{quoting.table(statement.table)} AS {quoting.identifier(statement.alias)}"
        query = _parsed(f"SELECT 1 FROM {own} WHERE {quoting.subquery(condition)}")
        return pruning.prune(self._existing, [query.tables[0].filters])

    @cached_property
    def reading(self) -> Reading:
        """The changes. The value for field N from clause K is the column `K.N`."""
        statement, rows = self.statement, self._numbered(self._candidates)
        if statement.verb is Verb.INSERT:
            return self._inserted()
        body = " UNION ALL BY NAME ".join(self._selects()) or f"SELECT 0 AS {_CLAUSE} LIMIT 0"
        if statement.verb is Verb.MERGE:  # once, since it need not give the same rows twice
            body = f"WITH {_SOURCE} AS MATERIALIZED (FROM {statement.source}) {body}"
        blank = f"{_OPENING}({self._numbered(self._existing.only(())).sql})"
        found = self._read(f"{blank} FROM ({statement.ctes} FROM ({body}))")
        sql = found.plan.sql.removeprefix(blank)
        plan = found.plan.selecting(f"{_OPENING}({rows.sql}){sql}").reaching(rows.files)
        own = self.reader.scope.table(self.target.name)
        return Reading(plan, {**found.tables, names.key(own.name): own})

    def _inserted(self) -> Reading:
        statement = self.statement
        found = self._read(f"{statement.ctes} FROM ({statement.source})")
        given = self.session.describe(self.session.use(found.plan))[0]
        named = given if statement.by_name else statement.clauses[0].columns
        places = [f"#{place}" for place in range(1, len(given) + 1)]
        values = ", ".join([f"0 AS {_CLAUSE}", *self._values(0, named, places)])
        sql = f"SELECT {values} FROM {quoting.subquery(found.plan.sql)}"
        return replace(found, plan=found.plan.selecting(sql))

    def _read(self, sql: str) -> Reading:
        query = _parsed(sql)
        return failing_rows.resolving(self.reader, query).query(query)

    def _selects(self) -> Iterator[str]:
        """One for each clause, of the rows that no earlier clause has taken."""
        statement, earlier = self.statement, list[Clause]()
        alias, other = map(quoting.identifier, (statement.alias, statement.source_alias))
        own, source = f"{_TARGET} AS {alias}", f"{_SOURCE} AS {other}"
        joins = {
            Match.BOTH: f"{own} JOIN {source} {statement.on}",
            Match.ONLY_SOURCE: f"{source} ANTI JOIN {own} {statement.on}",
            Match.ONLY_TARGET: f"{own} ANTI JOIN {source} {statement.on}",
        }
        if statement.verb is not Verb.MERGE:
            joins[Match.BOTH] = ", ".join(filter(None, (own, statement.source)))
        for number, clause in enumerate(statement.clauses):
            tests = [
                f"({c.condition or 'true'}) IS NOT TRUE" for c in earlier if c.match is clause.match
            ]
            earlier.append(clause)
            if clause.verb is None:
                continue
            same = [f"{other}.{quoting.identifier(field.name)}" for field in self._fields]
            values = self._values(
                number, clause.columns, same if clause.values is None else clause.values
            )
            place = [] if clause.verb is Verb.INSERT else [f"{alias}.{_FILE}", f"{alias}.{_ROW}"]
            yield (
                f"SELECT {', '.join([f'{number} AS {_CLAUSE}', *place, *values])} "
                f"FROM {joins[clause.match]} "
                f"WHERE {' AND '.join([*tests, f'({clause.condition or True})'])}"
            )

    def _values(self, number: int, named: Sequence[str] | None, values: Sequence[str]) -> list[str]:
        verb, columns = self.statement.verb.upper(), self._existing.schema
        fields = self._fields if named is None else [columns.column(name, verb) for name in named]
        if len(fields) != len(values):
            raise ValidationError(
                f"{verb} has {names.counted(len(values), 'value')} for "
                f"{names.counted(len(fields), 'column')} of {self.target.name}. Give one for each."
            )
        if twice := [name for name, n in Counter(f.name for f in fields).items() if n > 1]:
            raise ValidationError(f"{verb} names the column {twice[0]!r} twice. Name it once.")
        return [f'({value}) AS "{number}.{f.id}"' for f, value in zip(fields, values, strict=True)]

    def _typed(self, sql: str) -> str:
        """The changes with their values in the table's types, which a scratch file keeps."""
        given = dict(zip(*self.session.describe(sql), strict=True))
        selected = [_CLAUSE]
        selected += (f"{c if c[1:-1] in given else 'NULL'}::BIGINT AS {c}" for c in (_FILE, _ROW))
        for number in range(len(self.statement.clauses)):
            for field in self._fields:
                if (name := f"{number}.{field.id}") in given:
                    value = _exactly(f'"{name}"', given[name], field)
                    selected.append(f'{value} AS "{name}"')
                    self._assigned.setdefault(field.id, []).append(number)
        return f"SELECT {', '.join(selected)} FROM {quoting.subquery(sql)}"

    def _refuse_repeats(self, changes: str) -> None:
        if self.statement.verb is Verb.DELETE or not self.statement.source:
            return
        repeats = self.session.value(
            f"SELECT count(*) FROM (SELECT 1 FROM {changes} WHERE {_FILE} IS NOT NULL "
            f"GROUP BY {_FILE}, {_ROW} HAVING count(*) > 1)"
        )
        if repeats:
            raise ValidationError(
                f"The statement matches {names.counted(repeats, 'row')} of {self.target.name} more "
                "than once, so nothing was changed. Keep one source row for each, as with "
                "QUALIFY row_number() OVER (...) = 1."
            )

    def _rewritten(self, changes: str, touched: Sequence[int]) -> Plan:
        """The rows of the touched files as they will be, and the inserted ones."""

        def values(otherwise: str) -> str:
            return ", ".join(
                f"CASE WHEN false THEN NULL::{schema.to_duckdb(field.type)} "
                + "".join(
                    f'WHEN new.{_CLAUSE} = {number} THEN new."{number}.{field.id}" '
                    for number in self._assigned.get(field.id, ())
                )
                + f"ELSE {otherwise.replace('*', quoting.identifier(field.name))} "
                f"END AS {quoting.identifier(field.name)}"
                for field in self._fields
            )

        old = self._numbered(self._candidates.only(self._candidates.files[n] for n in touched))
        deleting = [n for n, c in enumerate(self.statement.clauses) if c.verb is Verb.DELETE]
        return old.selecting(
            f"SELECT {values('old.*')} FROM ({old.sql}) AS old LEFT JOIN {changes} AS new "
            f"ON new.{_FILE} = ({list(touched)}::BIGINT[])[old.{_FILE}::BIGINT + 1] "
            f"AND new.{_ROW} = old.{_ROW} "
            f"WHERE NOT list_contains({deleting}::INT[], coalesce(new.{_CLAUSE}, -1)) "
            f"UNION ALL SELECT {values('NULL')} FROM {changes} AS new WHERE new.{_FILE} IS NULL"
        )

    def _numbered(self, rows: Scan) -> Plan:
        engine = self.session.engine
        return engine.scanning(rows).selecting(rows.sql(engine.copies, with_row=True))


def _parsed(sql: str) -> Query:
    return parse(sql, max_chars=len(sql))


def _exactly(value: str, kind: object, field: Field) -> str:
    """SQL for the value as the field's type. It fails where a cast would round or cut."""
    wanted, given = schema.to_duckdb(field.type), str(kind)
    cast = f"CAST({value} AS {wanted})"
    if given in (wanted, '"NULL"'):
        return cast
    element = wanted.rstrip("[]")
    lists = wanted.removeprefix(element)
    if element in ("INTEGER", "BIGINT") or element.startswith("DECIMAL"):
        before = f"TRY_CAST({value} AS DOUBLE{lists})" if given.startswith("VARCHAR") else value
    elif element == "DATE":
        before = f"TRY_CAST({value} AS TIMESTAMP{lists})"
    else:
        return cast
    message = quoting.text(
        f"The column {field.name!r} is {schema.describe(field.type)}, and a new value would be "
        f"rounded to fit it. If that is meant, cast it: (...)::{wanted}."
    )
    return f"CASE WHEN {cast} <> {before} THEN error({message}) ELSE {cast} END"
