"""DuckDB's errors as Lakana's."""

import json
import re
import tempfile

import duckdb

from lakana.errors import LakanaError, QueryFailed, Unavailable
from lakana.storage import DiskFull, Missing

_BEFORE_ANY_ROW = (duckdb.BinderException, duckdb.CatalogException, duckdb.ParserException)


class EngineError(QueryFailed):
    def __init__(self, message: str, discreet: str | None = None) -> None:
        """`discreet` is the message without any value from the data, where it may quote one."""
        super().__init__(message)
        self.discreet = discreet


def without_data(error: Exception) -> str:
    return (error.discreet if isinstance(error, EngineError) else None) or str(error)


def translate(error: Exception, is_remote: bool) -> LakanaError:
    # DuckDB's excerpt is of the statement that Lakana built around the user's.
    message = re.sub(r"\n+LINE \d+:.*", "", str(error), flags=re.DOTALL)
    message = re.sub(r'"(\w+)\."', r"\1", message).strip()
    if is_remote:
        from lakana.storage.filesystem import fault_in

        if fault := fault_in(str(error)):
            return fault
    # DuckDB takes a file that it may read but cannot find for a folder, which it may not list.
    if missing := re.search(r'Cannot access file "(.*/data/.*)/\*\*/\*\.parquet"', message):
        return Missing(re.sub(r"\[(.)\]", r"\1", missing[1]))
    is_outside_the_data = isinstance(error, duckdb.IOException | duckdb.OutOfMemoryException)
    if is_outside_the_data and re.search("max_temp_directory_size|duckdb_temp_.*No space", message):
        return DiskFull(
            f"The temporary folder {tempfile.gettempdir()} has no room for what the query spills. "
            "Free some space, set TMPDIR to a larger disk, or raise LAKANA_QUERY_LIMITS__MEMORY."
        )
    if isinstance(error, duckdb.IOException) or message.startswith("IO Error"):
        if missing := re.search(
            r'(?:match the pattern|open file) "(.*?/data/\d{13}-.*?)"', message
        ):
            return Missing(re.sub(r"\[(.)\]", r"\1", missing[1]))
        if wrapped := re.search(r'"exception_message":(".*?[^\\]"),', message):
            message = json.loads(wrapped[1])
        if re.search("No space left on device|Dis[ck] quota exceeded", message):
            return DiskFull(f"{message}. Free some space, then try again.")
        if "No files found" not in message:
            return Unavailable(f"{message}. Check the disk, then try again.")
        return EngineError(f"{message}. Check the path.")
    if isinstance(error, duckdb.OutOfMemoryException):
        return EngineError(
            "The query ran out of memory. Raise LAKANA_QUERY_LIMITS__MEMORY, or simplify it."
        )
    if isinstance(error, _BEFORE_ANY_ROW):
        return EngineError(message)
    if ours := re.fullmatch(r"Invalid Input Error: (The column .*)", message, re.DOTALL):
        message = ours[1]
    kind = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", type(error).__name__.removesuffix("Exception"))
    return EngineError(message, f"{kind} Error. Its text is withheld, as it may quote the data.")
