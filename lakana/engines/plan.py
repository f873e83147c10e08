"""A plan: SQL, the tables that it names, and the only files that it may touch."""

from collections.abc import Mapping

from lakana.records import Record
from lakana.sql import quoting
from lakana.sql.query import RESERVED_NAMESPACES


class Plan(Record, frozen=True):
    sql: str
    relations: Mapping[tuple[str, ...], str] = {}
    """From the parts of a name to its SELECT, each after those that it reads."""
    files: Mapping[str, int | None] = {}
    """With its size, for a file that never changes."""
    folders: tuple[str, ...] = ()

    def selecting(self, sql: str) -> "Plan":
        return Plan(sql, self.relations, self.files, self.folders)

    def reaching(self, files: Mapping[str, int | None], *folders: str) -> "Plan":
        return Plan(self.sql, self.relations, {**self.files, **files}, (*self.folders, *folders))


def relation(name: str) -> tuple[str, ...]:
    """What a table is called inside DuckDB."""
    first, *rest = name.split(".")
    return (set_aside(first) if first.lower() in RESERVED_NAMESPACES else first, *rest)


def set_aside(namespace: str) -> str:
    """No name of a user's has a dot in it."""
    return namespace.lower() + "."


def spelled(parts: tuple[str, ...]) -> str:
    return ".".join(map(quoting.identifier, parts))
