"""Plain tables, appends and merges."""

from collections import Counter
from datetime import timedelta

from tests.materializations.model.story import FAR, Fails, Kind


class Whole(Kind):
    settings, keeps_rows = {"materialize": "table"}, False

    def build(self, table, batch, now, warn):
        return batch


class Increment(Kind):
    def __init__(self, source="raw.events", **settings):
        self.source, self.settings = source, {"materialize": "incremental", **settings}

    def build(self, table, batch, now, warn):
        if "incremental_key" not in self.settings:
            rows = self.joined(table, batch, batch)
            if "latest_by" in self.settings and any(row.ts >= FAR for row in rows):
                warn("future")
            return rows
        times = [row.ts for row in table.rows if row.ts < FAR]
        start = times and max(times) - timedelta(seconds=self.settings.get("lookback", 0))
        new = [row for row in batch if not start or self.is_new(row.ts, start)]
        rows = self.joined(table, new, batch)
        if any(row.ts >= FAR for row in rows):
            warn("future")
        return rows

    def is_new(self, time, start):
        return time >= start


class Append(Increment):
    def is_new(self, time, start):
        return time > start

    def joined(self, table, new, batch):
        lacking = Counter(row.ts for row in new) - Counter(row.ts for row in table.rows)
        by_time = {row.ts: row for row in new}
        return table.rows + [by_time[time] for time in lacking.elements()]


class Merge(Increment):
    def build(self, table, batch, now, warn):
        gains_id = table.keeps_rows and "id" not in (table.key or ())
        has_gaps = any(row.id is None for row in table.rows)
        if gains_id and has_gaps and "delete_missing" not in self.settings:
            warn("has gained 'id'")
        return super().build(table, batch, now, warn)

    def joined(self, table, new, batch):
        settings, columns = self.settings, self.settings["unique_key"]

        def key(row):
            return tuple(getattr(row, column) for column in columns)

        if table.key != columns and len(set(map(key, table.rows))) < len(table.rows):
            raise Fails("rows that the table has")
        chosen = {key(row): row for row in sorted(new, key=lambda row: row.ts)}
        rows = [row for row in table.rows if key(row) in chosen or "delete_missing" not in settings]
        if "latest_by" not in settings and len(chosen) < len(new):
            raise Fails("not unique in the new rows")
        for each, row in chosen.items():
            if "latest_by" in settings and any(key(r) == each and r.ts > row.ts for r in rows):
                continue
            is_deleted = "delete_when" in settings and row.id == 0
            rows = [r for r in rows if key(r) != each] + [row] * (not is_deleted)
        return rows


class Replace(Increment):
    def joined(self, table, new, batch):
        ids = {row.id for row in new}
        return [r for r in table.rows if r.id not in ids] + [r for r in batch if r.id in ids]


TWO_DAYS = 2 * 86400
KINDS = [
    Whole(),
    Append(incremental_key="ts"),
    Merge(unique_key=["id", "ts"], incremental_key="ts"),
    Merge(unique_key=["id"], incremental_key="ts", lookback=TWO_DAYS, latest_by="ts"),
    Merge(unique_key=["id"], latest_by="ts", delete_when="id = 0"),
    Merge("raw.current", unique_key=["id"], delete_missing=True),
    Replace(replace_by=["id"], incremental_key="ts"),
]
