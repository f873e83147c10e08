"""The materialization: it finds the windows that are due, and stages as many as make one commit."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack

import msgspec
from msgspec.structs import replace

from lakana import clock, names
from lakana.attempts import Attempt
from lakana.builders.builder import RowRequest
from lakana.errors import Conflict, ValidationError
from lakana.history.runs import RunEntry, RunOptions
from lakana.materializations import keeping
from lakana.materializations.keeping import KeepsRows, OnChange
from lakana.materializations.materialization import Build
from lakana.materializations.windows import (
    by_hand,
    choosing,
    rows,
    settings,
    slices,
    watching,
    zones,
)
from lakana.materializations.windows.gathering import Group
from lakana.materializations.windows.settings import WindowSettings
from lakana.materializations.windows.watching import Watched
from lakana.project.manifest import Asset, Manifest, Materialize
from lakana.query.reader import Reader
from lakana.tables import windows
from lakana.tables.changelog import Unknown
from lakana.tables.scan import Scan
from lakana.tables.schema import Schema
from lakana.tables.windows import WindowBuild, WindowRecord
from lakana.write.batch import Batch, conform
from lakana.write.updates import Part, RowsUpdate, TableUpdate, Target


class Windows(KeepsRows):
    name = Materialize.INCREMENTAL
    keys = {**KeepsRows.keys, "window": settings.read}

    @classmethod
    def fits(cls, asset: Asset) -> bool:
        return super().fits(asset) and "window" in asset.settings

    @property
    def settings(self) -> WindowSettings:
        return msgspec.convert(self.asset.settings["window"], WindowSettings)

    def problems(self) -> Iterator[tuple[str, str]]:
        return (("window", problem) for problem in slices.problems(self.asset, self.settings))

    def doubts(self) -> Iterator[str]:
        try:
            self.settings.asked(RunOptions(), clock.now())
        except ValidationError as error:
            yield str(error)

    def verify_inputs(self, reader: Reader, project: Manifest) -> None:
        own = self.settings
        watching.verify(reader, project, self.asset, own)
        for key in own.slice:
            if (version := reader.versions.get(key)) and version.scan:
                slices.column_of(version, key, own)

    def columns(self, given: Schema) -> Schema:
        self.settings.column_in(given)
        return given

    def may_precede_appends(self) -> bool:
        """Later runs would take those rows for this one's, and never build their windows again."""
        return self.on_change is OnChange.KEEP

    def occasion(self, run: RunEntry) -> tuple[object, ...] | None:
        own = self.settings
        asked = own.asked(run.options, run.clock)
        # Readers wait on the time at which an open window was last built, so that must move.
        return None if run.options.is_backfill or own.partial else (asked.stop,)

    def starts_over(self, build: Build) -> bool:
        target = build.target
        may_go = self.on_change is OnChange.REBUILD or keeping.is_plain_table(target)
        is_due = self._misfit(target) and (may_go or not target.entry.may_hold_rows)
        return super().starts_over(build) or bool(is_due)

    def plan(self, build: Build) -> RowRequest:
        target = build.target
        if not build.is_full_refresh and (misfit := self._misfit(target)):
            raise Conflict(f"{target.name} {misfit}. To build it from nothing, {self.remedy}.")
        is_backfill = build.attempt.execution.run.options.is_backfill
        if build.is_full_refresh and is_backfill and target.entry.may_hold_rows:
            raise Conflict(
                f"The asset has changed, so {target.name} must be built from nothing. Run it "
                "without --start and --end."
            )
        return super().plan(build)

    def _misfit(self, target: Target) -> str | None:
        """Why the rows that the table has are not on the asset's grid, if they are not."""
        own, record = self.settings, windows.record_in(target.state)
        if not record:
            return "holds rows that were not built by windows" if target.existing else None
        renamed = self.asset.setting("renamed", dict[str, str], {})
        columns = (record.column, renamed.get(names.key(record.column), record.column))
        if record.grid == own.grid and names.key(own.column) in map(names.key, columns):
            return None
        return (
            f"has windows of one {record.grid.every} in {record.grid.timezone} by the column "
            f"{record.column!r}, which other windows would not line up with"
        )

    def stage(self, build: Build, request: RowRequest) -> TableUpdate:
        attempt, run, own = build.attempt, build.attempt.execution.run, self.settings
        record, due = self._due(build)
        # A full refresh replaces the table in one commit, so that no reader sees it half built.
        in_parts = not (build.is_full_refresh or run.options.atomic)
        queries = list(choosing.batches(due[: attempt.pace.steps], own.batch))
        with ExitStack() as stack:
            group = Group(build, request, own, stack, in_parts)
            if len(queries) > 1:
                plan = group.of_many(queries)
            elif queries or build.is_full_refresh or not build.target.existing:
                # A new table with no window yet gets its columns from one of no length.
                plan = group.of_one(queries[0] if queries else range(own.first, own.first))
            else:
                plan = attempt.session.engine.scanning(build.target.existing.only(()))
            attempt.subject = own.grid.describe(group.done) if group.done else None
            batch = build.sifted(conform(attempt.session, request.target, plan, request.spec))
            update = self._written(build, batch, record, group)
        if not attempt.subject:
            return update
        attempt.log(f"Built {attempt.subject}.")
        left, earlier = due[len(group.done) :], attempt.steps_published
        part = Part(
            attempt.subject,
            len(group.done),
            f"{earlier + len(group.done):,} of {earlier + len(due):,} windows",
            has_more=bool(left),
            rest_only_adds=windows.numbers(record.built).isdisjoint(left),
            failure=group.failure,
        )
        return replace(update, part=part if in_parts else None)

    def _due(self, build: Build) -> tuple[WindowRecord, list[int]]:
        """The record with all that is stale by now, and the windows that can be built."""
        attempt, run, own = build.attempt, build.attempt.execution.run, self.settings
        record = None if build.is_full_refresh else windows.record_in(build.target.state)
        record = record or WindowRecord(own.column, own.grid, own.first)
        asked = own.asked(run.options, run.clock)
        inputs = watching.inputs(attempt.reader(), self.asset, own)
        record, stale = replace(record, first=own.first), list[int]()
        if record.built:
            accepts = self.on_change is OnChange.KEEP
            stale += by_hand.to_build_again(build, record, accepts=accepts)
            stale += self._changed_in_inputs(build, record, inputs)
        if record.run_id not in (run.id, run.resumed_from_run_id or run.id):
            stale += asked if run.options.is_backfill else choosing.looked_back(own, record, asked)
        seen = {key: watched.seen for key, watched in inputs.items()}
        record = replace(record, column=own.column, inputs=seen)
        record = choosing.with_stale(record, stale)
        if run.options.is_backfill and not asked:
            attempt.warn("None of its windows lies between --start and --end, and has closed.")
        return record, self._ready(attempt, choosing.due(record, asked), inputs.values())

    def _changed_in_inputs(
        self, build: Build, record: WindowRecord, inputs: Mapping[str, Watched]
    ) -> Iterator[int]:
        attempt, grid = build.attempt, record.grid
        column = build.target.metadata.schema().find(record.column)
        for key, watched in inputs.items():
            seen = record.inputs.get(key)
            found = watching.changed(attempt.reader(), attempt.session, watched, seen, grid)
            if isinstance(found, Unknown):
                attempt.warn(f"Every window is due again, as {found.reason}.")
                yield from windows.numbers(record.built)
                continue
            reached = [grid.overlapping(*span) for span in found]
            if found and column and not zones.keeps_to_the_zone(self.asset, column, grid, watched):
                reached += (r for span in found for r in zones.if_dated_in_utc(column, grid, *span))
            yield from (number for each in reached for number in each)

    def _ready(self, attempt: Attempt, due: list[int], inputs: Iterable[Watched]) -> list[int]:
        """Those that need not wait for an input."""
        grid, run = self.settings.grid, attempt.execution.run
        say = attempt.warn if run.options.is_backfill else attempt.log
        for name, record in ((w.version.entry.name, w.record) for w in inputs if w.record):
            ready = choosing.covered(grid, due, record, run.clock)
            if waiting := sorted(set(due).difference(ready)):
                say(f"{name} does not yet cover {grid.describe(waiting)}, which must wait.")
            due = ready
        return due

    def _written(
        self, build: Build, batch: Batch, record: WindowRecord, group: Group
    ) -> TableUpdate:
        """The batch in place of its windows' rows, with the record that says so."""
        own, run, session = self.settings, build.attempt.execution.run, batch.session
        column, done = own.column_in(batch.columns), group.done
        logic = keeping.present_logic(build)
        if done:
            record = choosing.with_built(choosing.with_logic(record, done, logic), done, run.clock)
            record = replace(record, run_id=run.id)
        state = {**group.state, windows.RECORD: msgspec.json.encode(record).decode()}
        if not build.has_old_logic or (record.logic == logic and not record.outdated):
            state = keeping.renewed(build) | state
        if by_hand.has_written(build.target):
            state[windows.WRITTEN] = None  # so that there is a snapshot, even with no new row
        batch = replace(batch, state=state)
        update = batch.rewrite(rows.replacing(batch, column, own.grid, done))
        if not isinstance(update, RowsUpdate):
            return update
        change = update.change
        state = {**change.state, windows.WRITTEN: str(change.snapshot_id)}
        files: dict[str, bytes] = {}
        if done:
            written, now = Scan(batch.columns, update.added, is_uniform=True), clock.now()
            counts = rows.counts(session, written, column, own.grid, done)
            builds = {number: WindowBuild(count, run.id, now) for number, count in counts.items()}
            emptied, files = windows.with_builds(
                build.target.state if batch.existing else {}, builds
            )
            state |= dict.fromkeys(emptied)
        return replace(update, change=replace(change, state=state, state_files=files))
