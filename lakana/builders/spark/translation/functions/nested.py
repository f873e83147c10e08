"""The functions of lists, maps and structs."""

from functools import partial

from lakana.builders.spark.translation import casts, comparing, kinds, values
from lakana.builders.spark.translation.comparing import Order
from lakana.builders.spark.translation.functions import times
from lakana.builders.spark.translation.functions.signatures import Rule, Rules, strict
from lakana.builders.spark.translation.kinds import Kind
from lakana.builders.spark.translation.refusals import Refused
from lakana.builders.spark.translation.values import Value, each, filled, slots, typed
from lakana.sql.tokens import fold

_BLIND_TO_ORDER = (
    "list_sort array_sort list_reverse_sort array_reverse_sort len length array_length contains "
    "list_contains array_contains list_unique array_unique list_min list_max"
)
ANY_ORDER = frozenset(_BLIND_TO_ORDER.split())
"""The functions whose result does not depend on the order of their list."""
NO_ORDER = frozenset({"list_distinct", "array_distinct"})
"""Those whose result is in no order, and so is translated only for one of the above."""

_PRESENT = "filter({0}, e -> e IS NOT NULL)"
_UNLESS_ABSENT = "if({1} IS NULL AND size({0}) > 0, NULL, "
_FROM = "greatest(if({1} < 0, {size} + {1}, {1} - 1), 0)"
_TO = "least(if({2} < 0, {size} + {2} + 1, {2}), {size})"


def field(struct: Value, name: str) -> Value | None:
    names = [fold(part) for part, _ in struct.kind.parts]
    return struct.field(names.index(fold(name))) if fold(name) in names else None


def _field(result: Kind, struct: Value, which: Value) -> str:
    key = which.known()
    if not (found := field(struct, key) if isinstance(key, str) else struct.field(key - 1)):
        raise Refused()
    return found.sql


def _list(result: Kind, *items: Value) -> str:
    return f"array({', '.join(casts.cast(item, result.element).sql for item in items)})"


def _sliced(function: str, size: str) -> str:
    start, end = (edge.replace("{size}", size) for edge in (_FROM, _TO))
    return strict(f"{function}({{0}}, least({start}, {size}) + 1, greatest({end} - {start}, 0))", 3)


def _joined(result: Kind, *lists: Value) -> str:
    """A NULL adds nothing."""
    parts = ", ".join(f"coalesce({casts.cast(part, result)}, array())" for part in lists)
    return f"concat({parts})"


def _with(order: int, result: Kind, *given: Value) -> str:
    items, item = given[::order]
    return _joined(result, *[items, typed(_list(result, item), result)][::order])


def _found(items: Value, sought: Value) -> str:
    """Whether each element is that value."""
    return f"transform({items}, {each(items, lambda e: _equal(e, sought, '<=>'))})"


def _equal(element: Value, sought: Value, operator: str) -> str:
    first, second = map(comparing.key, casts.alike([element, sought]))
    return f"{first} {operator} {second}"


def _contains(result: Kind, items: Value, sought: Value) -> str:
    return _UNLESS_ABSENT + f"array_contains({_found(items, sought)}, true))"


def _position(result: Kind, items: Value, sought: Value) -> str:
    return f"nullif(array_position({_found(items, sought)}, true), 0)"


def _has(quantifier: str, result: Kind, items: Value, wanted: Value) -> str:
    def is_there(one: Value) -> str:
        return f"array_contains({_found(items, one)}, true)"

    return strict(f"{quantifier}({_PRESENT.format('{1}')}, {each(wanted, is_there)})", 2)


def _sorted(
    result: Kind, items: Value, way: Value | None = None, nulls: Value | None = None
) -> str:
    ways = {"asc": False, "desc": True, "nulls first": True, "nulls last": False}
    if not all(word.known().lower() in ways for word in (way, nulls) if word):
        raise Refused()
    chosen = (bool(word and ways[word.known().lower()]) for word in (way, nulls))
    return comparing.sorted_by("{0}", [Order(Value("", items.kind.element), *chosen)])


def _distinct(result: Kind, items: Value) -> str:
    """Spark's own tells 0.0 from -0.0."""
    present = typed(_PRESENT.format(comparing.groupable(items)), items.kind)
    return filled("filter({0}, (e, n) -> NOT array_contains(slice({0}, 1, n), e))", present)


def _extreme(is_greatest: bool, result: Kind, items: Value) -> str:
    order = Order(Value("", items.kind.element), is_greatest)
    return f"get({comparing.sorted_by('{0}', [order])}, 0)"


def _one_of(is_greatest: bool, result: Kind, *given: Value) -> str:
    if result.parts or result.family == "interval":
        order = Order(Value("", result), is_greatest)
        return f"get({comparing.sorted_by(f'array({slots(len(given))})', [order])}, 0)"
    return f"{'greatest' if is_greatest else 'least'}({slots(len(given))}, NULL)"


def _summed(divisor: str, result: Kind, items: Value) -> str:
    if items.kind.element.family not in kinds.NUMBERS:
        raise Refused(f"on {items.kind.name}")
    total = values.kind_of("sum({0})", [Value("", items.kind.element)]).spark()
    added = f"aggregate({_PRESENT}, CAST(0 AS {total}), (a, e) -> CAST(a + e AS {total}))"
    quotient = f"double({added}) / size({_PRESENT})" if divisor else added
    return f"if(size({_PRESENT}) > 0, {quotient}, NULL)"


def _as_text(result: Kind, items: Value, separator: Value) -> str:
    separator.known()
    texts = casts.to(items, "VARCHAR[]")
    return f"if(size({{0}}) > 0 AND size({_PRESENT}) = 0, NULL, array_join({texts}, {{1}}))"


def _numbers(has_end: bool, result: Kind, *given: Value) -> str:
    start, stop, step = ("0L", "{0}", "1L") if len(given) == 1 else ("{0}", "{1}", "1L")
    step = "{2}" if len(given) == 3 else step
    listed = f"sequence({start}, {stop}, {step})"
    listed = listed if has_end else f"array_remove({listed}, {stop})"
    is_empty = f"{step} = 0 OR signum({stop} - {start}) = -signum({step})"
    return strict(f"if({is_empty}, array(), {listed})", len(given))


def _moments(has_end: bool, result: Kind, start: Value, stop: Value, step: Value) -> str:
    if step.known("day({0}) * (epoch({0}) - day({0}) * 86400) < 0"):
        raise Refused("with a step of mixed signs")
    bounds = times.micros("{0}"), times.micros("{1}"), f"{times.length(step)}L"
    counts = _numbers(has_end, result, start, stop, step).format(*bounds)
    return f"transform({counts}, e -> timestamp_micros(e))"


def _entry(items: Value, key: Value) -> str:
    """A list of the key's value, or an empty one."""
    keys = items.kind.element
    is_it = each(items, lambda e: _equal(Value(f"{e}.key", keys), key, "="))
    return f"transform(filter(map_entries({items}), {is_it}), e -> e.value)"


def _has_key(result: Kind, items: Value, key: Value) -> str:
    return _UNLESS_ABSENT + f"size({_entry(items, key)}) > 0)"


def _map_of(result: Kind, *_: Value) -> str:
    comparing.groupable(Value("", result.element))
    return "map_from_arrays({0}, {1})"


def _also(table: dict[str, Rule]) -> Rules:
    """`list_x` is also called `array_x`."""
    return {f"list_{key.partition('(')[0]} array_{key}": rule for key, rule in table.items()}


RULES: Rules = {
    "list_value list_pack()": _list,
    "list_value list_pack(any*)": _list,
    "greatest(same*)": partial(_one_of, True),
    "least(same*)": partial(_one_of, False),
    "list_extract list_element array_extract(list, int)": (
        "if({1} = 0 OR abs({1}) > size({0}), NULL, element_at({0}, int({1})))"
    ),
    "array_extract(text, int)": (
        "if({1} = 0 OR abs({1}) > length({0}), left({0}, 0), substring({0}, {1}, 1))"
    ),
    "struct_extract(struct, any)": _field,
    "row(any*)": lambda result, *given: values.struct(result, given),
    "len length array_length(list)": "size({0})",
    "||(list, any)": lambda r, *lists: f"concat({', '.join(casts.cast(p, r).sql for p in lists)})",
    "list_concat list_cat array_concat array_cat(any*)": _joined,
    "concat(list)": _joined,
    "concat(list, any*)": _joined,
    "contains list_has array_has(list, any)": _contains,
    "list_indexof array_indexof(list, any)": _position,
    "@>(list, list)": partial(_has, "forall"),
    "&&(list, list)": partial(_has, "exists"),
    "flatten(list)": f"flatten({_PRESENT})",
    "list_min(list)": partial(_extreme, False),
    "list_max(list)": partial(_extreme, True),
    "list_sum(list)": partial(_summed, ""),
    "list_avg(list)": partial(_summed, "size"),
    "list_count(list)": f"size({_PRESENT})",
    "list_first(list)": "get({0}, 0)",
    "list_last(list)": "try_element_at({0}, -1)",
    "array_to_string(list, text)": _as_text,
    **_also(
        {
            "slice(list, int, int)": _sliced("slice", "size({0})"),
            "slice(text, int, int)": _sliced("substring", "length({0})"),
            "append(any, any)": partial(_with, 1),
            "prepend(any, any)": partial(_with, -1),
            "contains(list, any)": _contains,
            "position(list, any)": _position,
            "has_all(list, list)": partial(_has, "forall"),
            "has_any(list, list)": partial(_has, "exists"),
            "reverse(list)": "reverse({0})",
            "sort(list)": _sorted,
            "sort(list, text*)": _sorted,
            "reverse_sort(list)": lambda r, items: _sorted(r, items, casts.constant("'desc'")),
            "distinct(list)": _distinct,
            "unique(list)": lambda result, items: f"size({_distinct(result, items)})",
        }
    ),
    "range(int*)": partial(_numbers, False),
    "generate_series(int*)": partial(_numbers, True),
    "range(time, time, interval)": partial(_moments, False),
    "generate_series(time, time, interval)": partial(_moments, True),
    "map(list, list)": _map_of,
    "map_from_entries(list)": "map_from_entries({0})",
    "map_entries(map)": "map_entries({0})",
    "map_keys(map)": "map_keys({0})",
    "map_values(map)": "map_values({0})",
    "cardinality(map)": "size({0})",
    "map_extract_value(map, any)": lambda _, *given: f"get({_entry(*given)}, 0)",
    "map_extract element_at(map, any)": lambda _, *given: _entry(*given),
    "map_contains contains(map, any)": _has_key,
}
