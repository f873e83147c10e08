"""Which of a run's tasks may start, given how the others stand. It does no I/O."""

import heapq
from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime

from lakana.history.runs import Step, TaskEntry


class ReadyQueue:
    def __init__(self, steps: Sequence[Step], tasks: Mapping[int, TaskEntry]) -> None:
        self._steps = steps
        self._succeeded = {p: t.status.is_success for p, t in tasks.items() if t.status.is_final}
        self._followers: defaultdict[int, list[int]] = defaultdict(list)
        self._unmet: dict[int, set[int]] = {}
        self._ready: list[tuple[int, int]] = []
        self._delayed: list[tuple[datetime, int]] = []
        # The longest chain starts first, or a run would end with it alone and the threads idle.
        self._rank = [0] * len(steps)
        for step in reversed(steps):
            for position in step.needs:
                self._rank[position] = min(self._rank[position], self._rank[step.position] - 1)
        for step in steps:
            if step.position in self._succeeded:
                continue
            unmet = self._unmet[step.position] = {
                *step.needs,
                *step.follows,
            } - self._succeeded.keys()
            for position in unmet:
                self._followers[position].append(step.position)
            if not unmet:
                self.offer(step, tasks[step.position].not_before)

    @property
    def next_retry(self) -> datetime | None:
        return self._delayed[0][0] if self._delayed else None

    def offer(self, step: Step, not_before: datetime | None = None) -> None:
        if not_before:
            heapq.heappush(self._delayed, (not_before, step.position))
        else:
            heapq.heappush(self._ready, (self._rank[step.position], step.position))

    def next(self, now: datetime) -> Step | None:
        """A task that waits for nothing more. It is offered only once."""
        while self._delayed and self._delayed[0][0] <= now:
            self.offer(self._steps[heapq.heappop(self._delayed)[1]])
        return self._steps[heapq.heappop(self._ready)[1]] if self._ready else None

    def failed_need(self, step: Step) -> Step | None:
        return next((self._steps[p] for p in step.needs if not self._succeeded[p]), None)

    def finish(self, step: Step, *, succeeded: bool) -> None:
        self._succeeded[step.position] = succeeded
        for position in self._followers.pop(step.position, ()):
            self._unmet[position].discard(step.position)
            if not self._unmet[position]:
                self.offer(self._steps[position])
