"""What needs attention: each failing table, why, what it holds up, and the commands to go on."""

from collections import defaultdict
from collections.abc import Container, Iterator, Mapping, Sequence
from itertools import takewhile

from lakana import names
from lakana.lake.lake import Environment
from lakana.records import Record
from lakana.report.facts import Check, Facts, Table
from lakana.results.health import Health
from lakana.results.runs import Outcome, RollbackOutcome, TaskStatus

Command = tuple[str, str]
"""What it is for, and its words."""
_HELD = (RollbackOutcome.ROLLED_BACK, RollbackOutcome.UNPUBLISHED, RollbackOutcome.NOT_A_TABLE)
_UNBUILT = (TaskStatus.FAILED, TaskStatus.UPSTREAM_FAILED)


class Trouble(Record, frozen=True):
    table: Table
    checks: list[Check]
    """Those that fail, without any that a later broken build has outdated."""
    downstream: list[str]
    failures: int
    """How many of its latest builds failed in a row."""
    held_back: str | None
    """If a check kept a write from being published, a sentence that says so."""


def of(tables: Sequence[Table]) -> list[Trouble]:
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
        held_back = _held_back(table, checks)
        found.append(Trouble(table, checks, downstream, len(list(failures)), held_back))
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


def commands(facts: Facts, environment: Environment) -> dict[str, list[Command]]:
    """By table in trouble, what to do next, the first step first."""
    resumable = {run.id for run in facts.runs if run.can_resume}
    return {
        table.name: [(why, f"lakana {words}{flags(environment)}") for why, words in found]
        for table in facts.tables
        if (found := list(_steps(table, resumable)))
    }


def _steps(table: Table, resumable: Container[str]) -> Iterator[Command]:
    checks = [c for c in table.checks if c.outcome is not Outcome.PASSED and not c.is_outdated]
    checks.sort(key=lambda check: not check.is_failing)
    run_id = table.last_run_id if table.last_build_status in _UNBUILT else None
    if not table.error:
        run_id = next((check.run_id for check in checks if check.is_failing), run_id)
    is_explained = any(c.is_failing and c.outcome is Outcome.FAILED for c in checks)
    if table.error or (table.health is Health.FAILING and not is_explained):
        yield "See the run", f"runs show {run_id or table.last_run_id or 'last'}"
    for check in (check for check in checks if check.outcome is not Outcome.ERRORED):
        target = f"{check.run_id} {names.for_shell(f'{table.name}/{check.name}')}"
        yield f"See what {check.name} found", f"check rows {target}"
        declared = table.definition.checks.get(check.name)
        if declared and declared.is_anomaly:
            yield "If the change is real", f"check accept {target}"
    if run_id and run_id in resumable:
        yield "Repeat only what failed", f"runs resume {run_id}"


def _held_back(table: Table, checks: Sequence[Check]) -> str | None:
    blocked = [check.run_id for check in checks if check.rollback_outcome in _HELD]
    if not blocked:
        return None
    rows = dict(table.withheld).get(table.built_at[-1]) if table.last_run_id in blocked else None
    if not rows:
        return "The write was held back."
    verb = "was" if rows == 1 else "were"
    return f"The {names.counted(rows, 'row')} that its last build wrote {verb} held back."
