"""The materialization: it finds the windows that are due, and stages as many as make one commit."""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace

import msgspec

from lakana import clock, names
from lakana.attempts import Attempt
from lakana.builders.builder import RowRequest, UnknownColumns
from lakana.engines.plan import Plan
from lakana.errors import Conflict, LakanaError, ValidationError
from lakana.history.runs import RunEntry
from lakana.materializations import keeping
from lakana.materializations.keeping import KeepsRows, OnChange
from lakana.materializations.materialization import Build
from lakana.materializations.windows import choosing, rows, settings, watching
from lakana.materializations.windows.settings import WindowSettings
from lakana.materializations.windows.watching import Watched
from lakana.project.manifest import Asset, Manifest, Materialize
from lakana.query.reader import Reader
from lakana.sql import quoting
from lakana.tables import windows
from lakana.tables.changelog import Unknown
from lakana.tables.scan import Scan
from lakana.tables.schema import Field, Schema
from lakana.tables.windows import WindowBuild, WindowRecord
from lakana.write.batch import Batch, conform
from lakana.write.updates import Part, RowsUpdate, TableUpdate, Target


@dataclass
class _Group:
    """The windows of one commit, as their queries run."""

    done: list[int] = field(default_factory=list)
    state: dict[str, str | None] = field(default_factory=dict)
    failure: tuple[str, LakanaError] | None = None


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
        try:
            self.settings.until(clock.now())
        except ValidationError as error:
            yield "window", str(error)

    def verify_inputs(self, reader: Reader, project: Manifest) -> None:
        watching.verify(reader, project, self.asset, self.settings)

    def columns(self, given: Schema) -> Schema:
        self.settings.column_in(given)
        return given

    def occasion(self, run: RunEntry) -> tuple[object, ...] | None:
        own = self.settings
        asked = own.asked(run.options, run.clock)
        # Readers wait on the time at which an open window was last built, so that must move.
        return None if run.options.is_backfill or own.partial else (asked.stop,)

    def starts_over(self, build: Build) -> bool:
        target = build.target
        may_go = self.on_change is OnChange.REBUILD or keeping.is_plain_table(target)
        is_due = self._misfit(target) and (may_go or not target.entry.row_count)
        return super().starts_over(build) or bool(is_due)

    def plan(self, build: Build) -> RowRequest:
        target = build.target
        if not build.is_full_refresh and (misfit := self._misfit(target)):
            raise Conflict(f"{target.name} {misfit}. To build it from nothing, {self.remedy}.")
        is_backfill = build.attempt.execution.run.options.is_backfill
        if build.is_full_refresh and is_backfill and target.entry.row_count:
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
            group = _Group()
            if len(queries) > 1:
                plan = self._gathered(build, request, queries, group, in_parts=in_parts)
            elif queries or build.is_full_refresh or not build.target.existing:
                # A new table with no window yet gets its columns from one of no length.
                numbers = queries[0] if queries else range(own.first, own.first)
                plan = self._queried(build, request, numbers, group, stack)
                group.done += numbers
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
        reader, asked = attempt.reader(), own.asked(run.options, run.clock)
        inputs, stale = watching.inputs(reader, self.asset, own), list[int]()
        built = windows.numbers(record.built)
        for key, watched in inputs.items() if built else ():
            found = watching.changed(
                reader, attempt.session, watched, record.inputs.get(key), own.grid
            )
            if isinstance(found, Unknown):
                attempt.warn(f"Every window is due again, as {found.reason}.")
            stale += built if isinstance(found, Unknown) else (n for each in found for n in each)
        if record.run_id not in (run.id, run.resumed_from_run_id or run.id):
            stale += asked if run.options.is_backfill else choosing.looked_back(own, record, asked)
        seen = {key: watched.seen for key, watched in inputs.items()}
        record = msgspec.structs.replace(record, column=own.column, first=own.first, inputs=seen)
        record = choosing.with_stale(record, stale)
        if run.options.is_backfill and not asked:
            attempt.warn("None of its windows lies between --start and --end, and has closed.")
        return record, self._ready(attempt, choosing.due(record, asked), inputs.values())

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

    def _queried(
        self, build: Build, request: RowRequest, numbers: range, group: _Group, stack: ExitStack
    ) -> Plan:
        """The rows of one query, which can be read until the stack closes."""
        own = self.settings
        build.attempt.subject = own.grid.describe(numbers) if numbers else None
        request = replace(request, window=own.grid.window(numbers), state=dict(group.state))
        batch = stack.enter_context(build.unsifted_rows(request))
        group.state |= batch.state
        column = own.column_in(batch.columns)
        self._warn_of_zones(build.attempt, batch.plan, column, numbers)
        return rows.within(batch.plan, column, own.grid, numbers)

    def _warn_of_zones(self, attempt: Attempt, plan: Plan, column: Field, numbers: range) -> None:
        """A query that picks rows by the zone's bounds and dates them in UTC loses some."""
        grid, query = self.settings.grid, self.asset.query
        used = {each.name for each in query.parameters} if query else set()
        window = grid.window(numbers)
        message = (
            f"The query gives rows whose {column.name!r} is just outside their window, and they "
            f"are dropped. Queries run in UTC, so the day in {grid.timezone} is $start_date or "
            f"timezone('{grid.timezone}', TIME)::DATE, and a TIMESTAMP must be UTC. If you mean to "
            "drop them, filter them out."
        )
        if (
            numbers
            and "start" in used
            and "start_date" not in used
            and (window.start.utcoffset() or window.end.utcoffset())
            # A query that names the zone for a DATE is spared the second reading.
            and not (query and column.type == "date" and grid.timezone in query.text)
            and message not in attempt.warnings
            and rows.spills(attempt.session, plan, column, grid, numbers)
        ):
            attempt.warn(message)

    def _gathered(
        self,
        build: Build,
        request: RowRequest,
        queries: Sequence[range],
        group: _Group,
        *,
        in_parts: bool,
    ) -> Plan:
        """The rows of queries until it is time to publish, so that they can share data files."""
        attempt, paths = build.attempt, list[str]()
        session, until = attempt.session, time.monotonic() + attempt.pace.seconds
        for numbers in queries:
            state, path = dict(group.state), session.engine.scratch / f"{clock.new_id()}.parquet"
            try:
                with ExitStack() as stack:
                    plan = self._queried(build, request, numbers, group, stack)
                    session.spool(session.use(plan), path)
                paths.append(str(path))
            except LakanaError as error:
                if isinstance(error, UnknownColumns) and (paths or numbers is not queries[-1]):
                    group.state |= error.state
                elif in_parts and paths and not attempt.watchdog.reason():
                    group.state, group.failure = state, (attempt.subject or "", error)
                    break
                else:
                    raise
            group.done += numbers
            if in_parts and paths and time.monotonic() > until:
                break
        options = "union_by_name = true, hive_partitioning = false"
        return Plan(f"FROM read_parquet({quoting.files(paths)}, {options})")

    def _written(
        self, build: Build, batch: Batch, record: WindowRecord, group: _Group
    ) -> TableUpdate:
        """The batch in place of its windows' rows, with the record that says so."""
        own, run, session = self.settings, build.attempt.execution.run, batch.session
        column, done = own.column_in(batch.columns), group.done
        logic = keeping.present_logic(build)
        if done:
            record = choosing.with_built(choosing.with_logic(record, done, logic), done, run.clock)
            record = msgspec.structs.replace(record, run_id=run.id)
        state = {**group.state, windows.RECORD: msgspec.json.encode(record).decode()}
        if not build.has_old_logic or (record.logic == logic and not record.outdated):
            state = keeping.renewed(build) | state
        batch = replace(batch, state=state)
        update = batch.rewrite(rows.replacing(batch, column, own.grid, done))
        if not done or not isinstance(update, RowsUpdate):
            return update
        builds = windows.builds_in(build.target.state) if batch.existing else {}
        written, now = Scan(batch.columns, update.added, is_uniform=True), clock.now()
        for number, count in rows.counts(session, written, column, own.grid, done).items():
            builds[number] = WindowBuild(count, run.id, now)
        files = {windows.BUILDS: windows.builds_file(builds)}
        return replace(update, change=replace(update.change, state_files=files))
