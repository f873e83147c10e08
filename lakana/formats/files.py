"""A file to load: its text, and refusals that name it as the user does."""

import codecs
import gzip
import io
import os
import zlib
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import BinaryIO, TextIO

from msgspec.structs import replace

from lakana import clock
from lakana.errors import NotFound, ValidationError
from lakana.records import Record
from lakana.sql import quoting
from lakana.storage.folder import explained

BLOCK = 1 << 20
FILE_NUMBER = '"lakana.file"'
_ENCODINGS = {
    "cp1252": "Windows in the West",
    "latin-1": "older Western programs",
    "utf-16": "Excel's Unicode text",
    "utf-16-le": "the same with no byte order mark",
    "utf-8": "most programs",
}


class Load(Record, frozen=True):
    sql: str
    """A SELECT that gives the rows, for as long as the files and the scratch folder are there."""
    hints: tuple[str, ...] = ()
    untyped: tuple[str, ...] = ()
    """The columns that are text only because they have no value."""
    is_guess: bool = False
    """Whether only the first rows were read. The SELECT then fails on a row unlike those."""
    partly_typed: tuple[tuple[str, str], ...] = ()
    """The columns with a nested part that has no value, and their types with that part untyped."""

    @property
    def typeless(self) -> str:
        """The SELECT with what has no value as bare NULLs, which join a column of any type."""
        return self.without_types(self.sql, self.untyped)

    def without_types(self, sql: str, columns: tuple[str, ...] = ()) -> str:
        """A SELECT of these rows, with the empty nested parts and the `columns` untyped."""
        values = dict.fromkeys(columns, "NULL")
        values |= {n: f"CAST({quoting.identifier(n)} AS {kind})" for n, kind in self.partly_typed}
        nulls = ", ".join(f"{value} AS {quoting.identifier(n)}" for n, value in values.items())
        return f"SELECT * REPLACE ({nulls}) FROM ({sql})" if nulls else sql


class File(Record, frozen=True):
    path: str
    label: str
    number: int | None = None
    """If it has one, its rows carry it in the column `FILE_NUMBER`."""
    encoding: str = "utf-8"
    """That in which the user's own file was read."""

    def refusal(self, reason: str, line: int | None = None) -> ValidationError:
        return ValidationError(f"{self.label}{f':{line}' if line else ''}: {reason}")

    @contextmanager
    def opened(self) -> Iterator[BinaryIO]:
        try:
            with open(self.path, "rb") as stream:
                yield stream
        except FileNotFoundError:
            raise NotFound(f"{self.label}: there is no such file.") from None
        except (OSError, EOFError, zlib.error) as error:
            reason = getattr(error, "strerror", None) or error
            raise self.refusal(f"cannot read the file: {reason}.") from None

    @contextmanager
    def text(self, encoding: str = "utf-8-sig") -> Iterator[TextIO]:
        """The file's text, with its line ends as they are, since a quoted value may hold one."""
        with self.opened() as stream, io.TextIOWrapper(stream, encoding, newline="") as text:
            try:
                yield text
            except UnicodeError as error:
                ahead = len(getattr(error, "object", "")) - getattr(error, "start", 0)
                raise self.not_encoded(self.line_at(stream.tell() - ahead)) from None

    def line_at(self, offset: int) -> int:
        with self.opened() as stream:
            blocks = (stream.read(min(left, BLOCK)) for left in range(offset, 0, -BLOCK))
            return 1 + sum(block.count(b"\n") for block in blocks)

    def tail(self) -> bytes:
        with self.opened() as stream:
            stream.seek(max(0, stream.seek(0, os.SEEK_END) - 4096))
            return stream.read()

    def not_encoded(self, line: int) -> ValidationError:
        tried = codecs.lookup(self.encoding).name
        others = (
            f"{n} for {use}" for n, use in _ENCODINGS.items() if codecs.lookup(n).name != tried
        )
        return self.refusal(
            f"the file is not {self.encoding} text. Name its encoding with --encoding, "
            f"such as {', '.join(others)}.",
            line,
        )

    def rewritten(self, scratch: Path, blocks: Iterable[bytes]) -> "File":
        """Each block is written while the next is made."""
        copy = scratch / clock.new_id()

        def append(block: bytes) -> None:
            # A full disk is not the file's fault, for which a load would skip it.
            with explained(str(scratch)), copy.open("ab") as stream:
                stream.write(block)

        with ThreadPoolExecutor(1) as writer:
            last = writer.submit(append, b"")
            for block in blocks:
                last.result()
                last = writer.submit(append, block)
            last.result()
        return replace(self, path=str(copy))

    def unpacked(self, scratch: Path) -> "File":
        """DuckDB would unpack gzip too, but only Python checks that it was not cut short."""
        with self.opened() as stream:
            if os.pread(stream.fileno(), 2, 0) != b"\x1f\x8b":
                return self
            return self.rewritten(scratch, iter(partial(gzip.open(stream).read, BLOCK), b""))

    def as_utf8(self, scratch: Path, encoding: str) -> "File":
        file = replace(self, encoding=encoding)
        with file.text(encoding) as stream:
            return file.rewritten(scratch, iter(lambda: stream.read(BLOCK).encode(), b""))


def arguments(files: Iterable[File]) -> str:
    """For DuckDB's text readers, which would otherwise take meaning from the paths."""
    paths = quoting.files(file.path for file in files)
    return f"{paths}, compression = 'uncompressed', hive_partitioning = false"
