"""The checks of a table with `refresh: auto`: which need not run in full, and what they leave."""

from collections.abc import Mapping, Sequence

from lakana.attempts import Attempt
from lakana.checks.verdicts import CheckEvaluation
from lakana.errors import QueryFailed
from lakana.project.manifest import Check
from lakana.query.reader import Reader
from lakana.results.runs import RefreshMode
from lakana.tables.entries import Basis
from lakana.write.updates import TableUpdate


def counts(
    attempt: Attempt, reader: Reader, update: TableUpdate, checks: Sequence[Check]
) -> dict[str, int]:
    """By name, the counts that follow from the last build's and from what changed."""
    last = update.target.entry.provenance
    if (
        not (update.refresh and last and last.check_bases)
        or update.refresh.mode is RefreshMode.FULL
    ):
        return {}
    from lakana.refresh import checks as refreshed

    found = refreshed.counts(reader, attempt.session, checks, last.check_bases)
    if found:
        attempt.log(f"Checks that look only at what changed: {', '.join(found)}.")
    return found


def require_same(counted: Mapping[str, int], in_full: Sequence[CheckEvaluation]) -> None:
    """For `--verify-refresh`."""
    for each in in_full:
        count = counted.get(each.check.name)
        if None not in (count, each.failing_rows) and count != each.failing_rows:
            raise QueryFailed(
                f"--verify-refresh found that the check {each.check.full_name} would count "
                f"{count:,} rows, and counts {each.failing_rows:,} in full. Run with "
                "--full-refresh, and report this."
            )


def bases(
    reader: Reader, update: TableUpdate, evaluations: Sequence[CheckEvaluation]
) -> dict[str, Basis]:
    if not (update.refresh and update.refresh.basis and evaluations):
        return {}
    from lakana.refresh import checks as refreshed

    return refreshed.bases(reader, evaluations)
