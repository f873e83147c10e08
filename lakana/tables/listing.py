"""A snapshot's files, found only when they are needed, so that a scan can skip whole manifests."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any

from msgspec.structs import replace

from lakana.errors import ValidationError
from lakana.records import Record
from lakana.tables import manifests, schema
from lakana.tables.manifests import Content, DataFile, ManifestFile
from lakana.tables.metadata import Metadata


class Unreadable(ValidationError):
    """The table uses a part of Iceberg that Lakana does not read."""


def unreadable(name: str, feature: str) -> Unreadable:
    return Unreadable(
        f"{name} has {feature}, which Lakana does not read. "
        "Rewrite its data files with the engine that wrote them."
    )


class Listing(Record, frozen=True, eq=False, dict=True):
    name: str
    table: Metadata
    manifests: tuple[ManifestFile, ...]
    locate: Callable[[str], str] | None = None
    """For another writer's table: from a path as it is written to where the file lies now."""

    @cached_property
    def files(self) -> tuple[tuple[DataFile, ...], tuple[DataFile, ...]]:
        """The data files, and the delete files."""
        listed = self.manifests
        if locate := self.locate:
            listed = tuple(replace(m, manifest_path=locate(m.manifest_path)) for m in listed)
        files = [self._readable(file) for file in manifests.files_in_all(listed)]
        return (
            tuple(file for file in files if file.content == Content.DATA),
            tuple(file for file in files if file.content != Content.DATA),
        )

    def _readable(self, file: DataFile) -> DataFile:
        if file.format != "PARQUET" and not file.vector:
            raise unreadable(self.name, f"{file.format} files")
        if file.content == Content.EQUALITY_DELETES:
            file = self._with_its_columns(file)
        if not self.locate:
            return file
        fields = self.table.spec(file.spec_id).fields
        constants = {
            field.source_id: value
            for field, value in zip(fields, file.partition, strict=False)
            if field.transform == "identity"
        }
        return replace(file, path=self.locate(file.path), written_as=file.path, constants=constants)

    def _with_its_columns(self, file: DataFile) -> DataFile:
        """A column that was dropped since still says which rows are deleted."""
        columns = {
            part.id: column
            for each in self.table.schemas
            for column in each.fields
            for part in schema.walk([column])
        }
        if not file.equality_ids or not columns.keys() >= set(file.equality_ids):
            raise unreadable(self.name, "equality deletes that name none of its columns")
        is_global = all(f.transform == "void" for f in self.table.spec(file.spec_id).fields)
        return replace(
            file,
            equality_columns=tuple(columns[each] for each in file.equality_ids),
            partition=() if is_global else file.partition,
        )


class Listed(Sequence[DataFile]):
    """The data files or the delete files of a listing."""

    def __init__(self, listing: Listing, deletes: bool = False) -> None:
        self.listing, self.deletes = listing, deletes

    def __getitem__(self, index: Any) -> Any:
        return self.listing.files[self.deletes][index]

    def __iter__(self) -> Iterator[DataFile]:
        return iter(self.listing.files[self.deletes])

    def __len__(self) -> int:
        return len(self.listing.files[self.deletes])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and tuple(self) == tuple(other)
