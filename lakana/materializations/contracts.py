"""Contracts: the columns, with their types, that an asset or an input declares."""

from collections.abc import Mapping, Sequence

from lakana import names
from lakana.engines.duck import Session
from lakana.engines.plan import Plan
from lakana.errors import ValidationError
from lakana.results.tables import Column
from lakana.sql import quoting
from lakana.tables import entries, schema, types
from lakana.tables.entries import TableVersion


def typed(session: Session, declared: Mapping[str, str]) -> tuple[types.Incoming, ...]:
    casts = (f"NULL::{kind} AS {quoting.identifier(name)}" for name, kind in declared.items())
    sql = session.use(Plan(f"SELECT {', '.join(casts)}"))
    return types.incoming(*session.describe(sql), stored=False)


def columns_of(version: TableVersion) -> Sequence[Column]:
    return entries.columns_of(version.scan.schema) if version.scan else version.entry.columns()


def require(
    session: Session, table: str, declared: Mapping[str, str], columns: Sequence[Column]
) -> None:
    """Types are compared as they are stored, so SMALLINT and INTEGER are one."""
    found = {names.key(column.name): column for column in columns}
    faults = []
    for wanted in typed(session, declared) if declared else ():
        said = f"{wanted.name} as {declared[wanted.name]}"
        if not (column := found.get(names.key(wanted.name))):
            hint = names.suggestion(wanted.name, (column.name for column in columns))
            faults.append(f"{said}, but {table} has no such column.{hint}")
        elif column.type.lower() != schema.describe(wanted.type).lower():
            faults.append(f"{said}, but in {table} it is {column.type}.")
    if faults:
        raise ValidationError(
            f"columns declares {' It declares '.join(faults)} Change the rows or the contract."
        )
