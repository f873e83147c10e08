"""How a function is declared: its names and parameters, and what it is in Spark's SQL.

A key is like "left(text, int)", where `*` repeats the last parameter. A rule is a template with a
slot for each argument, or a function from the result's type and the arguments to a template.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from lakana.builders.spark.translation import casts, kinds
from lakana.builders.spark.translation.kinds import EXACT, FLOATS, NUMBERS, TIMES, Kind
from lakana.builders.spark.translation.refusals import Refused
from lakana.builders.spark.translation.values import Value

Rule = str | Callable[..., str]
Rules = Mapping[str, Rule]

_RESULT = "the result's"
# The families that a parameter takes (with none, all), and the type that it makes of them.
_PARAMETERS: dict[str, tuple[frozenset[str], str | None]] = {
    **{name: (frozenset({name}), name) for name in ("text", "boolean", "blob", "date", "interval")},
    **{name: (frozenset({name}), None) for name in ("integer", "decimal", "list", "map", "struct")},
    "int": (frozenset({"integer"}), "BIGINT"),
    "exact": (EXACT, None),
    "float": (FLOATS, None),
    "double": (NUMBERS, "DOUBLE"),
    "number": (NUMBERS, _RESULT),
    "time": (TIMES, "TIMESTAMP"),
    "timestamp": (frozenset({"date", "timestamp"}), "TIMESTAMP"),
    "timestamptz": (frozenset({"timestamptz"}), None),
    "printed": (frozenset(), "VARCHAR"),
    "same": (frozenset(), _RESULT),
    "any": (frozenset(), None),
}


class Signature(NamedTuple):
    parameters: tuple[str, ...]
    rule: Rule

    def for_count(self, count: int) -> list[str]:
        names = [name.rstrip("*") for name in self.parameters]
        repeats = "".join(self.parameters).endswith("*")
        return names + names[-1:] * (count - len(names)) * repeats


def declared(*tables: Rules) -> dict[str, list[Signature]]:
    found = defaultdict(list)
    for table in tables:
        for key, rule in table.items():
            names, _, parameters = key.removesuffix(")").partition("(")
            signature = Signature(tuple(parameters.replace(",", "").split()), rule)
            for name in names.split():
                found[name].append(signature)
    return dict(found)


def matched(
    signatures: Sequence[Signature], given: Sequence[Value], result: Kind
) -> tuple[Rule, list[Value]]:
    """The first rule that takes these arguments, and them in its types."""
    for is_strict in (True, False):
        for signature in signatures:
            names = signature.for_count(len(given))
            pairs = list(zip(names, given, strict=False))
            if len(names) == len(given) and all(_takes(*pair, is_strict) for pair in pairs):
                return signature.rule, [_converted(*pair, given, result) for pair in pairs]
    raise Refused(f"on {', '.join(value.kind.name for value in given)}" if given else "")


def _takes(parameter: str, value: Value, is_strict: bool) -> bool:
    families, kind = _PARAMETERS[parameter]
    adapts = value.family == "null" or (
        value.is_text_literal and parameter not in ("date", "timestamp")
    )
    return not families or value.family in families or bool(adapts and kind and not is_strict)


def _converted(parameter: str, value: Value, given: Sequence[Value], result: Kind) -> Value:
    kind = _PARAMETERS[parameter][1]
    if parameter == "time" and value.is_text_literal:
        value = casts.alike([each for each in given if each.family in TIMES] + [value])[-1]
    return casts.cast(value, result if kind == _RESULT else kinds.named(kind)) if kind else value


def strict(template: str, count: int) -> str:
    """NULL if any of the first arguments is."""
    absent = " OR ".join(f"{{{index}}} IS NULL" for index in range(count))
    return f"if({absent}, NULL, {template})"
