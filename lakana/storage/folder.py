"""A folder as a store. Creating a file that must not exist is a hard link of a synced file."""

import errno
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

from lakana import clock
from lakana.errors import LakanaError, Unavailable, ValidationError
from lakana.storage import reserve
from lakana.storage.store import DiskFull, Listed, Missing, Refused

_FULL = (errno.ENOSPC, errno.EDQUOT)


class FolderStore:
    def get(self, location: str) -> bytes | None:
        with explained(location), suppress(FileNotFoundError), open(location, "rb") as file:
            return file.read()
        return None

    def create(self, location: str, data: bytes) -> bool:
        is_linked = False
        try:
            with explained(location), _draft(location, data) as draft, suppress(FileExistsError):
                os.link(draft, location)
                is_linked = True
                sync(os.path.dirname(location))
        except LakanaError as error:
            if is_linked:
                raise Unavailable(str(error)) from error
            raise
        return is_linked

    def replace(self, location: str, data: bytes) -> None:
        with explained(location), _draft(location, data) as draft:
            os.replace(draft, location)
            sync(os.path.dirname(location))

    def put(self, files: Mapping[str, bytes | Path]) -> None:
        for location, content in files.items():
            with explained(location):
                if isinstance(content, bytes):
                    _write(location, content)
                    continue
                if str(content) != location:
                    make_folder(os.path.dirname(location))
                    shutil.copyfile(content, location)
                sync(location)
        for folder in {os.path.dirname(location) for location in files}:
            with explained(folder):
                sync(folder)

    def download(self, location: str, target: Path) -> None:
        if not os.path.isfile(location):
            raise Missing(location)
        with explained(location):
            shutil.copyfile(location, target)

    def list(self, folder: str, after: str = "") -> Iterator[Listed]:
        with explained(folder), suppress(FileNotFoundError), os.scandir(folder) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    yield from self.list(entry.path, after)
                    continue
                if entry.path <= after:
                    continue
                with suppress(FileNotFoundError):
                    found = entry.stat(follow_symlinks=False)
                    modified_at = datetime.fromtimestamp(found.st_mtime, UTC)
                    yield Listed(entry.path, found.st_size, modified_at)

    def modified_at(self, location: str) -> datetime:
        with explained(location), suppress(FileNotFoundError):
            return datetime.fromtimestamp(os.lstat(location).st_mtime, UTC)
        raise Missing(location)

    def prune(self, folder: str) -> None:
        for each, _, _ in os.walk(folder, topdown=False):
            with suppress(OSError):
                os.rmdir(each)

    def delete(self, locations: Iterable[str]) -> None:
        for location in locations:
            with explained(location), suppress(FileNotFoundError):
                os.unlink(location)


def make_folder(folder: str) -> None:
    """Make the folder and its parents, so that they are still there after a power cut."""
    if not os.path.isdir(folder):
        parent = os.path.dirname(folder)
        make_folder(parent)
        with suppress(FileExistsError):
            os.mkdir(folder)
        sync(parent)


@contextmanager
def explained(location: str) -> Iterator[None]:
    """Turn the operating system's errors about the location into Lakana's."""
    try:
        yield
    except OSError as error:
        cause = f"Cannot use {location}: {error.strerror or error}."
        if error.errno in _FULL:
            raise DiskFull(f"{cause} Free some space, then try again.") from error
        if error.errno in (errno.EACCES, errno.EPERM, errno.EROFS):
            raise Refused(f"{cause} Check the folder's permissions.") from error
        if error.errno in (errno.ENOTDIR, errno.EISDIR, errno.ENAMETOOLONG, errno.ENOENT):
            raise ValidationError(f"{cause} Check the path.") from error
        raise Unavailable(f"{cause} Check the disk, then try again.") from error


@contextmanager
def _draft(location: str, data: bytes) -> Iterator[str]:
    draft = f"{location}.{clock.new_id()}.tmp"
    try:
        _write(draft, data)
        yield draft
    finally:
        with suppress(FileNotFoundError):
            os.unlink(draft)


def _write(location: str, data: bytes) -> None:
    while True:
        try:
            make_folder(os.path.dirname(location))
            with _opened(location, os.O_WRONLY | os.O_CREAT | os.O_TRUNC) as descriptor:
                left = memoryview(data)
                while left:
                    left = left[os.write(descriptor, left) :]
                os.fsync(descriptor)
            return
        except OSError as error:
            with suppress(OSError):
                os.unlink(location)
            if error.errno not in _FULL or not reserve.spend(location, len(data)):
                raise


def sync(path: str | Path) -> None:
    with _opened(path, os.O_RDONLY) as descriptor:
        os.fsync(descriptor)


@contextmanager
def _opened(path: str | Path, flags: int) -> Iterator[int]:
    """`open` makes three more system calls, and at each a task's thread may lose its turn."""
    descriptor = os.open(path, flags, 0o666)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
