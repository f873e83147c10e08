"""Every error that Lakana raises on purpose. A message says where, what and what next."""

__all__ = [
    "AuthenticationError",
    "CheckFailed",
    "Conflict",
    "LakanaError",
    "NotFound",
    "PermissionDenied",
    "QueryFailed",
    "TooLarge",
    "Unavailable",
    "ValidationError",
]


class LakanaError(Exception):
    """The base of all the others, and the error for a damaged or too new lake."""


class NotFound(LakanaError):
    """No lake, environment, table, run or other thing has that name."""


class Conflict(LakanaError):
    """The request is sound, but the present state does not allow it."""


class CheckFailed(Conflict):
    """A check of a guarded table blocked a write. The same write would be blocked again."""


class PermissionDenied(LakanaError):
    """The caller lacks a grant."""

    _resource: str | None = None


class AuthenticationError(LakanaError):
    """The token or the storage credentials are missing or were refused."""


class ValidationError(LakanaError):
    """A project, file, query, name or setting is wrong."""


class TooLarge(ValidationError):
    """The input is past a stated limit."""


class QueryFailed(LakanaError):
    """The engine could not run a query."""


class Unavailable(LakanaError):
    """Storage or another service failed. The same request may work later."""
