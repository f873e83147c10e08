"""One entry of a mirror catalog: made, moved or withdrawn, if it is this environment's own."""

from pyiceberg.catalog import Catalog
from pyiceberg.catalog.glue import GlueCatalog, _construct_table_input
from pyiceberg.exceptions import NoSuchIcebergTableError, NoSuchPropertyException
from pyiceberg.serializers import FromInputFile

from lakana import storage
from lakana.errors import Conflict
from lakana.external.catalogs import ABSENT, Connection, Gone, ReadOnlyIO
from lakana.lake.lake import Environment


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
        # Dropping the entry would lose the permissions that were granted on it.
        database, name = identifier
        entry = catalog._get_glue_table(database, name)
        table = FromInputFile.table_metadata(ReadOnlyIO().new_input(location))
        moved = _construct_table_input(name, location, {}, table, entry)
        catalog._update_glue_table(database, name, moved, entry["VersionId"])
        return
    try:
        catalog.register_table(identifier, location, overwrite=True)
    except NotImplementedError:
        catalog.drop_table(identifier)
        catalog.register_table(identifier, location)
