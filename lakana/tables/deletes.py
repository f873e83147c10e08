"""Row-level deletes, which only other engines write, as anti-joins on a scan's rows."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from lakana.sql import quoting
from lakana.tables import listing, projection, schema
from lakana.tables.manifests import Content, DataFile
from lakana.tables.projection import Where, of_file
from lakana.tables.schema import Field

_UNCOMMITTED = 2**63 - 1


def applying(files: Sequence[DataFile], deletes: Sequence[DataFile]) -> list[DataFile]:
    """The delete files that may take a row from one of these data files."""
    if not deletes or not files:
        return []
    paths, oldest = {file.written_as or file.path for file in files}, dict[str, int]()
    for file in files:
        for key in (_partition(file), ""):
            oldest[key] = min(oldest.get(key, _UNCOMMITTED), _sequence(file))

    def applies(file: DataFile) -> bool:
        if file.content == Content.EQUALITY_DELETES:
            return oldest.get(_partition(file), _UNCOMMITTED) < _sequence(file)
        return file.referenced_data_file is None or file.referenced_data_file in paths

    return list(filter(applies, deletes))


def with_keys(fields: Sequence[Field], deletes: Sequence[DataFile]) -> list[Field]:
    """The fields, and those of the equality deletes that are not among them."""
    found = {column.id: column for file in deletes for column in file.equality_columns}
    return list((found | {field.id: field for field in fields}).values())


def joins(
    files: Sequence[DataFile], deletes: Sequence[DataFile], where: Where, fields: Sequence[Field]
) -> Iterator[str]:
    """What to put after `projection.numbered`'s rows of these files, named `data`."""
    sequence = of_file("data.file", (str(_sequence(file)) for file in files))
    if positions := [file for file in deletes if file.content == Content.POSITION_DELETES]:
        rows = projection.by_id(positions, where, ())
        paths = quoting.texts(file.written_as or file.path for file in files)
        yield (
            f"ANTI JOIN (SELECT number - 1 AS file, pos, {_sequences('file_index', positions)} "
            f"FROM (SELECT file_path, pos, file_index FROM {rows}) "
            f"JOIN unnest({paths}) WITH ORDINALITY AS files(file_path, number) USING (file_path)"
            f") AS gone ON gone.file = data.file AND gone.pos = data.pos "
            f"AND gone.sequence >= {sequence}"
        )
    alike = defaultdict(list)
    for file in deletes:
        if file.content == Content.EQUALITY_DELETES:
            alike[file.equality_ids, bool(file.partition)].append(file)
    numbers = {key: str(number) for number, key in enumerate(map(_partition, files))}
    for number, ((ids, is_partitioned), group) in enumerate(alike.items()):
        keys, gone = [f for f in fields if any(_path(f, i) is not None for i in ids)], f"e{number}"
        tests = [f"{gone}.sequence > {sequence}"]
        for field_id in ids:
            path = next(
                (f"c{f.id}{p}" for f in keys if (p := _path(f, field_id)) is not None), None
            )
            if path is None:
                raise listing.unreadable("The table", "equality deletes by a dropped nested field")
            tests.append(f"{gone}.{path} IS NOT DISTINCT FROM data.{path}")
        if is_partitioned:
            theirs = of_file(f"{gone}.file", (numbers[_partition(file)] for file in group))
            ours = of_file("data.file", (numbers[_partition(file)] for file in files))
            tests.append(f"{theirs} = {ours}")
        rows = projection.numbered(group, where, keys)
        rows = f"SELECT *, {_sequences('file', group)} FROM ({rows})"
        yield f"ANTI JOIN ({rows}) AS {gone} ON {' AND '.join(tests)}"


def _sequence(file: DataFile) -> int:
    return _UNCOMMITTED if file.sequence_number is None else file.sequence_number


def _sequences(index: str, files: Iterable[DataFile]) -> str:
    return f"{of_file(index, (str(_sequence(file)) for file in files))} AS sequence"


def _partition(file: DataFile) -> str:
    """Empty for no partition. It is text because NaN is one partition, and -0.0 another than 0."""
    return repr((file.spec_id, file.partition)) if file.partition else ""


def _path(field: Field, wanted: int) -> str | None:
    """The way from a column to the field with that id, if it is in there."""
    if field.id == wanted:
        return ""
    for part in schema.children(field.type):
        if (rest := _path(part, wanted)) is not None:
            return f"[{quoting.text(part.name)}]{rest}"
    return None
