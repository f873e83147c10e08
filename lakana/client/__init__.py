"""The SDK. The CLI and the server both translate to it, and to nothing else."""

import importlib
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lakana.client.connection import Connection
from lakana.client.operation import Interrupted, Resource, Transport

if TYPE_CHECKING:
    import pyarrow as pa

    from lakana.client.artifacts import Artifacts
    from lakana.client.audit import Audit
    from lakana.client.checks import Checks
    from lakana.client.contract import Contract
    from lakana.client.environments import Environments
    from lakana.client.grants import Grants
    from lakana.client.groups import Groups
    from lakana.client.jobs import Jobs
    from lakana.client.lake import Lake
    from lakana.client.maintenance import Maintenance
    from lakana.client.policies import Policies
    from lakana.client.principals import Principals
    from lakana.client.projects import Projects
    from lakana.client.queries import Queries
    from lakana.client.reports import Reports
    from lakana.client.runs import Runs
    from lakana.client.secrets import Secrets
    from lakana.client.tables import Tables
    from lakana.client.tokens import Tokens

__all__ = ["Client", "Interrupted"]


class Client:
    """Does all that the CLI does, and finds what it is not given as the CLI does.

    An operation's first argument is the environment. None stands for the client's own.
    """

    # Each is the class of that name in the module of the attribute's name, imported on first use.
    artifacts: "Artifacts"
    audit: "Audit"
    checks: "Checks"
    environments: "Environments"
    grants: "Grants"
    groups: "Groups"
    jobs: "Jobs"
    lake: "Lake"
    maintenance: "Maintenance"
    policies: "Policies"
    principals: "Principals"
    projects: "Projects"
    queries: "Queries"
    reports: "Reports"
    runs: "Runs"
    secrets: "Secrets"
    tables: "Tables"
    tokens: "Tokens"

    def __init__(
        self,
        lake: str | os.PathLike[str] | None = None,
        url: str | None = None,
        token: str | None = None,
        *,
        environment: str | None = None,
    ) -> None:
        token = os.environ.get("LAKANA_TOKEN") if token is None else token
        url = url or (None if lake else os.environ.get("LAKANA_URL"))
        location = (os.environ.get("LAKANA_LAKE") or None) if lake is None else os.fspath(lake)
        self._connection = Connection(location, token, environment, Path.cwd())
        self._transport: Transport = self._connection
        if os.environ.get("LAKANA_TASK"):  # the run's principal, whatever was given
            from lakana.client.task import NoLake, Worker

            self._connection = NoLake(None, None, environment, Path.cwd())
            self._transport = Worker(self._connection.environment)
        elif url:
            from lakana.client.remote import Remote

            self._transport = Remote(url, token, self._connection.environment)

    def sql(
        self,
        query: str,
        environment: str | None = None,
        *,
        max_rows: int | None = None,
        timeout: float | None = None,
        parameters: Mapping[str, Any] | Sequence[Any] | None = None,
    ) -> "pa.Table":
        """The query's rows, with all its tables read at one commit.

        `parameters` has the values for each `$name`, or in order for `$1` or `?`.
        """
        return self.stream(
            query, environment, max_rows=max_rows, timeout=timeout, parameters=parameters
        ).read_all()

    def stream(
        self,
        query: str,
        environment: str | None = None,
        *,
        max_rows: int | None = None,
        timeout: float | None = None,
        parameters: Mapping[str, Any] | Sequence[Any] | None = None,
    ) -> "pa.RecordBatchReader":
        """As `sql`, a batch at a time."""
        if parameters is not None:  # Bound here, since JSON would lose their types.
            from lakana.sql import binding

            query = binding.bound(query, parameters)
        return self.queries._stream(environment, query, max_rows=max_rows, timeout=timeout)

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            resource = resource_class(name)(self._connection, self._transport)
            return self.__dict__.setdefault(name, resource)


def resource_class(attribute: str) -> type[Resource]:
    if attribute not in Client.__annotations__:
        raise AttributeError(f"A Client has no attribute {attribute!r}.")
    module = importlib.import_module(f"lakana.client.{attribute}")
    found: type[Resource] = getattr(module, Client.__annotations__[attribute])
    return found


def every_contract() -> Iterator[tuple[type[Resource], "Contract"]]:
    from lakana.client.contract import contract_of

    for resource in map(resource_class, Client.__annotations__):
        for member in vars(resource).values():
            if operation := getattr(member, "operation", None):
                yield resource, contract_of(operation)
