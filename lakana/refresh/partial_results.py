"""Partial results: the stored rows of each keyed step that the table itself does not hold.

They lie among the table's data files, and its snapshot's summary names them.
"""

import zlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import msgspec

from lakana import storage
from lakana.engines.duck import Engine, Session
from lakana.errors import ValidationError
from lakana.records import Record
from lakana.refresh.changes import Rebuild, empty, place
from lakana.refresh.relations import Keyed, Relation
from lakana.tables import evolution, types
from lakana.tables.extra_files import ExtraFile, PartialResults
from lakana.tables.manifests import DataFile
from lakana.tables.scan import Scan

_LOST = "its partial results are missing or damaged"


class Held(Record, frozen=True):
    """A keyed step whose stored rows are the table's own, so that it needs no partial results."""

    step: Keyed
    positions: Sequence[int | None]
    """Where in the table each of its columns is, if anywhere."""


def held_in_table(root: Relation) -> Held | None:
    """The last keyed step, if the table has its key and whatever else a refresh of it reads."""
    above, step = [], root
    while not isinstance(step, Keyed):
        if len(step.sources) != 1:
            return None
        above.append(step)
        step = step.sources[0]
    positions: list[int | None] = list(range(len(step.columns)))
    for each in reversed(above):
        positions = [None if n is None else each.passes(n) for n in positions]
    needed = positions if step.merges else [positions[n] for n in step.key]
    has_all_rows = not step.merges or all(each.keeps_every_row for each in above)
    return Held(step, positions) if None not in needed and has_all_rows else None


def steps_to_store(root: Relation) -> list[Keyed]:
    """Each after those that it reads."""
    held = held_in_table(root)
    keyed = (step for step in dict.fromkeys(root.walk()) if isinstance(step, Keyed))
    return [step for step in keyed if not (held and held.step is step)]


def no_rows_of(session: Session, step: Keyed) -> Scan:
    """The step's partial results before any is written."""
    kinds = session.describe(empty(step.columns))[1]
    try:
        incoming = types.incoming([place(n) for n in range(len(kinds))], kinds)
        return Scan(evolution.evolve(None, 0, incoming), is_uniform=True)
    except ValidationError:
        raise Rebuild(
            "a partial result has a type that cannot be stored, such as INTERVAL"
        ) from None


def verified(engine: Engine, recorded: PartialResults | None, count: int) -> list[list[DataFile]]:
    """The files of each of `count` steps. Parquet itself would not notice a changed byte."""
    if len(recorded or ()) != count:
        raise Rebuild(_LOST)
    try:
        if any(_checksum(engine, f.path) != f.checksum for files in recorded or () for f in files):
            raise Rebuild(_LOST)
    except storage.Missing:
        raise Rebuild(_LOST) from None
    return [[file.as_data for file in files] for files in recorded or ()]


def recorded(engine: Engine, scans: Sequence[Scan], earlier: PartialResults | None) -> str | None:
    """For the snapshot's state."""
    known: Mapping[str, ExtraFile] = {file.path: file for files in earlier or () for file in files}

    def described(scan: Scan) -> Iterator[ExtraFile]:
        for f in scan.files:
            yield known.get(f.path) or ExtraFile(f.path, f.rows, f.size, _checksum(engine, f.path))

    return msgspec.json.encode([list(described(s)) for s in scans]).decode() if scans else None


def _checksum(engine: Engine, path: str) -> int:
    copy = engine.copies.get(path)
    return zlib.crc32(Path(copy).read_bytes() if copy else storage.read(storage.local(path)))
