"""A lake and its environments: where they lie, and how they come to exist."""

import os
import re
import threading
from collections.abc import Iterable, Iterator
from datetime import datetime

from lakana import clock, names, storage
from lakana.errors import Conflict, LakanaError, NotFound, ValidationError
from lakana.lake.log import Log
from lakana.lake.state import Keyspace, State, Transaction
from lakana.records import Record, Stored
from lakana.storage import reserve

FORMAT = 1
DEFAULT_ENVIRONMENT = "dev"
_UNBORN = "unborn"


class Identity(Stored, frozen=True):
    format: int
    root: str = ""
    id: str = ""


class EnvironmentEntry(Stored, frozen=True):
    name: str
    id: str
    created_at: datetime
    protected: bool = False
    cloned_from: str | None = None
    tried_by: str | None = None
    """Who made it with `lakana try`."""
    is_temporary: bool = False
    configured_as: str | None = None


IDENTITY = Keyspace("lake", Identity)
ENVIRONMENTS = Keyspace("environment", EnvironmentEntry)
RETIRED = Keyspace("retired_environment", datetime)
"""By id, the environments that were deleted or never finished, until their files are gone."""


class Environment(Record, frozen=True):
    lake: "Lake"
    entry: EnvironmentEntry
    log: Log

    @property
    def name(self) -> str:
        return self.entry.name

    @property
    def configured_as(self) -> str:
        """Whose section of lakana.yaml holds here. A try takes that of what it is against."""
        return self.entry.configured_as or self.name

    @property
    def folder(self) -> str:
        return self.lake.folder_of(self.entry.id)

    @property
    def exists(self) -> bool:
        """False for `dev` in a lake that nothing has written yet. It reads as empty."""
        return self.entry.id != _UNBORN

    @property
    def flag(self) -> str:
        """What a quoted command needs at its end to reach this lake and environment."""
        implied = os.environ.get("LAKANA_ENV") or DEFAULT_ENVIRONMENT
        return ("" if self.name == implied else f" --env {self.name}") + self.lake.flag


class Lake:
    """Opening one reads and writes nothing. It is safe to share between threads."""

    def __init__(self, location: str, *, is_implied: bool = True) -> None:
        """It is not implied if a command finds it only by --lake."""
        self.root = _root(location)
        self.flag = "" if is_implied else f" --lake {names.for_shell(self.root)}"
        self.store = storage.at(self.root)
        self.log = Log(f"{self.root}/log", self.store, self.require_writable)
        self._logs: dict[str, Log] = {}
        self._lock = threading.Lock()
        self.said_reads_are_uncounted = False

    def refresh(self) -> State:
        """The latest lake-wide state."""
        state = self.log.refresh()
        self._check_format(state)
        return state

    @property
    def exists(self) -> bool:
        return self.log.state.position > 0

    def missing(self) -> NotFound:
        return NotFound(
            f"There is no lake at {self.root}. Check --lake or LAKANA_LAKE, or create the lake "
            "with a first write, such as `lakana build`."
        )

    def create(self) -> None:
        """Make the lake, with its `dev` environment, unless it exists."""
        if self.exists:
            return

        def first_entry(transaction: Transaction) -> None:
            if transaction.state.position == 0:
                transaction.put(IDENTITY, "", Identity(FORMAT, self.root, clock.new_id()))
                dev = EnvironmentEntry(DEFAULT_ENVIRONMENT, clock.new_id(), clock.now())
                transaction.put(ENVIRONMENTS, DEFAULT_ENVIRONMENT, dev)

        self.log.commit(first_entry)
        self.require_writable()

    def environment(self, name: str) -> Environment:
        """The environment, by the lake-wide state as last seen."""
        return self.open(self.entry(self.log.state, name))

    def entry(self, state: State, name: str) -> EnvironmentEntry:
        if entry := state.get(ENVIRONMENTS, names.key(name)):
            return entry
        if self.exists:
            known = (entry.name for entry in state.all(ENVIRONMENTS))
            create = f"lakana env create {names.for_shell(name)}{self.flag}"
            raise names.unknown("environment", name, known, f"To make it: `{create}`")
        if names.key(name) != DEFAULT_ENVIRONMENT:
            raise NotFound(
                f"There is no environment {name!r}, and no lake at {self.root} yet. "
                "Check --lake and --env, or use `lakana env create`."
            )
        return EnvironmentEntry(DEFAULT_ENVIRONMENT, _UNBORN, clock.now())

    def open(self, entry: EnvironmentEntry) -> Environment:
        def guard() -> None:
            if entry.id == _UNBORN:
                raise self.missing()
            self.require_writable()

        with self._lock:
            if entry.id not in self._logs:
                self._logs[entry.id] = Log(f"{self.folder_of(entry.id)}/log", self.store, guard)
            return Environment(self, entry, self._logs[entry.id])

    def folder_of(self, environment_id: str) -> str:
        return f"{self.root}/environments/{environment_id}"

    def delete(self, locations: Iterable[str]) -> None:
        """Delete files of this lake. Whatever lies outside it is left alone."""
        self.require_writable()

        def own() -> Iterator[str]:
            for location in map(storage.local, locations):
                if location.startswith(self.root + "/") and "/../" not in location:
                    yield location

        self.store.delete(own())

    @property
    def made_at(self) -> str | None:
        """Where its tables' paths point, if it was moved or copied from there by other means."""
        identity = self.log.state.get(IDENTITY)
        return identity.root if identity and identity.root != self.root else None

    def require_own_files(self) -> None:
        """Raise if reading a table would open the files of another lake. A link to here is none."""
        if self.made_at and os.path.realpath(self.made_at) != self.root:
            raise self._moved("read")

    def _moved(self, doing: str) -> Conflict:
        return Conflict(
            f"This lake was made at {self.made_at}, and its tables' paths point there, so it "
            f"cannot be {doing} at {self.root}. Move it back, or make it a lake of its own with "
            f"`lakana lake adopt{self.flag}`."
        )

    def require_writable(self) -> None:
        self._check_format(self.log.state)
        identity = self.log.state.get(IDENTITY)
        if self.made_at:
            raise self._moved("changed")
        if identity and not storage.is_remote(self.root):
            reserve.keep(self.root)

    def _check_format(self, state: State) -> None:
        identity = state.get(IDENTITY)
        if identity and identity.format > FORMAT:
            raise LakanaError(
                f"The lake {self.root} has format {identity.format}, and this Lakana reads up to "
                f"{FORMAT}. Upgrade Lakana."
            )


def _root(location: str) -> str:
    if storage.names_a_bucket(location):
        return location.rstrip("/")
    location = location.removeprefix("file://")
    if not location.strip() or "\0" in location or re.match(r"[A-Za-z][\w+.-]+:/", location):
        raise ValidationError(
            f"{location!r} is not a lake's address. Give a folder or {storage.address_forms()}."
        )
    root = os.path.realpath(os.path.expanduser(location))
    if os.path.isfile(root):
        raise ValidationError(f"{root} is a file, and a lake is a folder. Give another path.")
    if os.path.isfile(f"{root}/lakana.yaml") and not os.path.isdir(f"{root}/log"):
        raise ValidationError(f"{root} is a project. Give its lake, such as {root}/.lakana.")
    return root
