"""One seed's episode: a new lake, moves under faults, and at the end a sound run.

One process works at a time. While it is paused, others make whole moves, so every interleaving is
the seed's choice. Only the order of one process's threads is left to the machine.
"""

import contextlib
import os
import random
import tempfile
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path
from unittest.mock import patch

from lakana.history.runs import LEASES, RUNS
from tests.faults import actors, calls, shop
from tests.faults.actors import Actor, Broken
from tests.faults.moves import Move, Moves
from tests.faults.oracle import Oracle, require
from tests.faults.outside import Database, Landing
from tests.faults.strikes import CUT, ERROR, LATE, LOST, ODDS, PAUSE, Weather

MOVES = {
    "run": 9,
    "backfill": 1,
    "append_events": 3,
    "append_orders": 1.5,
    "change_orders": 4,
    "mend": 3,
    "query": 1,
    "deploy": 1,
    "work": 1,
    "cancel": 0.5,
    "maintain": 4,
    "erase": 1.5,
    "copy": 3,
}
_MOST_PAUSED = 2
_TWINS = ("copy", "deploy")
"""A second call of these, while the first is paused, writes to the same places."""
_ON_THE_WIRE = (ERROR, LOST, CUT, LATE)


def play(seed, faults, home=None, *, moves=MOVES, odds=ODDS):
    """Gives counts of what happened, or raises `Broken`. `home` is a prefix on S3, if not None."""
    actors.preload()
    memory = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
    with tempfile.TemporaryDirectory(prefix="lakana-faults-", dir=memory) as folder:
        episode = _Episode(seed, Path(folder).resolve(), home, moves, odds)
        try:
            with contextlib.chdir(episode.project):
                episode.open()
                while episode.faults < faults:
                    episode.move()
                episode.close()
        except Broken as error:
            raise Broken("\n".join([*episode.story, f"Seed {seed}: {error}"])) from None
        finally:
            for actor in episode.actors:
                actor.end()
    return episode.counts + Counter({"states judged": episode.oracle.judged})


class _Episode:
    def __init__(self, seed, folder, home, moves, odds):
        self._seed, self._chance, self._odds, self._weights = seed, random.Random(seed), odds, moves
        if home:  # Most of these are tried again at once, so a move can take many more.
            self._odds = {kind: n * (2 if kind in _ON_THE_WIRE else 1) for kind, n in odds.items()}
        self.project, self._scratch = folder / "shop", folder / "scratch"
        self._scratch.mkdir()
        shop.write(self.project)
        lake, backup = (f"{home or folder}/{name}" for name in ("lake", "backup"))
        self._stores = (lake, backup, str(self.project / "landing"))
        self._settings = {
            "LAKANA_LAKE": lake,
            "LAKANA_SECRET_KEY": "a key for tests",
            "LAKANA_RUN__PARALLELISM": self._chance.choice("113"),
            "LAKANA_QUERY_LIMITS__TIMEOUT_SECONDS": "30d",
            "TMPDIR": str(self._scratch),
        }
        self._landing = Landing(self.project / "landing", self._chance)
        self._database = Database(self.project / "shop.db", self._chance)
        self.oracle, self._paused = Oracle(lake, self._landing, self._database), []
        self._moves = Moves(self._chance, self.oracle, backup, self._paused, self._live_runs)
        self.actors, self._idle, self._is_open = [], [], False
        self.counts, self.faults, self.story = Counter(), 0, []

    def open(self):
        """Even the lake is made under faults."""
        moves = self._moves
        for table, append in (
            (shop.EVENTS, moves.append_events),
            (shop.ORDERS, moves.append_orders),
        ):
            self._play(append(is_clean=True))
            if not self.oracle.rows(table):
                self._soundly(append(is_clean=True))
        self._soundly(Move("secret", calls.keep_secret, (), 0))
        if self._play(deploy := Move("deploy", calls.deploy, (), 25)).error:
            self._soundly(deploy)
        self._is_open = True

    def move(self):
        self._change_outside()
        move = None
        while not move:
            (name,) = self._chance.choices(list(self._weights), self._weights.values())
            move = getattr(self._moves, name)()
        self._play(move, is_calm=bool(self._paused) and self._chance.random() < 0.25)

    def close(self):
        """With the faults over and the sources mended, one run must put everything right."""
        self._landing.settle()
        self._database.settle()
        while move := self._moves.mend() or self._moves.erase(only_to_finish=True):
            self._soundly(move)
        tasks = self._soundly(self._moves.run_all())
        require(all(status == "succeeded" for status, _ in tasks.values()), "It failed.", tasks)
        tables = (shop.EVENTS, shop.ORDERS, *shop.ASSETS)
        self.oracle.require_exact(self._soundly(Move("query", calls.query, (tables,), 0)))
        runs, doubled = self._soundly(Move("history", calls.history, (), 0))
        require(len(set(runs)) == len(runs) and not doubled, "History is doubled.", runs, doubled)
        require(self.oracle.reader.runs <= set(runs), "History has lost a run.", runs)
        if self._chance.random() < 0.3:
            self._soundly(self._moves.copy())
        problems = self._soundly(Move("verify", calls.verify, (), 0))
        require(not problems, "The lake is damaged.", *problems)

    def _soundly(self, move):
        outcome = self._play(move, is_calm=True)
        require(not outcome.error, "A move failed with no fault.", outcome)
        return outcome.value

    def _play(self, move, *, is_calm=False):
        chance, indent = self._chance, "    " * len(self._paused)
        odds = dict(self._odds) | ({PAUSE: 0} if len(self._paused) == _MOST_PAUSED else {})
        rate = 0 if is_calm else chance.choice((1, 3, 6, 10)) / move.length
        weather = Weather(f"{self._seed}/{len(self.story)}", rate, odds, self._ahead())
        actor = self._idle.pop() if self._idle else self._new_actor()
        self.story.append(f"{indent}{move.name} {move.arguments}")

        def count(fault):
            self.faults += 1
            self.counts.update([fault, f"faults in {move.name}"])
            self.story.append(f"{indent}  ! {fault}")

        for other in (move, *self._paused) if self._paused else ():
            other.is_alone = False
        actor.start(move.call, move.arguments, weather)
        while not (outcome := actor.follow(count)):
            self._look(move)
            self._paused.append(move)
            self._meanwhile()
            self._paused.pop()
            actor.resume()
        self._idle += [actor] if actor.pid else []
        self.story.append(f"{indent}  = {outcome}"[:600])
        self._look(move)
        move.judge(outcome)
        self.counts.update(["moves", *["moves acknowledged"] * (not outcome.error)])
        return outcome

    def _meanwhile(self):
        if self._is_open:
            self._change_outside()
            for _ in range(self._chance.choice((1, 1, 2))):
                self.move()
            if (paused := self._paused[-1].name) in _TWINS and self._chance.random() < 0.5:
                self._play(getattr(self._moves, paused)(), is_calm=self._chance.random() < 0.5)

    def _look(self, move):
        self.oracle.look(move)
        if move.deletes:
            self.oracle.require_whole()

    def _change_outside(self):
        if self._chance.random() < 0.3 and (mishap := self._landing.change()):
            self.counts[mishap] += 1
            self.story.append(mishap)
        if self._chance.random() < 0.2:
            self._database.change()

    def _live_runs(self):
        return [run.id for run in self.oracle.reader.state.all(RUNS)]

    def _ahead(self):
        """A move begins once every lease has run out, by its own clock."""
        now, leases = datetime.now(UTC), self.oracle.reader.state.all(LEASES)
        return max([0, *((lease.expires_at - now).total_seconds() + 1 for lease in leases)])

    def _new_actor(self):
        tries = self._chance.choice(("", "", "", "3", "1"))
        settings = {**self._settings, "AWS_MAX_ATTEMPTS": tries} if tries else self._settings
        with patch.dict(os.environ, settings), patch.object(tempfile, "tempdir", None):
            self.actors.append(Actor(self._stores, str(self._scratch)))
        return self.actors[-1]
