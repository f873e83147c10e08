"""The moves that a seed chooses from, each with what its acknowledgement promises."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta

from lakana import storage
from tests.faults import calls, shop
from tests.faults.oracle import require, same
from tests.faults.reading import Reader
from tests.faults.shop import BLOCKED, DAYS, EVENTS, ODD, ORDERS

_COLUMNS = {EVENTS: ("id", "key", "amount", "flaw"), ORDERS: ("id", "day", "amount", "flaw")}
_UNKNOWN = "may or may not have been made"


@dataclass
class Move:
    name: str
    call: Callable
    arguments: tuple
    length: float
    """About how many steps it takes, so that its faults are spread over all of it."""
    judge: Callable = lambda outcome: None
    deletes: bool = False
    table: str | None = None
    effect: Callable | None = None
    """For a write by hand, from the table's rows before it to those after."""
    has_landed: bool = False
    is_alone: bool = True
    """Whether no other move was under way at any time of its own."""


class Moves:
    def __init__(self, chance, oracle, backup, paused, live_runs):
        self._chance, self._oracle, self._backup = chance, oracle, Reader(backup)
        self._paused, self._live_runs, self._erasing = paused, live_runs, None
        self._last_id, self._as_of = {EVENTS: 0, ORDERS: 0}, datetime(2026, 1, 3)

    def append_events(self, *, is_clean=False):
        if any(move.table == EVENTS and move.call is calls.append for move in self._paused):
            return None  # An increment skips rows that land after greater ones, as it says.
        chance = self._chance
        flaws = (0,) if is_clean else (*[0] * 9, ODD, ODD, BLOCKED)
        amounts = (5, 7) if is_clean else (0, 0, *range(1, 9), -1)
        rows = [
            (
                self._new_id(EVENTS),
                chance.randrange(shop.KEYS),
                *map(chance.choice, (amounts, flaws)),
            )
            for _ in range(2)
        ]
        return self._append(EVENTS, rows)

    def append_orders(self, *, is_clean=False):
        return self._append(ORDERS, [self._order(is_clean) for _ in range(5 if is_clean else 2)])

    def change_orders(self):
        chance, present = self._chance, self._oracle.rows(ORDERS)
        id, new = chance.choice(present)[0], self._order(False)
        values, more = (
            f"({new[0]}, DATE '{new[1]}', {new[2]}, {new[3]})",
            chance.choice((1, 3, -200)),
        )

        def raised(rows):
            return [(*r[:2], r[2] + more, r[3]) if r[0] == id else r for r in rows]

        def merged(rows):
            return [*raised(rows), new]

        choices = [
            ("update", f"UPDATE {ORDERS} SET amount = amount + {more} WHERE id = {id}", raised),
            ("insert", f"INSERT INTO {ORDERS} VALUES {values}", lambda rows: [*rows, new]),
            (
                "merge",
                f"MERGE INTO {ORDERS} t USING (VALUES ({id}, NULL, NULL, NULL), {values}) "
                "s(id, day, amount, flaw) ON t.id = s.id "
                f"WHEN MATCHED THEN UPDATE SET amount = t.amount + {more} "
                "WHEN NOT MATCHED AND s.day IS NOT NULL THEN INSERT *",
                merged,
            ),
        ]
        if len(present) > 4:
            choices.append(("delete", f"DELETE FROM {ORDERS} WHERE id = {id}", _without(id)))
        name, statement, effect = chance.choice(choices)
        return self._write(Move(name, calls.execute, (statement,), 30), ORDERS, effect)

    def mend(self):
        """Takes the flaws out of a source, so that its readers are no longer blocked."""
        for table in (EVENTS, ORDERS):
            if ids := {row[0] for row in self._oracle.rows(table) if row[3] == BLOCKED}:
                statement = f"UPDATE {table} SET flaw = 0 WHERE id IN {sorted(ids)}"
                return self._write(
                    Move("update", calls.execute, (statement,), 30),
                    table,
                    lambda rows, ids=ids: [(*r[:3], 0) if r[0] in ids else r for r in rows],
                )
        return None

    def run(self):
        chance = self._chance
        chosen = chance.sample(shop.ASSETS, chance.randint(1, 3))
        if "auto.joined" in chosen:
            chosen = sorted({*chosen, *shop.RULES["auto.joined"][0]})
        options = {"atomic": chance.random() < 0.25, "skip_unchanged": chance.random() < 0.2}
        if chance.random() < 0.1 and not {shop.FILES, shop.DAILY} & set(chosen):
            options["full_refresh"] = True
            self._oracle.full_refreshes += "kept.appended" in chosen
        return self._run("run", chosen, options)

    def backfill(self):
        closed = [day for day in DAYS if day < self._as_of.date()]
        first, last = sorted(self._chance.choices(closed, k=2))
        return self._run("backfill", [shop.DAILY], {"start": first, "end": last + timedelta(1)})

    def run_all(self):
        self._as_of = max(self._as_of, datetime(2026, 1, len(DAYS) + 1))
        return self._run("run", shop.ASSETS, {}, queues=False)

    def deploy(self):
        """Of a new version. One that overlaps another is of the same files."""
        if not any(move.call is calls.deploy for move in self._paused):
            shop.describe(f"As of {self._as_of}, {self._chance.random()}.")
        return Move("deploy", calls.deploy, (), 25)

    def work(self):
        return Move("worker", calls.work, (), 150) if self._live_runs() else None

    def cancel(self):
        return Move("cancel", calls.cancel, (runs,), 30) if (runs := self._live_runs()) else None

    def query(self):
        oracle, since = self._oracle, self._oracle.now()
        table = self._chance.choice([t for t in (ORDERS, *shop.ASSETS) if oracle.states[t]])

        def judge(outcome):
            if not outcome.error:
                oracle.require_once_published(table, outcome.value[table], since)

        return Move("query", calls.query, ([table],), 12, judge)

    def maintain(self):
        chance = self._chance
        tables = [name for name in (EVENTS, ORDERS, *shop.ASSETS) if self._oracle.states[name]]
        busy = [move.table for move in self._paused if move.table]
        table = None if chance.random() < 0.2 else chance.choice(busy or tables)
        options = {"older_than_hours": chance.choice((0, 0, 0, 72))}
        options |= (
            {"keep_days": 0, "keep_last": chance.randint(1, 3)} if chance.random() < 0.7 else {}
        )
        length = 80 if table else 400
        return Move("maintenance", calls.maintain, (table, options), length, deletes=True)

    def erase(self, *, only_to_finish=False):
        oracle = self._oracle
        if not self._erasing:
            if only_to_finish or len(oracle.rows(ORDERS)) <= 4:
                return None
            self._erasing = self._chance.choice(oracle.rows(ORDERS))[0]
        oracle.erased.add(id := self._erasing)

        def judge(outcome):
            if outcome.error:
                return
            self._erasing = None if move.is_alone else self._erasing
            require(all(row[0] != id for row in oracle.rows(ORDERS)), "The erase left its row.")
            tables = oracle.reader.latest()
            own = [f"/tables/{tables[t].id}/" for t in shop.HOLDING_ORDERS if t in tables]
            for path in oracle.require_whole() if move.is_alone else ():
                if path.endswith(".parquet") and any(folder in path for folder in own):
                    rows = oracle.reader.parquet(path)
                    require(all(row[0] != id for row in rows), f"{path} has an erased row.")

        arguments = (self._live_runs(), ORDERS, f"id = {id}")
        move = Move("erase", calls.erase, arguments, 400, judge, True, ORDERS, _without(id))
        return move

    def copy(self):
        oracle, backup, since = self._oracle, self._backup, self._oracle.now()
        before = backup.latest().keys()

        def judge(outcome):
            """However the copy ended, the backup is whole, and holds only what was published."""
            backup.forget_what_is_gone()
            tables = backup.latest()
            wanted = before if outcome.error else {t for t in shop.ASSETS if since.get(t, -1) >= 0}
            require(tables.keys() >= wanted, "The backup lacks a table.", list(tables))
            for name, entry in tables.items():
                require(
                    storage.is_inside(storage.local(entry.metadata_location), backup.root), entry
                )
                try:
                    rows = backup.rows(entry)
                except storage.Missing as error:
                    require(False, f"The backup of {name} lacks a file.", error)
                oracle.require_once_published(name, rows, None if outcome.error else since)

        return Move("copy", calls.copy, (backup.root,), 500, judge)

    def _run(self, name, chosen, options, *, queues=True):
        self._as_of += timedelta(hours=5)
        oracle, since = self._oracle, self._oracle.now()
        start, end = options.get("start", DAYS[0]), options.get("end", self._as_of.date())

        def judge(outcome):
            for table, (status, message) in (outcome.value or {}).items():
                require("unexpected" not in (message or ""), message)
                if table in chosen and status in ("succeeded", "skipped"):
                    oracle.require_built(table, since, [day for day in DAYS if start <= day < end])

        call = calls.queue_and_work if queues and self._chance.random() < 0.2 else calls.run
        arguments = ({"select": list(chosen), "as_of": self._as_of, **options},)
        return Move(name, call, arguments, 120 + 25 * len(chosen), judge)

    def _append(self, table, rows):
        move = Move("append", calls.append, (table, _COLUMNS[table], rows), 30)
        return self._write(move, table, lambda before: [*before, *rows])

    def _write(self, move, table, effect):
        def judge(outcome):
            if not outcome.error:
                now = self._oracle.rows(table)
                is_void = not move.is_alone or same(effect(now), now)
                require(move.has_landed or (is_void and move.name in _MAY_BE_VOID), "It is lost.")
            elif outcome.error != "killed" and _UNKNOWN not in outcome.message:
                require(not move.has_landed, "It landed, and was said to have failed.", outcome)

        move.table, move.effect, move.judge = table, effect, judge
        return move

    def _order(self, is_clean):
        chance = self._chance
        flaw, sign = (0, 1) if is_clean else chance.choice([(BLOCKED, 1), (0, -1), *[(0, 1)] * 8])
        return (self._new_id(ORDERS), chance.choice(DAYS), sign * chance.randint(1, 99), flaw)

    def _new_id(self, table):
        self._last_id[table] += 1
        return self._last_id[table]


_MAY_BE_VOID = ("update", "delete")
"""Another move may have taken their row meanwhile."""


def _without(id):
    return lambda rows: [row for row in rows if row[0] != id]
