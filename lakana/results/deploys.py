"""Environments, and the versions of projects that are deployed to them."""

from datetime import datetime

from lakana.records import Record


class Environment(Record, frozen=True):
    name: str
    id: str
    protected: bool
    cloned_from: str | None
    location: str
    created_at: datetime


class Changes(Record, frozen=True):
    added: tuple[str, ...]
    removed: tuple[str, ...]
    sql_changed: tuple[str, ...]
    metadata_changed: tuple[str, ...]


class DeployedCheck(Record, frozen=True):
    name: str
    table: str
    check: str
    path: str
    on_failure: str
    inherits_on_failure: bool
    """Whether `on_failure` came from lakana.yaml."""
    description: str | None
    sql: str | None


class Deploy(Record, frozen=True):
    project_version_id: str
    repository: str
    environment: str
    commit_sha: str | None
    dry_run: bool
    changes: Changes
    downstream: tuple[str, ...]
    """The other tables, of any project, that the changes reach."""
    checks: tuple[DeployedCheck, ...]
    warnings: tuple[str, ...]


class PastDeploy(Record, frozen=True):
    project_version_id: str
    repository: str
    commit_sha: str | None
    action: str
    deployed_by: str
    deployed_at: datetime


class Deployment(Record, frozen=True):
    repository: str
    environment: str
    project_version_id: str
    commit_sha: str | None
    run_as: str | None
    deployed_by: str
    deployed_at: datetime


class DeployedAsset(Record, frozen=True):
    name: str
    path: str
    materialize: str
    description: str | None
    owner: str | None
    tags: tuple[str, ...]
    inputs: tuple[str, ...]
    sql: str | None
    """None also where the caller may not read a table that the query reads."""
    retries: int
    retry_delay: float
    timeout: float | None


class DeployedInput(Record, frozen=True):
    name: str
    description: str | None
    owner: str | None
    columns: dict[str, str]
    column_types: dict[str, str]


class ProjectVersion(Record, frozen=True):
    project_version_id: str
    repository: str
    commit_sha: str | None
    manifest_format: int
    created_by: str
    created_at: datetime
    properties: dict[str, str]
    assets: tuple[DeployedAsset, ...]
    checks: tuple[DeployedCheck, ...]
    jobs: tuple[str, ...]
    vars: dict[str, str] = {}
    """Each value, as SQL."""
    inputs: tuple[DeployedInput, ...] = ()
