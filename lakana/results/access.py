"""Principals, grants, policies and audit events."""

from datetime import datetime
from enum import StrEnum
from typing import Any

from lakana.records import Record


class Action(StrEnum):
    READ_ENVIRONMENT = "READ_ENVIRONMENT"
    READ_TABLE = "READ_TABLE"
    SUBMIT_QUERY = "SUBMIT_QUERY"
    CREATE_TABLE = "CREATE_TABLE"
    WRITE_TABLE = "WRITE_TABLE"
    DROP_TABLE = "DROP_TABLE"
    MAINTAIN_TABLE = "MAINTAIN_TABLE"
    DEPLOY = "DEPLOY"
    RUN = "RUN"
    READ_AUDIT_LOG = "READ_AUDIT_LOG"
    DEPLOY_CODE = "DEPLOY_CODE"
    ACT_AS = "ACT_AS"
    ADMIN = "ADMIN"
    """Managing environments, principals, grants, policies and secrets."""


class Role(StrEnum):
    VIEWER = "VIEWER"
    ANALYST = "ANALYST"
    DATA_ENGINEER = "DATA_ENGINEER"
    ADMIN = "ADMIN"


class PrincipalType(StrEnum):
    USER = "user"
    SERVICE_ACCOUNT = "service-account"


class Principal(Record, frozen=True):
    name: str
    type: PrincipalType
    active: bool
    groups: tuple[str, ...]
    created_at: datetime


class Identity(Record, frozen=True):
    """Who is calling."""

    name: str
    type: PrincipalType | None
    """None for a caller with the storage credentials and no token, who acts as ADMIN."""
    groups: tuple[str, ...]
    is_admin: bool
    """Whether the caller is a lake-wide ADMIN."""


class Group(Record, frozen=True):
    name: str
    members: tuple[str, ...]
    created_at: datetime


class Token(Record, frozen=True):
    id: str
    principal: str
    name: str
    created_at: datetime
    revoked_at: datetime | None
    expires_at: datetime | None


class IssuedToken(Token, frozen=True):
    token: str
    """The secret. The lake keeps only its hash, so it cannot be shown again."""

    def __repr__(self) -> str:
        return f"IssuedToken(id={self.id!r}, principal={self.principal!r}, name={self.name!r})"


class Grant(Record, frozen=True):
    id: str
    principal: str | None
    group: str | None
    role: Role | None
    action: Action | None
    environment: str | None
    """None for a lake-wide grant."""
    namespace: str | None
    table: str | None
    created_at: datetime


class Policy(Record, frozen=True):
    """A column mask, or with no column a row filter."""

    id: str
    environment: str
    table: str
    column: str | None
    expression: str | None
    """None unless the caller is an ADMIN of the table."""
    principal: str | None
    group: str | None
    created_at: datetime


class Explanation(Record, frozen=True):
    """What a principal may do with a table, or in an environment, and why."""

    principal: str
    active: bool
    groups: tuple[str, ...]
    environment: str
    table: str | None
    actions: tuple[Action, ...]
    grants: tuple[Grant, ...]
    row_filters: tuple[Policy, ...]
    column_masks: tuple[Policy, ...]


class AuditEvent(Record, frozen=True):
    event_id: str
    occurred_at: datetime
    event_type: str
    principal: str
    resource: str
    details: dict[str, Any]
    environment: str | None
    """None for a lake-wide event."""
