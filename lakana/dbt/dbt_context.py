"""The `dbt` and `session` that a Python model of dbt-duckdb is called with."""

from collections.abc import Callable
from typing import Any

import duckdb


class Config:
    def __init__(self, values: dict[str, Any]) -> None:
        self._values = values

    def __call__(self, **_: object) -> None:
        """The settings are those of `@asset`."""

    def get(self, key: str, default: Any = None) -> Any:
        value = self._values.get(key)
        return default if value is None else value

    meta_get = get


class Dbt:
    is_incremental = False
    """The model gives all its rows, and Lakana decides which are new."""

    def __init__(self, tables: dict[str, Any], config: dict[str, Any]) -> None:
        self.session = duckdb.connect(config={"autoinstall_known_extensions": False})
        self.session.execute("SET TimeZone = 'UTC'")
        self.config, self._tables = Config(config), tables

    def ref(self, *name: str, **_: object) -> duckdb.DuckDBPyRelation:
        return self.session.from_arrow(self._tables[name[-1]])

    def source(self, source: str, table: str) -> duckdb.DuckDBPyRelation:
        return self.ref(f"{source}.{table}")


def call(model: Callable[..., Any], tables: dict[str, Any], config: dict[str, Any]) -> Any:
    """The model's rows. They pass through DuckDB, which gives them the types that dbt did."""
    dbt = Dbt(tables, config)
    dbt.session.register("model_result", model(dbt, dbt.session))
    return dbt.session.sql("FROM model_result")
