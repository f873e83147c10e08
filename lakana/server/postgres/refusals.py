"""Errors as PostgreSQL's clients know them: each with its SQLSTATE."""

from enum import StrEnum

from lakana import errors
from lakana.engines.watchdog import Stopped, TimedOut
from lakana.sql.query import QueryRefused
from lakana.sql.tree import READ_ONLY


class Code(StrEnum):
    PROTOCOL_VIOLATION = "08P01"
    NOT_SUPPORTED = "0A000"
    DATA_EXCEPTION = "22000"
    BAD_ENCODING = "22021"
    BAD_VALUE = "22023"
    BAD_BINARY = "22P03"
    READ_ONLY = "25006"
    FAILED_TRANSACTION = "25P02"
    NO_STATEMENT = "26000"
    UNAUTHORIZED = "28000"
    WRONG_PASSWORD = "28P01"
    NO_CURSOR = "34000"
    NO_DATABASE = "3D000"
    BAD_QUERY = "42000"
    DENIED = "42501"
    SYNTAX = "42601"
    NO_SETTING = "42704"
    NO_TABLE = "42P01"
    DUPLICATE_CURSOR = "42P03"
    DUPLICATE_STATEMENT = "42P05"
    AMBIGUOUS = "42P09"
    TOO_MANY_CONNECTIONS = "53300"
    PAST_LIMIT = "54000"
    WRONG_STATE = "55000"
    CANCELLED = "57014"
    SYSTEM = "58000"
    INTERNAL = "XX000"


class Refusal(errors.LakanaError):
    def __init__(self, code: Code, message: str) -> None:
        super().__init__(message)
        self.code = code


class Fatal(Refusal):
    """It ends the connection."""


class StalePlan(Refusal):
    """Drivers know this one, and prepare the statement again."""

    def __init__(self) -> None:
        message = "The statement's columns changed after it was described. Prepare it again."
        super().__init__(Code.NOT_SUPPORTED, message)


_CODES: tuple[tuple[type[Exception], Code], ...] = (
    (errors.AuthenticationError, Code.WRONG_PASSWORD),
    (errors.PermissionDenied, Code.DENIED),
    (errors.NotFound, Code.NO_TABLE),
    (errors.Conflict, Code.WRONG_STATE),
    (errors.TooLarge, Code.PAST_LIMIT),
    (QueryRefused, Code.SYNTAX),
    (errors.ValidationError, Code.BAD_QUERY),
    (Stopped, Code.CANCELLED),
    (TimedOut, Code.CANCELLED),
    (errors.QueryFailed, Code.DATA_EXCEPTION),
    (errors.LakanaError, Code.SYSTEM),
)


def code_of(error: Exception) -> Code:
    if isinstance(error, Refusal):
        return error.code
    if isinstance(error, QueryRefused) and str(error).endswith(READ_ONLY):
        return Code.READ_ONLY
    if str(error).startswith(("Binder Error", "Catalog Error")):
        return Code.BAD_QUERY
    return next((code for kind, code in _CODES if isinstance(error, kind)), Code.INTERNAL)


def ends_the_connection(error: Exception) -> bool:
    return isinstance(error, Fatal | errors.AuthenticationError)
