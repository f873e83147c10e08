"""Writing a table by hand from a query, from files or from a stream of Arrow."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING

from msgspec.structs import replace

from lakana import names
from lakana.access.scope import Scope
from lakana.checks import failing_rows
from lakana.engines.duck import Engine, Session
from lakana.engines.failures import EngineError
from lakana.engines.plan import Plan
from lakana.engines.watchdog import Watchdog
from lakana.errors import Conflict, PermissionDenied, ValidationError
from lakana.formats.files import Load
from lakana.formats.options import LoadOptions
from lakana.history.events import Event
from lakana.query import queries
from lakana.query.reader import Reader, Reading
from lakana.results.tables import TableKind, WriteMode, Written
from lakana.sql.query import Form, Query
from lakana.tables import staging
from lakana.tables.entries import TableEntry, View
from lakana.tables.evolution import Absent, SchemaChangePolicy
from lakana.tables.schema import Schema, to_duckdb
from lakana.write import inputs, manual_writes, untyped
from lakana.write.batch import WriteSpec, conform, stage_view
from lakana.write.updates import DefinitionUpdate, OnConflict, TableUpdate, Target

if TYPE_CHECKING:
    import pyarrow as pa

APPENDING = SchemaChangePolicy(Absent.FILL, "replace the table", may_rewrite=True)


def from_query(
    scope: Scope, name: str, text: str, mode: WriteMode, timeout: float | None
) -> Written:
    query, seconds = queries.parsed(scope, text), queries.time_limit(scope, timeout)
    if query.form is not Form.SELECT or (mode is WriteMode.VIEW and query.check_rows):
        raise ValidationError(f"That kind of query cannot be stored as {name}. Use a SELECT.")

    def source(reader: Reader, target: Target) -> Reading:
        if mode is WriteMode.VIEW:  # so that a view which would read itself is found out now
            own = DefinitionUpdate(target, View(query, ())).version
            reader = replace(reader, versions={names.key(name): own})
        reading = failing_rows.resolving(reader, query).query(query)
        if mode is WriteMode.REPLACE and names.key(name) in map(names.key, reading.under_policy):
            raise PermissionDenied(
                f"{target.name} has a row filter or a column mask for {scope.caller.name}, so "
                "replacing it from itself would lose what they hide. Write to another table, "
                "or ask someone who has none."
            )
        return reading

    return _write(scope, name, mode, source, query, seconds)


def from_files(
    scope: Scope, name: str, labels: Mapping[str, str], mode: WriteMode, options: LoadOptions
) -> Written:
    hints: list[str] = []
    guess = True

    @cache
    def planned(engine: Engine, watchdog: Watchdog, *typed: tuple[str, str]) -> tuple[Plan, Load]:
        return inputs.from_files(engine, watchdog, labels, options, dict(typed), guess=guess)

    def source(reader: Reader, target: Target) -> Reading:
        nonlocal guess
        joining = target.existing if mode is WriteMode.APPEND else None
        with reader.session() as session:
            empty = untyped.of_table(session, target)
            fields = joining.schema.fields if joining else ()
            typed = [(f.name, to_duckdb(f.type)) for f in fields if f.name.lower() not in empty]
            plan, load = planned(reader.engine, reader.watchdog, *typed)
            guess, hints[:] = load.is_guess, load.hints
            if joining:
                hints.extend(_differences(joining.schema, session.describe(session.use(plan))[0]))
        return Reading(plan.selecting(load.typeless), {})

    try:
        written = _write(scope, name, mode, source)
    except EngineError:
        if not guess:
            raise
        guess = False
        written = _write(scope, name, mode, source)
    return replace(written, warnings=(*hints, *written.warnings))


def _differences(table: Schema, given: Sequence[str]) -> Iterator[str]:
    """A renamed header or a wrong file would otherwise go unnoticed."""
    if added := [name for name in given if not table.find(name)]:
        yield f"The table has new columns, NULL in its earlier rows: {', '.join(added)}."
    present = {name.lower() for name in given}
    if absent := [field.name for field in table.fields if field.name.lower() not in present]:
        yield f"The new rows lack these columns, and have NULL in them: {', '.join(absent)}."


def from_arrow(scope: Scope, name: str, rows: "pa.RecordBatchReader", mode: WriteMode) -> Written:
    @cache
    def saved(engine: Engine, watchdog: Watchdog) -> Plan:
        return inputs.from_arrow(engine, watchdog, rows)

    return _write(
        scope, name, mode, lambda reader, _: Reading(saved(reader.engine, reader.watchdog), {})
    )


def _write(
    scope: Scope,
    name: str,
    mode: WriteMode,
    source: Callable[[Reader, Target], Reading],
    query: Query | None = None,
    seconds: float | None = None,
) -> Written:
    """`source` is asked again if someone else's write comes between."""
    if mode is WriteMode.VIEW and not query:
        raise ValidationError("Only a query can be a view. Use the mode replace or append.")
    watchdog = Watchdog(scope.settings.query_limits__kill_grace_seconds)
    with (
        Engine(scope.settings) as engine,
        engine.session(watchdog) as session,
        watchdog.limit(seconds),
    ):
        if not scope.environment.exists:  # a write that is plainly wrong creates no lake
            target = Target.of(scope, name, staging.new_stage(scope.state))
            watchdog.run(
                lambda: session.describe(
                    session.use(source(Reader(scope, engine, watchdog), target).plan)
                )
            )
            scope = scope.with_lake()

        def stage(scope: Scope, target: Target) -> tuple[TableUpdate, Sequence[TableEntry]]:
            require_fit(target, mode)
            reading = watchdog.run(lambda: source(Reader(scope, engine, watchdog), target))
            staged = watchdog.run(lambda: _stage(session, target, reading, mode, query))
            return staged, [] if mode is WriteMode.VIEW else list(reading.tables.values())

        return manual_writes.apply(
            scope, name, stage, Event.TABLE_WRITTEN, engine=engine, mode=mode
        )


def require_fit(target: Target, mode: WriteMode) -> None:
    if target.is_new:
        return
    if mode is WriteMode.CREATE:
        raise Conflict(f"{target.name} exists. Use --mode replace or --mode append.")
    if target.entry.kind is not (TableKind.VIEW if mode is WriteMode.VIEW else TableKind.TABLE):
        command = f"lakana table delete {names.for_shell(target.name)}{target.environment.flag}"
        raise Conflict(
            f"{target.name} is of the kind {target.entry.kind}, which this write would change. "
            f"Use another name, or first `{command}`."
        )


def _stage(
    session: Session, target: Target, reading: Reading, mode: WriteMode, query: Query | None
) -> TableUpdate:
    if query and mode is WriteMode.VIEW:
        return stage_view(session, target, query, reading.plan, WriteSpec())
    empty, appends = untyped.of_table(session, target), mode is WriteMode.APPEND
    plan, marks = reading.plan, dict[str, str | None]()
    if empty or not query:
        as_text, marks = untyped.as_text(session, target, plan, empty, replaces=not appends)
        plan = plan if query else as_text  # the author of a query can cast a NULL
    spec = WriteSpec(properties=marks)
    if appends:
        spec = replace(
            spec, policy=replace(APPENDING, untyped=empty), on_conflict=OnConflict.APPEND
        )
    if names.key(target.name) in reading.tables:
        spec = replace(spec, on_conflict=OnConflict.REBUILD)
    return conform(session, target, plan, spec).write()
