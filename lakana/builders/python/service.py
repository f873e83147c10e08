"""The worker's side of a Python asset's socket: its inputs, and all that its client may do."""

import json
import socket
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from lakana import names
from lakana.access import refusals
from lakana.attempts import Attempt
from lakana.builders.python import channel
from lakana.engines.plan import Plan
from lakana.engines.watchdog import Watchdog
from lakana.errors import LakanaError, PermissionDenied, QueryFailed, ValidationError
from lakana.inspect import descriptions
from lakana.query import queries
from lakana.records import Record
from lakana.results.tables import TableState, WriteMode, Written
from lakana.tables.entries import TableVersion
from lakana.tables.scan import Scan
from lakana.write.updates import Target

_BATCH_ROWS = 65_536
_STAGED = "The rows are staged. They are published once the task has ended and its checks pass."


class Outcome(Record, frozen=True):
    """The last word of the asset's process."""

    parts: list[str] | None = None
    artifact: str | None = None
    failure: str | None = None
    may_pass: bool = False
    state: str = "{}"
    has_dicts: bool = False


class Service(Struct):
    attempt: Attempt
    target: Target
    job: Mapping[str, Any]
    inputs: Mapping[str, Plan]
    starts_over: bool = False
    """In a full refresh its own table has no rows, or a mark read from it would lose them all."""
    outcome: Outcome | None = None
    written: list[Path] = []
    """What its client wrote, from the last `replace` on."""
    replaces: bool = False
    fault: Exception | None = None
    """What fails the attempt, whatever the asset made of it."""
    _open: dict[socket.socket, tuple[threading.Thread, Watchdog]] = {}

    @contextmanager
    def listening(self, address: Path) -> Iterator[None]:
        closing = threading.Event()
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(str(address))
            listener.listen(128)
            accepting = threading.Thread(target=self._accept, args=(listener, closing), daemon=True)
            accepting.start()
            try:
                yield
            finally:
                closing.set()
                with socket.socket(socket.AF_UNIX) as waking, suppress(OSError):
                    waking.connect(str(address))
                    accepting.join()
                for thread, watchdog in list(self._open.values()):
                    watchdog.stop()
                    while thread.is_alive() and not watchdog.poll():
                        thread.join(0.01)

    def interrupt_overdue(self) -> None:
        for _, watchdog in list(self._open.values()):
            watchdog.poll()

    def _accept(self, listener: socket.socket, closing: threading.Event) -> None:
        while not closing.is_set():
            connection = listener.accept()[0]
            watchdog = Watchdog(self.attempt.scope.settings.query_limits__kill_grace_seconds)
            thread = threading.Thread(target=self._serve, args=(connection, watchdog), daemon=True)
            self._open[connection] = thread, watchdog
            thread.start()

    def _serve(self, connection: socket.socket, watchdog: Watchdog) -> None:
        # The other side may stop reading at any time.
        with suppress(OSError), connection, channel.as_file(connection) as file:
            try:
                if (line := file.readline()).endswith(b"\n"):
                    self._answer(file, watchdog, **json.loads(line))
            except LakanaError as error:
                channel.send_error(file, error)
            except ConnectionError:
                pass
            except Exception as error:
                self.fault = error
        del self._open[connection]

    def _answer(
        self, file: BinaryIO, watchdog: Watchdog, what: str, arguments: dict[str, Any]
    ) -> None:
        scope = self.attempt.scope
        answers: dict[str, Callable[..., object]] = {
            "job": lambda: self.job,
            "end": self._end,
            "input": lambda parameter: self._input(file, watchdog, parameter),
            "queries.stream": lambda **given: self._query(file, watchdog, **given),
            "tables.get": self._table,
            "tables.list": lambda namespace: descriptions.tables(scope, namespace),
            "tables.history": lambda name: descriptions.snapshots(scope, name),
            "tables.write_rows": self._write,
        }
        own = scope.environment.name
        if what not in ("job", "end", "input", "tables.write_rows"):
            self.attempt.reads_undeclared = True
        try:
            if what not in answers:
                raise PermissionDenied(
                    f"A task's client cannot call {what}. It can query and describe tables, and "
                    "replace or append to its own."
                )
            if names.key(asked := arguments.pop("environment", own)) != names.key(own):
                raise PermissionDenied(
                    f"This task runs in {own}, not in {asked}. Give None as the environment."
                )
            channel.send(file, result=msgspec.to_builtins(answers[what](**arguments)))
        except PermissionDenied as refusal:
            self._audit(what, refusal)
            raise

    def _end(self, **outcome: Any) -> None:
        self.outcome = Outcome(**outcome)

    def _input(self, file: BinaryIO, watchdog: Watchdog, parameter: str) -> None:
        try:
            self._send_rows(file, watchdog, self.inputs[parameter], None)
        except LakanaError as error:
            if not watchdog.reason():
                self.fault = error
            raise

    def _query(
        self,
        file: BinaryIO,
        watchdog: Watchdog,
        query: str,
        max_rows: int | None,
        timeout: float | None,
    ) -> None:
        attempt = self.attempt
        if max_rows is not None and max_rows < 0:
            raise ValidationError("The most rows to give cannot be negative.")
        with watchdog.limit(queries.time_limit(attempt.scope, timeout)):
            parsed = queries.parsed(attempt.scope, query)
            reader = attempt.reader(own=self._emptied())
            reading = queries.reading_of(replace(reader, watchdog=watchdog), parsed)
            self._send_rows(file, watchdog, reading.plan, max_rows)
        attempt.counted(reading)

    def _table(self, name: str) -> object:
        table = descriptions.table(self.attempt.scope, name)
        is_emptied = names.key(name) == self.attempt.key and self._emptied()
        return replace(table, row_count=0) if is_emptied else table

    def _emptied(self) -> TableVersion | None:
        rows = self.target.existing if self.starts_over else None
        return TableVersion(self.target.entry, Scan(rows.schema)) if rows else None

    def _send_rows(self, file: BinaryIO, watchdog: Watchdog, plan: Plan, most: int | None) -> None:
        import pyarrow as pa

        with self.attempt.execution.engine.session(watchdog) as session:
            sql = session.use(plan)
            with session.guarded():
                relation = session.connection.sql(sql)
                relation = relation if most is None else relation.limit(most)
                rows = relation.to_arrow_reader(_BATCH_ROWS)
                batch = next(batches := iter(rows), None)
            channel.send(file, result=None)
            with pa.ipc.new_stream(file, rows.schema) as stream:
                while batch is not None:
                    stream.write_batch(batch)
                    try:
                        with session.guarded():
                            batch = next(batches, None)
                    except pa.ArrowException as error:
                        raise QueryFailed(str(error)) from error

    def _write(self, name: str, mode: str, part: str, rows: int, no_checks: bool) -> Written:
        if no_checks:
            raise PermissionDenied("A task's rows are always checked. Leave out no_checks.")
        if names.key(name) != self.attempt.key or self.job["is_artifact"]:
            own = "no table" if self.job["is_artifact"] else f"only {self.target.name}"
            refusal = PermissionDenied(
                f"This task writes {own}, so not {name}. Give that table an asset of its own."
            )
            refusal._resource = name
            raise refusal
        if mode == WriteMode.REPLACE:
            self.written, self.replaces = [], True
        self.written.append(Path(part))
        entry = self.target.entry
        existing = msgspec.structs.asdict(descriptions.summary(self.attempt.scope, entry))
        if self.target.is_new:
            existing["state"] = TableState.NOT_PUBLISHED
        return Written(**existing, columns=entry.columns(), rows_written=rows, warnings=(_STAGED,))

    def _audit(self, what: str, refusal: PermissionDenied) -> None:
        scope, run = self.attempt.scope, self.attempt.execution.run
        who, where = scope.caller.name, scope.environment.name
        with suppress(LakanaError):
            scope.environment.log.commit(
                lambda t: refusals.record(t, who, where, refusal, operation=what, run_id=run.id)
            )
