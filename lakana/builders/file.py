"""File assets: a CSV, JSON Lines or Parquet file of the project."""

import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from lakana import clock
from lakana.attempts import Attempt
from lakana.builders.builder import AssetFile, Builder, Definition, RowRequest
from lakana.engines.duck import Session
from lakana.engines.plan import Plan
from lakana.errors import ValidationError
from lakana.formats.options import LoadOptions
from lakana.history import deployments
from lakana.project import layout, text
from lakana.project.manifest import Asset, Language
from lakana.project.problems import Fault
from lakana.query.reader import Reader
from lakana.write import inputs
from lakana.write.batch import Batch, conform

_NO_FLAGS = " An asset takes no flags: mend the file, or load it with `lakana table replace`."


class BadFile(ValidationError):
    def __init__(self, path: str, line: int, cause: str) -> None:
        super().__init__(f"{path}:{line}: {cause}")
        self.line, self.cause = line, cause


class FileBuilder(Builder):
    language = Language.FILE
    suffixes = ("csv", "jsonl", "parquet")
    ignored_defaults = ("engine", "dialect", "materialize")
    needs_file = True

    def define(self, file: AssetFile) -> Definition:
        if file.data.startswith(b"version https://git-lfs."):
            raise Fault(1, "This is a Git LFS pointer, not the data. Commit the file itself.")
        path = file.report.path
        code = [layout.suffix(path), text.content_hash(path, file.data)]
        return Definition(None, file.settings(None), code)

    def bind(self, reader: Reader, session: Session, asset: Asset, data: bytes) -> Plan:
        plan, hints = _read(session, asset, data)
        for hint in hints:
            logging.getLogger("lakana").warning("%s: %s", asset.path, hint)
        return plan

    def is_deterministic(self, asset: Asset) -> bool:
        return True

    @contextmanager
    def rows(self, attempt: Attempt, asset: Asset, request: RowRequest) -> Iterator[Batch]:
        environment, project = attempt.scope.environment, attempt.execution.manifest
        plan, hints = _read(
            attempt.session, asset, deployments.read_file(environment, project, asset.path)
        )
        for hint in hints:
            attempt.log(hint)
        yield conform(attempt.session, request.target, plan, request.spec)


def _read(session: Session, asset: Asset, data: bytes) -> tuple[Plan, Sequence[str]]:
    """The file's rows, with hints about how it was read."""
    path = asset.path
    options = LoadOptions(types=asset.column_types if layout.suffix(path) == "csv" else {})
    copy = session.engine.scratch / f"{clock.new_id()}.{path.rpartition('.')[2]}"
    copy.write_bytes(data)
    try:
        labels = {str(copy): path}
        plan, load = inputs.from_files(session.engine, session.watchdog, labels, options)
        return plan, load.hints
    except ValidationError as error:
        place = re.match(rf"{re.escape(path)}(?::(\d+))?: ", str(error))
        cause = str(error)[place.end() if place else 0 :]
        line = int(place[1] or 1) if place else 1
        raise BadFile(path, line, cause.rstrip(".") + "." + _NO_FLAGS * (" --" in cause)) from None
