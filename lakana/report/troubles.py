"""What needs attention: each failing table, why, what it holds up, and the command to go on."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import takewhile

from lakana import names
from lakana.lake.lake import Environment
from lakana.records import Record
from lakana.report.facts import Check, Table
from lakana.results.health import Health
from lakana.results.runs import Outcome, TaskStatus


class Trouble(Record, frozen=True):
    table: Table
    checks: list[Check]
    """Those that fail, without any that a later broken build has outdated."""
    downstream: list[str]
    failures: int
    """How many of its latest builds failed in a row."""
    command: str | None


def of(tables: Sequence[Table], environment: Environment) -> list[Trouble]:
    """Those with the most tables downstream first."""
    readers = defaultdict(list)
    for table in tables:
        for name in table.inputs:
            readers[name].append(table.name)
    found = []
    for table in (table for table in tables if table.health is Health.FAILING):
        checks = [c for c in table.checks if c.is_failing and not c.is_outdated]
        failures = takewhile(lambda status: status is TaskStatus.FAILED, reversed(table.statuses))
        downstream = _downstream(table.name, readers)
        command = _command(table, checks, environment)
        found.append(Trouble(table, checks, downstream, len(list(failures)), command))
    return sorted(found, key=lambda trouble: -len(trouble.downstream))


def _downstream(name: str, readers: Mapping[str, Sequence[str]]) -> list[str]:
    """The nearest first."""
    reached, seen = [name], {name}
    for current in reached:
        for reader in readers.get(current, ()):
            if reader not in seen:
                seen.add(reader)
                reached.append(reader)
    return reached[1:]


def flags(environment: Environment) -> str:
    """They always name the environment, since the page's reader has defaults of their own."""
    return f" --env {environment.name}{environment.lake.flag}"


def _command(table: Table, checks: Sequence[Check], environment: Environment) -> str | None:
    failed = next((check for check in checks if check.outcome is Outcome.FAILED), None)
    if failed and not table.error:
        check = names.for_shell(f"{table.name}/{failed.name}")
        return f"lakana check rows {failed.run_id} {check}{flags(environment)}"
    run_id = checks[0].run_id if checks and not table.error else table.last_run_id
    return run_id and f"lakana runs show {run_id}{flags(environment)}"
