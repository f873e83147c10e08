"""Which of a run's check results someone means, by a check's full name or its own."""

from collections.abc import Sequence
from typing import TypeVar

from lakana import names
from lakana.errors import Conflict
from lakana.lake.lake import Environment
from lakana.records import Record


class Named(Record, frozen=True):
    table_name: str
    check_name: str

    @property
    def name(self) -> str:
        return f"{self.table_name}/{self.check_name}"

    def answers_to(self, name: str) -> bool:
        return names.key(name) in (names.key(self.name), names.key(self.check_name))


T = TypeVar("T", bound=Named)


def one_named(results: Sequence[T], name: str, run_id: str, environment: Environment) -> T:
    found = [result for result in results if result.answers_to(name)]
    if len(found) > 1:
        raise Conflict(f"{name!r} could be {found[0].name} or {found[1].name}. Give the full name.")
    if not found:
        listing = f"See `lakana check list --run {run_id}{environment.flag}`."
        raise names.unknown(f"result in run {run_id} for", name, (r.name for r in results), listing)
    return found[0]
