"""`materialize: history`: every version of each key, a slowly changing dimension of type 2."""

from collections.abc import Iterator

from msgspec.structs import replace

from lakana import names
from lakana.builders.builder import RowRequest
from lakana.engines.plan import Plan
from lakana.errors import Conflict, ValidationError
from lakana.materializations import keeping, marks
from lakana.materializations.keeping import KeepsRows, OnChange
from lakana.materializations.materialization import Build
from lakana.project import values
from lakana.project.manifest import Materialize
from lakana.sql import quoting
from lakana.tables import schema
from lakana.tables.metadata import RUN_ID
from lakana.tables.schema import Field, Schema, Type
from lakana.write import merging
from lakana.write.batch import Batch
from lakana.write.updates import RowsUpdate, TableUpdate, Target
from lakana.write.versioning import VALID_FROM, VALID_TO, Versioning

_ONE_EACH = "Keep one row for each key, as with QUALIFY row_number() OVER (...) = 1."


class History(KeepsRows):
    name = Materialize.HISTORY
    keys = {
        "unique_key": values.columns,
        "updated_at": values.name,
        "track": values.columns,
        "on_missing": values.choice(("close", "keep")),
        **KeepsRows.keys,
    }
    remedy = "discard the history with `lakana table delete`"

    def problems(self) -> Iterator[tuple[str, str]]:
        if not self.asset.unique_key:
            yield "materialize", "A history keeps the versions of each key. Add unique_key."
        if self.on_change is OnChange.REBUILD:
            yield "on_change", "The past of a history cannot be rebuilt. Use warn, refuse or keep."

    def columns(self, given: Schema) -> Schema:
        kind, last = self._time_type(given), given.highest_id()
        added = (Field(last + 1, VALID_FROM, False, kind), Field(last + 2, VALID_TO, False, kind))
        return replace(given, fields=(*given.fields, *added))

    def starts_over(self, build: Build) -> bool:
        return build.is_full_refresh and not _has_versions(build.target)

    def plan(self, build: Build) -> RowRequest:
        target = build.target
        if target.entry.may_hold_rows and not (build.is_full_refresh or _has_versions(target)):
            raise Conflict(
                f"{target.name} has rows that are not versions. To begin its history in their "
                "place, run with --full-refresh."
            )
        if not _has_versions(target):
            build = replace(build, is_full_refresh=True)
        elif build.attempt.execution.run.options.full_refresh:
            build.attempt.log("A full refresh keeps a history, so this is an ordinary build.")
        request = super().plan(build)
        stored = target.existing if request.spec.policy else None

        def time_type(given: Schema) -> Type:
            kind = self._time_type(given)
            return stored.schema.column(VALID_FROM, "").type if stored else kind

        added = dict.fromkeys((VALID_FROM, VALID_TO), time_type)
        return replace(request, spec=replace(request.spec, added=added))

    def stage(self, build: Build, request: RowRequest) -> TableUpdate:
        with build.unsifted_rows(request) as batch:
            if request.spec.policy and not batch.spec.policy:
                raise Conflict("A history cannot be replaced. Have the function return its rows.")
            versioning = self._versioning(build, batch.columns)
            update = self._versioned(build, batch, versioning)
        if time := versioning.updated_at:
            marks.warn_of_frozen_keys(build, update, "updated_at", time.name)
        return update

    def _versioned(self, build: Build, batch: Batch, versioning: Versioning) -> TableUpdate:
        session, rows, returned = batch.session, batch.plan, None
        if time := versioning.updated_at:
            checked = f"{merging.ordering(time, 'updated_at')} AS {quoting.identifier(time.name)}"
            rows = rows.selecting(f"SELECT * REPLACE ({checked}) FROM ({rows.sql})")
        # The keys of a plain query are quicker to read twice than all its rows are to save.
        is_plain = build.builder.is_deterministic(self.asset) and len(self.asset.inputs) == 1
        again = batch.plan
        if build.quarantine or not is_plain:
            saved = session.spool(session.use(rows))
            rows = again = build.sifted(batch.with_rows(Plan(f"SELECT * FROM {saved}"))).plan
            returned = saved if build.quarantine else None
        merging.refuse_repeats(session, f"({session.use(rows)})", versioning.keys, _ONE_EACH)
        if not batch.existing or not batch.existing.files:
            return batch.rewrite(versioning.first(rows))
        last = build.target.metadata.current
        if self.has_new_key(build.target) or not (last and RUN_ID in last.summary):
            stored = session.engine.scanning(versioning.current_files(batch.existing))
            current = f"(FROM ({session.use(stored)}) WHERE {VALID_TO} IS NULL)"
            merging.refuse_stored_repeats(session, current, versioning.keys, self.remedy)
        rewrites = versioning.next(session, rows, again.sql, returned, batch.existing)
        past, present = map(batch.rewrite, rewrites)
        if not isinstance(present, RowsUpdate):
            return present
        return replace(
            present,
            change=replace(present.change, added=(*past.added, *present.added)),
            rows_written=(past.rows_written or 0) + (present.rows_written or 0),
        )

    def _time_type(self, columns: Schema) -> Type:
        """The type of the columns that it adds to these. Raises if a key does not fit them."""
        if own := columns.find(VALID_FROM) or columns.find(VALID_TO):
            raise ValidationError(f"A history adds the column {own.name!r} itself. Rename yours.")
        for name in self.asset.unique_key:
            columns.column(name, "unique_key")
        for name in self.asset.setting("track", tuple[str, ...], ()):
            columns.column(name, "track")
        if not (name := self.asset.setting("updated_at", str, "")):
            return "timestamptz"
        if (kind := columns.column(name, "updated_at").type) not in marks.TIMES:
            raise ValidationError(
                f"updated_at names {name!r}, which is {schema.describe(kind)}. Cast it to DATE, "
                "TIMESTAMP or TIMESTAMPTZ."
            )
        return kind

    def _versioning(self, build: Build, columns: Schema) -> Versioning:
        setting = self.asset.setting
        added = (VALID_FROM, VALID_TO, *build.builder.own_columns)
        own = [f.name for f in columns.fields if names.key(f.name) not in added]
        return Versioning(
            columns,
            [columns.column(name, "unique_key") for name in self.asset.unique_key],
            [columns.column(name, "track") for name in setting("track", list[str], own)],
            columns.find(setting("updated_at", str, "")),
            setting("on_missing", str, "close") == "close",
            build.attempt.execution.run.clock,
        )


def _has_versions(target: Target) -> bool:
    """Whether the table is a history: by its record, or as one that another tool has kept."""
    columns = target.existing.schema if target.existing else Schema(())
    start, end = columns.find(VALID_FROM), columns.find(VALID_TO)
    fits = bool(start and end and start.type == end.type and start.type in marks.TIMES)
    if keeping.is_history(target) and not fits:
        raise Conflict(
            f"The history {target.name} has lost its {VALID_FROM} or {VALID_TO}. Restore a "
            "snapshot that has both."
        )
    return fits
