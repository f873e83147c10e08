"""Running the queries of the windows that one commit publishes."""

import os
import time
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import ExitStack
from functools import cached_property, partial
from itertools import cycle

from msgspec import Struct, field
from msgspec.structs import replace

from lakana import clock
from lakana.builders.builder import RowRequest, UnknownColumns
from lakana.engines.plan import Plan
from lakana.errors import LakanaError
from lakana.materializations.materialization import Build
from lakana.materializations.windows import rows, slices, zones
from lakana.materializations.windows.settings import WindowSettings
from lakana.records import Record
from lakana.sql import quoting

_QUICK_SECONDS = 0.5
"""A query that takes longer keeps the cores busy by itself, and may need all the memory."""
_MOST_AT_ONCE = 8


class _Saved(Record, frozen=True):
    numbers: range
    path: str
    is_quick: bool


class Group(Struct, dict=True):
    """The windows of one commit, as their queries run. Their rows last until `stack` closes."""

    build: Build
    request: RowRequest
    settings: WindowSettings
    stack: ExitStack
    in_parts: bool
    """Whether it may end early, and leave the other windows to a later commit."""
    done: list[int] = []
    state: dict[str, str | None] = {}
    failure: tuple[str, LakanaError] | None = None
    _paths: list[str] = []
    _began: float = field(default_factory=time.monotonic)

    def of_one(self, numbers: range) -> Plan:
        plan = self._queried(self.build, numbers, self.stack)
        self.done += numbers
        return plan

    def of_many(self, queries: Sequence[range]) -> Plan:
        """The rows of queries until it is time to publish, so that they can share data files."""
        waiting, is_quick = deque(queries), False
        while waiting and not self.failure and not self._is_due():
            if is_quick and self.build.builder.runs_side_by_side:
                for saved in self._side_by_side(tuple(waiting)):
                    self._keep(saved)
                    waiting.popleft()
                is_quick = False  # so one that failed beside others is tried alone
            else:
                is_quick = self._alone(waiting.popleft(), is_last=not waiting)
        options = "union_by_name = true, hive_partitioning = false"
        return Plan(f"FROM read_parquet({quoting.files(self._paths)}, {options})")

    def _is_due(self) -> bool:
        is_late = time.monotonic() - self._began > self.build.attempt.pace.seconds
        return self.in_parts and bool(self._paths) and is_late

    def _keep(self, saved: _Saved) -> None:
        self._paths.append(saved.path)
        self.done += saved.numbers

    def _alone(self, numbers: range, *, is_last: bool) -> bool:
        """Run one query, and say whether it was quick."""
        attempt, state = self.build.attempt, dict(self.state)
        try:
            saved = self._saved(self.build, numbers)
        except LakanaError as error:
            if isinstance(error, UnknownColumns) and (self._paths or not is_last):
                self.state |= error.state
                self.done += numbers
            elif self.in_parts and self._paths and not attempt.watchdog.reason():
                self.state, self.failure = state, (attempt.subject or "", error)
            else:
                raise
            return False
        self._keep(saved)
        return saved.is_quick

    def _side_by_side(self, queries: Sequence[range]) -> Iterator[_Saved]:
        """The first of them, in order, until one fails or is slow, or it is time to publish."""
        watchdog, running = self.build.attempt.watchdog, deque[Future[_Saved]]()
        starts = (
            watchdog.start(partial(self._saved, lane, numbers))
            for numbers, lane in zip(queries, cycle(self._lanes))
        )
        try:
            goes_on = True
            while True:
                while goes_on and len(running) < len(self._lanes) and (one := next(starts, None)):
                    running.append(one)
                if not running or isinstance(running[0].exception(), LakanaError):
                    return
                yield (saved := running.popleft().result())
                goes_on &= saved.is_quick and not self._is_due()
        finally:
            wait(running)

    @cached_property
    def _lanes(self) -> list[Build]:
        """The build, once for each query that may run at a time, with a session of its own."""
        attempt, lanes = self.build.attempt, []
        for _ in range(min((os.cpu_count() or 1) + 1, _MOST_AT_ONCE)):
            session = attempt.session.engine.session(attempt.watchdog)
            self.stack.callback(session.pass_on)
            lanes.append(replace(self.build, attempt=replace(attempt, session=session)))
        return lanes

    def _saved(self, build: Build, numbers: range) -> _Saved:
        session, began = build.attempt.session, time.monotonic()
        path = session.engine.scratch / f"{clock.new_id()}.parquet"
        with ExitStack() as stack:
            session.spool(session.use(self._queried(build, numbers, stack)), path)
        return _Saved(numbers, str(path), time.monotonic() - began < _QUICK_SECONDS)

    def _queried(self, build: Build, numbers: range, stack: ExitStack) -> Plan:
        """The rows of one query, which can be read until the stack closes."""
        own = self.settings
        build.attempt.subject = own.grid.describe(numbers) if numbers else None
        request = replace(
            self.request,
            window=own.grid.window(numbers),
            slices=slices.conditions(build.attempt, own, numbers),
            state=dict(self.state),
        )
        batch = stack.enter_context(build.unsifted_rows(request))
        self.state.update(batch.state)
        column = own.column_in(batch.columns)
        zones.warn_of_spills(build, batch.plan, column, own.grid, numbers)
        return rows.within(batch.plan, column, own.grid, numbers)
