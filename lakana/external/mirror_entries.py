"""One entry of a mirror catalog: made, moved or withdrawn, if it is this environment's own."""

import re

from pyiceberg.catalog import Catalog
from pyiceberg.catalog.glue import GlueCatalog, _construct_table_input
from pyiceberg.exceptions import (
    NoSuchIcebergTableError,
    NoSuchPropertyException,
    RESTError,
    TableAlreadyExistsError,
)
from pyiceberg.serializers import FromInputFile

from lakana import storage
from lakana.errors import Conflict
from lakana.external.catalogs import ABSENT, Connection, Gone, ReadOnlyIO
from lakana.lake.lake import Environment

_GLUE_COMMENT_LENGTH = 255
_NOT_IN_GLUE = re.compile(r"[\x00-\x08\x0a-\x1f\ufffe\uffff]+")


def point(
    connection: Connection,
    environment: Environment,
    name: str,
    location: str | None,
    last: str | None,
) -> None:
    """With no location, withdraw it. `last` is where this environment last pointed it."""
    identifier = tuple(name.split("."))

    def change(catalog: Catalog) -> None:
        existing = _existing(catalog, identifier)
        if existing is None:
            if location:
                for depth in range(1, len(identifier)):
                    catalog.create_namespace_if_not_exists(identifier[:depth])
                if isinstance(catalog, GlueCatalog):
                    _write_to_glue(catalog, identifier, location, is_new=True)
                else:
                    catalog.register_table(identifier, location)
        elif existing != last and not storage.local(existing).startswith(environment.folder + "/"):
            if location:
                raise Conflict(
                    f"{connection.name} has a table {name} that is not {environment.name}'s, and "
                    "it is left alone. Drop it there, or mirror to another catalog."
                )
        elif location is None:
            catalog.drop_table(identifier)
        elif existing != location:
            _move(catalog, identifier, location)

    connection.ask(f"take {name}", change)


def _existing(catalog: Catalog, identifier: tuple[str, ...]) -> str | None:
    """Where the entry points, None if there is none, and nothing if it is no Iceberg table."""
    try:
        return catalog.load_table(identifier).metadata_location
    except Gone as gone:
        return gone.location
    except (NoSuchIcebergTableError, NoSuchPropertyException):
        return ""
    except ABSENT:
        return None


def _move(catalog: Catalog, identifier: tuple[str, ...], location: str) -> None:
    if isinstance(catalog, GlueCatalog):
        _write_to_glue(catalog, identifier, location, is_new=False)
        return
    try:
        catalog.register_table(identifier, location, overwrite=True)
    except (NotImplementedError, TableAlreadyExistsError, RESTError) as error:
        # A REST server from before Iceberg 1.11 passes over the flag and finds the name taken, and
        # a later one may say that it cannot overwrite. After any other fault, the entry stays.
        if isinstance(error, RESTError) and "overwrit" not in str(error).lower():
            raise
        catalog.drop_table(identifier)
        catalog.register_table(identifier, location)


def _write_to_glue(
    catalog: GlueCatalog, identifier: tuple[str, ...], location: str, *, is_new: bool
) -> None:
    """An entry moves in place: dropping it would lose the permissions that were granted on it."""
    database, name = catalog.identifier_to_database_and_table(identifier)
    entry = None if is_new else catalog._get_glue_table(database, name)
    table = FromInputFile.table_metadata(ReadOnlyIO().new_input(location))
    described = _construct_table_input(name, location, {}, table, entry)
    for column in described["StorageDescriptor"]["Columns"]:
        if "Comment" in column:
            column["Comment"] = _glue_comment(column["Comment"])
    if entry:
        catalog._update_glue_table(database, name, described, entry["VersionId"])
    else:
        catalog._create_glue_table(database, name, described)


def _glue_comment(text: str) -> str:
    """One line, cut to Glue's length. In UTF-16 units, so that it fits however Glue counts."""
    line = _NOT_IN_GLUE.sub(" ", text).strip().encode("utf-16-le")
    return line[: 2 * _GLUE_COMMENT_LENGTH].decode("utf-16-le", "ignore")
