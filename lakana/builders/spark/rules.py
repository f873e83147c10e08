"""What DuckDB's SQL means on Spark. Whatever is not listed here is refused.

A rule gives Spark's text for a node, as a template and the parts that fill it, or None to leave
it to sqlglot. Where Spark fails and DuckDB gives a value, as on an overflow, no rule is needed.
"""

import re
from collections.abc import Callable
from typing import Any

from sqlglot import exp

from lakana.errors import ValidationError

TypeOf = Callable[[Any], str]
Spelling = tuple[Any, ...] | None
Rule = Callable[[Any, TypeOf], Spelling]


class Untranslatable(ValidationError):
    def __init__(self, what: str, offset: int = 0) -> None:
        super().__init__(
            f"{what} has no translation that is sure to give the same rows on Spark. Rewrite it, "
            "write the query in Spark's SQL with `dialect: spark`, or use `engine: duckdb`."
        )
        self.offset = offset


def refusal(node: Any, detail: str = "") -> Untranslatable:
    text = " ".join(node.sql("duckdb", comments=False, identify=False).split())
    start = next((part.meta["start"] for part in node.walk() if "start" in part.meta), 0)
    return Untranslatable(f"`{text[:60]}{'...' * (len(text) > 60)}`{detail}", start)


_INTEGERS = ("TINYINT", "SMALLINT", "INTEGER", "BIGINT", "HUGEINT")
_FAMILIES = {
    **dict.fromkeys(_INTEGERS, "integer"),
    "VARCHAR": "text",
    "TIMESTAMP WITH TIME ZONE": "timestamptz",
    '"NULL"': "null",
}
_EXACT = {"integer", "decimal", "null"}
_NUMBERS = _EXACT | {"double"}
_TIMES = {"date", "timestamp", "timestamptz"}
_PRINTED_ALIKE = {"text", "integer", "boolean", "date", "null"}
_UNITS = {"YEAR", "QUARTER", "MONTH", "WEEK", "DAY", "HOUR", "MINUTE", "SECOND"}
_SPARK_TYPES = {
    "INTEGER": "INT",
    "HUGEINT": "DECIMAL(38,0)",
    "VARCHAR": "STRING",
    "BLOB": "BINARY",
    "TIMESTAMP": "TIMESTAMP_NTZ",
    "TIMESTAMP WITH TIME ZONE": "TIMESTAMP",
}
# From a cast's target to the sources that both engines convert alike, or that Spark fails on.
_CASTS = {
    "integer": {"integer", "boolean", "text"},
    "decimal": {"integer", "text"},
    "double": {"integer", "decimal", "float", "text"},
    "float": {"integer"},
    "text": _PRINTED_ALIKE,
    "boolean": {"integer", "text"},
    "date": _TIMES | {"text"},
    "timestamp": _TIMES,
    "timestamptz": _TIMES | {"text"},
    "blob": set(),
}
# What DuckDB trims: Unicode's space separators.
_SPACES = " \u00a0\u1680" + "".join(map(chr, range(0x2000, 0x200B))) + "\u202f\u205f\u3000"


def family(kind: str) -> str:
    return _FAMILIES.get(kind) or re.sub(r"\([0-9,]+\)$", "", kind).lower()


def _require(node: Any, type_of: TypeOf, families: set[str], *parts: Any) -> None:
    for part in parts:
        if family(kind := type_of(part)) not in families:
            raise refusal(node, f", on {kind},")


def _whole(node: Any, part: Any, least: int) -> int:
    if not (part is not None and part.is_int and part.to_py() >= least):
        raise refusal(node, f", without a constant of at least {least},")
    return int(part.to_py())


def _on(families: set[str]) -> Rule:
    return lambda node, type_of: _require(node, type_of, families, *_operands(node))


def _operands(node: Any) -> list[Any]:
    parts = (p.expressions if isinstance(p, exp.Distinct) else [p] for p in node.iter_expressions())
    return [part for some in parts for part in some]


def _cast(node: Any, type_of: TypeOf) -> Spelling:
    kind, value = type_of(node), node.this
    to, was = family(kind), family(type_of(value))
    cast = f"{'TRY_' * isinstance(node, exp.TryCast)}CAST({{}} AS {_SPARK_TYPES.get(kind, kind)})"
    if to == "integer" and was in ("decimal", "double", "float"):
        # Spark cuts the fraction off. DuckDB rounds it, a double's half to even.
        return cast.format("round({0})" if was == "decimal" else "bround({0})"), value
    if to == "decimal" and was == "double":
        scale = int(kind.partition(",")[2].rstrip(")"))
        unscaled = f"CAST(round({{0}} * 1E{scale}) AS DECIMAL(38,0))"
        return cast.format(f"{unscaled} * {10**-scale:.{scale}f}"), value
    is_plain_time = value.is_string and re.fullmatch(r"[0-9-]{10}([ T][0-9:.]{5,15})?", value.name)
    alike = was in (to, "null", *_CASTS.get(to, ())) or (to == "timestamp" and is_plain_time)
    # The engines accept different texts, which TRY_CAST would hide.
    if to not in _CASTS or not alike or (isinstance(node, exp.TryCast) and was == "text"):
        raise refusal(node, f", from {type_of(value)},")
    return cast.format("{0}"), value


def _sum_or_difference(node: Any, type_of: TypeOf) -> Spelling:
    left, right, sign = node.this, node.expression, "+" if isinstance(node, exp.Add) else "-"
    kinds = family(type_of(left)), family(type_of(right))
    if kinds == ("date", "date"):
        return "CAST(datediff({0}, {1}) AS BIGINT)", left, right
    if kinds == ("date", "integer"):
        return f"({{0}} {sign} CAST({{1}} AS INT))", left, right
    if kinds[0] in _TIMES and kinds[1] == "interval":
        return f"(CAST({{0}} AS TIMESTAMP_NTZ) {sign} {{1}})", left, right
    _require(node, type_of, _NUMBERS, left, right)
    return None


def _division(node: Any, type_of: TypeOf) -> Spelling:
    _require(node, type_of, _NUMBERS, node.this, node.expression)
    a, b = "CAST({0} AS DOUBLE)", "CAST({1} AS DOUBLE)"
    text = f"CASE WHEN {b} = 0 THEN {a} * pow({b}, -1) ELSE {a} / {b} END"
    return text, node.this, node.expression


def _integer_division(node: Any, type_of: TypeOf) -> Spelling:
    _require(node, type_of, {"integer"}, node.this, node.expression)
    return "({0} DIV {1})", node.this, node.expression


def _average(node: Any, type_of: TypeOf) -> Spelling:
    (value,) = _operands(node)
    _require(node, type_of, _NUMBERS | {"float"}, value)
    distinct = "DISTINCT " * isinstance(node.this, exp.Distinct)
    return f"avg({distinct}CAST({{0}} AS DOUBLE))", value


def _round(node: Any, type_of: TypeOf) -> Spelling:
    _require(node, type_of, _NUMBERS, node.this)
    digits = _whole(node, node.args.get("decimals") or exp.Literal.number(0), 0)
    if type_of(node.this) == "DOUBLE":  # DuckDB scales the binary value, and Spark its digits
        return f"(round({{0}} * 1E{digits}) / 1E{digits})", node.this
    return f"round({{0}}, {digits})", node.this


def _floor_or_ceiling(node: Any, type_of: TypeOf) -> Spelling:
    _require(node, type_of, {"decimal", "double"}, node.this)
    if type_of(node.this) == "DOUBLE":  # Spark's gives a BIGINT
        return f"if(abs({{0}}) < 1E18, CAST({node.key}({{0}}) AS DOUBLE), {{0}})", node.this
    return f"{node.key}({{0}})", node.this


def _concatenation(node: Any, type_of: TypeOf) -> Spelling:
    parts = _operands(node)
    _require(node, type_of, _PRINTED_ALIKE, *parts)
    texts = ", ".join(f"CAST({{{index}}} AS STRING)" for index in range(len(parts)))
    call = {exp.Concat: "concat_ws('', ", exp.ConcatWs: "concat_ws(", exp.DPipe: "concat("}
    return (f"{call[type(node)]}{texts})", *parts)


def _like(node: Any, type_of: TypeOf) -> Spelling:
    """A backslash escapes in Spark's patterns, and is itself in DuckDB's."""
    _require(node, type_of, {"text", "null"}, node.this, node.expression)
    operator = "NOT " * bool(node.args.get("negate")) + node.key.upper()
    return rf"({{0}} {operator} replace({{1}}, '\\', '\\\\'))", node.this, node.expression


def _substring(node: Any, type_of: TypeOf) -> Spelling:
    _require(node, type_of, {"text"}, node.this)
    length = node.args.get("length")
    limit = "" if length is None else f", {_whole(node, length, 0)}"
    return f"substring({{0}}, {_whole(node, node.args.get('start'), 1)}{limit})", node.this


def _end_of_text(node: Any, type_of: TypeOf) -> Spelling:
    _require(node, type_of, {"text"}, node.this)
    return f"{node.key}({{0}}, {_whole(node, node.expression, 0)})", node.this


def _trim(node: Any, type_of: TypeOf) -> Spelling:
    characters = node.expression or exp.Literal.string(_SPACES)
    return f"trim({node.args.get('position') or 'BOTH'} {{1}} FROM {{0}})", node.this, characters


def _case_of_letters(node: Any, type_of: TypeOf) -> Spelling:
    """DuckDB maps each letter to one letter. Spark makes SS of ß, and sees where a word ends."""
    if isinstance(node, exp.Upper):
        return "upper(replace({0}, 'ß', 'ẞ'))", node.this
    return "lower(translate({0}, 'İ\u03a3', 'i\u03c3'))", node.this


def _unit(node: Any, unit: Any, allowed: set[str]) -> str:
    name = unit.name.upper().removesuffix("S") if isinstance(unit, exp.Var | exp.Literal) else ""
    if name not in allowed:
        raise refusal(node)
    return name


def _truncation(node: Any, type_of: TypeOf) -> Spelling:
    _require(node, type_of, _TIMES, node.this)
    unit = _unit(node, node.args.get("unit"), _UNITS)
    return f"CAST(date_trunc('{unit}', {{0}}) AS TIMESTAMP_NTZ)", node.this


def _part_of_time(node: Any, type_of: TypeOf) -> Spelling:
    is_extract = isinstance(node, exp.Extract)
    value = node.expression if is_extract else node.this
    unit = _unit(node, node.this, _UNITS - {"WEEK"}) if is_extract else node.key
    _require(node, type_of, _TIMES, value)
    return f"CAST({unit}({{0}}) AS BIGINT)", value


def _days_between(node: Any, type_of: TypeOf) -> Spelling:
    _unit(node, node.args.get("unit"), {"DAY"})
    _require(node, type_of, _TIMES, node.this, node.expression)
    return "CAST(datediff({0}, {1}) AS BIGINT)", node.this, node.expression


def _interval(node: Any, type_of: TypeOf) -> Spelling:
    unit = _unit(node, node.args.get("unit"), _UNITS - {"QUARTER"})
    is_added = isinstance(node.parent, exp.Add | exp.Sub)
    if not (is_added and node.this.is_string and re.fullmatch("-?[0-9]+", node.this.name)):
        raise refusal(node)
    return (f"INTERVAL {node.this.name} {unit}",)


def _equality(node: Any, type_of: TypeOf) -> Spelling:
    """DuckDB casts a text to the other side's type, and Spark both to a type of its choice."""
    parts = [part for part in _operands(node) if not isinstance(part, exp.Query)]
    if len(parts) > 1 and any(part.is_string for part in parts):
        others = [part for part in parts if not isinstance(part, exp.Literal)]
        _require(node, type_of, _TIMES | _PRINTED_ALIKE, *others)
    elif any(part.is_number and not part.is_int for part in parts):  # 0.1 as a FLOAT is not 0.1
        _require(node, type_of, _NUMBERS, *parts)
    return None


def _set_operation(node: Any, type_of: TypeOf) -> Spelling:
    """DuckDB makes a text of what stands beside one. Spark parses the text, so 007 becomes 7."""
    for pair in zip(node.left.selects, node.right.selects, strict=False):
        kinds = {family(type_of(side.unalias())) for side in pair} - {"null"}
        if "text" in kinds and len(kinds) > 1:
            raise refusal(pair[1], f", as {' and '.join(sorted(kinds))} in one column,")
    return None


def _neighbour(node: Any, type_of: TypeOf) -> Spelling:
    """Spark cuts off the fraction of a default for whole numbers, and DuckDB rounds it."""
    if (default := node.args.get("default")) and family(type_of(node.this)) == "integer":
        _require(node, type_of, {"integer", "null"}, default)
    return None


def _kinds(listed: str) -> list[type]:
    return [getattr(exp, name) for name in listed.split()]


SAME = frozenset(
    _kinds(
        """Select From Where Group Having Qualify Order Ordered Limit Offset Distinct With CTE Join
        Subquery Table TableAlias Values Tuple Alias Column Identifier Star
        Dot Paren Literal Boolean Null Var DataType DataTypeParam And Or Not Is Exists Case If
        Coalesce Nullif Greatest Least Neg Abs Min Max LogicalAnd LogicalOr Filter Window
        WindowSpec RowNumber Rank DenseRank Ntile FirstValue LastValue Rollup Cube
        GroupingSets CurrentDate CurrentTimestamp Struct PropertyEQ"""
    )
)
_RULES: dict[str, Rule] = {
    "Cast TryCast": _cast,
    "Add Sub": _sum_or_difference,
    "Mul Pow Sqrt Exp Sum Stddev StddevSamp StddevPop Variance VariancePop": _on(_NUMBERS),
    "Mod": _on(_EXACT),
    "Div": _division,
    "IntDiv": _integer_division,
    "Count": lambda node, _: None if node.this else ("count(*)",),
    "Avg": _average,
    "Round": _round,
    "Floor Ceil": _floor_or_ceiling,
    "Concat ConcatWs DPipe": _concatenation,
    "Like ILike": _like,
    "Length Replace StartsWith EndsWith Contains MD5": _on({"text"}),
    "Substring": _substring,
    "Left Right": _end_of_text,
    "Trim": _trim,
    "Upper Lower": _case_of_letters,
    "DateTrunc TimestampTrunc": _truncation,
    "Extract Year Quarter Month Day Hour Minute Second": _part_of_time,
    "DateDiff": _days_between,
    "Interval": _interval,
    "Union Except Intersect": _set_operation,
    "Lag Lead": _neighbour,
    "EQ NEQ GT GTE LT LTE NullSafeEQ NullSafeNEQ In Between": _equality,
}
RULES = {kind: rule for listed, rule in _RULES.items() for kind in _kinds(listed)}
