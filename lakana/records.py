"""The base of every record: immutable, and read from JSON with its types."""

from typing import TypeVar

import msgspec

from lakana.errors import Conflict, LakanaError

T = TypeVar("T")


class Record(msgspec.Struct, frozen=True):
    """A result or a value in memory. Its JSON has every field."""


class Stored(msgspec.Struct, frozen=True, omit_defaults=True):
    """A record kept in the lake. Add fields with defaults; never rename one or change a default."""


def decode(
    data: bytes | msgspec.Raw, kind: type[T], what: str, remedy: str = "Restore it from a backup."
) -> T:
    """A stored record. One with a key or a word of a later release is refused as that."""
    try:
        return msgspec.json.decode(data, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        if not str(error).startswith(("Object contains unknown field", "Invalid enum value")):
            raise LakanaError(f"{what} is damaged ({error}). {remedy}") from error
        raise Conflict(
            f"{what} was written by a later release ({error}). Upgrade Lakana."
        ) from None
