"""What the materializations that keep rows between runs share: their mark, and their rules."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import ClassVar

from lakana.builders.builder import RowRequest
from lakana.engines.duck import Session
from lakana.errors import PermissionDenied, ValidationError
from lakana.materializations.materialization import Build, Materialization
from lakana.project import values
from lakana.project.document import Node
from lakana.project.manifest import Check, Lookback, Materialize, OnFailure
from lakana.sql import quoting
from lakana.tables import pruning, schema
from lakana.tables.evolution import Absent, SchemaChangePolicy
from lakana.tables.scan import Scan
from lakana.tables.schema import Field, Schema
from lakana.write.batch import Since
from lakana.write.updates import OnConflict

_TIMES = ("date", "timestamp", "timestamptz")
_NUMBERS = ("int", "long", "float", "double", "decimal")


def _lookback(node: Node) -> Lookback:
    text = values.literal(node).strip()
    if not re.fullmatch(values.NUMBER, text):
        return Lookback(values.duration(node), is_duration=True)
    if text.startswith("-"):
        raise values.wrong(node, "Use a number or a duration of 0 or more.")
    return Lookback(float(text))


class Incremental(Materialization):
    name = Materialize.INCREMENTAL
    keys = {"incremental_key": values.name, "lookback": _lookback}
    reads_the_mark_again: ClassVar[bool] = False
    """Whether rows at the mark, and within the lookback before it, are part of the increment."""

    def problems(self) -> Iterator[tuple[str, str]]:
        asset = self.asset
        if not asset.incremental_key and not asset.unique_key:
            yield (
                "materialize",
                (
                    "An incremental asset must say which rows are new. Add incremental_key, "
                    "unique_key or both."
                ),
            )
        elif asset.lookback != Lookback() and not (asset.incremental_key and asset.unique_key):
            yield (
                "lookback",
                (
                    "lookback reads rows again, so it needs both incremental_key and unique_key. "
                    "Add the missing one."
                ),
            )

    def check_problem(self, check: Check) -> str | None:
        if check.on_failure is OnFailure.KEEP:
            return f"{check.table} is {self.name}, so kept rows would stay. Use block or warn."
        return None

    def columns(self, given: Schema) -> Schema:
        if self.asset.incremental_key:
            _distance(
                given.column(self.asset.incremental_key, "incremental_key"), self.asset.lookback
            )
        return given

    def plan(self, build: Build) -> RowRequest:
        asset, scope, spec = self.asset, build.attempt.scope, build.spec
        if scope.rights.policies_on(asset.name):
            raise PermissionDenied(
                f"{scope.caller.name} has a row filter or mask on {asset.name}, and an "
                "increment needs the whole table. Run it as a principal that has none."
            )
        existing = None
        if not build.is_full_refresh:
            absent = Absent.DROP if asset.evolve_schema else Absent.REFUSE
            policy = SchemaChangePolicy(absent, "run with --full-refresh")
            spec = replace(spec, policy=policy, on_conflict=OnConflict.REBUILD)
            existing = build.target.existing
        key = asset.incremental_key
        since = self._since(build.attempt.session, existing, key) if key else None
        return RowRequest(build.target, spec, is_increment=True, since=since)

    def _since(self, session: Session, existing: Scan | None, key: str) -> Since:
        """The mark, which is the greatest value of the key in the table, less the lookback."""
        if not existing or not (column := existing.schema.find(key)):
            return Since(key)
        rows = session.use(session.engine.scanning(_with_the_maximum(existing, column)))
        mark = f"max({quoting.identifier(column.name)}){_distance(column, self.asset.lookback)}"
        # In the column's own type where that is exact, or scans could not skip by it.
        kind, own = column.type, f"TRY_CAST({mark} AS {schema.to_duckdb(column.type)})"
        ((value, exact, is_exact),) = session.rows(
            f"SELECT ({mark})::VARCHAR, {own}::VARCHAR, {own} = {mark} FROM ({rows})"
        )
        if value is not None and not is_exact:
            kind = session.columns(f"SELECT {mark} AS mark FROM ({rows})")[0].type
        operator = ">=" if self.reads_the_mark_again else ">"
        return Since(key, operator, exact if is_exact else value, kind)


def _distance(column: Field, lookback: Lookback) -> str:
    """SQL that takes the lookback off a value of the column."""
    kind = schema.describe(column.type)
    if not lookback.amount:
        return ""
    if kind in _TIMES:
        unit = 86400 if kind == "date" and not lookback.is_duration else 1
        return f" - to_microseconds({round(lookback.amount * unit * 1e6)})"
    if kind.partition("(")[0] in _NUMBERS and not lookback.is_duration:
        return f" - {lookback.amount:.6f}"
    raise ValidationError(
        f"That lookback cannot be taken off {column.name!r}, which is {kind}. "
        "Use a duration with a date or timestamp, and a plain number with a number."
    )


def _with_the_maximum(existing: Scan, column: Field) -> Scan:
    """The scan without the files that lie wholly below another."""
    if existing.deletes or column.type in ("float", "double"):
        return existing
    lows = (pruning.bounds(file, column)[0] for file in existing.files)
    highest = max((low for low in lows if low is not None), default=None)
    if highest is None:
        return existing
    return existing.only(filter(pruning.Bound(column, ">=", (highest,)).admits, existing.files))
