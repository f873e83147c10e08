"""A client inside a task. It reaches no lake itself, and asks the worker, which decides."""

import inspect
import tempfile
from pathlib import Path
from typing import Any, NoReturn

import msgspec

from lakana import clock
from lakana.builders.python import channel
from lakana.client.connection import Connection, Operation
from lakana.client.operation import Resource
from lakana.errors import PermissionDenied
from lakana.results.tables import Snapshot, Table, TableSummary, Written

_RESULTS = {
    "tables.get": Table,
    "tables.list": list[TableSummary],
    "tables.history": list[Snapshot],
}


class NoLake(Connection):
    def _find(self, environment: str | None) -> NoReturn:
        raise PermissionDenied(
            "A task's client cannot do that. It can query and describe tables, and replace or "
            "append to its own."
        )


class Worker:
    def __init__(self, environment: str) -> None:
        self._environment = environment

    def call(self, operation: Operation, resource: Resource, *args: Any, **kwargs: Any) -> Any:
        what = operation.name
        bound = inspect.signature(operation.function).bind(resource, *args, **kwargs)
        bound.apply_defaults()
        given = {name: value for name, value in bound.arguments.items() if name != "self"}
        given["environment"] = given.get("environment") or self._environment
        if what == "queries.stream":
            del given["parameters"]  # The client has bound them.
            return channel.ask_for_rows(what, **given)
        if what == "tables.write_rows":
            return msgspec.convert(_write(what, **given), Written)
        if what in _RESULTS:
            return msgspec.convert(channel.ask(what, **given), _RESULTS[what])
        return channel.ask(what)


def _write(what: str, rows: Any, **given: Any) -> Any:
    """The worker hears of the file only once it is whole."""
    from lakana.engines import frames

    part = Path(tempfile.gettempdir(), clock.new_id())
    with frames.writer(part, rows.schema) as writer:
        count = frames.copy(rows, writer)
    return channel.ask(what, part=str(part), rows=count, **given)
