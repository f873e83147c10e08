"""Names of tables and other things: what is allowed, when two are the same, and near misses.

A table's name is its namespaces and its own name, joined by dots. No part holds a dot.
"""

import difflib
import re
import shlex
import unicodedata
from collections.abc import Iterable

from lakana.errors import NotFound, ValidationError

SYSTEM = "system"
QUARANTINE_SUFFIX = "__quarantine"
MAX_LENGTH = 255
_LABEL = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_-]{0,63}")


def key(name: str) -> str:
    """Two names mean the same thing when their keys are equal."""
    return unicodedata.normalize("NFC", name.casefold())


def is_system(name: str) -> bool:
    return key(name).startswith(SYSTEM + ".")


def namespace(name: str) -> str:
    return name.rpartition(".")[0]


def is_under(name: str, parent: str) -> bool:
    return key(name).startswith(key(parent) + ".")


def part_fault(part: str) -> str | None:
    """Why `part` cannot be a new namespace's or table's own name, if it cannot."""
    if not part.strip():
        return "is empty"
    if len(part) > MAX_LENGTH:
        return f"is over {MAX_LENGTH} characters long"
    for character in part:
        if character in "./%\\" or unicodedata.category(character) in ("Cc", "Cs"):
            return f"has {character!r} in it"
    return None


def check_new_table(name: str) -> None:
    if "." not in name:
        raise ValidationError(f"{name!r} has no namespace. Name the table like raw.orders.")
    if is_system(name):
        raise ValidationError(f"Only Lakana writes system.*. Give {name!r} another namespace.")
    for part in name.split("."):
        if fault := part_fault(part):
            raise ValidationError(f"A part of the table name {name!r} {fault}. Change the name.")


def check_label(what: str, name: str) -> None:
    """For environments and projects, whose names go into commands and addresses unquoted."""
    if not _LABEL.fullmatch(name):
        raise ValidationError(
            f"{name!r} cannot be the name of {what}. Use up to 64 letters, digits, '_' and '-'."
        )


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence, with a space before it, that names the nearest known name, or nothing."""
    by_key = {key(candidate): candidate for candidate in known}
    wanted = key(name[:MAX_LENGTH])
    near = [candidate for candidate in by_key if candidate.endswith("." + wanted)]
    near = near or difflib.get_close_matches(wanted, by_key, n=1)
    return f" Did you mean {by_key[near[0]]}?" if near else ""


def unknown(what: str, name: str, known: Iterable[str], next_step: str) -> NotFound:
    return NotFound(f"There is no {what} {name!r}.{suggestion(name, known)} {next_step}")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def for_shell(word: str) -> str:
    """The word as it must be typed in a command that a message quotes."""
    return word if re.fullmatch(r"[\w./:=@+-]+", word) else shlex.quote(word)
