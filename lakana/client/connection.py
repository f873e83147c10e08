"""A direct connection: it finds the lake, says who is calling, and audits every refusal."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from lakana import names, storage
from lakana import settings as operator
from lakana.access import callers, refusals
from lakana.access.callers import Caller
from lakana.access.rights import Rights
from lakana.access.scope import Checkout, Scope
from lakana.errors import LakanaError, PermissionDenied, ValidationError
from lakana.lake.lake import DEFAULT_ENVIRONMENT, Lake
from lakana.project import locate
from lakana.records import Record
from lakana.storage import reserve
from lakana.storage.scratch import Scratch


class Operation(Record, frozen=True):
    method: str
    path: str
    function: Callable[..., Any]

    @property
    def name(self) -> str:
        """As the audit log and the OpenAPI document have it, such as `tables.get`."""
        return self.function.__qualname__.lower().replace("._", ".")

    @property
    def frees_space(self) -> bool:
        """Whether it lets go of files, and so must work on a full disk."""
        return self.method == "DELETE" or self.name in ("maintenance.run", "runs.cancel")


class Connection:
    def __init__(
        self,
        lake: str | Lake | None,
        token: str | None,
        environment: str | None = None,
        folder: Path | None = None,
        settings: operator.Settings | None = None,
    ) -> None:
        """`folder` is where to look for a project. A server has none."""
        self._given, self._folder = lake, folder
        self._token = token and token.strip()  # one read from a file ends in a newline
        self._lakes: dict[str, Lake] = {}
        self.environment = environment or os.environ.get("LAKANA_ENV") or DEFAULT_ENVIRONMENT
        self.settings = settings or operator.load()

    @cached_property
    def scratch(self) -> Path:
        """A folder for uploads and downloads, which lasts as long as the connection."""
        self._scratch = Scratch()
        return self._scratch.path

    @property
    def has_token(self) -> bool:
        return self._token is not None

    def close(self) -> None:
        if self.__dict__.pop("scratch", None):
            self._scratch.close()

    @cached_property
    def project_root(self) -> Path | None:
        return locate.find_root(self._folder) if self._folder else None

    def repository(self, given: str | None, environment: str | None) -> str | None:
        """The project that was named, else the one whose folder this is."""
        if given or not self.project_root:
            return given
        return locate.read_header(self.project_root, environment or self.environment).repository

    def location(self, environment: str | None) -> str:
        return self._find(environment).root

    def lake(
        self, environment: str | None = None, *, create: bool = False, may_be_moved: bool = False
    ) -> Lake:
        """The lake, as it is now."""
        lake = self._find(environment)
        lake.refresh()
        if not may_be_moved:
            lake.require_own_files()
        if create and self._token is None:
            lake.create()
        return lake

    def lake_wide(self, *, create: bool = False, may_be_moved: bool = False) -> tuple[Lake, Rights]:
        lake = self.lake(create=create, may_be_moved=may_be_moved)
        caller = self._caller(lake, may_be_new=False)
        return lake, Rights(caller)

    def scope(
        self,
        environment: str | None,
        *,
        create: bool = False,
        may_be_new: bool = False,
        root: Path | None = None,
    ) -> Scope:
        """`create` makes a lake that does not exist, and `may_be_new` reads it as empty.

        `root` is the folder of the project at hand, for an operation that has one.
        """
        name = environment or self.environment
        lake = self.lake(name, create=create and names.key(name) == DEFAULT_ENVIRONMENT)
        caller = self._caller(lake, may_be_new=may_be_new or create)
        opened = lake.environment(name)
        repository = locate.read_header(root, name).repository if root else None
        checkout = Checkout(repository, root) if root and repository else None
        return Scope(opened, opened.log.refresh(), caller, self.settings, checkout)

    def call(self, operation: Operation, resource: object, *args: Any, **kwargs: Any) -> Any:
        in_environment = "{environment}" in operation.path
        given = args[0] if args else kwargs.get("environment")
        with (
            self.auditing(operation.name, (given or self.environment) if in_environment else None),
            reserve.spending() if operation.frees_space else nullcontext(),
        ):
            result = operation.function(resource, *args, **kwargs)
        if operation.method != "GET" and not in_environment and operation.name != "lake.copy":
            from lakana.history import fold

            lake = self._find(None)
            fold.fold_if_due(lake, lake.log, self.settings)
        return result

    @contextmanager
    def auditing(self, action: str, environment: str | None) -> Iterator[None]:
        """Record a refusal in the environment's log, or with None in the lake's."""
        try:
            yield
        except PermissionDenied as refusal:
            with suppress(LakanaError):
                self._audit(environment, action, refusal)
            raise

    def _audit(self, environment: str | None, action: str, refusal: PermissionDenied) -> None:
        lake = self._find(environment)
        log = lake.environment(environment).log if environment else lake.log
        who = callers.authenticate(lake.log.state, self._token).name
        place = environment or "lake"
        log.commit(lambda t: refusals.record(t, who, place, refusal, operation=action))

    def _caller(self, lake: Lake, *, may_be_new: bool) -> Caller:
        # A project's own lake, or a folder that is there, is no slip of the pen.
        is_meant = not self._given or (
            not storage.is_remote(lake.root) and os.path.isdir(lake.root)
        )
        if not (lake.exists or may_be_new or is_meant):
            raise lake.missing()
        return callers.authenticate(lake.log.state, self._token)

    def _find(self, environment: str | None) -> Lake:
        if isinstance(self._given, Lake):
            return self._given
        location = self._given
        if location is None and self.project_root:
            header = locate.read_header(self.project_root, environment or self.environment)
            location = header.lake or str(self.project_root / ".lakana")
        if location is None:
            raise ValidationError(
                "No lake is named, and there is no lakana.yaml here or above. "
                "Give --lake, set LAKANA_LAKE, or start a project with `lakana init`."
            )
        if location not in self._lakes:
            is_implied = self._given in (None, os.environ.get("LAKANA_LAKE"))
            self._lakes[location] = Lake(location, is_implied=is_implied)
        return self._lakes[location]
