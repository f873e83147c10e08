"""The DuckDB file that dbt built, which is only ever read."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import duckdb
from msgspec.structs import replace

from lakana import names
from lakana.client import Client
from lakana.dbt import snapshots
from lakana.dbt.conversion import Conversion
from lakana.dbt.manifest import Node
from lakana.errors import Conflict, NotFound, ValidationError
from lakana.sql import quoting
from lakana.storage.scratch import Scratch


@contextmanager
def opened(path: Path, project: Path, nodes: Iterable[Node]) -> Iterator[duckdb.DuckDBPyConnection]:
    if not path.is_file():
        raise NotFound(f"There is no {path}. Name the DuckDB file that `dbt build` wrote.")
    # Views and compiled tests name the database, whatever the file is called now.
    databases = Counter(node.database for node in nodes if node.database)
    name = quoting.identifier(max(databases, key=databases.__getitem__, default="dbt"))
    with (
        Scratch() as folder,
        duckdb.connect(
            str(folder / "lakana_import.duckdb"), config={"autoinstall_known_extensions": False}
        ) as db,
    ):
        db.execute("SET TimeZone = 'UTC'")
        db.execute(f"SET file_search_path = {quoting.text(str(project.resolve()))}")
        try:
            db.execute(
                f"ATTACH {quoting.text(str(path.resolve()))} AS {name} (READ_ONLY, TYPE duckdb)"
            )
        except duckdb.Error as error:
            raise ValidationError(
                f"Cannot open {path}: {cause(error)} Name the DuckDB file that `dbt build` wrote, "
                "and close any program that has it open."
            ) from error
        db.execute(f"USE {name}")
        yield db


def bring(
    converted: Conversion, tables: Mapping[str, str], db: duckdb.DuckDBPyConnection, client: Client
) -> Iterator[tuple[str, str | None]]:
    """Copies these tables, which come with their nodes, to the lake. Gives each with any fault."""
    try:
        taken = {names.key(table.name) for table in client.tables.list(None)}
    except NotFound:
        taken = set()
    for table, unique_id in sorted(tables.items()):
        node, fault = converted.nodes[unique_id], None
        # What stands in for a snapshot that was left out keeps dbt's columns.
        node = node if table in converted.pasts else replace(node, resource_type="source")
        try:
            if names.key(table) in taken:
                raise Conflict(f"{table} is in the lake already, and an import overwrites nothing.")
            client.tables.replace(None, table, db.sql(rows_of(table, node)))
        except (duckdb.Error, Conflict, ValidationError) as error:
            fault = cause(error)
        yield table, fault


def rows_of(table: str, node: Node) -> str:
    """A query for the node's rows, in the columns that Lakana's table has."""
    # With its database where the table has it, or it would be taken for its namesake.
    relation = ".".join(map(quoting.identifier, node.relation[-len(table.split(".")) :]))
    if node.resource_type == "snapshot":
        return snapshots.as_versions(node, relation)
    return f"FROM {relation}"


def cause(error: Exception) -> str:
    return str(error).partition("\n")[0].rstrip(".!") + "."
