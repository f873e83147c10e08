"""How an operation travels over HTTP, read from its signature. Server and client both follow it."""

import functools
import inspect
import re
from collections.abc import Mapping
from enum import StrEnum
from pathlib import Path
from types import SimpleNamespace
from typing import Annotated, Any, get_args, get_type_hints

import msgspec

from lakana import errors
from lakana.client.connection import Operation
from lakana.formats.options import LoadOptions
from lakana.records import Record

PREFIX = "/api/v1"
ARGUMENTS = "arguments"
"""The field of a form that holds, as JSON, all but the files."""
MESSAGES = "Lakana-Messages"
"""The header with what the operation logged, as a JSON list of `Message`."""

_WHOLE = Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)]
_BOUNDED: dict[Any, Any] = {int: _WHOLE, int | None: _WHOLE | None}


class Media(StrEnum):
    JSON = "application/json"
    ARROW = "application/vnd.apache.arrow.stream"
    FORM = "multipart/form-data"
    BYTES = "application/octet-stream"


class Rows:
    """Stands for `pyarrow.RecordBatchReader`, so that reading a signature imports no pyarrow."""


class Message(Record, frozen=True):
    level: int
    text: str


class Error(Record, frozen=True):
    type: str
    message: str

    @classmethod
    def of(cls, error: errors.LakanaError) -> "Error":
        kind = next(kind for kind in type(error).__mro__ if kind.__module__ == errors.__name__)
        return cls(kind.__name__, str(error).encode(errors="backslashreplace").decode())

    def exception(self) -> errors.LakanaError:
        kind = getattr(errors, self.type) if self.type in errors.__all__ else errors.LakanaError
        return kind(self.message)


class Failure(Record, frozen=True):
    error: Error


class Contract(Record, frozen=True, dict=True):
    operation: Operation
    signature: inspect.Signature
    in_path: tuple[str, ...]
    """The route's variables."""
    types: Mapping[str, Any]
    """Of the parameters that are not in the route."""
    upload: str | None
    """The parameter that is rows or files."""
    result: Any

    @property
    def name(self) -> str:
        return self.operation.name

    @property
    def body(self) -> Media | None:
        if self.upload:
            return Media.ARROW if self.types[self.upload] is Rows else Media.FORM
        return Media.JSON if self.types and self.operation.method not in ("GET", "DELETE") else None

    @property
    def uses_query(self) -> bool:
        return self.body in (None, Media.ARROW)

    @functools.cached_property
    def arguments(self) -> type[msgspec.Struct]:
        """The record of what the query string or the body's JSON holds."""
        fields: list[Any] = []
        for name, kind in self.types.items():
            default = self.signature.parameters[name].default
            if name != self.upload:
                rest = () if default is inspect.Parameter.empty else (default,)
                fields.append((name, _BOUNDED.get(kind, kind), *rest))
        title = re.sub(r"[._]", "", self.name.title()) + "Arguments"
        return msgspec.defstruct(title, fields, kw_only=True, forbid_unknown_fields=True)

    def to_route(self, given: Mapping[str, Any]) -> dict[str, Any]:
        values = {variable: given.get(variable) for variable in self.in_path}
        if self._splits_name and isinstance(given["name"], str):
            path, _, name = given["name"].rpartition(".")
            values.update(path=path, name=name if path else given["name"])
        return values

    def from_route(self, values: Mapping[str, str]) -> dict[str, Any]:
        given = dict(values)
        if self._splits_name and (path := given.pop("path")):
            given["name"] = f"{path}.{given['name']}"
        return msgspec.structs.asdict(msgspec.convert(given, self._route, strict=False))

    @property
    def _splits_name(self) -> bool:
        return "path" in self.in_path and "path" not in self.signature.parameters

    @functools.cached_property
    def _route(self) -> type[msgspec.Struct]:
        hints = _hints(self.operation)
        return msgspec.defstruct("Route", [(v, hints[v]) for v in self.in_path if v in hints])


@functools.cache
def contract_of(operation: Operation) -> Contract:
    hints = _hints(operation)
    result = hints.pop("return")
    in_path = tuple(re.findall(r"{(\w+)}", operation.path))
    types = {name: kind for name, kind in hints.items() if name not in in_path}
    uploads = (name for name, kind in types.items() if kind in (Rows, Path) or _has_paths(kind))
    signature = inspect.signature(operation.function)
    return Contract(operation, signature, in_path, types, next(uploads, None), result)


def _hints(operation: Operation) -> dict[str, Any]:
    late = {"pa": SimpleNamespace(RecordBatchReader=Rows), "LoadOptions": LoadOptions}
    return get_type_hints(operation.function, localns=late, include_extras=True)


def _has_paths(kind: Any) -> bool:
    return Path in get_args(kind)
