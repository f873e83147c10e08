"""Staging a table's next state: from its inputs' changes where that is sure, and else in full."""

import re

from msgspec.structs import replace

from lakana import storage
from lakana.attempts import Attempt
from lakana.engines import failures, writing
from lakana.engines.failures import EngineError
from lakana.project.manifest import Asset
from lakana.records import Record
from lakana.refresh import costs, partial_results
from lakana.refresh.changes import Net, Rebuild, Scratch
from lakana.refresh.flow import Flow
from lakana.refresh.inputs import Inputs
from lakana.refresh.planner import Text
from lakana.refresh.relations import Relation
from lakana.refresh.rules.order_by import Ordered
from lakana.refresh.stored import Rewritten, StoredRows
from lakana.results.runs import RefreshMode
from lakana.sql import functions
from lakana.sql.tokens import normalised_hash
from lakana.tables import extra_files, schema
from lakana.tables.change import Change
from lakana.tables.entries import Basis
from lakana.tables.extra_files import PARTIAL_RESULTS
from lakana.tables.manifests import DataFile
from lakana.tables.scan import Scan
from lakana.write.batch import Batch
from lakana.write.changed_rows import with_extra_files
from lakana.write.updates import OnConflict, Refresh, RowsUpdate, TableUpdate

_KEYED_WORDS = functions.AGGREGATES | {"group", "distinct", "union", "over"}


def stage(attempt: Attempt, asset: Asset, batch: Batch, *, is_full_refresh: bool) -> TableUpdate:
    """`batch` has the whole query, which is run only if it must be."""
    assert asset.query
    try:
        inputs = Inputs(attempt.reader(), Text(asset.query, asset.path))
    except Rebuild as rebuild:
        return replace(batch.write(), refresh=Refresh(RefreshMode.FULL, str(rebuild)))
    logic = (normalised_hash(asset.query.text), asset.partition_by, asset.sort_by)
    refresher = _Refresher(batch, inputs, inputs.basis(logic))
    try:
        if is_full_refresh:
            raise Rebuild("--full-refresh was given")
        return refresher.refreshed()
    except Rebuild as rebuild:
        reason = str(rebuild)
    except storage.Missing:
        reason = "a file of an earlier snapshot is missing"
    except EngineError as error:  # a change may pair rows that never met; a rebuild will tell
        reason = "working out the change failed"
        attempt.log(f"Working out the change failed: {failures.without_data(error)}")
    return refresher.rebuilt(reason)


class _Refresher(Record, frozen=True):
    batch: Batch
    inputs: Inputs
    basis: Basis

    def refreshed(self) -> TableUpdate:
        batch, inputs, target = self.batch, self.inputs, self.batch.target
        before, existing = self._last()
        changes = inputs.changes_since(before, self.basis)
        if _bare(existing) != _bare(Scan(batch.columns)):
            raise Rebuild("the schema of the result changed")
        if not changes:
            return self._update(RefreshMode.NONE, "no input's rows changed", Rewritten())
        root, mentions = self._planned()
        costs.require_few_files(changes.values(), inputs.rows)
        steps = partial_results.steps_to_store(root)
        scans = [partial_results.no_rows_of(batch.session, step) for step in steps]
        earlier = extra_files.partial_results(target.state)
        files = partial_results.verified(batch.session.engine, earlier, len(steps))
        scans = [scan.only(own) for scan, own in zip(scans, files, strict=True)]
        sides = inputs.sides(before, changes)
        if existing.schema.fields != batch.columns.fields:
            existing = Scan(batch.columns, existing.files)
        with self._scratch(existing, *scans) as scratch:
            stored = {
                s: StoredRows(scratch, target, scan, s.columns)
                for s, scan in zip(steps, scans, strict=True)
            }
            flow = Flow(scratch, sides, mentions, dict(stored.items()))
            if not flow.rows_changed(root):
                return self._update(RefreshMode.NONE, "no input's rows changed", Rewritten())
            table = self._table(scratch, existing, root)
            if held := partial_results.held_in_table(root):
                delta, among = flow.held(root, held, table)
            else:
                delta, among = flow.net(root) if flow.delta(root).minus else flow.delta(root), None
            for step in steps:
                flow.delta(step)
            rewritten = table.applied(delta, among, records=True)
        scans = [flow.updated.get(step, stored[step]).scan for step in steps]
        changed = " and ".join(sides[key].name for key in sorted(changes)[:3])
        reason = f"{changed}{' and more' * (len(changes) > 3)} changed"
        update = self._update(RefreshMode.INCREMENTAL, reason, rewritten, scans)
        return replace(update, rows_deleted=delta.removed if isinstance(delta, Net) else 0)

    def rebuilt(self, reason: str) -> TableUpdate:
        batch = self.batch
        try:
            added, scans = self._with_partial_results()
        except (Rebuild, EngineError):  # the query as it is written has the last word
            added, scans = None, []
        if added is None:
            target = batch.target
            sql = batch.session.use(writing.writing_to(batch.plan, target.location))
            added = writing.write_files(
                batch.session,
                sql,
                batch.columns,
                batch.partitioning,
                target.location,
                target.stage,
                batch.order,
                costs.FILE_BYTES,
            )
        rewritten = Rewritten(added, rows=costs.rows_in(added))
        return self._update(RefreshMode.FULL, reason, rewritten, scans)

    def _with_partial_results(self) -> tuple[tuple[DataFile, ...] | None, list[Scan]]:
        """The table's files and theirs, for a query that has any."""
        batch, inputs = self.batch, self.inputs
        texts = " ".join(text.query.text for text in (inputs.text, *inputs.views.values()))
        if not inputs.tables or _KEYED_WORDS.isdisjoint(re.findall(r"\w+", texts.lower())):
            return None, []
        root, _ = self._planned()
        if not (steps := partial_results.steps_to_store(root)):
            return None, []
        scans = [partial_results.no_rows_of(batch.session, step) for step in steps]
        sides, stored = inputs.sides(None, {}), dict[Relation, StoredRows]()
        with self._scratch() as scratch:
            flow = Flow(scratch, sides, None, stored)
            for step, scan in zip(steps, scans, strict=True):
                rows = StoredRows(scratch, batch.target, scan, step.columns)
                stored[step] = rows.after(Rewritten(rows.write(flow.old(step))))
            added = self._table(scratch, Scan(batch.columns), root).write(flow.old(root))
        return added, [stored[step].scan for step in steps]

    def _last(self) -> tuple[Basis, Scan]:
        """What the published rows were made from, and those rows."""
        entry, existing = self.batch.target.entry, self.batch.target.existing
        if existing is None:
            raise Rebuild("it is the first build")
        if not entry.provenance:
            raise Rebuild("the table was written by hand or restored")
        if not entry.provenance.basis or existing.deletes:
            raise Rebuild("its last build kept no record of its inputs")
        return entry.provenance.basis, existing

    def _planned(self) -> tuple[Relation, frozenset[str] | None]:
        session, inputs = self.batch.session, self.inputs
        planner = inputs.planner(session)
        root = planner.plan(inputs.text)
        written = session.describe(session.use(inputs.reader.query(inputs.text.query).plan))[1]
        if [column.type for column in root.columns] != list(map(str, written)):
            raise Rebuild("taking the query apart would change its types")
        return root, planner.mentions

    def _scratch(self, *scans: Scan) -> Scratch:
        """A session loses its tables when it must reach further, so all files are named first."""
        session, reach = self.batch.session, self.inputs.reach
        for scan in scans:
            reach = reach.reaching(session.engine.scanning(scan).files)
        session.use(writing.writing_to(reach, self.batch.target.location))
        return Scratch(session)

    def _table(self, scratch: Scratch, scan: Scan, root: Relation) -> StoredRows:
        batch, order_by = self.batch, root.order if isinstance(root, Ordered) else ""
        layout = (batch.partitioning, batch.order, order_by)
        return StoredRows(scratch, batch.target, scan, root.columns, *layout)

    def _update(
        self, mode: RefreshMode, reason: str, rewritten: Rewritten, scans: list[Scan] | None = None
    ) -> TableUpdate:
        """`scans` are the partial results, or None if they stay as they are."""
        batch, target, is_full = self.batch, self.batch.target, mode is RefreshMode.FULL
        earlier = extra_files.partial_results(target.state)
        known = {file.path for files in earlier or () for file in files}
        extra = [file for scan in scans or () for file in scan.files if file.path not in known]
        state = {**batch.spec.state, **batch.state}
        if scans is not None:
            state[PARTIAL_RESULTS] = partial_results.recorded(batch.session.engine, scans, earlier)
        refresh, properties = Refresh(mode, reason, self.basis), batch.spec.properties
        if (
            not (is_full or rewritten.added or rewritten.removed)
            and target.metadata.schema().fields == batch.columns.fields
            and all(target.state.get(key) == value for key, value in state.items())
        ):
            return TableUpdate(target, properties=properties, rows_written=0, refresh=refresh)
        change = Change(
            batch.columns,
            batch.partitioning,
            rewritten.added,
            rewritten.removed,
            is_full,
            is_exact=True,
            state=state,
            order=batch.order,
        )
        update = RowsUpdate(
            target,
            change,
            batch.spec.on_conflict if is_full else OnConflict.REBUILD,
            properties=properties,
            rows_written=rewritten.rows,
            refresh=refresh,
        )
        return with_extra_files(update, rewritten.changes, extra)


def _bare(scan: Scan) -> list[tuple[int, str, schema.Type]]:
    return [(field.id, field.name, field.type) for field in scan.schema.fields]
