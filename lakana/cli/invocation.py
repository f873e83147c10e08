"""What a command is given: the shared options, the client, and the ways to answer and to ask."""

import os
import platform
import re
import shlex
import sys
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar

import typer

from lakana.cli import terminal
from lakana.errors import Conflict, Unavailable

if TYPE_CHECKING:
    from lakana.client import Client

FAILED, WRONG_USAGE, INTERRUPTED = 1, 2, 130
WINDOWS = "Lakana needs Linux or macOS for this. On Windows, install it under WSL."
_Result = TypeVar("_Result")
# JSON lets these through unescaped, and a terminal would obey them.
_HIGH_CONTROLS = "[\x7f-\x9f]"
_SERVED_COMMAND = "`lakana (?!init|serve|worker)[^`]*(?=`)"


class Shared:
    """The options that every level takes, and what else outlasts a level."""

    lake: str | None = None
    url: str | None = None
    environment: str | None = None
    output = "text"
    verbose = False
    answered = False
    """Whether standard output has its one JSON document."""
    is_the_process = False
    """Or else a program called `main`, and goes on afterwards."""


class Invocation(typer.Context):
    @property
    def shared(self) -> Shared:
        return self.ensure_object(Shared)

    @property
    def wants_json(self) -> bool:
        return self.shared.output == "json"

    @property
    def environment(self) -> str | None:
        """None unless --env is on the command line. The client then takes its default."""
        return self.shared.environment

    @property
    def environment_name(self) -> str:
        return self.environment or os.environ.get("LAKANA_ENV") or "dev"

    @property
    def is_served(self) -> bool:
        """Whether another process has the lake: a server, or the worker of this task."""
        given = self.shared.url or (os.environ.get("LAKANA_URL") and not self.shared.lake)
        return bool(given or os.environ.get("LAKANA_TASK"))

    def open_databases(self, count: int) -> None:
        """Have the DuckDB databases that the command will need opened during its imports.

        Not for a calling program: it would crash by setting a variable while one is being opened.
        """
        if self.shared.is_the_process and not self.is_served:
            from lakana.sql import databases

            databases.open_ahead(count)

    @cached_property
    def client(self) -> "Client":
        from lakana.cli import logs
        from lakana.client import Client

        if platform.system() == "Windows" and not self.is_served:
            raise Unavailable(WINDOWS)
        self.with_resource(logs.on_standard_error(verbose=self.shared.verbose))
        return Client(lake=self.shared.lake, url=self.shared.url, environment=self.environment)

    def show(self, result: _Result, for_people: Callable[[_Result], object]) -> None:
        """Answer with `result`: as JSON, or through the function that prints it for people."""
        if self.wants_json:
            import msgspec

            text = msgspec.json.format(msgspec.json.encode(result)).decode()
            text = re.sub(_HIGH_CONTROLS, lambda found: f"\\u{ord(found[0]):04x}", text)
            self.shared.answered = True
            terminal.write_bytes(text.encode() + b"\n")
        else:
            for_people(result)

    def show_list(
        self,
        items: Sequence[_Result],
        header: Sequence[str],
        row: Callable[[_Result], Sequence[object]],
        *,
        empty: str,
        note: bool = False,
    ) -> None:
        """Answer with `items`, which people see as a `layout.table`."""
        from lakana.cli import layout

        self.show(items, lambda _: layout.table(header, map(row, items), empty=empty, note=note))

    def require_one(self, **given: object) -> None:
        """Refuse unless exactly one of these options has a value."""
        if sum(value is not None for value in given.values()) != 1:
            self.fail(f"Give either --{' or --'.join(given)}.")

    def tell(self, result: object, sentence: str) -> None:
        """Answer with `result`, of which people need only a sentence."""
        self.show(result, lambda _: terminal.say(sentence))

    def confirm(self, question: str) -> None:
        """Return only on a yes. A command that has --yes does not call this."""
        terminal.say(f"{question} [y/N]", err=True, end=" ")
        answer = sys.stdin.readline(100) if sys.stdin else ""
        if not (answer and sys.stdin.isatty()):
            terminal.say(err=True)
        if not answer:
            raise Conflict("Nobody answered, so nothing was changed. Add --yes to go ahead.")
        if answer.strip().lower() not in ("y", "yes"):
            raise Conflict("The answer was not yes, so nothing was changed.")

    def quote(self, *words: str) -> str:
        """A command for a message, which reaches the same lake and environment when pasted."""
        given = {"--env": self.environment, "--lake": self.shared.lake}
        options = [word for flag, value in given.items() if value for word in (flag, value)]
        return self.with_url(f"`{shlex.join(['lakana', *words, *options])}`")

    def with_url(self, message: str) -> str:
        """A server does not know by which address it was reached, so its messages lack that."""
        flag = f" --url {shlex.quote(self.shared.url)}" if self.shared.url else ""
        return re.sub(_SERVED_COMMAND, lambda command: command[0] + flag, message)
