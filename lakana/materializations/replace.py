"""`materialize: incremental` with `replace_by`: each group of rows replaces the stored group."""

from msgspec.structs import replace

from lakana import names
from lakana.builders.builder import RowRequest
from lakana.materializations.incremental import Incremental
from lakana.materializations.materialization import Build
from lakana.project.manifest import Asset
from lakana.sql import quoting
from lakana.tables.schema import Schema
from lakana.write import merging
from lakana.write.updates import TableUpdate


class Replace(Incremental):
    reads_the_mark_again = True

    @classmethod
    def fits(cls, asset: Asset) -> bool:
        return super().fits(asset) and "replace_by" in asset.settings

    @property
    def by(self) -> tuple[str, ...]:
        return self.asset.setting("replace_by", tuple[str, ...], ())

    def columns(self, given: Schema) -> Schema:
        for name in self.by:
            given.column(name, "replace_by")
        return super().columns(given)

    def increment(self, build: Build, request: RowRequest) -> TableUpdate:
        since = request.since
        # The mark would cut through groups, whose older rows would then be lost.
        is_cut = since is not None and since.value is not None
        is_cut &= names.key(self.asset.incremental_key or "") not in map(names.key, self.by)
        with build.unsifted_rows(replace(request, since=None) if is_cut else request) as batch:
            session, columns = batch.session, self.columns(batch.columns)
            self.require_stored(build, batch, "replace_by", self.by)
            if since and is_cut:
                by, rows = [columns.column(name, "").name for name in self.by], batch.plan
                new = session.use(batch.since(since).plan)
                # The maximum has the key of each new row evaluated, so a NULL fails as ever.
                groups = session.spool(
                    f"SELECT {quoting.identifiers(by)}, max({quoting.identifier(since.column)}) "
                    f'AS "lakana.mark" FROM ({new}) GROUP BY ALL'
                )
                whole = f"SELECT old.* FROM ({rows.sql}) old SEMI JOIN {groups} new"
                batch = batch.with_rows(rows.selecting(f"{whole} ON {quoting.same(by)}"))
            batch = build.sifted(batch)
            return batch.rewrite(
                merging.replaced(session, batch.plan, columns, batch.existing, self.by)
            )
