"""A staged version as the DuckDB table `data`. A CSV file is read as the lake would load it."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import duckdb
from msgspec.structs import replace

from lakana import names
from lakana.errors import NotFound, ValidationError
from lakana.formats import delimited
from lakana.formats.files import File
from lakana.formats.kinds import Kind
from lakana.formats.layout import Layout, layout_of
from lakana.formats.options import LoadOptions
from lakana.formats.rules import ISO_DATES, Typed, decide
from lakana.formats.survey import Column, Found, survey
from lakana.sql import quoting
from lakana.storage.scratch import Scratch

_OPTIONS = LoadOptions(skip=0)
_FRACTIONS = {Kind.DECIMAL, Kind.POINT_THREE, Kind.EXPONENT, Kind.FLOAT_LOOKALIKE}
_PLAIN = {Kind.INTEGER, Kind.PLUS, Kind.BOOLEAN, *_FRACTIONS, *ISO_DATES}
"""The file is published as it is, so what only a load would respell, such as 1,234, is text."""


class StagedData:
    """Call `open`, then `load`, then ask."""

    def __init__(self) -> None:
        self.columns: list[str] = []
        self._spill = Scratch()
        self._db = duckdb.connect(
            config={
                "temp_directory": str(self._spill.path),
                "autoinstall_known_extensions": False,
                "python_enable_replacements": False,
                "disabled_optimizers": "type_pushdown",
            }
        )
        self._db.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
        self._source = ""
        self._layout: Layout | None = None
        self._loaded: list[int] = []
        self._for_sql: dict[int, str] = {}
        self._for_polars: dict[int, str] = {}
        self._surprises: dict[int, str] = {}

    def close(self) -> None:
        self._db.close()
        self._spill.close()

    def open(self, version_ref: str) -> None:
        path = Path(version_ref).absolute()
        if not path.exists():
            raise NotFound(f"There is no CSV or Parquet file at {version_ref}.")
        if path.is_dir() or path.suffix == ".parquet":
            files = sorted(path.glob("*.parquet")) if path.is_dir() else [path]
            reader = f"read_parquet({quoting.files(map(str, files))}, hive_partitioning = false)"
            self.columns = self._db.sql(f"FROM {reader}").columns
            self._source = f"{reader} t({', '.join(f'c{n}' for n in range(len(self.columns)))})"
            return
        self._layout = layout_of(File(str(path), version_ref), _OPTIONS, ",")
        self.columns = [name or f"column{n}" for n, name in enumerate(self._layout.header)]

    def load(self, wanted: Iterable[str], for_nulls: Iterable[str]) -> None:
        """Make ready the columns whose values are wanted, and those only tested for NULL."""
        valued = self._places(wanted)
        self._loaded = sorted(valued | self._places(for_nulls)) or [0]
        if self._layout:
            scratch = self._spill.path
            delimited.read_through([self._layout], scratch, lambda even: self._read(even, valued))
        else:
            self._db.execute(f"CREATE VIEW staged AS FROM {self._source}")

    def _read(self, layouts: Sequence[Layout], valued: set[int]) -> None:
        order = [name.lower() for name in delimited.names_of(layouts[0])]
        rows = delimited.texts_of(layouts, order, _OPTIONS)
        columns = [Column(self.columns[n], f"c{n}") for n in self._loaded]
        all_found = survey(self._db, rows, columns, _OPTIONS).found
        kept = []
        for place, column, found in zip(self._loaded, columns, all_found, strict=True):
            value = self._value(place, column, found)
            kept.append(value if place in valued else f"nullif(({value}) IS NULL, true)")
        chosen = ", ".join(map("{} AS c{}".format, kept, self._loaded))
        self._db.execute(f"CREATE OR REPLACE TABLE staged AS SELECT {chosen} FROM {rows}")
        for place, found in zip(self._loaded, all_found, strict=True):
            if (
                not found
                and not self._db.sql(f"FROM staged WHERE c{place} NOTNULL LIMIT 1").fetchall()
            ):
                self._for_sql[place] = self._for_polars[place] = "NULL"  # fits any condition

    def _value(self, place: int, column: Column, found: Found) -> str:
        """SQL for what is kept of a column. Dates are kept as text, which Polars expects."""
        if not found:
            return column.value
        if Kind.EXPONENT in found:
            found = {kind: replace(seen, fits_double=True) for kind, seen in found.items()}
        typed = decide(column, column.value, found, _OPTIONS)
        if not (found.keys() <= _PLAIN and isinstance(typed, Typed)) or typed.sql == column.value:
            odd = max(found, key=lambda kind: (kind is Kind.TEXT, kind not in _PLAIN))
            self._surprises[place] = found[odd].example
            return column.value
        if found.keys() <= ISO_DATES:
            self._for_sql[place] = typed.sql
            return f"CASE WHEN {typed.sql} IS NOT NULL THEN {column.value} END"
        if found.keys() & _FRACTIONS and all(seen.fits_double for seen in found.values()):
            self._for_polars[place] = f"c{place}::DOUBLE"
        return typed.sql

    def _places(self, wanted: Iterable[str]) -> set[int]:
        keys = set(map(names.key, wanted))
        return {n for n, name in enumerate(self.columns) if names.key(name) in keys}

    def column(self, name: str) -> str:
        """The column as SQL."""
        return quoting.identifier(self.columns[self._place(name)])

    def count(self, query: str) -> int:
        columns = self._selected(self._loaded, self._for_sql)
        [(count,)] = self._db.execute(
            f"WITH data AS NOT MATERIALIZED (SELECT {columns} FROM staged) "
            f"SELECT count(*) FROM {quoting.subquery(query)}"
        ).fetchall()
        return int(count)

    def arrow(self, wanted: Iterable[str]) -> Any:
        """These columns as an Arrow stream. A CSV's have the types that Polars would give them."""
        places = dict.fromkeys(map(self._place, wanted)) or self._loaded
        return self._db.sql(f"SELECT {self._selected(places, self._for_polars)} FROM staged")

    def surprises(self, wanted: Iterable[str]) -> str:
        """Sentences on those of these columns that are text only because of some values."""
        return "".join(
            f" '{self.columns[n]}' is text, because it holds {value[:40]!r}."
            for n, value in self._surprises.items()
            if self.columns[n] in wanted
        )

    def odd_dates(self) -> list[str]:
        """The loaded columns that are text because their dates are not ISO dates."""
        shape = r"\s*\d{1,4}([./-])\d\d?\1\d{2,4}\b"
        return [self.columns[n] for n, value in self._surprises.items() if re.match(shape, value)]

    def _place(self, name: str) -> int:
        found = [n for n, own in enumerate(self.columns) if names.key(own) == names.key(name)]
        if not found:
            raise names.unknown("column", name, self.columns, "Check the staged data's header.")
        if len(found) > 1:
            raise ValidationError(f"{len(found)} columns are named {name!r}. Rename one.")
        return found[0]

    def _selected(self, places: Iterable[int], casts: dict[int, str]) -> str:
        return ", ".join(
            f"{casts.get(n, f'c{n}')} AS {quoting.identifier(self.columns[n])}" for n in places
        )
