"""What lies outside the lake and changes under it: a landing folder and a SQLite database."""

import contextlib
import sqlite3
from dataclasses import dataclass, field
from pathlib import Path

from tests.faults.shop import BLOCKED


@dataclass
class File:
    """Its rows begin with its serial number, so a table shows how often it was loaded."""

    serial: int
    name: str | None = None
    contents: list = field(default_factory=list)
    """The rows of each state that a run may have read."""
    owed: list | None = None
    """The rows that it will have, while it is half written or flawed."""
    is_settled: bool = False
    """Once it is renamed, other bytes would make it another file."""


class Landing:
    def __init__(self, folder, chance):
        self._folder, self._chance, self.files = Path(folder), chance, []
        self._folder.mkdir()
        self._add(whole=True)

    def change(self):
        """Gives the name of the mishap, if it was one."""
        chance, present = self._chance, [file for file in self.files if file.name]
        file, draw = chance.choice(present), chance.random()
        if any(each.owed for each in present) and draw < 0.7:
            self.settle()
        elif draw < 0.5 or file.owed:
            return self._add(whole=chance.random() < 0.3)
        elif draw < 0.7 and len(file.contents) == 1:
            name, file.is_settled = f"moved-{chance.getrandbits(32):x}.csv", True
            (self._folder / file.name).rename(self._folder / name)
            file.name = name
            return "files renamed"
        elif draw < 0.85 and len(present) > 1:
            (self._folder / file.name).unlink()
            file.name = None
            return "files gone"
        elif not file.is_settled:
            self._write(file, self._rows(file))
            return "files rewritten"
        return None

    def settle(self):
        for file in (file for file in self.files if file.owed):
            rows, file.owed = file.owed, None
            self._write(file, rows)

    def _add(self, *, whole):
        self.files.append(file := File(len(self.files), f"{len(self.files)}.csv"))
        rows = self._rows(file)
        if whole:
            return self._write(file, rows)
        file.owed, how = rows, self._chance.randrange(4)
        if how == 0:
            return self._write(file, [*rows, (file.serial, 0, BLOCKED)])
        if how == 1:
            self._write(file, rows[:1])
        elif how == 2:
            (self._folder / file.name).write_text(_csv(rows)[:-3])
        else:
            (self._folder / f"{file.name}.part").write_text(_csv(rows[:1]))
        return "files half written"

    def _rows(self, file):
        first = 10 * len(file.contents)
        return [(file.serial, first + n, 0) for n in range(self._chance.randint(2, 3))]

    def _write(self, file, rows):
        (self._folder / file.name).write_text(_csv(rows))
        file.contents.append(rows)


def _csv(rows):
    return "serial,n,flaw\n" + "".join(",".join(map(str, row)) + "\n" for row in rows)


class Database:
    def __init__(self, path, chance):
        self._path, self._chance, self._seq, self.states = path, chance, 0, []
        self._run("CREATE TABLE t (id INTEGER PRIMARY KEY, amount INT, seq INT, flaw INT)")
        self._put(1, 0)

    def change(self):
        if not self.settle():
            self._put(self._chance.randint(1, 6), BLOCKED * (self._chance.random() < 0.2))

    def settle(self):
        flawed = [row[0] for row in self.states[-1] if row[3]]
        for id in flawed:
            self._put(id, 0)
        return flawed

    def _put(self, id, flaw):
        self._seq += 1
        self._run(
            f"REPLACE INTO t VALUES ({id}, {self._chance.randint(1, 99)}, {self._seq}, {flaw})"
        )
        self.states.append(self._run("SELECT * FROM t"))

    def _run(self, sql):
        """It does not wait for a lock. In WAL mode a paused reader holds none that matters."""
        with contextlib.closing(sqlite3.connect(self._path, isolation_level=None)) as database:
            database.execute("PRAGMA journal_mode = WAL")
            return database.execute(sql).fetchall()
