"""Which columns a SELECT's joins hold equal: changed rows meet no row outside their own range."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from lakana.refresh import aliases, syntax
from lakana.refresh.relations import Relation
from lakana.sql.tokens import fold
from lakana.sql.tree import Node


class Key(NamedTuple):
    slot: str
    position: int


def equalities(node: Node, slots: Mapping[str, Relation]) -> list[tuple[Key, Key]]:
    """Pairs in which a row of the second has no effect unless it equals a row of the first.

    There are none where a name might mean anything but a column of a slot.
    """
    source = node["from_table"]
    if source["type"] != "JOIN" or not all(_is_plain(part, slots) for part in _parts(source)):
        return []
    found = list(_in_condition(node.get("where_clause"), source, slots))
    for join in (part for part in _parts(source) if part["type"] == "JOIN"):
        pairs = list(_in_condition(join.get("condition"), join, slots))
        for name in join.get("using_columns", ()):
            pairs += _both_ways(*(_key([name], join[side], slots) for side in ("left", "right")))
        dropped = join if join["join_type"] == "INNER" else join["right"]
        may_drop = set(map(syntax.slot_of, _parts(dropped)))
        found += (pair for pair in pairs if pair[1].slot in may_drop)
    return found


def _parts(ref: Node) -> Iterator[Node]:
    yield ref
    for side in ("left", "right") if ref["type"] == "JOIN" else ():
        yield from _parts(ref[side])


def _is_plain(ref: Node, slots: Mapping[str, Relation]) -> bool:
    if slot := syntax.slot_of(ref):
        return aliases.has_own_names(ref, slots[slot].columns)
    return ref.get("join_type") in ("INNER", "LEFT") and "alias" not in ref


def _in_condition(
    test: Node | None, within: Node, slots: Mapping[str, Relation]
) -> Iterator[tuple[Key, Key]]:
    if test and test["type"] == "CONJUNCTION_AND":
        for child in test["children"]:
            yield from _in_condition(child, within, slots)
    elif test and test["type"] == "COMPARE_EQUAL":
        paths = (test[side].get("column_names", ()) for side in ("left", "right"))
        yield from _both_ways(*(_key(path, within, slots) for path in paths))


def _both_ways(one: Key | None, other: Key | None) -> list[tuple[Key, Key]]:
    return [(one, other), (other, one)] if one and other and one.slot != other.slot else []


def _key(path: Sequence[str], within: Node, slots: Mapping[str, Relation]) -> Key | None:
    found = [
        Key(slot, position)
        for ref in _parts(within)
        if (slot := syntax.slot_of(ref))
        for position, column in enumerate(slots[slot].columns)
        if list(map(fold, path))
        in ([fold(column.name)], [fold(ref.get("alias", "")), fold(column.name)])
    ]
    return found[0] if len(found) == 1 else None
