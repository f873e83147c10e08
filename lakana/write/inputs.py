"""Rows from outside the lake, as plans: files that someone names, and frames in memory."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from lakana import clock, storage
from lakana.engines.duck import Engine
from lakana.engines.failures import EngineError
from lakana.engines.plan import Plan
from lakana.engines.watchdog import Watchdog
from lakana.errors import LakanaError, NotFound, ValidationError
from lakana.formats.options import LoadOptions
from lakana.sql import quoting
from lakana.tables import schema, types

if TYPE_CHECKING:
    import pyarrow as pa

    from lakana.formats.files import Load


def fetched(location: str, folder: Path) -> str:
    """A local path for the file, which is downloaded into the folder if it is on S3."""
    if not storage.is_remote(location):
        path = os.path.realpath(os.path.expanduser(location))
        if not os.path.isfile(path):
            if os.path.exists(os.path.expanduser(location)):
                raise ValidationError(f"{location} is a folder or a pipe. Name saved files.")
            step = "Leave a pattern unquoted" if "*" in location else "Check the path"
            raise NotFound(f"There is no file {location}. {step}.")
        return path
    copy = folder / f"{clock.new_id()}-{location.rpartition('/')[2][-100:]}"
    try:
        storage.at(location).download(location, copy)
    except storage.Missing:
        raise NotFound(f"There is no file {location}. Check the address.") from None
    return str(copy)


def from_files(
    engine: Engine,
    watchdog: Watchdog,
    labels: Mapping[str, str],
    options: LoadOptions,
    existing: Mapping[str, str] = {},
    *,
    guess: bool = False,
) -> tuple[Plan, "Load"]:
    """The rows of local files, given with the names to show for them, and how they were read."""
    from lakana.formats.load import plan_load

    plan = Plan("", files=dict.fromkeys(labels))
    with engine.session(watchdog) as session:
        session.use(plan)
        with session.guarded():
            load = plan_load(
                session.connection,
                list(labels),
                options,
                engine.scratch,
                existing=existing,
                labels=labels,
                guess=guess,
            )
    return plan.selecting(load.sql), load


def from_arrow(engine: Engine, watchdog: Watchdog, rows: "pa.RecordBatchReader") -> Plan:
    """The stream, saved with the types that it will be stored as, so that it can be read again."""
    types.require_distinct(rows.schema.names)
    if not rows.schema.names:
        raise ValidationError("The frame has no columns. A table needs at least one.")
    with engine.session(watchdog) as session:
        session.use(Plan(""))
        with session.guarded():
            session.connection.register("frame", stream := _Stream(rows))
        saved, restored = [], []
        for column in session.columns("FROM frame"):
            name, kind = quoting.identifier(column.name), schema.to_duckdb(column.type)
            if '"NULL"' in kind:  # still untyped when read again, so that the table's type applies
                saved.append(f"CAST({name} AS VARCHAR) AS {name}")
                restored.append(
                    f"CAST({name} AS {kind}) AS {name}" if kind != '"NULL"' else f"NULL AS {name}"
                )
            else:
                saved.append(f"{types.conversion(column, column.type)} AS {name}")
                restored.append(name)
        try:
            copy = session.spool(f"SELECT {', '.join(saved)} FROM frame")
        except LakanaError as error:
            raise stream.fault or error from None
    return Plan(f"SELECT {', '.join(restored)} FROM {copy}")


class _Stream:
    """Only the stream's protocol: given a pyarrow object, DuckDB imports its dataset layer."""

    def __init__(self, rows: "pa.RecordBatchReader") -> None:
        self._rows = rows
        self.fault: LakanaError | None = None
        """Why the rows broke off. DuckDB would pass that on as the text of a traceback."""

    def __arrow_c_schema__(self) -> object:
        return self._rows.schema.__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        import pyarrow as pa

        watched = pa.RecordBatchReader.from_batches(self._rows.schema, self._batches())
        return watched.__arrow_c_stream__(requested_schema)

    def _batches(self) -> Iterator["pa.RecordBatch"]:
        try:
            yield from self._rows
        except LakanaError as error:
            self.fault = error
            raise
        except Exception as error:
            said = "Reading the frame failed"
            self.fault = EngineError(f"{said}: {type(error).__name__}: {error}", f"{said}.")
            raise
