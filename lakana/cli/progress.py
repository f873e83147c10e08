"""Shows work on standard error as it goes on: with bars on a terminal, and otherwise in lines."""

import contextlib
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import typer

from lakana import names
from lakana.cli import layout, summary, terminal
from lakana.cli.invocation import FAILED, INTERRUPTED, Invocation
from lakana.results.runs import Run, RunStatus, Task, TaskStatus, WaitingFor

if TYPE_CHECKING:
    from lakana.cli.bars import Bars

_STATUS_WIDTH = max(len(status) for status in TaskStatus)


def follow(call: Invocation, start: Callable[..., Run], /, *args: Any, **request: Any) -> None:
    """Call a client's method in the environment, show the run that it gives, and exit by it."""
    from lakana.client import Interrupted

    try:
        with display(36) as bars:
            run = start(call.environment, *args, progress=Tasks(bars), **request)
    except Interrupted as interrupted:
        call.show(interrupted.run, lambda run: summary.show(call, run))
        raise typer.Exit(INTERRUPTED) from None
    call.show(run, lambda run: summary.show(call, run))
    if run.status in (RunStatus.FAILED, RunStatus.CANCELLED):
        raise typer.Exit(FAILED)


def display(width: int) -> "contextlib.AbstractContextManager[Bars | None]":
    """Bars with titles of that width, if standard error is a terminal."""
    if not terminal.is_terminal(err=True):
        return contextlib.nullcontext()
    from lakana.cli.bars import Bars

    return Bars(width)


class Tasks:
    def __init__(self, bars: "Bars | None") -> None:
        self.bars, self.failed = bars, 0
        self.seen: set[str] = set()
        self.finished: set[str] = set()

    def __call__(self, task: Task) -> None:
        is_new = task.asset not in self.seen
        self.seen.add(task.asset)
        if task.status.is_final:
            self.finished.add(task.asset)
        self.failed += task.status is TaskStatus.FAILED
        done, total, detail = len(self.finished), len(self.seen), _detail(task)
        if self.bars:
            self.bars.whole(
                f"tasks, {self.failed:,} failed" if self.failed else "tasks", done, total
            )
            running = detail if task.status is TaskStatus.RUNNING else None
            will_retry = task.waiting_for is WaitingFor.RETRY
            self.bars.part(task.asset, "will retry" if will_retry else running)
        elif not (is_new and task.status is TaskStatus.PENDING):
            count = f"[{done:>{len(str(total))}}/{total}]"
            line = f"{count} {task.status:<{_STATUS_WIDTH}} {terminal.clean(task.asset)}"
            fits = terminal.width(f"{line} ({detail})") <= terminal.DEFAULT_WIDTH
            terminal.write(f"{line} ({detail})\n" if detail and fits else f"{line}\n", err=True)


def _detail(task: Task) -> str:
    if task.waiting_for is WaitingFor.RETRY:
        return f"attempt {task.attempt}/{task.max_attempts} failed; will retry"
    if task.status is TaskStatus.RUNNING and task.note:
        return terminal.clean(task.note)
    if task.status is TaskStatus.RUNNING and task.attempt > 1:
        return f"attempt {task.attempt}/{task.max_attempts}"
    rows = None if task.rows_written is None else names.counted(task.rows_written, "row")
    rows = "reused" if task.reused_from else rows
    return ", ".join(filter(None, [rows, layout.elapsed(task.started_at, task.finished_at)]))
