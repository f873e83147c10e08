"""The manifest: a project for one environment, with every default resolved. A version stores it."""

from enum import StrEnum
from typing import Any, TypeVar

import msgspec

from lakana.records import Stored
from lakana.sql.query import Query

T = TypeVar("T")


class _Part(Stored, frozen=True, forbid_unknown_fields=True):
    """A key that a later release added may decide rows, so it is never passed over."""


class Language(StrEnum):
    SQL = "sql"
    PYTHON = "python"
    FILE = "file"


class Materialize(StrEnum):
    TABLE = "table"
    INCREMENTAL = "incremental"
    HISTORY = "history"
    VIEW = "view"
    ARTIFACT = "artifact"
    """A Python asset with `output="artifact"`."""


class Engine(StrEnum):
    DUCKDB = "duckdb"
    SPARK = "spark"


class OnFailure(StrEnum):
    BLOCK = "block"
    KEEP = "keep"
    WARN = "warn"
    QUARANTINE = "quarantine"


DECIDE_THE_ROWS = (
    *("materialize", "incremental_key", "unique_key", "lookback", "evolve_schema"),
    *("partition_by", "engine", "dialect", "sort_by"),
)
"""The fields of an asset that its fingerprint covers, in the order in which it does."""
DECIDE_NO_ROWS = ("on_change", "refresh")
"""The keys of `Asset.settings` that its fingerprint leaves out."""


class Lookback(_Part, frozen=True):
    amount: float = 0
    is_duration: bool = False
    """Written with a unit, so the amount is seconds. A bare number is in the key's own terms."""


class Retention(_Part, frozen=True):
    """A snapshot or an artifact's version stays while either says so."""

    keep_days: float = 7
    keep_last: int = 5


RETENTION_RANGES = {"keep_days": (0, 36_500), "keep_last": (1, 1_000_000)}


class Function(_Part, frozen=True):
    """A Python asset's decorated function."""

    name: str
    inputs: dict[str, str] = {}
    """From parameter to table."""
    secrets: tuple[str, ...] = ()


class Asset(_Part, frozen=True):
    name: str
    path: str
    language: str
    """The name of the builder that read it."""
    fingerprint: str
    """A hash of the code, and of the settings that decide the rows."""
    query: Query | None = None
    function: Function | None = None
    inputs: tuple[str, ...] = ()
    """The tables that it names, each once."""
    description: str | None = None
    owner: str | None = None
    tags: tuple[str, ...] = ()
    columns: dict[str, str] = {}
    materialize: str = Materialize.TABLE
    incremental_key: str | None = None
    unique_key: tuple[str, ...] = ()
    lookback: Lookback = Lookback()
    evolve_schema: bool = False
    partition_by: tuple[tuple[str, str], ...] = ()
    """Pairs of transform (such as `identity`, `day` or `bucket[16]`) and column."""
    retries: int = 2
    retry_delay: float = 30
    timeout: float | None = None
    engine: Engine = Engine.DUCKDB
    dialect: Engine = Engine.DUCKDB
    settings: dict[str, Any] = {}
    """As JSON, the keys of its builder and materialization that have no field here."""
    sort_by: tuple[tuple[str, str], ...] | None = None
    """Pairs of column and direction. None keeps the table's order."""
    essence: str | None = None
    """With no query, a hash of its code that white space and comments do not change."""

    @property
    def is_table_by_default(self) -> bool:
        """Whether its file lacks `materialize`. A written value is plain text, and is stored."""
        return self.materialize is Materialize.TABLE

    column_types: dict[str, str] = {}
    """Its contract: DuckDB's type for each column that declares one."""
    inherited: dict[str, str] = {}
    """The descriptions of columns that pass through it unchanged, and have none of their own."""
    retention: Retention | None = None

    @property
    def docs(self) -> dict[str, str]:
        return self.inherited | self.columns

    def setting(self, key: str, kind: type[T], default: T) -> T:
        return msgspec.convert(self.settings[key], kind) if key in self.settings else default


class Input(_Part, frozen=True):
    """A table that the project only reads, as lakana.yaml documents it."""

    name: str
    description: str | None = None
    owner: str | None = None
    columns: dict[str, str] = {}
    column_types: dict[str, str] = {}


class Tolerance(_Part, frozen=True):
    amount: float
    is_percent: bool = False


class Check(_Part, frozen=True):
    table: str
    """Spelled as its asset is, if the project builds it."""
    name: str
    path: str
    query: Query
    """Returns the wrong rows. For an anomaly check, one row with the metric as `value`."""
    on_failure: OnFailure
    fingerprint: str
    line: int = 1
    description: str | None = None
    tolerate: Tolerance | None = None
    row_test: str | None = None
    """For a check that tests one row at a time: SQL over the table's own columns that is true for
    exactly the rows that the query returns, and never NULL. Its subqueries may read the tables of
    `query`."""
    anomaly: bool = False
    inherits_on_failure: bool = False
    """Whether `on_failure` came from lakana.yaml."""

    @property
    def full_name(self) -> str:
        return f"{self.table}/{self.name}"


class Schedule(_Part, frozen=True):
    cron: str
    timezone: str = "UTC"


class Notify(_Part, frozen=True):
    webhook: str
    format: str = "json"


class Job(_Part, frozen=True):
    name: str
    select: tuple[str, ...]
    upstream: bool = False
    downstream: bool = False
    schedule: Schedule | None = None
    notify: Notify | None = None
    maintain: bool = False
    atomic: bool = False
    skip_unchanged: bool = False
    exclude: tuple[str, ...] = ()
    expect_within: float | None = None
    heartbeat: str | None = None
    """The secret whose address is called after each success."""
    when_changed: tuple[str, ...] = ()


class OutsideCatalog(_Part, frozen=True):
    properties: dict[str, str] = {}
    """pyiceberg's catalog properties."""
    secret: str | None = None
    """The secret whose values are added to the properties."""


class Manifest(_Part, frozen=True):
    format: int
    repository: str
    assets: tuple[Asset, ...] = ()
    """Each after the assets that it reads."""
    checks: tuple[Check, ...] = ()
    jobs: tuple[Job, ...] = ()
    sources: tuple[str, ...] = ()
    properties: dict[str, str] = {}
    catalogs: dict[str, OutsideCatalog] = {}
    mirror: str | None = None
    files: dict[str, str] = {}
    """From path to SHA-256, for the files that a worker needs: those of file assets and, once
    there is a Python asset, all."""
    broken: tuple[str, ...] = ()
    """The assets left out for their problems. A manifest that has any is never stored."""
    vars: dict[str, str] = {}
    """Each variable's value, as SQL. The queries have them written out already."""
    inputs: tuple[Input, ...] = ()
    guard: bool = False
    """Whether the checks run on every write to their tables, and not only in runs."""
    openlineage: str | None = None
    """The secret whose address gets the events of each run."""
