"""The project under test, with one asset of each kind, and what each must hold given its inputs.

A `flaw` of 1 fails a check of every asset, one of 2 is quarantined, and the guard refuses an
`amount` below zero.
"""

from collections import defaultdict
from datetime import date
from pathlib import Path

from tests.support.project import Project

EVENTS, ORDERS, FILES, ITEMS = "raw.events", "raw.orders", "loaded.files", "loaded.items"
DAILY, VERSIONS, DATABASE = "kept.daily", "kept.versions", "the SQLite table"
SET_ASIDE = "kept.appended__quarantine"
DAYS = [date(2026, 1, day) for day in range(1, 7)]
BLOCKED, ODD = 1, 2
KEYS = 4

_SOUND = {"checks": {"sound": {"expect": f"flaw <> {BLOCKED}"}}}
_INCREMENT = {"materialize": "incremental"}


def write(folder):
    shop = Project(folder, None)
    defaults = {"retries": 5, "retry_delay": 0.001, "retention": {"keep_days": 1, "keep_last": 3}}
    shop.config(sources=["landing"], checks={"guard": True}, defaults=defaults)
    for name in (EVENTS, ORDERS):
        shop.check(f"{name}/positive", f"FROM {name} WHERE amount < 0")
    odd = {"even": {"expect": f"flaw <> {ODD}", "on_failure": "quarantine"}}
    appends = {**_INCREMENT, "incremental_key": "id"}
    shop.asset("kept.appended", f"FROM {EVENTS}", **appends, checks=_SOUND["checks"] | odd)
    latest = {"unique_key": ["key"], "latest_by": "id", "delete_when": "amount = 0"}
    shop.asset("kept.latest", f"SELECT id, key, amount FROM {EVENTS}", **appends, **latest)
    keyed = {"unique_key": ["id"], **_SOUND}
    shop.asset("kept.merged", f"FROM {ORDERS}", **_INCREMENT, **keyed, delete_missing=True)
    shop.asset(VERSIONS, f"FROM {ORDERS}", materialize="history", **keyed)
    window = {"column": "day", "every": "day", "start": DAYS[0], "watch": {ORDERS: "day"}}
    shop.asset(
        DAILY,
        f"SELECT day, count(*) AS orders, sum(amount)::INT AS amount, max(flaw) AS flaw "
        f"FROM {ORDERS} WHERE day >= $start_date AND day < $end_date GROUP BY day",
        **_INCREMENT,
        window={**window, "batch": 2},
        **_SOUND,
    )
    means = (
        f"SELECT id % 3 AS part, avg(amount) AS mean, max(flaw) AS flaw FROM {ORDERS} GROUP BY 1"
    )
    shop.asset("auto.means", means, refresh="auto", **_SOUND)
    joined = "SELECT m.id, m.amount + l.amount AS amount FROM kept.merged m JOIN kept.latest l"
    shop.asset("auto.joined", f"{joined} ON m.id % {KEYS} = l.key", refresh="auto")
    sound = f"checks: {{sound: {{expect: flaw <> {BLOCKED}}}}}\n"
    shop.file("assets/loaded/files.yaml", f"load: {{from: landing}}\n{sound}")
    merges = "materialize: incremental\nunique_key: [id]\nincremental_key: seq\n"
    shop.file("assets/loaded/items.yaml", f"database: {{secret: db, table: t}}\n{merges}{sound}")


def describe(text):
    """Change the project in the working folder, and none of its rows."""
    Path("checks/raw/events/positive.sql").write_text(
        f"/* lakana\ndescription: {text}\n*/ FROM {EVENTS} WHERE amount < 0"
    )


def _latest(events):
    newest = {key: (id, key, amount) for id, key, amount, _ in sorted(events)}
    return [row for row in newest.values() if row[2]]


def _grouped(rows, key):
    groups = defaultdict(list)
    for row in rows:
        groups[key(row)].append(row)
    return groups.items()


def _daily(orders):
    return [
        (day, len(rows), sum(row[2] for row in rows), max(row[3] for row in rows))
        for day, rows in _grouped(orders, lambda row: row[1])
    ]


def _means(orders):
    return [
        (part, sum(row[2] for row in rows) / len(rows), max(row[3] for row in rows))
        for part, rows in _grouped(orders, lambda row: row[0] % 3)
    ]


def _joined(merged, latest):
    return [(m[0], m[2] + own[2]) for m in merged for own in latest if m[0] % KEYS == own[1]]


RULES = {
    "kept.appended": ([EVENTS], lambda events: [row for row in events if row[3] != ODD]),
    "kept.latest": ([EVENTS], _latest),
    "kept.merged": ([ORDERS], list),
    VERSIONS: ([ORDERS], list),
    DAILY: ([ORDERS], _daily),
    "auto.means": ([ORDERS], _means),
    "auto.joined": (["kept.merged", "kept.latest"], _joined),
    ITEMS: ([DATABASE], list),
}
"""By table, its inputs and its rows given theirs. For a history, those are the current versions."""
ASSETS = (*RULES, FILES)
HOLDING_ORDERS = (ORDERS, "kept.merged", VERSIONS, "auto.joined")
"""The tables that an erase reaches. The order's id is their first column."""
FLAW = {"kept.appended": 3, "kept.merged": 3, VERSIONS: 3, DAILY: 3, "auto.means": 2}
FLAW |= {FILES: 2, ITEMS: 3}
"""Which column has the flaw."""
