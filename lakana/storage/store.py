"""What Lakana needs of a place that keeps files.

A location is an absolute path or a `scheme://bucket/key` address. Every method raises Lakana's
own errors: `Unavailable` for a fault that may pass, `Refused` where the credentials do not allow
it, and `Missing` where a file must exist and does not.
"""

from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from pathlib import Path
from typing import Protocol

from lakana.errors import AuthenticationError, LakanaError, Unavailable
from lakana.records import Record


class Missing(LakanaError):
    def __init__(self, location: str) -> None:
        super().__init__(f"The file {location} is missing. Restore it from a backup.")


class Refused(AuthenticationError):
    """The storage does not let these credentials do that."""


class DiskFull(Unavailable):
    """There was no room, so the file was not written."""


class Listed(Record, frozen=True):
    location: str
    size: int
    modified_at: datetime
    tag: str | None = None
    """It differs for other bytes, where the store has such a thing."""


class Version(Record, frozen=True):
    size: int
    modified_at: datetime
    tag: str | None = None


class Store(Protocol):
    def get(self, location: str) -> bytes | None:
        """The whole file, or None if there is none."""

    def create(self, location: str, data: bytes) -> bool:
        """Write the file, whole and durably, unless it exists.

        Neither False nor `Unavailable` proves that this write did not land: read it to know.
        `DiskFull` and any other error do.
        """

    def replace(self, location: str, data: bytes) -> None:
        """Write the file whether or not it exists. A reader sees the old or the new, whole."""

    def put(self, files: Mapping[str, bytes | Path]) -> None:
        """Make new files durable, from bytes or from local files, before anything points to them.

        A local file that already lies at its location is only synced.
        """

    def download(self, location: str, target: Path) -> None: ...

    def list(self, folder: str, after: str = "") -> Iterator[Listed]:
        """Every file under the folder, at any depth, whose location sorts behind `after`.

        They come as a stream, in no stated order but that a folder's files come together.
        """

    def modified_at(self, location: str) -> datetime:
        """The file's time, as a listing gives it. On S3 that is in whole seconds."""

    def prune(self, folder: str) -> None:
        """Remove the empty folders under the folder, and then the folder if it is empty."""

    def delete(self, locations: Iterable[str]) -> None:
        """Delete in batches, as the locations come. One that is already gone is no error."""


class ObjectStore(Store, Protocol):
    """A store that DuckDB and pyiceberg cannot open as they do a folder."""

    def version(self, location: str) -> Version: ...

    def get_range(self, location: str, start: int, stop: int, tag: str | None = None) -> bytes:
        """Those bytes of the file. With a `tag`, only if the file is still that version."""

    def starting_with(self, prefix: str) -> Iterator[Listed]: ...

    def iceberg_properties(self) -> dict[str, str]:
        """What pyiceberg's FileIO needs to reach the store, with the credentials of this moment."""
