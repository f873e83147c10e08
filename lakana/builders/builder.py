"""The interface of a builder: how an asset's file is read, and where its rows come from."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from enum import Flag, auto
from typing import Any, ClassVar

from lakana.attempts import Attempt
from lakana.engines.duck import Session
from lakana.engines.plan import Plan
from lakana.errors import ValidationError
from lakana.project import layout, sql_file, values
from lakana.project.document import Node
from lakana.project.manifest import Asset, Check, Manifest
from lakana.project.problems import Problem, Report
from lakana.query.reader import Reader
from lakana.records import Record
from lakana.tables.entries import ArtifactVersion
from lakana.tables.grid import Window
from lakana.write.batch import Batch, Since, WriteSpec
from lakana.write.updates import TableUpdate, Target


class UnknownColumns(ValidationError):
    """A builder gave no rows, and there is no table whose columns they could have."""

    state: Mapping[str, str | None] = {}
    """What its batch would have recorded."""


class NoNewRows(Exception):
    """A builder has nothing to give, so the materialization must not take any row for missing."""

    def __init__(self, update: TableUpdate) -> None:
        self.update = update


class Output(Flag):
    """What a builder can give, and a materialization takes."""

    ROWS = auto()
    QUERY = auto()
    """The text of one query, as `Asset.query`."""
    FILES = auto()


class AssetFile(Record, frozen=True):
    """An asset's file, and what the compiler lends a builder for reading it."""

    data: bytes
    report: Report
    defaults: Mapping[str, Any]
    readers: Mapping[str, values.Reader]
    """Of the keys of every asset, of the materializations and of the builder."""
    queries: sql_file.Queries
    shared_code: str
    """A hash of what any Python asset may import."""

    def settings(self, front: Node | None) -> dict[str, Any]:
        return {
            **self.defaults,
            **(values.fields(front, self.readers, self.report) if front else {}),
        }


class Definition(Record, frozen=True):
    """What a builder found in a file."""

    front: Node | None
    """The settings as written, if the file has any."""
    settings: dict[str, Any]
    """Their values, with the defaults, and with fields of `Asset` such as `query` and `inputs`."""
    code: object
    """All but the settings that decides the rows, for the fingerprint. None if it has a fault."""


class RowRequest(Record, frozen=True):
    """Which rows a materialization needs, and how they will be written."""

    target: Target
    spec: WriteSpec
    is_increment: bool = False
    """The table keeps rows between runs, though this run may be a full refresh."""
    since: Since | None = None
    """A builder may leave out the rows before it. They are dropped in any case."""
    window: Window | None = None
    """Likewise for the rows outside it."""
    slices: Mapping[str, str] = {}
    """By an input's key, a condition for the only rows of it that a function is to get."""
    state: Mapping[str, str | None] = {}
    """What earlier batches of the same update have recorded, over `Target.state`."""


class Builder(ABC):
    """A source of rows. One instance, in `registry.BUILDERS`, serves all its assets."""

    language: ClassVar[str]
    """Its name in the manifest."""
    suffixes: ClassVar[tuple[str, ...]]
    gives: ClassVar[Output] = Output.ROWS
    keys: ClassVar[Mapping[str, values.Reader]] = {}
    """Its own settings, each with the reader of its value."""
    ignored_defaults: ClassVar[tuple[str, ...]] = ("engine", "dialect")
    needs_file: ClassVar[bool] = False
    """Whether the asset's file is deployed with the manifest, to be read in the run."""
    own_columns: ClassVar[tuple[str, ...]] = ()
    """Those that it adds to say where a row came from. A history does not track them."""
    has_worker_access: ClassVar[bool] = False
    """Whether it reaches beyond the lake as the worker does, so that a deploy needs DEPLOY_CODE."""
    runs_side_by_side: ClassVar[bool] = False
    """Whether requests for one asset may run at once, each with a session of its own."""

    def reads(self, path: str, data: bytes) -> bool:
        return layout.suffix(path) in self.suffixes

    def builds(self, asset: Asset) -> bool:
        return asset.language == self.language

    @abstractmethod
    def define(self, file: AssetFile) -> Definition:
        """The asset, from its file alone. Problems go to the file's report, or are a `Fault`."""

    def bind(self, reader: Reader, session: Session, asset: Asset, data: bytes) -> Plan | None:
        """A plan with the asset's columns, if a deploy can know them without running it."""
        return None

    def problems(self, reader: Reader, project: Manifest, asset: Asset) -> Iterable[Problem]:
        """What else a deploy can find, once every table whose columns it knows is bound."""
        return ()

    def secrets(self, asset: Asset) -> Iterable[tuple[str, str | None]]:
        """The name of each secret that a build needs, with a key that it must hold."""
        return ()

    def logic(self, asset: Asset, read: Callable[[str], bytes | None]) -> str | None:
        """A hash of how it makes rows, which tables store. `read` gives the project's files."""
        return None

    def logics_before(self, asset: Asset, renames: Sequence[tuple[str, str]]) -> Iterable[str]:
        """Each that it may have had, if it gave the same values under the first name of a pair."""
        return ()

    def is_deterministic(self, asset: Asset) -> bool:
        """Whether the same input tables give the same rows, so that a build may be skipped."""
        return False

    @abstractmethod
    def rows(
        self, attempt: Attempt, asset: Asset, request: RowRequest
    ) -> AbstractContextManager[Batch]:
        """The rows, which can be read until the context ends."""

    def files(self, attempt: Attempt, asset: Asset, target: Target) -> ArtifactVersion:
        """The artifact's next version, from a builder that gives `Output.FILES`."""
        raise NotImplementedError

    def counter(self, attempt: Attempt) -> Callable[[Reader, Check], int] | None:
        """What counts the rows that a check finds, if its checks do not run on DuckDB."""
        return None
