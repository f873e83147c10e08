"""How a task's processes ask the worker: one connection to its socket for each request.

A request and an answer are each a line of JSON. Rows follow an answer as an Arrow stream, and a
last line says whether the stream was whole.
"""

import json
import os
import socket
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, BinaryIO, cast

from lakana import errors

if TYPE_CHECKING:
    import pyarrow as pa

VARIABLE = "LAKANA_TASK"
"""Set inside a task, to the path of the socket."""


def ask(what: str, **arguments: Any) -> Any:
    with _request(what, arguments) as file:
        return _answer(file)


def ask_for_rows(what: str, **arguments: Any) -> "pa.RecordBatchReader":
    import pyarrow as pa

    def batches() -> Iterator[Any]:
        with _request(what, arguments) as file:
            _answer(file)
            stream = pa.ipc.open_stream(file)
            yield stream.schema
            yield from stream
            _answer(file)

    source = batches()
    return pa.RecordBatchReader.from_batches(next(source), source)


def send(file: BinaryIO, **message: Any) -> None:
    file.write(json.dumps(message).encode() + b"\n")
    file.flush()


def send_error(file: BinaryIO, error: errors.LakanaError) -> None:
    kind = next(each.__name__ for each in type(error).__mro__ if each.__name__ in errors.__all__)
    send(file, error=kind, message=str(error))


def as_file(connection: socket.socket) -> BinaryIO:
    return cast(BinaryIO, connection.makefile("rwb"))


def _request(what: str, arguments: dict[str, Any]) -> BinaryIO:
    with socket.socket(socket.AF_UNIX) as connection:
        try:
            connection.connect(os.environ[VARIABLE])
        except OSError:
            raise errors.PermissionDenied(
                f"{VARIABLE} is set, but its task has ended. Outside a task, unset it."
            ) from None
        file = as_file(connection)
    send(file, what=what, arguments=arguments)
    return file


def _answer(file: BinaryIO) -> Any:
    if not (line := file.readline()):
        raise errors.Unavailable("The worker broke off its answer. Run the task again.")
    answer = json.loads(line)
    if "error" in answer:
        raise getattr(errors, answer["error"])(answer["message"])
    return answer["result"]
