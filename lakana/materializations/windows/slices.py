"""The key `slice`: inputs of which a function gets only the rows of its window."""

from collections.abc import Iterator

from lakana import names
from lakana.attempts import Attempt
from lakana.materializations import contracts
from lakana.materializations.windows import rows
from lakana.materializations.windows.settings import WindowSettings
from lakana.project.manifest import Asset
from lakana.sql import quoting
from lakana.tables.entries import TableVersion
from lakana.tables.schema import Field, Schema


def problems(asset: Asset, settings: WindowSettings) -> Iterator[str]:
    read = [names.key(name) for name in asset.inputs]
    if settings.slice and not asset.function:
        yield "slice is for the inputs of a Python asset. Filter by $start and $end instead."
        return
    for key in settings.slice:
        if key not in read:
            hint = names.suggestion(key, read)
            yield f"slice names {key}, which the asset does not read.{hint} Name one of its inputs."


def conditions(attempt: Attempt, settings: WindowSettings, numbers: range) -> dict[str, str]:
    """By an input's key, SQL for its rows in those windows."""
    found = {}
    for key in settings.slice:
        column = column_of(attempt.reader().locate(key), key, settings)
        start, end = rows.bounds(column, settings.grid, numbers)
        name = quoting.identifier(column.name)
        found[key] = f"{name} >= {start} AND {name} < {end}"
    return found


def column_of(version: TableVersion, key: str, settings: WindowSettings) -> Field:
    fields = (Field(0, each.name, False, each.type) for each in contracts.columns_of(version))
    return settings.column_in(Schema(tuple(fields)), settings.slice[key], "slice")
