"""The DuckDB file that dbt built, which is only ever read."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb

from lakana.dbt import snapshots
from lakana.dbt.manifest import Node
from lakana.errors import NotFound, ValidationError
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


def rows_of(node: Node) -> str:
    """A query for the node's rows, in the columns that Lakana's table has."""
    relation = ".".join(map(quoting.identifier, node.relation[1:]))
    if node.resource_type == "snapshot":
        return snapshots.as_versions(node, relation)
    return f"FROM {relation}"


def cause(error: Exception) -> str:
    return str(error).partition("\n")[0].rstrip(".!") + "."
