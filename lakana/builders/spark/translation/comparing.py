"""Comparing and ordering values as DuckDB does."""

from collections.abc import Sequence
from typing import NamedTuple

from lakana.builders.spark.translation import casts, kinds, values
from lakana.builders.spark.translation.kinds import EXACT
from lakana.builders.spark.translation.refusals import Refused
from lakana.builders.spark.translation.values import Value

OPERATORS = {
    "COMPARE_EQUAL": "=",
    "COMPARE_NOTEQUAL": "<>",
    "COMPARE_LESSTHAN": "<",
    "COMPARE_LESSTHANOREQUALTO": "<=",
    "COMPARE_GREATERTHAN": ">",
    "COMPARE_GREATERTHANOREQUALTO": ">=",
    "COMPARE_DISTINCT_FROM": "IS DISTINCT FROM",
    "COMPARE_NOT_DISTINCT_FROM": "IS NOT DISTINCT FROM",
}


class Order(NamedTuple):
    value: Value
    is_descending: bool = False
    has_nulls_first: bool = False

    def __str__(self) -> str:
        nulls = "FIRST" if self.has_nulls_first else "LAST"
        return f"{key(self.value)} {'DESC' if self.is_descending else 'ASC'} NULLS {nulls}"


def comparison(left: Value, operator: str, right: Value) -> Value:
    pair = _in_one_type([left, right])
    is_plain = operator not in ("<", "<=", ">", ">=") and _is_groupable(pair[0])
    first, second = pair if is_plain else map(key, pair)
    constant = values.folded(f"{{0}} {operator} {{1}}", [left, right])
    return values.truth(f"{first} {operator} {second}", constant)


def comparable(given: Sequence[Value]) -> list[str]:
    """What to compare in the place of each."""
    return list(map(key, _in_one_type(given)))


def _in_one_type(given: Sequence[Value]) -> Sequence[Value]:
    deciding = [value for value in given if value.family not in ("text", "null")]
    if deciding and all(value.family in EXACT | {"null"} for value in given):
        scale = max(value.kind.scale for value in given)
        if scale + max(value.kind.digits - value.kind.scale for value in given) > 38:
            given = [casts.to(value, f"DECIMAL(38,{scale})") for value in given]
    elif deciding:
        kind = casts.alike(deciding)[0].kind
        given = [casts.cast(value, kind) for value in given]
    else:
        given = [casts.to(value, "VARCHAR") for value in given]
    return given


def key(value: Value) -> str:
    """What Spark orders as DuckDB does the value. A NULL within a list or a struct is greatest."""

    def part(inner: Value) -> str:
        return f"named_struct('absent', {inner} IS NULL, 'held', {key(inner)})"

    match value.family:
        case "interval":
            return f"(({value}.months * 30BD + {value}.days) * 86400000000BD + {value}.micros)"
        case "list":
            return f"transform({value}, {values.each(value, part)})"
        case "struct":
            fields = [part(value.field(index)) for index in range(len(value.kind.parts))]
            return f"if({value} IS NULL, NULL, {values.struct(value.kind, fields)})"
        case "map":
            raise Refused("comparing maps")
    return value.sql


def groupable(value: Value) -> Value:
    """The value, if Spark finds the same ones equal."""
    if not _is_groupable(value):
        raise Refused(f"comparing values of the type {value.kind.name}")
    return value


def _is_groupable(value: Value) -> bool:
    return {"map", "interval"}.isdisjoint(value.kind.families())


def in_order(value: Value) -> Value:
    """A map as the list of its entries, as their order tells maps apart for DuckDB."""
    if value.family != "map":
        return value
    return values.typed(f"map_entries({value})", values.kind_of("map_entries({0})", [value]))


def sorted_by(items: str, orders: Sequence[Order]) -> str:
    """A list in order. Each order's value is a path within an element, such as `.k0`."""
    cases = []
    for order in orders:
        a, b = (key(Value(side + order.value.sql, order.value.kind)) for side in "ab")
        less, null = -1 if not order.is_descending else 1, -1 if order.has_nulls_first else 1
        cases.append(
            f"WHEN {a} < {b} THEN {less} WHEN {a} > {b} THEN {-less} WHEN NOT {a} <=> {b} "
            f"THEN if({a} IS NULL, {null}, {-null})"
        )
    return f"array_sort({items}, (a, b) -> CASE {' '.join(cases)} ELSE 0 END)" if cases else items


def condition(value: Value) -> Value:
    return casts.cast(value, kinds.named("BOOLEAN"))
