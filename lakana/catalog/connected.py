"""How a call of the catalog reaches the lake: as an operation of a direct connection."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from pyiceberg.catalog import MetastoreCatalog
from pyiceberg.typedef import Identifier

from lakana import names
from lakana.access.scope import Scope
from lakana.client.connection import Connection, Operation
from lakana.client.operation import IN_ENVIRONMENT, Resource
from lakana.errors import Conflict, ValidationError
from lakana.inspect import descriptions
from lakana.results.tables import TableKind, TableState

T = TypeVar("T")
Name = str | Identifier


class ConnectedCatalog(MetastoreCatalog):
    def __init__(self, name: str, **properties: str) -> None:
        super().__init__(name, **properties)
        lake = properties.get("warehouse") or os.environ.get("LAKANA_LAKE") or None
        token = properties.get("token", os.environ.get("LAKANA_TOKEN"))
        self._connection = Connection(lake, token, properties.get("environment"), Path.cwd())

    def _names(self, kind: TableKind | None = None) -> list[str]:
        def list_tables(scope: Scope) -> list[str]:
            found = (*descriptions.tables(scope, None), *descriptions.tables(scope, names.SYSTEM))
            hidden = [TableState.NOT_PUBLISHED] if kind else []
            return [t.name for t in found if kind in (None, t.kind) and t.state not in hidden]

        return self._reading(list_tables)

    def _reading(self, work: Callable[[Scope], T], *, create: bool = False) -> T:
        """As an operation, so that a refusal is audited."""

        def function(_: Resource) -> T:
            return work(self._connection.scope(None, may_be_new=True, create=create))

        function.__qualname__ = f"catalog.{work.__name__}"
        operation = Operation("POST", IN_ENVIRONMENT, function)
        result: T = self._connection.call(operation, Resource(self._connection))
        return result

    def _writing(self, work: Callable[[Scope], T]) -> T:
        if os.environ.get("LAKANA_TASK"):
            raise Conflict(
                "A task cannot write through the catalog, since no check would see the rows. "
                "Return them from the asset's function."
            )
        return self._reading(work, create=True)


def dotted(identifier: Name) -> str:
    if not isinstance(identifier, str) and any("." in part for part in identifier):
        raise ValidationError(f"A part of the name {identifier!r} has a dot in it. Split it there.")
    return identifier if isinstance(identifier, str) else ".".join(identifier)
