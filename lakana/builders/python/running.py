"""A Python asset's build: its function runs in a process, and what it gives is staged."""

import importlib
import json
import os
import re
import shutil
import tempfile
from collections.abc import Container, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from msgspec.structs import replace

from lakana import names
from lakana.access import secrets
from lakana.attempts import Attempt, WorthRetrying
from lakana.builders.builder import RowRequest, UnknownColumns
from lakana.builders.python import artifacts as python_artifacts
from lakana.builders.python import channel, context
from lakana.builders.python import environment as python_environment
from lakana.builders.python.context import RunContext
from lakana.builders.python.logs import TaskLog
from lakana.builders.python.processes import Exit, Supervisor
from lakana.builders.python.service import Outcome, Service
from lakana.engines.failures import EngineError
from lakana.engines.plan import Plan
from lakana.errors import ValidationError
from lakana.history import deployments
from lakana.project.manifest import Asset, Materialize
from lakana.results.tables import TableKind
from lakana.sql import constants, quoting
from lakana.sql.parse import parse
from lakana.storage.folder import explained
from lakana.storage.scratch import Scratch
from lakana.tables import artifacts
from lakana.tables.entries import ArtifactVersion
from lakana.tables.evolution import Absent
from lakana.tables.scan import Scan
from lakana.tables.schema import Schema
from lakana.write import amending, inputs, merging, untyped, whole_numbers
from lakana.write.batch import Batch, WriteSpec, conform
from lakana.write.loading import APPENDING
from lakana.write.updates import OnConflict, Target

_WITHHELD_VARIABLES = ("LAKANA_SECRET_", "LAKANA_TOKEN", "LAKANA_URL")
_SOCKET_FOLDER_BYTES = 70
_STATE = "python"

Secrets = Mapping[str, Mapping[str, str]]


@contextmanager
def rows(attempt: Attempt, asset: Asset, request: RowRequest) -> Iterator[Batch]:
    run = _context(attempt, request)
    with _called(attempt, asset, request.target, run, request.slices) as (service, outcome, _):
        spec = request.spec
        reads_itself = any(names.key(read.name) == attempt.key for read in attempt.reads)
        # What it appends to a table that it saw empty is the whole table.
        if service.replaces or (reads_itself and service.starts_over and not request.is_increment):
            spec = replace(spec, policy=None, on_conflict=OnConflict.OVERWRITE)
        elif service.written and not request.is_increment:
            spec = replace(spec, policy=APPENDING, on_conflict=OnConflict.REBUILD)
        if reads_itself:
            spec = replace(spec, on_conflict=OnConflict.REBUILD)
        given = _given(attempt, service, outcome, request.spec.added)
        if outcome.has_dicts:
            batch = _of_dicts(attempt, asset, request, given, spec)
        else:
            batch = conform(attempt.session, request.target, given, spec)
        yield replace(batch, state=_state(outcome))


def _of_dicts(
    attempt: Attempt, asset: Asset, request: RowRequest, rows: Plan, spec: WriteSpec
) -> Batch:
    """Dicts have no schema, so a key may be absent or None in all of one run's rows."""
    session, target = attempt.session, request.target
    empty = untyped.of_table(session, target)
    rows, marks = untyped.as_text(session, target, rows, empty, replaces=not spec.policy)
    spec = replace(spec, properties={**spec.properties, **marks})
    if spec.policy and target.existing:
        fit = whole_numbers.fit_for_doubles(session, target.existing, rows)
        spec = replace(spec, policy=replace(spec.policy, fit_for_doubles=fit))
    if spec.policy and not asset.evolve_schema:
        spec = replace(spec, policy=replace(spec.policy, absent=Absent.FILL))
    if spec.policy and not request.window and asset.materialize != Materialize.HISTORY:
        spec = replace(spec, policy=replace(spec.policy, untyped=empty, may_rewrite=True))
    return amending.amended(conform(session, target, rows, spec))


def files(attempt: Attempt, asset: Asset, target: Target) -> ArtifactVersion:
    run = RunContext(is_full_refresh=attempt.execution.run.options.full_refresh)
    with _called(attempt, asset, target, run, {}) as (_, outcome, folder):
        if outcome.state != "{}":
            raise ValidationError("An artifact keeps no run.state. Write it to one of its files.")
        return python_artifacts.store(
            attempt, target, Path(outcome.artifact or ""), folder / "output"
        )


def _state(outcome: Outcome) -> dict[str, str | None]:
    return {_STATE: None if outcome.state == "{}" else outcome.state}


def _context(attempt: Attempt, request: RowRequest) -> RunContext:
    starts_over = request.is_increment and not request.spec.policy
    run = RunContext(is_full_refresh=attempt.execution.run.options.full_refresh or starts_over)
    state = {**({} if run.is_full_refresh else request.target.state), **request.state}
    run.state = json.loads(state.get(_STATE) or "{}")
    if request.window:
        run.start, run.end = request.window.start, request.window.end
    if (since := request.since) and since.value is not None:
        run.since = constants.evaluate(f"SELECT {merging.constant(since.type, since.value)}")[0][0]
    return run


@contextmanager
def _called(
    attempt: Attempt, asset: Asset, target: Target, run: RunContext, slices: Mapping[str, str]
) -> Iterator[tuple[Service, Outcome, Path]]:
    """The function has run, and its folder is still there."""
    assert asset.function
    scope, is_artifact = attempt.scope, asset.materialize == Materialize.ARTIFACT
    given = {n: secrets.reveal(scope.environment, scope.state, n) for n in asset.function.secrets}
    log = TaskLog(attempt, (value for values in given.values() for value in values.values()))
    with log.hiding_in_errors(), _workspace(attempt) as folder:
        plans, paths = _inputs(attempt, asset.function.inputs, slices, folder / "inputs")
        job = {
            "path": asset.path,
            "function": asset.function.name,
            "inputs": {name: paths.get(name) for name in asset.function.inputs},
            "secrets": given,
            "run": context.as_json(run),
            "is_artifact": is_artifact,
            "scratch": str(folder / "rows"),
        }
        starts_over = run.is_full_refresh and asset.materialize != Materialize.HISTORY
        service = Service(attempt, target, job, plans, starts_over)
        yield service, _run(attempt, service, folder, given, log), folder


@contextmanager
def _workspace(attempt: Attempt) -> Iterator[Path]:
    """A folder for this attempt alone, with the deployed project in it."""
    execution = attempt.execution
    folder = execution.engine.private_path()

    def unpack(path: str) -> None:
        data = execution.deployed_file(path)
        if not artifacts.stays_inside(path):
            raise deployments.Tampered(f"The version has a file outside it, {path}. Deploy again.")
        copy = folder / "project" / path
        with explained(str(copy)):
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(data)

    try:
        with explained(str(folder)):
            for name in ("rows", "output", "tmp"):
                (folder / name).mkdir(parents=True)
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(unpack, execution.manifest.files))
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _inputs(
    attempt: Attempt, tables: Mapping[str, str], slices: Mapping[str, str], folder: Path
) -> tuple[dict[str, Plan], dict[str, str]]:
    """By parameter, the plans of its tables and the local paths of its artifacts."""
    reader, plans, paths = attempt.reader(), {}, {}
    for number, (parameter, name) in enumerate(tables.items()):
        if (entry := reader.entry(name)) and entry.kind is TableKind.ARTIFACT:
            paths[parameter] = str(python_artifacts.fetch(attempt, entry, folder / str(number)))
        elif condition := slices.get(names.key(name)):
            sql = f"FROM {quoting.table(name)} WHERE {condition}"
            plans[parameter] = attempt.counted(reader.query(parse(sql, max_chars=len(sql)))).plan
        else:
            plans[parameter] = attempt.counted(reader.table(name)).plan
    return plans, paths


def _run(attempt: Attempt, service: Service, folder: Path, given: Secrets, log: TaskLog) -> Outcome:
    execution, settings, project = attempt.execution, attempt.scope.settings, folder / "project"
    memory = settings.python__memory or settings.query_limits__memory

    def keep_up() -> None:
        if not service.job["is_artifact"]:  # needed for the result, and there is time now
            importlib.import_module("pyarrow")
        service.interrupt_overdue()
        log.commit_if_due()

    with ExitStack() as stack:
        stack.enter_context(closing(log))
        address = Path(stack.enter_context(_short_folder()), "socket")
        supervisor = Supervisor(
            attempt.watchdog, log.write, keep_up, [folder.parent, address.parent]
        )
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(_WITHHELD_VARIABLES)}
        command, variables = python_environment.prepared(
            supervisor, project, execution.manifest.files, inherited
        )
        variables |= _as_variables(given) | {
            channel.VARIABLE: str(address),
            "LAKANA_LAKE": attempt.scope.environment.lake.root,
            "LAKANA_ENV": attempt.scope.environment.name,
            "LAKANA_OUTPUT_DIR": str(folder / "output"),
            "TMPDIR": str(folder / "tmp"),
            "PYTHONUNBUFFERED": "1",
            "PYTHONFAULTHANDLER": "1",
            "PYTHONIOENCODING": "utf-8:backslashreplace",
        }
        stack.enter_context(service.listening(address))
        ended = supervisor.run(command, project, variables, memory)
    if service.fault:
        raise service.fault
    return _accepted(service.outcome, ended, memory)


def _short_folder() -> Scratch:
    """The path of a socket has about a hundred bytes."""
    is_short = len(tempfile.gettempdirb()) <= _SOCKET_FOLDER_BYTES
    return Scratch(None if is_short else "/tmp")


def _as_variables(given: Secrets) -> dict[str, str]:
    return {
        re.sub("[^A-Z0-9]+", "_", f"LAKANA_SECRET_{name}_{key}".upper()): value
        for name, values in given.items()
        for key, value in values.items()
        if "\0" not in value
    }


def _accepted(outcome: Outcome | None, ended: Exit, memory: int | None) -> Outcome:
    if ended.passed_memory:
        limit = f"{memory / 2**20:,.0f} MiB" if memory else "80% of the machine's"
        raise ValidationError(
            f"It passed its memory limit of {limit}. Take inputs as a RecordBatchReader and yield "
            "batches, or raise LAKANA_PYTHON__MEMORY."
        )
    if outcome is None:
        guess = " The machine may have run out of memory." if "SIGKILL" in str(ended) else ""
        raise WorthRetrying(
            f"Its process {ended} before it gave a result.{guess} Its log may say why.",
            quotes_data=False,
        )
    if outcome.failure and outcome.may_pass:
        raise WorthRetrying(outcome.failure)
    if outcome.failure:
        raise EngineError(outcome.failure, "The asset's function failed.")
    return outcome


def _given(attempt: Attempt, service: Service, outcome: Outcome, added: Container[str]) -> Plan:
    from lakana.engines import frames

    target, engine = service.target, attempt.execution.engine
    if outcome.parts and service.written:
        raise ValidationError(
            "The function both wrote its table with the client and gave rows. Do one or the other."
        )
    if parts := service.written or list(map(Path, outcome.parts or ())):
        rows = inputs.from_arrow(engine, attempt.watchdog, frames.combined(parts))
        if not outcome.has_dicts:
            _require_types(attempt, target, rows)
        rows = _with_uuids(attempt, target, rows)
    elif outcome.parts is None:
        raise ValidationError(
            f"The function returned None and wrote nothing. Return or yield {frames.KINDS}."
        )
    elif target.existing:
        own = (each for each in target.existing.schema.fields if each.name.lower() not in added)
        rows = engine.scanning(Scan(Schema(tuple(own))))
    else:
        error = UnknownColumns(
            "The function yielded nothing, so the new table's columns are unknown. "
            "Yield a batch with no rows."
        )
        error.state = _state(outcome)
        raise error
    return rows


def _require_types(attempt: Attempt, target: Target, rows: Plan) -> None:
    """Staging would refuse these too, but with advice for SQL."""
    existing = {column.name.lower() for column in target.entry.columns()}
    for column in attempt.session.columns(attempt.session.use(rows)):
        if '"NULL"' in column.duckdb_type and column.name.lower() not in existing:
            raise ValidationError(
                f"The column {column.name!r} has only None or empty lists, so its type is unknown. "
                "Give it one, with the frame's schema or dtype."
            )


def _with_uuids(attempt: Attempt, target: Target, rows: Plan) -> Plan:
    """A UUID reaches the function as text. Under its old name, and intact, it is a UUID again."""
    uuids = {c.name.lower() for read in attempt.reads for c in read.columns() if c.type == "uuid"}
    for own in target.entry.columns():
        if own.type == "uuid":
            uuids.add(own.name.lower())
        elif own.type == "string":
            uuids.discard(own.name.lower())
    if not uuids:
        return rows
    session, casts = attempt.session, []
    for column in session.columns(session.use(rows)):
        if column.type == "string" and column.name.lower() in uuids:
            name = quoting.identifier(column.name)
            changed = f"TRY_CAST({name} AS UUID)::VARCHAR IS DISTINCT FROM {name}"
            if not session.rows(f"SELECT 1 FROM ({rows.sql}) WHERE {changed} LIMIT 1"):
                casts.append(f"{name}::UUID AS {name}")
    if not casts:
        return rows
    return rows.selecting(f"SELECT * REPLACE ({', '.join(casts)}) FROM ({rows.sql})")
