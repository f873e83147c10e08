"""Safeguards that a process can take out of its own Lakana, to see whether the suite notices."""

from unittest.mock import patch

from msgspec.structs import replace

from lakana.lake.log import Log
from lakana.tables import staging
from lakana.write import commit
from tests.faults import episode
from tests.faults.actors import Broken
from tests.faults.strikes import LOST, PAUSE


def _without_knowing_its_own_entry(log, number, entry, write=Log._write_entry):
    winner = write(log, number, entry)
    return winner if winner is entry else replace(winner, id="someone else's")


SAFEGUARDS = {
    "a writer whose answer is lost looks for its entry": (
        patch.object(Log, "_write_entry", _without_knowing_its_own_entry),
        {"append_orders": 1},
        {LOST: 5},
    ),
    "a write from before maintenance's cutoff is refused": (
        patch.object(staging, "require_intact", lambda *_: None),
        {"append_orders": 1, "maintain": 1},
        {PAUSE: 2},
    ),
    "the guard checks a write by hand": (
        patch.object(commit, "_audits", lambda *_: []),
        {"change_orders": 1},
        {LOST: 2},
    ),
}
"""How to take each out, and the moves and faults that it is there for."""


def found_without(safeguard):
    """What the suite says, or None if it finds nothing."""
    removal, moves, odds = SAFEGUARDS[safeguard]
    with removal:
        for seed in range(10):
            try:
                episode.play(seed, 40, moves=moves, odds=odds)
            except Broken as error:
                return str(error).partition(f"Seed {seed}: ")[2]
    return None
