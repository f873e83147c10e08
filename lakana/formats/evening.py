"""A copy of a delimited file that DuckDB can follow: blank titles and one kind of line end."""

import codecs
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from msgspec.structs import replace

from lakana.formats.files import BLOCK
from lakana.formats.layout import LONGEST_ROW, OPEN_QUOTE, Layout

_LONE_RETURN = re.compile(rb"\r(?!\n)")
_BLANK = re.compile(rb"\n[ \t]++(?=\n|\Z)")


def evened(layout: Layout, scratch: Path) -> Layout:
    """Quoted values stay as they are, and each line keeps its number."""
    file, quote, pieces = layout.file, layout.quote.encode(), _pieces(layout)
    with file.text("latin-1") as text:
        titles = sum(map(len, islice(text, layout.skip)))
    unclosed = b""

    def even(rows: bytes) -> bytes:
        if b"\r" in rows:
            rows = _LONE_RETURN.sub(b"\n", rows).replace(b"\r", b"")
        return _BLANK.sub(b"\n", b"\n" + rows)[1:] if layout.may_have_blanks else rows

    def blocks(stream: BinaryIO) -> Iterator[bytes]:
        nonlocal unclosed
        stream.seek(titles or 3 * (stream.read(3) == codecs.BOM_UTF8))
        yield b"\n" * layout.skip
        for lines in _whole_lines(stream):
            if len(unclosed) >= LONGEST_ROW:
                return
            block = unclosed + lines
            found = pieces.findall(block) if quote and quote in block else [(block, b"", b"")]
            yield b"".join(even(rows) + quoted for rows, quoted, _ in found)
            unclosed = b"".join(rest for *_, rest in found)

    with file.opened() as stream:
        copy = file.rewritten(scratch, blocks(stream))
    if unclosed:
        raise copy.refusal(OPEN_QUOTE, copy.line_at(Path(copy.path).stat().st_size))
    return replace(layout, file=copy, is_even=True)


def _pieces(layout: Layout) -> re.Pattern[bytes]:
    """Rows up to a quoted value of several lines, then that value, or the start of one."""
    edge = re.escape(layout.delimiter)
    within = rf'(?<=[^\r\n ])(?<!{edge})"|(?<=[^\r\n] )(?<!{edge} )"'
    plain = rf'[^"]++|{within}|"(?:[^"\r\n]++|"")*+"'
    pattern = rf'((?:{plain})*+)(?:("(?:[^"]++|"")*+")|(.*))'.replace('"', re.escape(layout.quote))
    return re.compile(pattern.encode() if layout.quote else b"", re.DOTALL)


def _whole_lines(stream: BinaryIO) -> Iterator[bytes]:
    """Blocks that end where a line does, and never between CR and LF."""
    rest = b""
    while block := stream.read(BLOCK):
        if end := max(block.rfind(b"\n"), block.rfind(b"\r", 0, -1)) + 1:
            yield rest + memoryview(block)[:end]
            rest = b""
        rest += block[end:]
    yield rest
