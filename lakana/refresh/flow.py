"""The inputs' changes, taken up through a query's relations. Each is worked out once, if needed."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from lakana import names
from lakana.refresh import costs
from lakana.refresh.changes import Column, Delta, Net, Scratch, named, places
from lakana.refresh.inputs import Sides
from lakana.refresh.partial_results import Held
from lakana.refresh.ranges import ALL, Range, Ranges, of_files
from lakana.refresh.relations import Input, Keyed, Relation, Stateless
from lakana.refresh.stored import Located, StoredRows
from lakana.sql import quoting


class Flow(Struct):
    scratch: Scratch
    inputs: Mapping[str, Sides]
    mentions: frozenset[str] | None
    """See `Planner.mentions`."""
    stored: Mapping[Relation, StoredRows] = {}
    """A keyed step that is not here has its old rows computed again, as a check's are."""
    updated: dict[Relation, StoredRows] = {}
    """The same after the change."""
    _deltas: dict[Relation, Delta] = {}

    def old(self, relation: Relation, ranges: Ranges = ALL) -> str:
        if isinstance(relation, Input):
            sides = self.inputs[relation.key]
            return sides.old(ranges) if self.delta(relation) else sides.new(ranges)
        if relation in self.stored:
            return self.stored[relation].sql()
        return relation.sql(partial(self.old, ranges=_below(relation, ranges)))

    def new(self, relation: Relation, ranges: Ranges = ALL) -> str:
        if isinstance(relation, Input):
            return self.inputs[relation.key].new(ranges)
        if relation not in self.stored:
            return relation.sql(partial(self.new, ranges=_below(relation, ranges)))
        self.delta(relation)
        return self.updated.get(relation, self.stored[relation]).sql()

    def range_of_delta(self, relation: Relation, position: int) -> Range | None:
        """Of that column, if it comes straight from an input, whose files tell."""
        if isinstance(relation, Input):
            changed = self.inputs[relation.key].changed_files
            return of_files(changed.files, changed.schema.fields[position]) if changed else None
        origin = relation.origins([position]).get(position)
        return None if origin is None else self.range_of_delta(relation.sources[0], origin)

    def delta(self, relation: Relation) -> Delta:
        if relation not in self._deltas:
            self._deltas[relation] = self._worked_out(relation)
        return self._deltas[relation]

    def net(self, relation: Relation) -> Net:
        found = self._deltas[relation] = self.scratch.net(self.delta(relation), relation.columns)
        return found

    def rows_changed(self, root: Relation) -> bool:
        """Whether an input has other rows, and not only other files."""
        inputs = [each for each in dict.fromkeys(root.walk()) if isinstance(each, Input)]
        return any(self.delta(i) or self._used(i) != list(i.columns) for i in inputs)

    def held(self, root: Relation, held: Held, table: StoredRows) -> tuple[Delta, Located | None]:
        """The delta of a root that holds a keyed step, and the table's rows that it may remove."""

        def finished(rows: str) -> str:
            def of(relation: Relation) -> str:
                return rows if relation is held.step else relation.sql(of)

            return of(root)

        return self._replaced(held.step, table, held.positions, finished)

    def _worked_out(self, relation: Relation) -> Delta:
        if isinstance(relation, Input):
            return self._of_input(relation)
        if isinstance(relation, Stateless):
            return relation.delta(self)
        assert isinstance(relation, Keyed)
        if not (stored := self.stored.get(relation)):
            return self._of_unstored(relation)
        delta, gone = self._replaced(relation, stored, range(len(relation.columns)), str)
        delta = self.scratch.net(delta, relation.columns)
        self.updated[relation] = stored.after(stored.applied(delta, gone))
        return delta

    def _of_unstored(self, step: Keyed) -> Delta:
        if not (keys := step.touched(self)):
            return Delta()
        if not step.is_repeatable:
            return Delta(step.groups(keys, self.new), step.groups(keys, self.old))
        old, count = self.scratch.table(step.groups(keys, self.old))
        return Delta(step.replacement(self, keys, f"FROM {old}"), f"FROM {old}" if count else None)

    def _replaced(
        self,
        step: Keyed,
        stored: StoredRows,
        positions: Sequence[int | None],
        finished: Callable[[str], str],
    ) -> tuple[Delta, Located | None]:
        if not (keys := step.touched(self)):
            return Delta(), None
        key = [n for position in step.key if (n := positions[position]) is not None]
        gone = stored.having(key, keys)
        if not step.merges:
            costs.require_few_groups(gone.count, sum(s.rows for s in self.inputs.values()))
        old = f"SELECT {places(n for n in positions if n is not None)} FROM {gone.table}"
        delta = Delta(finished(step.replacement(self, keys, old)), stored.rows_of(gone))
        if step.changes_each_group(self):
            plus, minus = (named(rows, stored.columns) for rows in (delta.plus, delta.minus))
            delta = Net(plus, minus, keys.count, gone.count)
        elif delta.minus:
            delta = self.scratch.net(delta, stored.columns)
        return delta, replace(gone, key=key if step.merges else None)

    def _of_input(self, table: Input) -> Delta:
        """Rows that only moved to another file cancel here, before anything is done with them."""
        sides, used = self.inputs[table.key], self._used(table)
        if not (sides.delta.plus and sides.delta.minus):
            return sides.delta
        listed = quoting.identifiers(column.name for column in used)
        delta = Delta(
            *(f"SELECT {listed} FROM ({s})" for s in (sides.delta.plus, sides.delta.minus))
        )
        net = self.scratch.net(delta, used)
        total = sum(each.rows for each in self.inputs.values())
        costs.require_few_rows(sides.name, net.added + net.removed, sides.rows, total)
        if len(used) == len(table.columns):
            return net
        items = ", ".join(
            ("" if c in used else f"CAST(NULL AS {c.type}) AS ") + quoting.identifier(c.name)
            for c in table.columns
        )
        plus, minus = (rows and f"SELECT {items} FROM ({rows})" for rows in (net.plus, net.minus))
        return replace(net, plus=plus, minus=minus)

    def _used(self, table: Input) -> list[Column]:
        """Where many rows are compared, only the columns that the query may read."""
        if self.mentions is None or self.inputs[table.key].changed <= 2 * costs.MANY_ROWS:
            return list(table.columns)
        used = [column for column in table.columns if names.key(column.name) in self.mentions]
        return used or [table.columns[0]]


def _below(relation: Relation, ranges: Ranges) -> Ranges:
    """The same for its source."""
    return {origin: ranges[at] for at, origin in relation.origins(ranges).items()}
