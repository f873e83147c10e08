"""The versions of a history, in DuckDB: which of them new rows end, open or correct."""

from collections.abc import Callable, Sequence
from datetime import datetime

from lakana import names
from lakana.engines.duck import Session
from lakana.engines.plan import Plan
from lakana.errors import Conflict
from lakana.records import Record
from lakana.sql import quoting
from lakana.tables import schema
from lakana.tables.scan import FILE_COLUMN, Scan
from lakana.tables.schema import Field, Schema
from lakana.write import merging
from lakana.write.merging import Rewrite

VALID_FROM, VALID_TO = "valid_from", "valid_to"
_FILE, _IS_GIVEN = quoting.identifier(FILE_COLUMN), '"lakana.given"'


class Versioning(Record, frozen=True):
    """How the rows of a table that has `VALID_FROM` and `VALID_TO` become its versions."""

    columns: Schema
    keys: Sequence[Field]
    tracked: Sequence[Field]
    updated_at: Field | None
    closes_missing: bool
    clock: datetime

    @property
    def values(self) -> list[Field]:
        return [f for f in self.columns.fields if names.key(f.name) not in (VALID_FROM, VALID_TO)]

    def first(self, rows: Plan) -> Rewrite:
        """Each of the rows as the first version of its key."""
        start = _name(self.updated_at) if self.updated_at else self._now
        return Rewrite(
            rows.selecting(f"SELECT {self._row(_name, start, 'NULL')} FROM ({rows.sql})")
        )

    def current_files(self, existing: Scan) -> Scan:
        end = self.columns.column(VALID_TO, "").id
        return existing.only(f for f in existing.files if f.null_value_counts.get(end) != 0)

    def next(
        self, session: Session, rows: Plan, again: str, returned: str | None, existing: Scan
    ) -> tuple[Rewrite, Rewrite]:
        """The ended versions and the current ones, apart, as only the latter are written again.

        `again` reads the rows a second time, with no test of their times.
        `returned` has the rows before a quarantine. No key of theirs is missing.
        """
        candidates = self.current_files(existing)
        if not self.closes_missing:
            candidates = merging.holding(session, candidates, f"({session.use(rows)})", self.keys)
        old = session.engine.scanning(candidates, with_file=True)
        sides = [old.sql, session.use(rows.reaching(old.files))]
        if self.updated_at:  # keys and times alone show what changed, and are far less to join
            either = (f"coalesce({_old(key)}, {_new(key)}) AS {_name(key)}" for key in self.keys)
            keys = session.spool(f"SELECT {', '.join(either)} FROM ({self._changes(*sides)})")
            only = f"old SEMI JOIN {keys} new ON {_same(self.keys)}"
            sides = [f"SELECT old.* FROM ({side}) {only}" for side in (old.sql, again)]
        changes = session.spool(self._changes(*sides))
        if returned:
            same = " AND ".join(f"{_old(k)} IS NOT DISTINCT FROM r.{_name(k)}" for k in self.keys)
            spared = f"NOT is_given AND EXISTS (FROM {returned} r WHERE {same})"
            changes = session.spool(f"FROM {changes} WHERE NOT ({spared})")
        hit = session.rows(f"SELECT file, count(*) FROM {changes} GROUP BY ALL ORDER BY ALL")
        if hit:
            changes = self._dated(session, changes, session.use(session.engine.scanning(existing)))
        else:
            changes = f"(SELECT *, {self._now} AS at_time FROM {changes})"
        touched = candidates.only(candidates.files[index] for index, _ in hit if index is not None)
        plan = session.engine.scanning(touched)
        ((ended, current),) = session.rows(
            f"SELECT count({VALID_TO}), count(*) - count({VALID_TO}) FROM ({session.use(plan)})"
        )
        replaced = " AND ".join(f"old.{_name(k)} IS NOT DISTINCT FROM {_old(k)}" for k in self.keys)
        past = (
            f"FROM ({plan.sql}) WHERE {VALID_TO} IS NOT NULL UNION ALL "
            f"SELECT {self._row(_old, 'began', 'at_time')} FROM {changes} "
            "WHERE file IS NOT NULL AND is_version"
        )
        present = (
            f"SELECT old.* FROM (FROM ({plan.sql}) WHERE {VALID_TO} IS NULL) old ANTI JOIN "
            f"(SELECT {', '.join(map(_old, self.keys))} FROM {changes} WHERE file IS NOT NULL) "
            f"ON {replaced} UNION ALL "
            f"SELECT {self._row(_new, 'if(is_version, at_time, began)', 'NULL')} "
            f"FROM {changes} WHERE is_given"
        )
        removed = frozenset(file.path for file in touched.files)
        staying = current - sum(count for index, count in hit if index is not None)
        return (
            Rewrite(plan.selecting(past), carried=ended),
            Rewrite(plan.selecting(present), removed, staying),
        )

    @property
    def _type(self) -> str:
        return schema.to_duckdb(self.columns.column(VALID_FROM, "").type)

    @property
    def _now(self) -> str:
        return f"TIMESTAMPTZ {quoting.text(self.clock.isoformat())}::{self._type}"

    def _row(self, value: Callable[[Field], str], start: str, end: str) -> str:
        times = {VALID_FROM: f"({start})::{self._type}", VALID_TO: f"({end})::{self._type}"}
        return ", ".join(
            f"{times.get(names.key(f.name)) or value(f)} AS {_name(f)}" for f in self.columns.fields
        )

    def _changes(self, old: str, rows: str) -> str:
        """A row for each key that changes, with its current version and its new row."""
        differs, is_version = f"NOT ({_same(self.values)})", f"NOT ({_same(self.tracked)})"
        if self.updated_at:
            time = _name(self.updated_at)
            # A version from before the table had that column can be told only by its values.
            differs = f"new.{time} > old.{time} OR old.{time} IS NULL"
            others = _same([f for f in self.tracked if f.id != self.updated_at.id]) or "true"
            is_undated = f"old.{time} IS NULL AND new.{time} <= old.{VALID_FROM}"
            is_version = f"if({is_undated}, NOT ({others}), {is_version})"
        is_one_sided = f"old.{_FILE} IS NULL OR new.{_IS_GIVEN} IS NULL"
        sides = (f"old.{_name(f)} AS {_old(f)}, new.{_name(f)} AS {_new(f)}" for f in self.values)
        return (
            f"SELECT old.{_FILE} AS file, old.{VALID_FROM} AS began, "
            f"new.{_IS_GIVEN} IS NOT NULL AS is_given, "
            f"{is_one_sided} OR {is_version} AS is_version, {', '.join(sides)} "
            f"FROM (SELECT *, true AS {_IS_GIVEN} FROM ({rows})) new "
            f"{'FULL' if self.closes_missing else 'LEFT'} JOIN "
            f"(FROM ({old}) WHERE {VALID_TO} IS NULL) old ON {_same(self.keys)} "
            f"WHERE {is_one_sided} OR {differs}"
        )

    def _dated(self, session: Session, changes: str, stored: str) -> str:
        """The changes with `at_time`, which is never before a version that their key has had."""
        if not self.updated_at:
            latest = f"greatest(max({VALID_FROM}), max({VALID_TO}))"
            if session.value(f"SELECT {latest} > {self._now} FROM ({stored})"):
                raise Conflict(
                    f"The history has versions from after {self.clock:%Y-%m-%d %H:%M:%S %Z}, and "
                    "its past cannot be changed. Run it with no --as-of, or with a later one."
                )
            return f"(SELECT *, {self._now} AS at_time FROM {changes})"
        time = f"{_new(self.updated_at)}::{self._type}"
        keys = ", ".join(f"old.{_name(key)} AS k{key.id}" for key in self.keys)
        coming = " AND ".join(f"old.{_name(k)} IS NOT DISTINCT FROM {_new(k)}" for k in self.keys)
        ends = (
            f"SELECT {keys}, max({VALID_TO}) AS ended "
            f"FROM (FROM ({stored}) WHERE {VALID_TO} IS NOT NULL) old SEMI JOIN "
            f"(SELECT {', '.join(map(_new, self.keys))} FROM {changes} WHERE file IS NULL) "
            f"ON {coming} GROUP BY ALL"
        )
        same = " AND ".join(f"k{key.id} IS NOT DISTINCT FROM {_new(key)}" for key in self.keys)
        # A time from before the key's end, or its version's start, gives way to the clock.
        return (
            f"(SELECT new.*, CASE WHEN NOT is_given THEN greatest({self._now}, began) "
            f"WHEN {time} < ended THEN greatest({self._now}, ended) "
            f"WHEN {_new(self.updated_at)} <= began THEN greatest({self._now}, began) "
            f"ELSE {time} END AS at_time "
            f"FROM {changes} new LEFT JOIN {session.spool(ends)} ON {same})"
        )


def _name(field: Field) -> str:
    return quoting.identifier(field.name)


def _old(field: Field) -> str:
    return f'"lakana.old.{field.id}"'


def _new(field: Field) -> str:
    return f'"lakana.new.{field.id}"'


def _same(fields: Sequence[Field]) -> str:
    return quoting.same(field.name for field in fields)
