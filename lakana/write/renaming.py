"""Renamed columns. One keeps its field id, and so its values in the files that were written."""

from collections.abc import Iterable, Iterator, Mapping

from msgspec.structs import replace

from lakana import names
from lakana.tables import schema
from lakana.tables.schema import Field, Schema


def renamed(stored: Schema, pairs: Mapping[str, str], given: Iterable[str]) -> Schema:
    """The stored columns, each under a later name that the new rows give and no column has yet."""
    fields, wanted = list(stored.fields), {names.key(name): name for name in given}
    for _ in pairs:  # one rename may free the name that another needs
        for index, field in enumerate(stored.fields):
            free = wanted.keys() - {names.key(each.name) for each in fields}
            later = next((k for k in later_names(field.name, pairs, stored) if k in free), None)
            if later and fields[index] is field:
                fields[index] = replace(field, name=wanted[later])
    return replace(stored, fields=tuple(fields))


def look_alikes(stored: Schema, after: Schema) -> list[tuple[Field, Field]]:
    """Each column that goes, with one of its type that comes."""
    before, kept = {field.id for field in stored.fields}, {field.id for field in after.fields}
    coming = [f for f in after.fields if f.id not in before and not stored.find(f.name)]
    pairs = []
    for gone in (f for f in stored.fields if f.id not in kept and not after.find(f.name)):
        if new := next((field for field in coming if _kind(field) == _kind(gone)), None):
            coming.remove(new)
            pairs.append((gone, new))
    return pairs


def later_names(name: str, pairs: Mapping[str, str], stored: Schema) -> Iterator[str]:
    """The key of each name that the renames give a stored column, one after the other."""
    key = names.key(name)
    for _ in pairs:
        if key not in pairs:
            return
        yield (key := names.key(pairs[key]))
        if stored.find(key):  # the next rename is of that column
            return


def _kind(field: Field) -> str:
    kind = schema.describe(field.type).partition("(")[0].partition("<")[0]
    return {"int": "long", "float": "double"}.get(kind, kind)
