"""Histories."""

from tests.materializations.model.story import FAR, Kind


class History(Kind):
    source, is_plain, can_start_over = "raw.current", False, False


class ByTheClock(History):
    """Read as of any past run, it has that run's source. `Row.extra` is the run's time."""

    settings = {"materialize": "history", "unique_key": "id"}

    def build(self, table, batch, now, warn):
        last = max((row.extra for row in table.rows), default=None)
        before = {row._replace(extra=None) for row in table.rows if row.extra == last}
        table.notes["has_written"] = before != set(batch)
        return table.rows + [row._replace(extra=now) for row in batch]

    def read(self, name, table):
        times = ", ".join(f"(TIMESTAMP '{time}')" for time in {row.extra for row in table.rows})
        return f"""SELECT id, ts, {table.column}, run FROM {name}, (VALUES {times}) runs(run)
            WHERE valid_from <= run AND (valid_to IS NULL OR run < valid_to)"""


class ByAColumn(History):
    """The model has the current versions. `Row.extra` is set if two versions overlap."""

    settings = {"materialize": "history", "unique_key": "id", "updated_at": "ts"}

    def build(self, table, batch, now, warn):
        if any(row.ts >= FAR for row in batch) or table.notes.get("has_future"):
            table.notes["has_future"] = True
            warn("future")
        current = {row.id: row for row in table.rows}
        return [max(current.get(row.id, row), row, key=lambda row: row.ts) for row in batch]

    def read(self, name, table):
        return f"""SELECT id, ts, {table.column}, (
            SELECT max(1) FROM (
                SELECT *, lead(valid_from) OVER (PARTITION BY id ORDER BY valid_from, valid_to) next
                FROM {name}
            ) WHERE valid_to < valid_from OR next < coalesce(valid_to, 'infinity')
        ) FROM {name} WHERE valid_to IS NULL"""


KINDS = [ByTheClock(), ByAColumn()]
