"""A task that publishes in several commits: which result is a part of it, and which its end.

Each commit has passed all the checks. Where a part fails one, the task looks for what does pass:
first all that is left, since a check such as freshness needs that, and then ever fewer steps.
"""

from msgspec import Struct
from msgspec.structs import replace

from lakana.attempts import Attempt, Pace
from lakana.results.runs import Outcome
from lakana.runs import task_results
from lakana.runs.task_results import TaskResult
from lakana.tables.entries import Provenance
from lakana.write.updates import Part

_LONGEST_SECONDS = 60


class Parts(Struct):
    attempt: Attempt
    _suspect: int | None = None
    """How many steps the first part that failed had."""
    _widest: TaskResult | None = None
    """The failure of all that was left, until some of it is published after all."""

    def ending(self, result: TaskResult) -> TaskResult | None:
        """The result that ends the task. With None, it is to be built again from where it is."""
        attempt = self.attempt
        part = result.writes[0].update.part if result.writes else None
        if part and result.fails:
            return self._after_failing(result, part)
        if not part or not part.has_more:
            return result
        # With more to build, the table is not yet what its inputs make, so no run may skip it.
        own, *others = result.writes
        own = replace(own, provenance=Provenance(None, None))
        task_results.publish_part(replace(result, writes=(own, *others)), part.progress)
        attempt.steps_published += part.steps
        attempt.session.pass_on()
        if part.failure:
            attempt.subject, error = part.failure
            raise error
        self._widest, seconds = None, min(2 * attempt.pace.seconds, _LONGEST_SECONDS)
        attempt.pace = replace(attempt.pace, seconds=seconds)
        return None

    def _after_failing(self, result: TaskResult, part: Part) -> TaskResult | None:
        attempt, is_first = self.attempt, self._suspect is None
        found = [e.check for e in result.evaluations if e.blocks and e.outcome is Outcome.FAILED]
        is_certain = part.rest_only_adds and any(check.row_test for check in found)
        if part.failure and not is_certain and (is_first or attempt.pace.steps is None):
            attempt.subject, error = part.failure
            raise error
        self._suspect = self._suspect or part.steps
        if is_first and part.has_more and not is_certain:
            attempt.pace = Pace(seconds=float("inf"))
            attempt.log(f"A check fails with {part.subject}. Building all the rest, to check that.")
            return None
        if not part.has_more and not is_certain and attempt.pace.steps is None:
            self._widest = result
        if found and part.steps > 1:
            attempt.pace = Pace(steps=max(min(self._suspect, part.steps // 2), 1))
            attempt.log(f"A check fails with {part.subject}. Building fewer, to find where.")
            return None
        return self._widest if self._widest and not is_certain else result
