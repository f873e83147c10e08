"""The object stores as a read-only filesystem for DuckDB, in as few requests as can be."""

import glob
import io
import re
import secrets
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

from cachetools import LRUCache, cached
from fsspec import AbstractFileSystem
from fsspec.utils import glob_translate

from lakana import storage
from lakana.errors import LakanaError, NotFound
from lakana.storage import patience
from lakana.storage.store import Missing, ObjectStore, Refused, Version

SMALL_BYTES = 2**20
"""Up to this size, one request for the whole file is quicker than several for its parts."""
_KEPT_BYTES = 32 * 2**20
_LONG_AGO = datetime(2000, 1, 1, tzinfo=UTC)

_faults: LRUCache[str, LakanaError] = LRUCache(1000)
_faults_lock = threading.Lock()


def fault_in(message: str) -> LakanaError | None:
    """The storage's error behind one of DuckDB's. A query cannot make one up with `error()`."""
    match = re.search(r"storage fault ([0-9a-f]{16})", message)
    with _faults_lock:
        return _faults.get(match[1]) if match else None


@contextmanager
def _through_duckdb() -> Iterator[None]:
    # Only an error's text survives the way through DuckDB.
    try:
        yield
    except LakanaError as error:
        ticket = secrets.token_hex(8)
        with _faults_lock:
            _faults[ticket] = error
        raise OSError(f"storage fault {ticket}: {error}") from None


class ObjectFilesystem(AbstractFileSystem):  # type: ignore[misc]
    """One may serve many databases at once. They then share the small files that it has read."""

    cachable = False

    def __init__(self) -> None:
        super().__init__()
        self.protocol = tuple(storage.SCHEMES)
        self._stores: dict[str, ObjectStore] = {}
        self._known: dict[str, Version] = {}
        self._opened: dict[str, Version] = {}
        self._users: list[patience.Urge] = []
        kept: LRUCache[Any, bytes] = LRUCache(_KEPT_BYTES, getsizeof=len)
        self._whole = cached(kept, condition=threading.Condition())(self._range)

    def know(self, sizes: Mapping[str, int]) -> None:
        """Take these files as existing, of these sizes and never changing."""
        self._known.update({path: Version(size, _LONG_AGO) for path, size in sizes.items()})

    @contextmanager
    def used_by(self, urge: patience.Urge) -> Iterator[None]:
        """Around a query. No read says whose it is, so reads hurry once all the queries do."""
        self._users.append(urge)
        try:
            yield
        finally:
            self._users.remove(urge)

    def open(self, path: str, mode: str = "rb", **_: object) -> io.RawIOBase:
        with self._serving():
            if mode != "rb":
                raise Refused(f"A query cannot write to {path}. Make its result a table instead.")
            if (version := self._known.get(path)) is None:
                version = self._opened[path] = self._look_up(path)
        return _File(version.size, lambda start, stop: self._read(path, version, start, stop))

    def size(self, path: str) -> int:
        return self._version(path).size

    def modified(self, path: str) -> datetime:
        return self._version(path).modified_at

    def isfile(self, path: str) -> bool:
        with self._serving():
            try:
                return bool(self._known.get(path) or self._store(path).version(path))
            except Missing:
                return False

    def isdir(self, path: str) -> bool:
        return False

    def glob(self, path: str, **_: object) -> list[str]:
        literal = re.sub(r"\[([*?[])\]", r"\1", path)
        if glob.escape(literal) == path:
            return [literal]
        matches = re.compile(glob_translate(path)).match
        with self._serving():
            listed = self._store(path).starting_with(re.split(r"[*?[]", path)[0])
            return sorted(file.location for file in listed if matches(file.location))

    @contextmanager
    def _serving(self) -> Iterator[None]:
        def all_hurry() -> bool:
            return bool(users := list(self._users)) and all(urge() for urge in users)

        with _through_duckdb(), patience.hurried_by(all_hurry):
            yield

    def _store(self, path: str) -> ObjectStore:
        scheme = path.partition(":")[0]
        return self._stores.get(scheme) or self._stores.setdefault(scheme, storage.remote(path))

    def _range(self, path: str, start: int, stop: int, tag: str | None) -> bytes:
        return self._store(path).get_range(path, start, stop, tag)

    def _version(self, path: str) -> Version:
        with self._serving():
            return self._known.get(path) or self._opened.get(path) or self._look_up(path)

    def _look_up(self, path: str) -> Version:
        try:
            return self._store(path).version(path)
        except Missing:
            raise NotFound(f"There is no file {path}. Check the path.") from None

    def _read(self, path: str, version: Version, start: int, stop: int) -> bytes:
        with self._serving():
            if version.size <= SMALL_BYTES:
                data = self._whole(path, 0, version.size, version.tag)[start:stop]
            else:
                data = self._range(path, start, stop, version.tag)
            if len(data) != stop - start:
                raise LakanaError(f"The file {path} is cut short. Restore it from a backup.")
            return data


class _File(io.RawIOBase):
    """DuckDB's threads share a handle, and read at an offset by a seek and a read, with no lock.

    So a read starts where its own thread has just sought. One with no seek goes on from the last.
    """

    def __init__(self, size: int, fetch: Callable[[int, int], bytes]) -> None:
        self._size, self._fetch, self._position = size, fetch, 0
        self._sought: dict[int, int] = {}

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, self._size)[whence]
        self._position = self._sought[threading.get_ident()] = position
        return position

    def read(self, size: int = -1) -> bytes:
        if (start := self._sought.pop(threading.get_ident(), None)) is None:
            start = self._position
            self._sought.clear()
        stop = self._position = self._size if size < 0 else min(start + size, self._size)
        return self._fetch(start, stop) if start < stop else b""
