"""DuckDB's functions that Spark can match. Whatever is not listed in these modules is refused.

Where Spark fails and DuckDB gives a value, as on some overflows, the task fails. It never gives
another value. The tests call each signature that is declared here on both engines.
"""

from collections.abc import Sequence

from lakana.builders.spark.translation import values
from lakana.builders.spark.translation.functions import (
    formats,
    matching,
    nested,
    numbers,
    signatures,
    texts,
    times,
)
from lakana.builders.spark.translation.refusals import Refused
from lakana.builders.spark.translation.values import Value
from lakana.sql import quoting

SCALARS = signatures.declared(
    nested.RULES, numbers.RULES, times.RULES, formats.RULES, texts.RULES, matching.RULES
)
# Of constants these are constants too. They are cheap, so DuckDB may be asked for their values.
_FOLDED = (
    "to_ trunc list_value chr abs greatest least || + - * / % ^ pow sqrt exp round floor ceil len "
    "lower upper trim ltrim rtrim substr left right concat contains starts_with ends_with ~~ !~~ "
    "date year quarter month day hour minute second"
)


def called(name: str, given: Sequence[Value]) -> Value:
    if name not in SCALARS:
        raise Refused()
    call = f"{quoting.identifier(name)}({values.slots(len(given))})"
    kind = values.kind_of(call, given)
    constant = values.folded(call, given) if name.startswith(tuple(_FOLDED.split())) else None
    if kind.family == "null":
        return values.typed("NULL", kind)
    rule, given = signatures.matched(SCALARS[name], given, kind)
    template = rule if isinstance(rule, str) else rule(kind, *given)
    return values.typed(values.filled(template, *given), kind, constant)
