"""The CRC-32 of a data file, which ends its name. DuckDB's Parquet has no checksum of its own.

A name lasts through whatever rewrites a manifest, Lakana or another engine.
"""

import re
import zlib
from pathlib import Path

_CHUNK = 2**18


def ending(file: str | Path) -> str:
    """How the name of a Parquet file with this content ends."""
    crc = 0
    with open(file, "rb", buffering=0) as content:
        while chunk := content.read(_CHUNK):
            crc = zlib.crc32(chunk, crc)
    return f"-crc{crc:08x}.parquet"


def is_changed(location: str, copy: Path) -> bool:
    """Whether the content belies the name. One with no checksum says nothing."""
    named = re.search(r"-crc[0-9a-f]{8}\.parquet\Z", location)
    return named is not None and named[0] != ending(copy)
