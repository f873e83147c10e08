"""Text for people. All of it passes here, where it is made harmless and fitted to the screen."""

import contextlib
import io
import os
import re
import sys
from collections.abc import Iterator
from typing import TextIO

import typer

DEFAULT_WIDTH = 80
_WIDEST_PROSE = 100
# Control characters, and those that reorder or end a line.
_UNSAFE = "[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]"
# A command counts as one word, so that no line break falls inside it.
_WORD = r" *(?:[^ `]*`[^`]*`[^ ]*|lakana [a-z-].*?(?:\.(?= [A-Z])|$)|[^ ]+)"


@contextlib.contextmanager
def streams() -> Iterator[None]:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        yield
    finally:
        flush()


def discard(stream: TextIO) -> None:
    """Send the rest of a stream, whose reader has gone, to nowhere."""
    with open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), stream.fileno())


@contextlib.contextmanager
def _outliving_the_reader(stream: TextIO) -> Iterator[TextIO]:
    # A closed pipe must neither stop a run nor change its exit status.
    try:
        yield stream
    except BrokenPipeError:
        discard(stream)


def flush() -> None:
    with _outliving_the_reader(sys.stdout) as stream:
        stream.flush()


def write(text: str, *, err: bool = False) -> None:
    """Write text that is already clean."""
    if err:
        flush()
    with _outliving_the_reader(sys.stderr if err else sys.stdout) as stream:
        stream.write(text)
        if err:
            stream.flush()


def write_bytes(data: bytes) -> None:
    with _outliving_the_reader(sys.stdout) as stream:
        stream.buffer.write(data)


def is_terminal(*, err: bool = False) -> bool:
    return (sys.stderr if err else sys.stdout).isatty() and os.environ.get("TERM") != "dumb"


def columns(*, err: bool = False) -> int:
    if not is_terminal(err=err):
        return DEFAULT_WIDTH
    return max(40, typer.get_terminal_size().columns)


def paint(text: str, colour: str | None, *, err: bool = False) -> str:
    """`colour` is a colour's name, `bold` or `dim`."""
    if not colour or not text or os.environ.get("NO_COLOR") or not is_terminal(err=err):
        return text
    if colour in ("bold", "dim"):
        return typer.style(text, bold=colour == "bold" or None, dim=colour == "dim" or None)
    return typer.style(text, fg=colour)


def clean(text: str) -> str:
    """One line, in which characters that a terminal would act on are spelled out."""
    return text if text.isprintable() else re.sub(_UNSAFE, lambda hit: ascii(hit[0])[1:-1], text)


def width(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def shorten(text: str, room: int) -> str:
    """Clean text that fits the room."""
    if width(text := clean(text)) <= room:
        return text
    text = text[: room - 3]
    while width(text) > room - 3:
        text = text[:-1]
    return text + "..."


def lines(text: str) -> list[str]:
    return [clean(line.expandtabs(4)) for line in re.split(r"\r?\n", text)]


def wrap(text: str, room: int) -> list[str]:
    """Clean lines that fit the room, but for a word or a command that is longer than it."""
    wrapped: list[str] = []
    for line in lines(text):
        if width(line) <= room:
            wrapped.append(line)
            continue
        first, *words = re.findall(_WORD, line) or [""]
        margin = " " * min(len(line) - len(line.lstrip(" ")), room // 2)
        wrapped.append(first)
        for word in words:
            if width(wrapped[-1]) + width(word) <= room:
                wrapped[-1] += word
            else:
                wrapped.append(margin + word.lstrip(" "))
    return wrapped


def say(
    text: str = "",
    *,
    label: str = "",
    colour: str | None = None,
    indent: int = 0,
    err: bool = False,
    end: str = "\n",
) -> None:
    """Print a paragraph. The colour is the label's if there is one, else the whole text's."""
    room = min(columns(err=err), _WIDEST_PROSE) - indent
    lines = wrap(f"{label} {text}" if label else text, room)
    if label:
        lines[0] = lines[0].replace(label, paint(label, colour, err=err), 1)
    else:
        lines = [paint(line, colour, err=err) for line in lines]
    write("\n".join(line and " " * indent + line for line in lines) + end, err=err)


def warn(text: str) -> None:
    say(text, label="Warning:", colour="yellow", err=True)


def verbatim(text: str, *, indent: int = 0, err: bool = False) -> None:
    """Print code or a log, whose lines must stay as they are."""
    shown = lines(text.removesuffix("\n"))
    write("".join(f"{line and ' ' * indent + line}\n" for line in shown), err=err)
