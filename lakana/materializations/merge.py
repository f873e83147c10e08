"""`materialize: incremental` with a `unique_key`: each row replaces the one that has its key."""

from collections.abc import Callable

from msgspec.structs import replace

from lakana import names
from lakana.builders.builder import RowRequest
from lakana.engines.duck import Session
from lakana.engines.failures import EngineError
from lakana.engines.plan import Plan
from lakana.errors import ValidationError
from lakana.materializations import marks
from lakana.materializations.incremental import Incremental
from lakana.materializations.materialization import Build
from lakana.project.manifest import Asset
from lakana.sql import quoting
from lakana.tables.entries import TableVersion
from lakana.tables.scan import Scan
from lakana.tables.schema import Schema
from lakana.write import merging
from lakana.write.batch import Batch
from lakana.write.merging import MergeRules
from lakana.write.updates import TableUpdate


class Merge(Incremental):
    reads_the_mark_again = True

    @classmethod
    def fits(cls, asset: Asset) -> bool:
        return super().fits(asset) and bool(asset.unique_key)

    @property
    def rules(self) -> MergeRules:
        setting = self.asset.setting
        return MergeRules(
            setting("latest_by", str, "") or None,
            setting("delete_when", str, "") or None,
            setting("delete_missing", bool, False),
        )

    def bind(
        self, session: Session, plan: Plan, existing: Callable[[], Schema | None]
    ) -> TableVersion:
        version = super().bind(session, plan, existing)
        assert version.scan
        self._bind_condition(session, version.scan.schema)
        return version

    def columns(self, given: Schema) -> Schema:
        for name in self.asset.unique_key:
            given.column(name, "unique_key")
        if self.rules.latest_by:
            given.column(self.rules.latest_by, "latest_by")
        return super().columns(given)

    def stage(self, build: Build, request: RowRequest) -> TableUpdate:
        update, latest = super().stage(build, request), self.rules.latest_by
        if latest and names.key(latest) != names.key(self.asset.incremental_key or ""):
            marks.warn_of_frozen_keys(build, update, "latest_by", latest)
        return update

    def increment(self, build: Build, request: RowRequest) -> TableUpdate:
        key, rules = self.asset.unique_key, self.rules
        with build.unsifted_rows(request) as batch:
            session = batch.session
            self._bind_condition(session, self.columns(batch.columns))
            if batch.existing and self.has_new_key(build.target):
                if not rules.delete_missing:  # which leaves no row that lacks the key
                    self.require_stored(build, batch, "unique_key", key)
                    self._warn_of_gaps(build, session, batch.existing)
                rows = session.use(session.engine.scanning(batch.existing))
                keys = [batch.columns.column(name, "unique_key") for name in key]
                merging.refuse_stored_repeats(session, f"({rows})", keys, self.remedy)
            if build.quarantine and (rules.delete_when or rules.delete_missing):
                rules = replace(rules, returned=session.spool(session.use(batch.plan)))
                return _sifted_but_for_deletions(build, batch, rules).merge(key, rules)
            return build.sifted(batch).merge(key, rules)

    def _warn_of_gaps(self, build: Build, session: Session, existing: Scan) -> None:
        """A column that joins the key may have come after some rows, which are NULL in it."""
        for name in self.added_to_key(build.target):
            rows, column = session.use(session.engine.scanning(existing)), quoting.identifier(name)
            if count := session.value(f"SELECT count(*) FROM ({rows}) WHERE {column} IS NULL"):
                build.attempt.warn(
                    f"The unique_key has gained {name!r}, which is NULL in "
                    f"{names.counted(count, 'stored row')}. If the query gives such a row with a "
                    f"value, both are kept. If it may, {self.remedy}."
                )

    def _bind_condition(self, session: Session, columns: Schema) -> None:
        if not (condition := self.rules.delete_when):
            return
        rows, test = session.use(Plan(Scan(columns).sql())), quoting.subquery(condition)
        try:
            kinds = session.describe(f"SELECT {test} FROM ({rows}) WHERE {test} IS NULL")[1]
        except EngineError as error:
            cause = str(error).partition("\n")[0].removeprefix("Binder Error: ").rstrip("!.")
            raise ValidationError(f"delete_when does not fit the rows: {cause}. Mend it.") from None
        if str(kinds[0]) != "BOOLEAN":
            raise ValidationError(
                f"delete_when gives {kinds[0]}, not true or false. Write a test, like op = 'D'."
            )


def _sifted_but_for_deletions(build: Build, batch: Batch, rules: MergeRules) -> Batch:
    """A row that deletes its key is never stored, so it need not pass the checks."""
    rows, deletes = f"SELECT * FROM {rules.returned}", merging.deleting(rules.delete_when)
    good = build.sifted(batch.with_rows(Plan(f"{rows} WHERE NOT {deletes}"))).plan
    return batch.with_rows(good.selecting(f"({good.sql}) UNION ALL {rows} WHERE {deletes}"))
