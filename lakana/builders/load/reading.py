"""Reading many files into one set of rows, a group at a time, and finding the bad ones."""

import re
from collections.abc import Mapping, Sequence

from msgspec import Struct

from lakana import clock
from lakana.engines.duck import Session
from lakana.engines.failures import EngineError
from lakana.engines.plan import Plan
from lakana.errors import ValidationError
from lakana.formats.files import Load
from lakana.formats.load import plan_load
from lakana.formats.options import LoadOptions
from lakana.sql import quoting
from lakana.tables import evolution, schema
from lakana.tables.evolution import SchemaChangePolicy
from lakana.tables.loaded_files import COLUMN
from lakana.tables.schema import Schema
from lakana.write import untyped

_FILES_IN_A_QUERY = 100
_KEYS = " In an asset, such a flag is a key of load: date_format, types and so on."


class BadFile(EngineError):
    def __init__(self, path: str, place: str, cause: str) -> None:
        cause = cause.replace("replace the table", "run with --full-refresh")
        cause += _KEYS * bool(re.search(r" --(?!full)\w", cause))
        super().__init__(f"{place}: {cause}", f"{place} cannot be loaded.")
        self.path, self.place = path, place


class Reading(Struct):
    """The rows so far. Each group must fit the table and the groups before it."""

    session: Session
    options: LoadOptions
    root: str
    policy: SchemaChangePolicy
    columns: Schema
    skips: bool
    counts: dict[str, int] = {}
    """By path, the rows of each file that was read."""
    bad: list[BadFile] = []
    hints: dict[str, None] = {}
    _names: dict[str, str] = {}
    _typed: set[str] = set()
    _spools: dict[str, Load] = {}

    def add(self, copies: Mapping[str, str]) -> None:
        """Read these files, given by path with their copies in the engine's scratch folder."""
        paths = list(copies)
        groups = [paths[n : n + _FILES_IN_A_QUERY] for n in range(0, len(paths), _FILES_IN_A_QUERY)]
        groups.reverse()
        while groups:
            group = groups.pop()
            try:
                self._add({copies[path]: path for path in group})
            except (ValidationError, EngineError) as error:
                if not (bad := _blamed(group, error)):
                    groups += [group[len(group) // 2 :], group[: len(group) // 2]]
                elif not self.skips:
                    raise bad from None
                else:
                    self.bad.append(bad)
                    groups += filter(None, [[path for path in group if path != bad.path]])

    def plan(self) -> Plan:
        """A column that has no value in any file is a bare NULL, which joins any type."""
        order = sorted(self._names, key=lambda key: key == COLUMN)
        chosen = ", ".join(
            ("" if key in self._typed else "NULL AS ") + quoting.identifier(self._names[key])
            for key in order
        )
        options = "union_by_name = true, hive_partitioning = false"
        groups = [list(self._spools)]
        if any(load.partly_typed for load in self._spools.values()):
            groups = [[path] for path in self._spools]
        selects = (
            self._spools[paths[0]].without_types(
                f"FROM read_parquet({quoting.files(paths)}, {options})"
            )
            for paths in groups
        )
        return Plan(f"SELECT {chosen} FROM ({' UNION ALL BY NAME '.join(selects)})")

    def _add(self, labels: Mapping[str, str], *, guess: bool = True) -> None:
        session = self.session
        session.use(Plan(""))
        with session.guarded():
            load = plan_load(
                session.connection,
                list(labels),
                self.options,
                session.engine.scratch,
                existing={f.name: schema.to_duckdb(f.type) for f in self.columns.fields},
                labels=labels,
                root=self.root,
                guess=guess,
                label_column=COLUMN,
            )
        given = session.columns(load.typeless)
        typed = [column for column in given if column.type != schema.UNTYPED]
        known = untyped.typed_parts(typed)
        columns = evolution.evolve(self.columns, self.columns.highest_id(), known, self.policy)
        path = session.engine.scratch / f"{clock.new_id()}.parquet"
        try:
            chosen = quoting.identifiers(column.name for column in typed)
            rows = session.spool(f"SELECT {chosen} FROM ({load.sql})", path)
        except EngineError:
            if not load.is_guess:
                raise
            return self._add(labels, guess=False)
        self.counts |= dict.fromkeys(labels.values(), 0)
        self.counts |= dict(session.rows(f"SELECT {COLUMN}, count(*) FROM {rows} GROUP BY ALL"))
        self.columns = columns
        self.hints |= dict.fromkeys(load.hints)
        self._spools[str(path)] = load
        self._typed.update(column.name.lower() for column in typed)
        for column in given:
            self._names.setdefault(column.name.lower(), column.name)
        return None


def _blamed(group: Sequence[str], error: Exception) -> BadFile | None:
    """The file that the message names, or the only one."""
    message = str(error)
    if message.startswith("--") or "ran out of memory" in message:  # no file's fault
        raise ValidationError(message + _KEYS * message.startswith("--")) from None
    for path in group:
        if named := re.match(rf"({re.escape(path)}(?::\d+)?): (.*)", message, re.DOTALL):
            return BadFile(path, named[1], named[2])
    return BadFile(group[0], group[0], message) if len(group) == 1 else None
