"""Checks are queries too: a count follows from the last one and the change of what it reads."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

from msgspec.structs import replace

from lakana import names, storage
from lakana.checks.verdicts import CheckEvaluation
from lakana.engines.duck import Session
from lakana.errors import Conflict, NotFound, PermissionDenied, QueryFailed, ValidationError
from lakana.project.manifest import Check, OnFailure
from lakana.query.reader import Reader
from lakana.refresh import costs
from lakana.refresh.changes import Rebuild, Scratch
from lakana.refresh.flow import Flow
from lakana.refresh.inputs import Inputs
from lakana.refresh.planner import Text
from lakana.refresh.relations import Keyed, Relation
from lakana.results.runs import Outcome
from lakana.tables.entries import Basis, TableEntry

# The check then runs in full, and reports whatever is still wrong.
_NO_ANSWER = (Rebuild, QueryFailed, ValidationError, Conflict, NotFound, PermissionDenied)


def counts(
    reader: Reader, session: Session, checks: Sequence[Check], last: Mapping[str, Basis]
) -> dict[str, int]:
    """By name, how many rows each check would find, for those that need not run in full."""
    found = {}
    for check in checks:
        seconds = reader.scope.settings.query_limits__timeout_seconds
        if before := last.get(check.name):
            with suppress(*_NO_ANSWER, storage.Missing), session.watchdog.limit(seconds):
                found[check.name] = _count(inputs_of(reader, check), session, check, before)
    return found


def bases(reader: Reader, evaluations: Sequence[CheckEvaluation]) -> dict[str, Basis]:
    """What the next build needs to know of each check that let the table through."""

    def rows(entry: TableEntry) -> int:
        staged = reader.versions.get(names.key(entry.name))
        return costs.rows_in(staged.scan.files) if staged and staged.scan else entry.row_count or 0

    found = {}
    for each in evaluations:
        is_through = each.outcome in (Outcome.PASSED, Outcome.WARNED)
        if (
            is_through
            and each.failing_rows is not None
            and sum(map(rows, each.reads)) >= costs.MANY_ROWS
        ):
            with suppress(*_NO_ANSWER):
                basis = inputs_of(reader, each.check).basis(each.check.fingerprint)
                found[each.check.name] = replace(basis, rows=each.failing_rows)
    return found


def inputs_of(reader: Reader, check: Check) -> Inputs:
    if check.anomaly or check.on_failure is OnFailure.QUARANTINE:
        raise Rebuild("it judges each build as a whole")
    inputs = Inputs(reader, Text(check.query, check.path))
    if inputs.has_policies:
        raise Rebuild("it runs under a row filter or mask")
    return inputs


def keyed_steps(root: Relation) -> list[Keyed]:
    """A check stores nothing, so these are computed again where a change touches them."""
    steps = [step for step in root.walk() if isinstance(step, Keyed)]
    if not all(step.key for step in steps):
        raise Rebuild("it has an aggregate with no GROUP BY")
    return steps


def _count(inputs: Inputs, session: Session, check: Check, before: Basis) -> int:
    if not (changes := inputs.changes_since(before, inputs.basis(check.fingerprint))):
        return before.rows
    costs.require_few_files(changes.values(), inputs.rows)
    sides = inputs.sides(before, changes)
    session.use(inputs.reach)
    planner = inputs.planner(session)
    root = planner.plan(inputs.text)
    is_exact = all(step.is_repeatable for step in keyed_steps(root))
    with Scratch(session) as scratch:
        delta = Flow(scratch, sides, planner.mentions).delta(root)
        added = int(session.value(f"SELECT count(*) FROM ({delta.plus})")) if delta.plus else 0
        if not (added or before.rows):
            return 0
        if not is_exact:
            raise Rebuild("another run may give its old rows otherwise")
        removed = int(session.value(f"SELECT count(*) FROM ({delta.minus})")) if delta.minus else 0
    return before.rows + added - removed
