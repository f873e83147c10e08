"""How a table would be refreshed."""

from lakana.records import Record
from lakana.results.runs import RefreshMode


class RefreshStep(Record, frozen=True):
    place: str
    """A line of the query or of a view that it reads."""
    method: str


class CheckRefresh(Record, frozen=True):
    check: str
    refresh_mode: RefreshMode
    refresh_reason: str | None


class RefreshPlan(Record, frozen=True):
    table: str
    refresh: str
    """The asset's setting: `auto` or `full`."""
    refresh_mode: RefreshMode
    """`incremental` if a small change of its inputs would be all that it works on."""
    refresh_reason: str | None
    """If not, why."""
    steps: tuple[RefreshStep, ...] = ()
    checks: tuple[CheckRefresh, ...] = ()
