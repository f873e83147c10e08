"""Why a check or a build failed, in words that quote no row."""

import builtins
import re

from lakana import names

_OF_DUCKDB = ("Conversion", "Invalid Input", "Out of Range", "Constraint", "Not implemented")
_OF_PYTHON = (name for name in vars(builtins) if name.endswith("Error"))
# Only these words are ever taken from a message, so nothing of the data can come along.
_KIND = re.compile(rf"\b(?:(?:{'|'.join(_OF_DUCKDB)}) Error|{'|'.join(_OF_PYTHON)})\b")


def of_build(message: str | None, quotes_data: bool, path: str | None) -> str:
    if message and not quotes_data:
        return message
    kind = _KIND.search(message or "")
    what = kind[0] if kind else "An error while it worked on the rows"
    where = f"{path}: " if path else ""
    return f"{where}{what}. Its text may quote data, so it is left out of this page."


def of_check(
    *, rows: int | None, value: str | None, expected: str | None, note: str | None
) -> str | None:
    """`rows` is None for a check of one figure, whose count of 1 is no row of the table."""
    if rows is not None:
        return f"found {names.counted(rows, 'row')}" + (f" ({note})" if note else "")
    figures = value and expected and f"{value}, expected {expected}"
    return ": ".join(filter(None, [note, figures])) or None
