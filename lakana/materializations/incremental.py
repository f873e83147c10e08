"""What the kinds of `materialize: incremental` share: their keys, and asking only for new rows."""

import re
from abc import abstractmethod
from collections.abc import Iterable, Iterator
from typing import ClassVar

from msgspec.structs import replace

from lakana.builders.builder import RowRequest
from lakana.errors import Conflict
from lakana.materializations import marks
from lakana.materializations.keeping import KeepsRows, OnChange
from lakana.materializations.materialization import Build
from lakana.project import values
from lakana.project.document import Node
from lakana.project.manifest import Lookback, Materialize
from lakana.project.problems import Fault
from lakana.sql import quoting
from lakana.sql.parse import QueryRefused, parse_expression
from lakana.tables.schema import Schema
from lakana.write.batch import Batch, Since
from lakana.write.updates import TableUpdate

_LONGEST_CONDITION = 10_000


@values.shaped({"type": ["string", "number"]})
def _lookback(node: Node) -> Lookback:
    text = values.literal(node).strip()
    if not re.fullmatch(values.NUMBER, text):
        return Lookback(values.duration(node), is_duration=True)
    if text.startswith("-"):
        raise values.wrong(node, "Use a number or a duration of 0 or more.")
    return Lookback(float(text))


@values.shaped({"type": "string"})
def _condition(node: Node) -> str:
    if len(text := values.literal(node)) > _LONGEST_CONDITION:
        raise values.wrong(node, f"Shorten it to {_LONGEST_CONDITION:,} characters.")
    try:
        return parse_expression(text, max_chars=_LONGEST_CONDITION).text
    except QueryRefused as refusal:
        raise Fault(node.line, f"In {node.label}: {refusal}") from None


class Incremental(KeepsRows):
    name = Materialize.INCREMENTAL
    keys = {
        "incremental_key": values.name,
        "lookback": _lookback,
        "unique_key": values.columns,
        "latest_by": values.name,
        "delete_when": _condition,
        "delete_missing": values.flag,
        "replace_by": values.columns,
        **KeepsRows.keys,
    }
    reads_the_mark_again: ClassVar[bool] = False
    """Whether rows at the mark, and within the lookback before it, are part of the increment."""

    def problems(self) -> Iterator[tuple[str, str]]:
        asset, given = self.asset, {key for key, value in self.asset.settings.items() if value}
        needing = [k for k in ("latest_by", "delete_when", "delete_missing") if k in given]
        for key in () if asset.unique_key else needing:
            yield key, f"{key} goes by each row's key, so it needs unique_key. Add that."
        if "replace_by" in given and asset.unique_key:
            cause = "replace_by replaces groups of rows, and unique_key single ones."
            yield "replace_by", f"{cause} Remove one."
        if "delete_missing" in given and asset.incremental_key:
            cause = "delete_missing needs every key in each run, and incremental_key reads only"
            yield "delete_missing", f"{cause} new rows. Remove one."
        if not (asset.incremental_key or self.reads_the_mark_again or needing):
            cause = "An incremental asset must say which rows are new."
            yield "materialize", f"{cause} Add incremental_key, unique_key or both."
        elif asset.lookback != Lookback() and not (
            asset.incremental_key and self.reads_the_mark_again
        ):
            cause = "lookback reads rows again, so it needs both incremental_key and unique_key."
            yield "lookback", f"{cause} Add the missing one."

    def columns(self, given: Schema) -> Schema:
        if key := self.asset.incremental_key:
            marks.distance(given.column(key, "incremental_key"), self.asset.lookback)
        return given

    def plan(self, build: Build) -> RowRequest:
        request, key = super().plan(build), self.asset.incremental_key
        if not key:
            return request
        existing = request.spec.stored(build.target, [key])
        if not existing or not (column := existing.schema.find(key)):
            return replace(request, since=Since(key))
        operator = ">=" if self.reads_the_mark_again else ">"
        since = marks.since(build, existing, column, operator)
        marks.warn_of_text(build, since)
        return replace(request, since=since)

    def stage(self, build: Build, request: RowRequest) -> TableUpdate:
        update, key = self.increment(build, request), self.asset.incremental_key
        return marks.with_horizon(build, update, key) if key else update

    def require_stored(self, build: Build, batch: Batch, role: str, columns: Iterable[str]) -> None:
        """Raise if the stored rows lack a column by which new rows are told from them."""
        stored = batch.spec.stored(build.target, (field.name for field in batch.columns.fields))
        for name in columns:
            if stored and stored.files and not stored.schema.find(name):
                self._refuse_twins(build, role, name)

    def require_value(self, build: Build, batch: Batch, role: str, name: str) -> None:
        """Raise if that column is NULL in all the stored rows. It may read the whole column."""
        if batch.existing and batch.existing.files:
            session, column = batch.session, quoting.identifier(name)
            rows = session.use(session.engine.scanning(batch.existing))
            if session.value(f"SELECT count(*) > 0 AND count({column}) = 0 FROM ({rows})"):
                self._refuse_twins(build, role, name)

    def _refuse_twins(self, build: Build, role: str, name: str) -> None:
        cause = f"No stored row has a value of {name!r}, which {role} names, so every row is new"
        if self.on_change is not OnChange.KEEP:
            raise Conflict(
                f"{cause} and would be stored again. If the column had another name, add `renamed: "
                f"{{OLD: {name}}}`. Otherwise {self.remedy}, or set `on_change: keep` if the query "
                "no longer gives the stored rows."
            )
        build.attempt.warn(f"{cause}, and some may now be there twice. If so, {self.remedy}.")

    @abstractmethod
    def increment(self, build: Build, request: RowRequest) -> TableUpdate:
        """The table once the rows of the request have joined it."""
