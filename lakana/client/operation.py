"""An operation is a method, written once. It runs here, or on a server that is called."""

import functools
from collections.abc import Callable, Iterable
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar

from lakana.client.connection import Connection, Operation
from lakana.errors import ValidationError
from lakana.results.runs import Run

P = ParamSpec("P")
T = TypeVar("T")
R = TypeVar("R", bound="Resource")

IN_ENVIRONMENT = "/environments/{environment}"
TABLE = IN_ENVIRONMENT + "/namespaces/{path}/tables/{name}"
"""The method's `name` is the whole dotted name. The route has it in two parts."""


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during a run, which was cancelled."""

    def __init__(self, run: Run) -> None:
        super().__init__(f"The run {run.id} was cancelled.")
        self.run = run


class Transport(Protocol):
    def call(
        self, operation: Operation, resource: "Resource", *args: Any, **kwargs: Any
    ) -> Any: ...


class Resource:
    """A group of operations, such as `client.tables`."""

    def __init__(self, connection: Connection, transport: Transport | None = None) -> None:
        self._connection = connection
        """For an operation's body, which runs only where the lake is."""
        self._transport = transport or connection

    @property
    def _is_direct(self) -> bool:
        return self._transport is self._connection


def operation(
    method: str, path: str
) -> Callable[[Callable[Concatenate[R, P], T]], Callable[Concatenate[R, P], T]]:
    """The parameters and the result must be JSON by their annotations, or streams of Arrow."""

    def decorate(function: Callable[Concatenate[R, P], T]) -> Callable[Concatenate[R, P], T]:
        described = Operation(method, path, function)

        @functools.wraps(function)
        def call(self: R, /, *args: P.args, **kwargs: P.kwargs) -> T:
            result: T = self._transport.call(described, self, *args, **kwargs)
            return result

        call.operation = described  # type: ignore[attr-defined]
        return call

    return decorate


def listed(given: str | Iterable[str] | None) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(given or ())


def checked_limit(limit: int) -> int:
    if not 1 <= limit <= 1_000_000:
        raise ValidationError(f"The limit is {limit}. Give a number from 1 to 1,000,000.")
    return limit
