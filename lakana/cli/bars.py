"""Progress on a terminal: a bar for the whole, and a line for each part that is under way."""

import sys

from rich import progress
from rich.console import Console
from rich.table import Column

from lakana.cli import terminal


class Bars(progress.Progress):
    def __init__(self, width: int) -> None:
        name = Column(no_wrap=True, width=width)
        super().__init__(
            progress.TextColumn("{task.description}", markup=False, table_column=name),
            progress.BarColumn(bar_width=20, complete_style="green", pulse_style="cyan"),
            progress.TimeElapsedColumn(),
            progress.TextColumn("{task.fields[count]}", markup=False),
            console=Console(file=sys.stderr, soft_wrap=True),
            transient=True,
            redirect_stdout=False,
        )
        self._width = width
        self._whole = self.add_task("starting", total=None, count="")
        self._parts: dict[str, progress.TaskID] = {}

    def refresh(self) -> None:
        """Leave drawing to the timer. Rich draws for each new line, which slows a large run."""

    def whole(self, title: str, done: int, total: int) -> None:
        title, count = terminal.shorten(title, self._width), f"{done:,}/{total:,}"
        self.update(self._whole, description=title, completed=done, total=total, count=count)

    def part(self, name: str, remark: str | None) -> None:
        """Give it a new line, or with no remark take its line away."""
        if name in self._parts:
            self.remove_task(self._parts.pop(name))
        if remark is not None:
            title = "  " + terminal.shorten(name, self._width - 2)
            self._parts[name] = self.add_task(title, total=None, count=remark)
