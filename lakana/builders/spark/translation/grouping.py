"""GROUP BY: one step on Spark that computes the keys and the aggregates, and nothing else."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from lakana.builders.spark.translation.refusals import Refused
from lakana.builders.spark.translation.scopes import Source, Steps, Translation
from lakana.builders.spark.translation.values import Value, typed


def names_in(sql: object) -> set[str]:
    """The translation's columns that the text names."""
    return set(re.findall(r"`_c\w+`", str(sql)))


def own_names(source: Source) -> set[str]:
    return {name for _, own in source.tables for c in own for name in names_in(c.held)}


def _kept(key: str, column: Value) -> str:
    """A map is grouped as its entries, as Spark would put those in another order."""
    return f"{'map_entries' * (column.family == 'map')}({key}) AS {column}"


def replaced(sql: str, parts: Mapping[str, str]) -> str:
    """With other texts for these expressions of columns, the longest first."""
    for part in sorted(filter(names_in, parts), key=len, reverse=True):
        sql = sql.replace(part, parts[part])
    return sql


@dataclass(frozen=True)
class Grouping:
    source: Source
    keys: dict[str, Value]
    """From each key's text to its column."""
    sets: Sequence[Sequence[str]]

    def after(self, sql: str) -> str:
        """An expression of the rows, as one of the groups."""
        made = {
            k: "map_from_entries" * (c.family == "map") + f"({c})" for k, c in self.keys.items()
        }
        sql = replaced(sql, made)
        if names_in(sql) & own_names(self.source):
            raise Refused("which Lakana cannot match with the GROUP BY")
        return sql

    def of(self, rows: str, steps: Steps, translation: Translation) -> str:
        """The groups, from and as what may stand after FROM."""
        keyed = translation.extended(rows, [_kept(key, c) for key, c in self.keys.items()])
        # Spark's grouping sets give no total of no rows, and its plain aggregate does.
        parts = [self._select(rows, [], steps) for each in self.sets if not each]
        if sets := [each for each in self.sets if each]:
            parts.append(self._select(keyed, sets, steps))
        return f"({' UNION ALL '.join(parts)}) AS {translation.name()}"

    def _select(self, rows: str, sets: Sequence[Sequence[str]], steps: Steps) -> str:
        used = {key: column for key, column in self.keys.items() if any(key in s for s in sets)}
        listed = [
            c.sql if key in used else _kept(typed("NULL", c.kind).sql, c)
            for key, c in self.keys.items()
        ]
        listed += [f"{sql} AS {column}" for sql, column in steps.aggregates.items()]
        for asked, column in steps.groupings.items():
            bits = "0L"
            for key in asked or self.keys:
                is_absent = (
                    f"grouping({used[key]})"
                    if key in used and len(sets) > 1
                    else int(key not in used)
                )
                bits = f"({bits} * 2 + {is_absent})"
            listed.append(f"{bits} AS {column}")
        select = f"SELECT {', '.join([*listed, 'count(*)'])} FROM {rows}"
        spelled = [", ".join(used[key].sql for key in each) for each in sets]
        if len(sets) > 1:
            return f"{select} GROUP BY GROUPING SETS (({'), ('.join(spelled)}))"
        return f"{select} GROUP BY {spelled[0]}" if sets else select
