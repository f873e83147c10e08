"""Shows a run's tasks on standard error as they change, and then the run."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from typing import Any

import typer

from lakana import names
from lakana.cli import layout, summary, terminal
from lakana.cli.invocation import FAILED, INTERRUPTED, Invocation
from lakana.results.runs import Run, RunStatus, Task, TaskStatus, WaitingFor

Progress = Callable[[Task], None]
_STATUS_WIDTH = max(len(status) for status in TaskStatus)


def follow(call: Invocation, start: Callable[..., Run], *args: Any, **request: Any) -> None:
    """Call a client's method in the environment, show the run that it gives, and exit by it."""
    from lakana.client import Interrupted

    try:
        with _display() as progress:
            run = start(call.environment, *args, progress=progress, **request)
    except Interrupted as interrupted:
        call.show(interrupted.run, lambda run: summary.show(call, run))
        raise typer.Exit(INTERRUPTED) from None
    call.show(run, lambda run: summary.show(call, run))
    if run.status in (RunStatus.FAILED, RunStatus.CANCELLED):
        raise typer.Exit(FAILED)


@contextlib.contextmanager
def _display() -> Iterator[Progress]:
    if terminal.is_terminal(err=True):
        from lakana.cli import bars

        with bars.live(sys.stderr) as progress:
            yield progress
    else:
        yield _Lines()


class _Lines:
    def __init__(self) -> None:
        self.seen: set[str] = set()
        self.finished: set[str] = set()

    def __call__(self, task: Task) -> None:
        is_new = task.asset not in self.seen
        self.seen.add(task.asset)
        if task.status.is_final:
            self.finished.add(task.asset)
        if is_new and task.status is TaskStatus.PENDING:
            return
        total = len(self.seen)
        count = f"[{len(self.finished):>{len(str(total))}}/{total}]"
        line = f"{count} {task.status:<{_STATUS_WIDTH}} {terminal.clean(task.asset)}"
        if (detail := _detail(task)) and terminal.width(
            line + detail
        ) + 3 <= terminal.DEFAULT_WIDTH:
            line += f" ({detail})"
        terminal.write(line + "\n", err=True)


def _detail(task: Task) -> str:
    if task.waiting_for is WaitingFor.RETRY:
        return f"attempt {task.attempt}/{task.max_attempts} failed; will retry"
    if task.status is TaskStatus.RUNNING and task.attempt > 1:
        return f"attempt {task.attempt}/{task.max_attempts}"
    rows = None if task.rows_written is None else names.counted(task.rows_written, "row")
    return ", ".join(filter(None, [rows, layout.elapsed(task.started_at, task.finished_at)]))
