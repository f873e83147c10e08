"""Arithmetic and the functions of numbers."""

from functools import partial

from lakana.builders.spark.translation.casts import HALF_AWAY
from lakana.builders.spark.translation.functions.signatures import Rules
from lakana.builders.spark.translation.kinds import FLOATS, Kind
from lakana.builders.spark.translation.values import INFINITY, NAN, Value, failure

_AS_THEY_ARE = "sqrt cbrt exp sin cos tan asin acos atan sinh cosh tanh degrees radians"
_DIVIDED = "if({1} = 0, {0} * pow({1}, -1), {0} / {1})"
_EXACT_POWERS, _SPLIT = 22, 2**27 + 1
# Spark's own give a BIGINT.
_FLOOR = "if(rint({0}) > {0}, rint({0}) - 1, rint({0}))"
_CEILING = "if(rint({0}) < {0}, -(-1 - rint({0})), rint({0}))"


def _logarithm(name: str, slot: str = "{0}") -> str:
    """Spark's is NULL where there is none."""
    return (
        f"CASE WHEN {slot} = 0 THEN -{INFINITY} WHEN {slot} < 0 THEN {NAN} ELSE {name}({slot}) END"
    )


def _product(result: Kind, left: Value, right: Value) -> str:
    if result.family == "decimal":
        return "{0} * {1}"
    return f"CAST({{0}} AS {result.spark()}) * CAST({{1}} AS {result.spark()})"


def _quotient(result: Kind, *_: Value) -> str:
    if result.family in FLOATS:
        return f"if({{1}} = 0 AND {{0}} IS NOT NULL, {failure('Division by zero.')}, {{0}} / {{1}})"
    return "({0} - {0} % {1}) / {1}" if result.digits > 19 else "{0} DIV {1}"


def _remainder(result: Kind, *_: Value) -> str:
    return (
        f"if({{1}} = 0, {{0}} * {NAN}, {{0}} % {{1}})" if result.family in FLOATS else "{0} % {1}"
    )


def _rounded_float(result: Kind, value: Value, digits: Value) -> str:
    """DuckDB scales the binary value, where Spark would round its decimal digits."""
    places = digits.known()
    power, (there, back) = f"double('1E{abs(places)}')", "*/" if places >= 0 else "/*"
    scaled = f"({{0}} {there} {power})"
    whole = HALF_AWAY.format(scaled)
    if 0 < places <= _EXACT_POWERS:  # a product that only rounded up to a half is not one
        is_short = f"{_error_of_product(10.0**places)} * signum({{0}}) < 0"
        away = f"{scaled} + signum({{0}}) * if({is_short}, -0.5D, 0.5D)"
        whole = f"if(abs({scaled} - rint({scaled})) = 0.5D, {away}, rint({scaled}))"
    rounded = f"{whole} {back} {power}"
    otherwise = "{0}" if places >= 0 else "if(isnan({0} * 0), {0}, 0)"
    return f"if(isnan({(scaled if places >= 0 else rounded)} * 0), {otherwise}, {rounded})"


def _error_of_product(factor: float) -> str:
    """The exact product less the rounded one, by Dekker's method, since Spark has no `fma`."""
    high = f"({{0}} * {_SPLIT}D - ({{0}} * {_SPLIT}D - {{0}}))"
    upper = factor * _SPLIT - (factor * _SPLIT - factor)
    parts = [f"{part:.0f}D" for part in (upper, factor - upper) if part]
    first, *rest = (f"{half} * {part}" for half in (high, f"({{0}} - {high})") for part in parts)
    return f"({' + '.join([f'{first} - {{0}} * {factor:.0f}D', *rest])})"


def _rounded(function: str, result: Kind, value: Value, digits: Value) -> str:
    return f"{function}({{0}}, {max(-39, min(digits.known(), value.kind.scale))})"


RULES: Rules = {
    "+ add(number, number)": "{0} + {1}",
    "- subtract(number, number)": "{0} - {1}",
    "* multiply(exact, exact)": _product,
    "* multiply(number, number)": "{0} * {1}",
    "/(number, number)": _DIVIDED,
    "// divide(number, number)": _quotient,
    "% mod(number, number)": _remainder,
    "+(number)": "{0}",
    # Spark's own minus and abs round a decimal to 34 digits.
    "-(exact)": "0 - {0}",
    "-(number)": "-{0}",
    "abs @(exact)": "if({0} < 0, 0 - {0}, {0})",
    "abs @(number)": "abs({0})",
    "sign(double)": "if(isnan({0}), 0, signum({0}))",
    "round(exact)": "round({0})",
    "round(double)": HALF_AWAY,
    "round(exact, int)": partial(_rounded, "round"),
    "round(double, int)": _rounded_float,
    "round_even(exact, int)": partial(_rounded, "bround"),
    "floor(decimal)": "floor({0})",
    "floor(double)": _FLOOR,
    "ceil ceiling(decimal)": "ceil({0})",
    "ceil ceiling(double)": _CEILING,
    "trunc(exact)": "{0} - {0} % 1",
    "trunc(double)": f"if({{0}} < 0, {_CEILING}, {_FLOOR})",
    "pow power ** ^(double, double)": (
        f"if({{0}} = 1 AND {{1}} IS NOT NULL OR {{0}} = -1 AND abs({{1}}) = {INFINITY}, 1, "
        "pow({0}, {1}))"
    ),
    **{f"{name}(double)": f"{name}({{0}})" for name in _AS_THEY_ARE.split()},
    "atan2(double, double)": (  # Spark's takes minus zero for zero
        "if(pow({0}, -1) < 0 AND {0} = 0, -1, 1) * if({0} = 0 AND {1} = 0 AND pow({1}, -1) < 0, "
        "pi(), atan2({0}, {1}))"
    ),
    "ln(double)": _logarithm("ln"),
    "log log10(double)": _logarithm("log10"),
    "log2(double)": _logarithm("log2"),
    "log(double, double)": _DIVIDED.format(
        f"({_logarithm('log10', '{1}')})", f"({_logarithm('log10')})"
    ),
    "pi()": "pi()",
    "isnan(double)": "if({0} IS NULL, NULL, isnan({0}))",
    "isinf(double)": f"abs({{0}}) = {INFINITY}",
    "isfinite(double)": f"abs({{0}}) < {INFINITY}",
    "&(int, int)": "{0} & {1}",
    "|(int, int)": "{0} | {1}",
    "xor(int, int)": "{0} ^ {1}",
    "~(int)": "~{0}",
}
