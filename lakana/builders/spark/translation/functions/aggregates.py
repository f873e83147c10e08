"""Aggregates, over a group or a window.

In a template, `{d}` is DISTINCT if the call has it, `{w}` is its OVER clause, and `{rows}` is the
list of its first argument in the call's order. A FILTER has made NULLs of the other rows' values.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from lakana.builders.spark.translation import casts, comparing, kinds, values
from lakana.builders.spark.translation.comparing import Order
from lakana.builders.spark.translation.functions import signatures
from lakana.builders.spark.translation.functions.signatures import Rules
from lakana.builders.spark.translation.kinds import Kind
from lakana.builders.spark.translation.refusals import Refused
from lakana.builders.spark.translation.values import NAN, Value, typed


@dataclass(frozen=True)
class Call:
    name: str
    arguments: Sequence[Value]
    is_distinct: bool = False
    filter: Value | None = None
    orders: Sequence[Order] = ()
    over: str = ""
    is_in_order: bool = False
    """Its window orders the rows, or their order does not matter to what takes the result."""


_PRESENT = "filter({rows}, e -> e IS NOT NULL)"
_SORTED = "array_sort(collect_list({d}{0}){w})"


def _wide(value: Value) -> str:
    """A sum on Spark has ten more digits than a decimal, but no more than a BIGINT."""
    return "CAST({0} AS DECIMAL(28,0))" if value.kind.name == "BIGINT" else "{0}"


def _mean(result: Kind, value: Value) -> str:
    """With one rounding, or equal values could all be greater than their mean."""
    unit = f"1E{value.kind.scale}"
    total = f"rint(double(sum({{d}}{_wide(value)}){{w}}) * {unit})"
    return f"{total} / (nullif(count({{d}}{{0}}){{w}}, 0) * {unit})"


def _extreme(name: str, result: Kind, value: Value) -> str:
    key = comparing.key(value)
    return f"{name}({{0}}){{w}}" if key == value.sql else f"{name}_by({{0}}, {key}){{w}}"


def _at_extreme(name: str, skips_nulls: bool, result: Kind, value: Value, by: Value) -> str:
    key = comparing.key(by)
    return f"{name}({{0}}, {f'if({{0}} IS NULL, NULL, {key})' if skips_nulls else key}){{w}}"


def _joined(result: Kind, value: Value, separator: Value | None = None) -> str:
    between = values.text(separator.known() if separator else ",")
    return f"if(count({{0}}){{w}} = 0, NULL, array_join({{rows}}, {between}))"


def _quantile(result: Kind, value: Value, share: Value | None = None) -> str:
    part = _share(share)
    return f"percentile({{d}}double({{0}}), {part}){{w}}"


def _discrete_quantile(result: Kind, value: Value, share: Value | None = None) -> str:
    if (
        value.kind.parts
        or value.family == "interval"
        or (not share and value.family not in ("text", "boolean"))
    ):
        raise Refused(f"on {value.kind.name}")
    count = "count({d}{0}){w}"
    place = f"greatest({count} - floor({count} - {count} * {_share(share)}), 1)"
    return f"get({_SORTED}, int({place}) - 1)"


def _decimal_median(result: Kind, value: Value) -> str:
    """DuckDB interpolates the unscaled values as doubles, or past 18 digits their distance."""
    low, high = (
        f"CAST(replace(string(get(e, {place} DIV 2)), '.', '') AS DECIMAL(38,0))"
        for place in ("(size(e) - 1)", "size(e)")
    )
    middle = f"bigint(double({low}) + (double({high}) - double({low})) * 0.5D)"
    if value.kind.digits > 18:
        rest = f"({high} - {low}) % {2**64}BD"
        half = f"((double({rest}) + double({high} - {low} - {rest})) * 0.5D)"
        whole = Value(f"({half} - {half} % 1)", kinds.named("DOUBLE"))
        middle = f"{low} + {casts.to(whole, 'HUGEINT')}"
    unscaled = f"if(size(e) % 2 = 1, {low}, {middle})"
    return f"transform(array({_SORTED}), e -> {unscaled} * 1E-{value.kind.scale}BD)[0]"


def _share(share: Value | None) -> str:
    if share and (share.family not in ("integer", "decimal") or share.known() < 0):
        raise Refused("without one share from 0 to 1")
    return f"{share.known() if share else 0.5}BD"


def _of_pairs(name: str) -> str:
    return f"{name}({{0}}, {{1}}){{w}}"


_SPREAD = "stddev_pop(if({1} IS NULL, NULL, {0})){w} * stddev_pop(if({0} IS NULL, NULL, {1})){w}"
RULES: Rules = {
    "count count_star()": "count({0}){w}",
    "count(map)": "count({d}map_entries({0})){w}",
    "count(any)": "count({d}{0}){w}",
    "count_if countif(boolean)": "sum({d}int({0})){w}",
    "sum(boolean)": "sum({d}int({0})){w}",
    "sum(exact)": lambda _, value: f"sum({{d}}{_wide(value)}){{w}}",
    "sum fsum kahan_sum sumkahan(double)": "sum({d}{0}){w}",
    "avg mean(exact)": _mean,
    "avg mean favg(double)": "avg({d}{0}){w}",
    "min(any)": partial(_extreme, "min"),
    "max(any)": partial(_extreme, "max"),
    "arg_min argmin min_by(any, any)": partial(_at_extreme, "min_by", True),
    "arg_max argmax max_by(any, any)": partial(_at_extreme, "max_by", True),
    "arg_min_null(any, any)": partial(_at_extreme, "min_by", False),
    "arg_max_null(any, any)": partial(_at_extreme, "max_by", False),
    **{f"{name}(boolean)": f"{name}({{d}}{{0}}){{w}}" for name in ("bool_and", "bool_or")},
    **{f"{name}(int)": f"{name}({{d}}{{0}}){{w}}" for name in ("bit_and", "bit_or", "bit_xor")},
    **{
        f"{name}(double)": f"{name}({{d}}{{0}}){{w}}"
        for name in ("stddev", "stddev_samp", "variance", "var_samp")
    },
    **{
        f"{name}(double)": f"if(count({{d}}{{0}}){{w}} = 1, 0, {name}({{d}}{{0}}){{w}})"
        for name in ("stddev_pop", "var_pop")
    },
    **{f"{name}(double, double)": _of_pairs(name) for name in ("covar_pop", "covar_samp")},
    "corr(double, double)": f"if({_SPREAD} = 0, {NAN}, {_of_pairs('covar_pop')} / ({_SPREAD}))",
    "median(decimal)": _decimal_median,
    "median(double)": _quantile,
    "quantile_cont(integer, any)": _quantile,
    "quantile_cont(float, any)": _quantile,
    "quantile quantile_disc(any, any)": _discrete_quantile,
    "list array_agg(any)": "if(size({rows}) = 0, NULL, {rows})",
    "string_agg group_concat listagg(printed)": _joined,
    "string_agg group_concat listagg(printed, text)": _joined,
    "first arbitrary(any)": "get({rows}, 0)",
    "last(any)": "try_element_at({rows}, -1)",
    "any_value(any)": f"get({_PRESENT}, 0)",
}
AGGREGATES = signatures.declared(RULES)
_OF_ANY_ROW = {"any_value": "first({0}, true){w}", "arbitrary": "first({0}){w}"}


def aggregated(call: Call) -> Value:
    given = call.arguments
    kind = values.kind_of(f"{call.name}({values.slots(len(given))})", given)
    rule, given = signatures.matched(AGGREGATES[call.name], given, kind)
    given = given or [casts.constant("1")]
    # A share or a separator stays a constant.
    kept = [
        v if i and v.constant and "_null" not in call.name else _filtered(v, call)
        for i, v in enumerate(given)
    ]
    template = rule if isinstance(rule, str) else rule(kind, *kept)
    if (
        call.name in _OF_ANY_ROW
        and not call.orders
        and not (call.filter and call.name == "arbitrary")
    ):
        template = _OF_ANY_ROW[call.name]
    rows = _rows(given[0], call) if "{rows}" in template else ""
    if call.is_distinct and call.name not in ("min", "max"):
        comparing.groupable(comparing.in_order(given[0]) if call.name == "count" else given[0])
        if call.over or not (rows or "{d}" in template):
            raise Refused("with DISTINCT")
    distinct = "DISTINCT " * call.is_distinct
    return typed(template.format(*kept, d=distinct, w=call.over, rows=rows), kind)


def _filtered(value: Value, call: Call) -> Value:
    return typed(f"if({call.filter}, {value}, NULL)", value.kind) if call.filter else value


def _rows(value: Value, call: Call) -> str:
    """Spark's lists leave out NULLs, and its rows come in no order."""
    if not (call.orders or call.is_in_order):
        raise Refused("without an ORDER BY of its own")
    keys = "".join(f", 'k{index}', {order.value}" for index, order in enumerate(call.orders))
    row = f"named_struct('v', {value}{keys})"
    row = f"if({call.filter}, {row}, NULL)" if call.filter else row
    listed = f"collect_list({'DISTINCT ' * call.is_distinct}{row}){call.over}"
    orders = [o._replace(value=Value(f".k{i}", o.value.kind)) for i, o in enumerate(call.orders)]
    return f"{comparing.sorted_by(listed, orders)}.v"
