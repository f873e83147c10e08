"""Write-audit-publish as a library, for pipelines that are not Lakana projects."""

from lakana.tollkeeper.backends import Backend, CsvBackend, LakeBackend
from lakana.tollkeeper.checks import (
    BaseCheck,
    CheckResult,
    ExpressionCheck,
    NullCheck,
    RowCountCheck,
    SqlCheck,
    UniqueCheck,
)
from lakana.tollkeeper.errors import AuditFailedError
from lakana.tollkeeper.session import CheckReport, Session, Tollkeeper

__all__ = [
    "AuditFailedError",
    "Backend",
    "BaseCheck",
    "CheckReport",
    "CheckResult",
    "CsvBackend",
    "ExpressionCheck",
    "LakeBackend",
    "NullCheck",
    "RowCountCheck",
    "Session",
    "SqlCheck",
    "Tollkeeper",
    "UniqueCheck",
]
