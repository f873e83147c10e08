"""The rows of an asset that is a CSV, JSON Lines or Parquet file of its project."""

import re
from collections.abc import Sequence

from lakana import clock
from lakana.engines.duck import Session
from lakana.engines.plan import Plan
from lakana.errors import ValidationError
from lakana.formats.options import LoadOptions
from lakana.write import inputs

_NO_FLAGS = " An asset takes no flags: mend the file, or load it with `lakana table replace`."


class BadFile(ValidationError):
    def __init__(self, path: str, line: int, cause: str) -> None:
        super().__init__(f"{path}:{line}: {cause}")
        self.line, self.cause = line, cause


def rows(session: Session, path: str, data: bytes) -> tuple[Plan, Sequence[str]]:
    """With hints about how the file was read."""
    copy = session.engine.scratch / f"{clock.new_id()}.{path.rpartition('.')[2]}"
    copy.write_bytes(data)
    try:
        return inputs.from_files(session.engine, session.watchdog, {str(copy): path}, LoadOptions())
    except ValidationError as error:
        place = re.match(rf"{re.escape(path)}(?::(\d+))?: ", str(error))
        cause = str(error)[place.end() if place else 0 :]
        line = int(place[1] or 1) if place else 1
        raise BadFile(path, line, cause.rstrip(".") + "." + _NO_FLAGS * (" --" in cause)) from None
