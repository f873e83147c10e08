"""Tables as CSV files: staged in one folder, published to another."""

import hashlib
import os
import shutil
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any

from lakana.storage.folder import sync
from lakana.tollkeeper.backends.base import Backend
from lakana.tollkeeper.errors import BadArgument, NothingStaged, OutOfOrder

_MAX_NAME_BYTES = 200
_Stamp = tuple[int, int, int]


class CsvBackend(Backend):
    """Publishes `<prod>/<table>.csv`. Each version is a file of its own in `staging`."""

    def __init__(self, staging: str | os.PathLike[str], prod: str | os.PathLike[str]) -> None:
        self._staging = Path(staging).absolute()
        self._prod = Path(prod).absolute()
        self._digests: dict[str, bytes] = {}
        self._adopted: dict[str, _Stamp] = {}
        self._staging.mkdir(parents=True, exist_ok=True)
        self._prod.mkdir(parents=True, exist_ok=True)

    def create_version(self, table: str) -> str:
        return str(_unique_beside(self._staging / _file_name(table)).with_suffix(".csv"))

    def write_version(self, table: str, version_ref: str, data: Any) -> None:
        self._adopted.pop(version_ref, None)
        super().write_version(table, version_ref, data)
        if not os.path.exists(version_ref):
            raise NothingStaged(
                f"The function given to .write() left no file at {version_ref}. "
                "Write to the path that it is called with."
            )

    def seal_version(self, table: str, version_ref: str) -> None:
        if not os.path.exists(version_ref):
            # A copy, so that its owner may rewrite it meanwhile and a rollback cannot lose it.
            left = self._staging / _file_name(table)
            if not left.is_file():
                raise NothingStaged(
                    f"There is no file to audit at {left}. Put one there, or call .write() first."
                )
            self._adopted[version_ref] = _stamp(left)
            shutil.copyfile(left, version_ref)
        self._digests[version_ref] = _digest(version_ref)

    def publish_version(self, table: str, version_ref: str) -> None:
        target = self._prod / _file_name(table)
        # A copy crosses file systems, and is out of reach of whoever holds the staged file open.
        incoming = _unique_beside(target)
        try:
            shutil.copyfile(version_ref, incoming)
            if (audited := self._digests.get(version_ref)) and audited != _digest(incoming):
                raise OutOfOrder(
                    f"{version_ref} changed after its audit began, so nothing was published. "
                    "Finish writing before .audit()."
                )
            sync(incoming)
            with suppress(FileNotFoundError):
                shutil.copymode(target, incoming)
            incoming.replace(target)
        finally:
            incoming.unlink(missing_ok=True)
        sync(self._prod)
        if stamp := self._adopted.get(version_ref):
            _consume(self._staging / target.name, stamp)
        self._clear_version(version_ref)

    def rollback_version(self, table: str, version_ref: str) -> None:
        self._clear_version(version_ref)

    def _clear_version(self, version_ref: str) -> None:
        self._digests.pop(version_ref, None)
        self._adopted.pop(version_ref, None)
        Path(version_ref).unlink(missing_ok=True)


def _file_name(table: str) -> str:
    fits = table.isprintable() and len(table.encode()) <= _MAX_NAME_BYTES
    if not fits or not table.strip(". ") or "/" in table or "\\" in table:
        raise BadArgument(
            f"{table!r} cannot be a table's name. Use a file name of up to {_MAX_NAME_BYTES} "
            "bytes, with no folder in it."
        )
    return f"{table}.csv"


def _unique_beside(path: Path) -> Path:
    return path.with_name(f"{path.stem}.{uuid.uuid4().hex}.tmp")


def _digest(path: str | Path) -> bytes:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def _stamp(path: Path) -> _Stamp:
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns


def _consume(delivered: Path, stamp: _Stamp) -> None:
    """Remove a delivery that is now published, but not a newer one that took its place."""
    with suppress(FileNotFoundError, PermissionError):
        if _stamp(delivered) == stamp:
            delivered.unlink()
