"""What a session needs from a place that keeps tables."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from lakana.tollkeeper.checks.base import CheckResult
from lakana.tollkeeper.errors import BadArgument


class Backend(ABC):
    """Implement the three abstract methods. The built-in checks work where a version's ref is
    the path of a CSV file, a Parquet file or a folder of Parquet files."""

    @abstractmethod
    def create_version(self, table: str) -> str:
        """Open a version that readers of the table do not see, and return its ref."""

    @abstractmethod
    def publish_version(self, table: str, version_ref: str) -> None:
        """Make the version the table, in one step."""

    @abstractmethod
    def rollback_version(self, table: str, version_ref: str) -> None:
        """Drop the version."""

    def write_version(self, table: str, version_ref: str, data: Any) -> None:
        """Stage what was given to `Session.write`."""
        if not callable(data):
            raise BadArgument(
                f"{type(self).__name__} cannot write a {type(data).__name__}. "
                "Pass a function, such as lambda ref: frame.write_csv(ref)."
            )
        data(version_ref)

    def seal_version(self, table: str, version_ref: str) -> None:  # noqa: B027
        """Called before the first check of what was written."""

    def record_results(  # noqa: B027
        self, table: str, version_ref: str, results: Sequence[CheckResult]
    ) -> None:
        """Called after each audit, with all the results since the last write."""

    def _clear_version(self, version_ref: str) -> None:  # noqa: B027
        """Remove what is left of a version whose session is gone. Nothing is recorded."""
