"""Which files a table has loaded. The record is a file of the snapshot that has their rows."""

import gzip
import re
from collections.abc import Mapping
from datetime import datetime
from enum import StrEnum

import msgspec

from lakana import storage
from lakana.records import Stored, decode
from lakana.tables import metadata

RECORD = "loaded" + metadata.STATE_FILE
"""Its key in a snapshot's state."""
COLUMN = "_file"


class Status(StrEnum):
    LOADED = "loaded"
    SKIPPED = "skipped"


class LoadedFile(Stored, frozen=True, array_like=True):
    stamp: str
    """What a listing said of it. While that stays, the file is not opened."""
    digest: str
    status: Status
    row_count: int | None
    run_id: str
    loaded_at: datetime


def record_in(state: Mapping[str, str], table_id: str) -> dict[str, LoadedFile] | None:
    """By path. None if the table is not one of loaded files."""
    # Any writer of the table can write a summary, so it may name no file but the table's own.
    if not re.search(rf"/{re.escape(table_id)}/metadata/[\w-]+\.state\Z", state.get(RECORD, "")):
        return None
    data = gzip.decompress(storage.read(storage.local(state[RECORD])))
    return decode(data, dict[str, LoadedFile], "The record of loaded files")


def record_file(files: Mapping[str, LoadedFile]) -> bytes:
    return gzip.compress(msgspec.json.encode(files), 1)
