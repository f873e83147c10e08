"""What unit tests find, and what trying a change does to the tables."""

from typing import Any

from lakana.records import Record
from lakana.results.runs import Outcome


class UnitTestResult(Record, frozen=True):
    test: str
    """`TABLE/NAME`."""
    outcome: Outcome
    missing: tuple[dict[str, Any], ...] = ()
    """The expected rows that the result lacks, up to 100."""
    unexpected: tuple[dict[str, Any], ...] = ()
    path: str = ""
    message: str | None = None
    """Why it did not pass, with the file and line."""
