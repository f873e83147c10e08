"""Access as the logs hold it.

Principals, groups and tokens are lake-wide. Policies belong to an environment. A grant is in its
environment's log, or in the lake's if it is lake-wide.
"""

from datetime import datetime

from lakana.lake.state import Keyspace
from lakana.records import Stored
from lakana.results.access import Action, PrincipalType, Role


class PrincipalEntry(Stored, frozen=True):
    name: str
    type: PrincipalType
    created_at: datetime
    active: bool = True
    groups: tuple[str, ...] = ()


class GroupEntry(Stored, frozen=True):
    name: str
    created_at: datetime


class TokenEntry(Stored, frozen=True):
    """Kept under the token's SHA-256."""

    id: str
    principal: str
    name: str
    created_at: datetime
    revoked_at: datetime | None = None
    expires_at: datetime | None = None


class Subject(Stored, frozen=True):
    """Whom a grant or a policy is about: one of the two."""

    principal: str | None = None
    group: str | None = None


class GrantEntry(Stored, frozen=True):
    id: str
    subject: Subject
    created_at: datetime
    role: Role | None = None
    action: Action | None = None
    namespace: str | None = None
    table: str | None = None
    table_id: str | None = None


class PolicyEntry(Stored, frozen=True):
    """A column mask, or with no column a row filter."""

    id: str
    subject: Subject
    created_at: datetime
    table: str
    expression: str
    column: str | None = None
    mentions: tuple[str, ...] = ()
    """The table's columns that the expression read when it was made."""
    volatile: bool = False


PRINCIPALS = Keyspace("principal", PrincipalEntry)
GROUPS = Keyspace("group", GroupEntry)
TOKENS = Keyspace("token", TokenEntry)
GRANTS = Keyspace("grant", GrantEntry)
POLICIES = Keyspace("policy", PolicyEntry)
