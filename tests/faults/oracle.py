"""What may be published. Each new state of each table is held against the states of its inputs."""

import itertools
from collections import defaultdict

from lakana import storage
from tests.faults import shop
from tests.faults.actors import Broken
from tests.faults.reading import Reader


def same(one, other):
    return sorted(one, key=repr) == sorted(other, key=repr)


def require(holds, *why):
    if not holds:
        raise Broken("\n".join(map(str, why)))


class Oracle:
    def __init__(self, root, landing, database):
        self.reader, self._landing = Reader(root), landing
        self.states = defaultdict(list, {shop.DATABASE: database.states})
        """By table, the rows of each state that it has had."""
        self.erased = set()
        """The orders that an erase may have taken from some tables and not yet from others."""
        self._floors = {}
        """By table and part, the earliest states of its inputs that it can be made from."""
        self._entries, self.judged, self.full_refreshes = {}, 0, 0

    def rows(self, table):
        return self.states[table][-1] if self.states[table] else []

    def look(self, move):
        """Judge what was published since the last look, when only that move was at work."""
        for tables, is_last in self.reader.news():
            require(tables.keys() >= self._entries.keys(), "A table is gone.", list(tables))
            for name in (shop.EVENTS, shop.ORDERS, *shop.ASSETS, shop.SET_ASIDE):
                if (entry := tables.get(name)) == self._entries.get(name):
                    continue
                try:
                    rows = self.reader.rows(entry)
                except storage.Missing as error:
                    require(not is_last, f"{name} was published without a file.", error)
                    continue
                self._entries[name] = entry
                if not self.states[name] or rows != self.rows(name):
                    self._judge(name, rows, move)
                    self.states[name].append(rows)
                    self.judged += 1

    def require_whole(self):
        present = self.reader.forget_what_is_gone()
        for name, entry in self._entries.items():
            try:
                self.reader.rows(entry)
            except storage.Missing as error:
                raise Broken(f"{name} has lost a file. {error}") from None
        return present

    def now(self):
        """Where each table and file stands, to demand later that something is no older."""
        files = {f.serial: (f.name, len(f.contents) - 1) for f in self._landing.files}
        return {name: len(states) - 1 for name, states in self.states.items()} | files

    def require_built(self, table, since, days):
        """A build that began then has succeeded."""
        if table == shop.FILES:
            stands = self.now()
            for serial in range(len(self._landing.files)):
                name, content = stands[serial]
                if name and content >= 0 and since.get(serial) == stands[serial]:
                    self._floors[table, serial] = content
            self._loaded(self.rows(table))
            return
        floor = [max(since.get(name, 0), 0) for name in shop.RULES[table][0]]
        for part in days if table == shop.DAILY else [None]:
            earlier = self._floors.get((table, part), floor)
            self._floors[table, part] = list(map(max, floor, earlier))
        self._derived(table, self.rows(table))

    def require_once_published(self, table, rows, since=None):
        past = self.states[table][max((since or {}).get(table, 0), 0) :]
        require(any(same(rows, each) for each in past), f"{table} was not like this:", rows, *past)

    def require_exact(self, tables):
        """The tables, as queries gave them after a sound run, are what the sources make them."""
        for name, rows in tables.items():
            require(same(rows, self.rows(name)), f"A query of {name} differs.", rows)
        for name, (inputs, rule) in shop.RULES.items():
            rows, right = _current(name, tables[name]), rule(*map(self.rows, inputs))
            require(same(rows, right), f"{name} is not right after a sound run.", rows, right)
        odd = [row for row in self.rows(shop.EVENTS) if row[3] == shop.ODD]
        aside = [row[:4] for row in self.rows(shop.SET_ASIDE)]
        most = 1 + self.full_refreshes  # Each sets the rows aside again.
        is_right = set(aside) == set(odd) and all(aside.count(row) <= most for row in odd)
        require(is_right, "The quarantine table is not right.", aside, odd)
        for file in (file for file in self._landing.files if file.name):
            rows = [row for row in tables[shop.FILES] if row[0] == file.serial]
            right = [(*row, f"landing/{file.name}") for row in file.contents[-1]]
            require(same(rows, right), f"{file.name} is not loaded right.", rows, right)

    def _judge(self, name, rows, move):
        if name in shop.FLAW:
            flawed = [row for row in rows if row[shop.FLAW[name]] != 0]
            require(not flawed, f"{name} has unchecked rows.", flawed)
        if name in (shop.EVENTS, shop.ORDERS):
            require(all(row[2] >= 0 for row in rows), f"{name} has unchecked rows.", rows)
            self._written(name, rows, move)
        elif name == shop.FILES:
            self._loaded(rows)
        elif name in shop.RULES:
            self._derived(name, rows)
        if name == shop.VERSIONS:
            self._history(*(self._spared(name, each) for each in (self.rows(name), rows)))

    def _written(self, name, rows, move):
        """A write by hand lands at most once, and on the table as it is at that moment."""
        before = self.rows(name)
        is_due = move.table == name and not move.has_landed
        require(is_due, f"{name} changed, with no write left to land.", before, rows)
        require(same(rows, move.effect(before)), f"{name} is written wrong.", before, rows)
        move.has_landed = True

    def _derived(self, name, rows):
        """The table, or each window, is made from one state of each input, and never an older."""
        inputs, rule = shop.RULES[name]
        rows = self._spared(name, _current(name, rows))
        for part in shop.DAYS if name == shop.DAILY else [None]:
            own, floor = _part(rows, part), self._floors.get((name, part))
            if part and not own and floor is None:
                continue
            starts = floor or [0] * len(inputs)
            spans = (
                list(enumerate(self.states[i]))[s:] for i, s in zip(inputs, starts, strict=True)
            )
            fitting = []
            for chosen in itertools.product(*spans):
                numbers, given = zip(*chosen, strict=True)
                if same(own, _part(self._spared(name, rule(*given)), part)):
                    fitting.append(numbers)
            latest = rule(*map(self.rows, inputs))
            require(fitting, f"{name} has lost, doubled or stale rows.", own, "not", latest)
            self._floors[name, part] = [min(each) for each in zip(*fitting, strict=True)]

    def _loaded(self, rows):
        for file in self._landing.files:
            own = [row[:3] for row in rows if row[0] == file.serial]
            floor = self._floors.get((shop.FILES, file.serial))
            if own or floor is not None:
                later = list(enumerate(file.contents))[floor:]
                fitting = [number for number, content in later if same(own, content)]
                require(fitting, f"File {file.serial} has lost or doubled rows.", own, *later)
                self._floors[shop.FILES, file.serial] = fitting[0]

    def _history(self, before, after):
        """Closed versions stay, open ones stay or close, and those of a key follow one another."""
        kept = set(after) | {(*row[:5], None) for row in after}
        require(kept >= set(before), "The history has lost a version.", before, after)
        for one, other in itertools.pairwise(sorted(after, key=lambda row: (row[0], row[4]))):
            if one[0] == other[0]:
                require(one[5] and one[5] <= other[4], "Versions overlap.", one, other)
                is_doubled = one[:4] == other[:4] and one[5] == other[4]
                require(not is_doubled, "A version is doubled.", one, other)

    def _spared(self, name, rows):
        return [r for r in rows if r[0] not in self.erased] if name in shop.HOLDING_ORDERS else rows


def _current(name, rows):
    return [row[:4] for row in rows if row[5] is None] if name == shop.VERSIONS else rows


def _part(rows, day):
    return [row for row in rows if row[0] == day] if day else rows
