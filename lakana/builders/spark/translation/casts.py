"""DuckDB's casts, the written ones and those that it adds by itself."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

from lakana.builders.spark.translation import kinds, values
from lakana.builders.spark.translation.kinds import EXACT, FLOATS, NUMBERS, TIMES, Kind
from lakana.builders.spark.translation.refusals import Fails, Refused
from lakana.builders.spark.translation.values import Value, failure, filled, text, typed
from lakana.sql.tokens import fold

HALF_AWAY = "if(abs({0} - rint({0})) = 0.5D, {0} + signum({0}) * 0.5D, rint({0}))"
"""Spark's `round` works on a double's decimal digits, and loses the sign of a zero."""
_IN_YEAR = (  # DuckDB takes no tab or line break straight after a clock
    r"(?<by>[-/\\ ])(0?[1-9]|1[0-2])\k<by>(0?[1-9]|[12][0-9]|3[01])(?![^:]*:[0-9:.]*[\t-\r])"
)
_DAY = f"-?0*[0-9]{{4,6}}{_IN_YEAR}"
_HOUR, _SIXTY = "([01]?[0-9]|2[0-3])", "[0-5]?[0-9]"
_MINUTE, _SECOND = f"[ T] *{_HOUR}:{_SIXTY}", rf":{_SIXTY}(\.[0-9]*)?"
_OFFSET = "[+-]((0[0-9]|1[0-7])(:?[0-5][0-9]|(:[0-5][0-9]){2})?|18(:?00)?)"
# After UTC, DuckDB drops the minutes.
_FROM_UTC = (
    rf" GMT({_OFFSET}|[+-][0-9](:[0-5][0-9])?)"
    r"| UTC([+-][0-9](:00)?|([+-](0[0-9]|1[0-2])|\+1[34])(:?00)?)"
)
_ZONE_NAME = r" (?!UT\b|UTC[+-]|GMT[+-])([A-Z][\w/+-]+)"
_ANY_ZONE = r"Z|[+-][0-9]{2}(:?[0-5][0-9]|(:[0-5][0-9]){2})?| [\w/:+-]+"
_ANY_CLOCK = rf"[ T] *0*({_HOUR}:({_SIXTY}({_SECOND}|:)?)?|24:00(:00(\.0*)?)?)({_ANY_ZONE})?"
_NUMBER = r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)"
_EXPONENT = "([eE][+-]?0*[0-9]{1,4})?"
_NOT_ASCII, _BACKSLASH = text(r"[^\x00-\x7f]"), text("\\")
_PERHAPS_A_NUMBER = r"(?i)[+-]?([0-9_.]+(e[+-]?[0-9_.]*)?|0[xb]\w*)|[+-]"
_PERHAPS_A_TIME = f"(?i)-?([0-9]+{_IN_YEAR}([^0-9].*)?|(inf|epoch).*)"
# By family: the texts that both engines read alike, and all others that DuckDB may be able to read.
_TEXTS = {
    "integer": (f"{_NUMBER}{_EXPONENT}", _PERHAPS_A_NUMBER),
    "decimal": (f"{_NUMBER}{_EXPONENT}", _PERHAPS_A_NUMBER),
    "double": (
        f"{_NUMBER}([eE][+-]?[0-9]+)?|[+-]NaN|(?i:nan|[+-]?inf(inity)?)",
        f"[+]?({_PERHAPS_A_NUMBER})|(?i)[+-]*(nan|inf).*",
    ),
    "date": (f"{_DAY}({_ANY_CLOCK})?", _PERHAPS_A_TIME),
    "timestamp": (rf"{_DAY}(\z|{_MINUTE}({_SECOND})?({_ANY_ZONE})?)", _PERHAPS_A_TIME),
    "timestamptz": (
        rf"{_DAY}(\z|{_MINUTE}({_SECOND})?(Z|{_OFFSET}|{_FROM_UTC}|{_ZONE_NAME})?)",
        _PERHAPS_A_TIME,
    ),
}
# Spark wants dashes in a date, one space after it, and seconds before a zone.
_TIDYING = {
    r"^\s*(-?)0*([0-9]{4,6})[-/\\ ]([0-9]+).([0-9]+)([ T]?) *": "$1$2-$3-$4$5",
    "^([^:]*:[0-9]++)(?!:)": "$1:00",
}
_TEXTS["float"] = _TEXTS["double"]
_CONSTANTS = {
    "date": ("{} - DATE '1970-01-01'", "date_from_unix_date({})"),
    "timestamp": ("epoch_us({})", "timestamp_micros({}L)"),
    "timestamptz": ("epoch_us({})", "timestamp_micros({}L)"),
    "blob": ("hex({})", "X'{}'"),
    "interval": (
        "list_transform([{}], lambda i: concat_ws(', ', year(i) * 12 + month(i), day(i), "
        "(hour(i) * 60 + minute(i)) * 60000000 + microsecond(i)))[1]",
        "struct({})",
    ),
}


def constant(sql: str, *, is_literal: bool = False) -> Value:
    """A constant in DuckDB's SQL, as DuckDB reads it."""
    kind = kinds.bound(f"SELECT {sql}")
    if (shown := values.evaluated(f"CAST({sql} AS VARCHAR)")) is None:
        spelled = "NULL"
    elif kind.family in TIMES and shown.endswith("infinity"):
        raise Refused("an infinite time")
    elif kind.family in _CONSTANTS:
        asked, template = _CONSTANTS[kind.family]
        spelled = template.format(values.evaluated(asked.format(sql)))
    else:
        spelled = text(shown.replace("-nan", "nan") if kind.family in FLOATS else shown)
    return Value(typed(spelled, kind).sql, kind, sql, is_literal)


def to(value: Value, name: str) -> Value:
    return cast(value, kinds.named(name))


def cast(value: Value, kind: Kind, *, is_try: bool = False) -> Value:
    if value.kind == kind:
        return Value(value.sql, kind, value.constant and f"CAST({value.constant} AS {kind.name})")
    if value.family == "null":
        return typed("NULL", kind, f"CAST(NULL AS {kind.name})")
    if value.constant and not kind.parts:
        with suppress(Fails):  # perhaps in a branch that no row takes
            return constant(f"{'TRY_' * is_try}CAST({value.constant} AS {kind.name})")
    if kind.parts and kind.family == value.family and not is_try:
        return typed(_nested(value, kind), kind)
    return typed(_plain(value, kind, is_try), kind)


def alike(given: Sequence[Value]) -> list[Value]:
    """In the one type that holds them all, as in a CASE or a column of a UNION."""
    # DuckDB goes through them in pairs, and two literals together are no longer one.
    seen, distinct = Counter[object](), []
    for value in given:
        seen[sort := value.constant or value.kind] += 1
        distinct += [value] * (seen[sort] <= 2)
    kind = given[0].kind
    if any(value.kind != kind for value in distinct):
        kind = values.kind_of(f"coalesce({values.slots(len(distinct))})", distinct)
    return [cast(value, kind) for value in given]


def first_present(given: Sequence[Value]) -> Value:
    call, found = f"coalesce({values.slots(len(given))})", alike(given)
    return Value(f"({call.format(*found)})", found[0].kind, values.folded(call, given))


def stacked(given: Sequence[Value]) -> list[Value]:
    """As rows of one column, where a text makes texts of the others."""
    if any(value.family == "text" and not value.is_literal for value in given):
        return [to(value, "VARCHAR") for value in given]
    first, *rest = given  # whose type is its own, even for a literal
    return alike([cast(first, first.kind) if first.family == "integer" else first, *rest])


def _nested(value: Value, kind: Kind) -> str:
    if kind.family == "list":
        return f"transform({value}, {values.each(value, lambda e: cast(e, kind.element))})"
    if kind.family == "map":
        (_, key), (_, item) = kind.parts
        (_, old_key), (_, old_item) = value.kind.parts
        keys = values.each(value, lambda k: cast(k, key), old_key).replace(" ->", ", _) ->", 1)
        items = values.each(value, lambda v: cast(v, item), old_item).replace(" ->", ") ->", 1)
        return f"transform_values(transform_keys({value}, ({keys}), (_, {items})"
    places = {fold(name): index for index, (name, _) in enumerate(value.kind.parts)}
    by_place = "TUPLE" in (value.kind.name[:5], kind.name[:5])
    fields = []
    for index, (name, part) in enumerate(kind.parts):
        place = index if by_place else places.get(fold(name))
        fields.append("NULL" if place is None else cast(value.field(place), part).sql)
    return f"if({value} IS NULL, NULL, {values.struct(kind, fields)})"


def _plain(value: Value, kind: Kind, is_try: bool) -> str:
    was, family = value.family, kind.family
    plain = f"{'try_cast' if is_try else 'CAST'}({{0}} AS {kind.spark()})"
    unfit = "NULL" if is_try else failure(f"A value cannot be cast to {kind.name}.")
    if family == "text":
        return filled(_as_text(value.kind), value)
    if was == "text":
        return filled(_from_text(kind, plain, unfit), value)
    if was in FLOATS and family in EXACT:
        return _from_float(value, kind, plain, unfit)
    if was == "decimal" and family == "integer":
        return plain.format(f"round({value})")
    if was == "double" and family == "float":
        return filled(
            f"if(isnan(float({{0}}) * 0) AND NOT isnan({{0}} * 0), {unfit}, {{0}})", value
        )
    if any({was, family} <= pair for pair in (NUMBERS | {"boolean"}, TIMES)):
        return plain.format(value)
    raise Refused(f"from {value.kind.name} to {kind.name}")


def _from_float(value: Value, kind: Kind, plain: str, unfit: str) -> str:
    """DuckDB takes a half to the even whole number, but away from zero for a decimal."""
    double = kinds.named("DOUBLE")
    if kind.family == "decimal":
        scaled = typed(f"double({value}) * 1E{kind.scale}", double)
        whole = typed(filled(HALF_AWAY, scaled), double)
    else:
        whole = typed(f"rint({value})", double)
    exact, limit = "bigint({0})", f"{{0}} >= -{2**63}D AND {{0}} < {2**63}D"
    if kind.digits > 19 or kind.name.startswith("DECIMAL(19"):
        # Spark's cast to a decimal keeps only the first 17 digits.
        high = f"CAST(bigint({{0}} / {2**63}D) AS DECIMAL(19,0)) * {2**63}BD"
        exact, limit = f"({high} + bigint({{0}} % {2**63}D))", "abs({0}) < 1E38"
    if kind.scale:
        exact += f" * 0.{'1'.zfill(kind.scale)}BD"
    return filled(f"if(isnan({{0}}) OR NOT ({limit}), {unfit}, {plain.format(exact)})", whole)


def _as_text(kind: Kind) -> str:
    plain = "CAST({0} AS STRING)"
    if kind.family == "decimal" and kind.digits == kind.scale:
        return f"replace({plain}, '0.', '.')"
    if kind.family in EXACT | {"boolean"}:
        return plain
    if kind.family in TIMES:
        return in_known_years(f"concat({plain}, '+00')" if kind.family == "timestamptz" else plain)
    raise Refused(f"from {kind.name} to VARCHAR")


def in_known_years(template: str) -> str:
    """The engines print the other years in different ways."""
    unknown = failure("Spark prints only the years from 1 to 9999 as DuckDB does.")
    return f"if(year({{0}}) NOT BETWEEN 1 AND 9999, {unknown}, {template})"


def _from_text(kind: Kind, plain: str, unfit: str) -> str:
    """A text that only DuckDB might read fails, even in a TRY_CAST, where NULL would hide it."""
    if kind.family == "boolean":
        truths = (
            f"WHEN {{0}} RLIKE {whole_text(f'(?i){words}')} THEN {truth}"
            for truth, words in _TRUTHS
        )
        return f"CASE WHEN {{0}} IS NULL THEN NULL {' '.join(truths)} ELSE {unfit} END"
    if kind.family == "blob":
        escaped = failure("Spark reads no escape in a text as BLOB. Use `encode`.")
        return (
            f"CASE WHEN {{0}} RLIKE {_NOT_ASCII} THEN {unfit} "
            f"WHEN contains({{0}}, {_BACKSLASH}) THEN {escaped} ELSE {plain} END"
        )
    if kind.family not in _TEXTS:
        raise Refused(f"from VARCHAR to {kind.name}")
    usual, possible = (
        "{0} RLIKE " + whole_text(rf"\s*({form})\s*") for form in _TEXTS[kind.family]
    )
    match kind.family:
        case "integer":
            rounded = f"{plain.partition(' AS ')[0]} AS DECIMAL(38,0))"
            plain = f"if({{0}} RLIKE '[.eE]', {plain.format(rounded)}, {plain})"
            usual += f" AND NOT {{0}} RLIKE {text(_too_long(38 if kind.digits > 20 else 18))}"
            if kind.digits > 20:  # DuckDB holds more than that decimal
                usual += " AND try_cast({0} AS DECIMAL(38,0)) IS NOT NULL"
        case "decimal":
            is_shifted = f"{{0}} RLIKE {text('[eE][+-]?0*[1-9]')}"
            plain = f"if({is_shifted}, {_with_exponent(kind, plain, unfit)}, {plain})"
        case "timestamp":  # DuckDB drops the zone, even one that Spark does not know
            plain = plain.format(_found(r"([0-9-]+([ T][0-9:.]+)?)"))
        case "timestamptz":
            zone = _found(rf"{_ZONE_NAME}\s*\z")
            local = plain.format(f"substring_index({{0}}, concat(' ', {zone}), 1)")
            plain = f"if({zone} = '', {plain}, {in_zone(local, zone)})"
    if kind.family in TIMES:
        for pattern, replacement in reversed(_TIDYING.items()):
            plain = plain.format(_replaced("{0}", pattern, replacement))
    example = "2024-01-31" if kind.family in TIMES else "-1234.5"
    unusual = failure(
        f"Spark reads a text as {kind.name} only in its usual form, which begins like {example}. "
        "Tidy it first, as with `replace` or `strptime`."
    )
    return (
        f"CASE WHEN {{0}} IS NULL THEN NULL WHEN {usual} THEN {plain} "
        f"WHEN {possible} THEN {unusual} ELSE {unfit} END"
    )


def _found(pattern: str) -> str:
    return f"regexp_extract({{0}}, {text(pattern)}, 1)"


def _replaced(source: str, pattern: str, replacement: str) -> str:
    return f"regexp_replace({source}, {text(pattern)}, {text(replacement)})"


def _too_long(most: int) -> str:
    """Texts of whole numbers with parts that DuckDB cannot hold, or a zero that Spark cannot."""
    zero = r"^[\s+.0-]*[eE]\+?0*(3[89]|[4-9][0-9]|[1-9][0-9]{2})"
    return rf"^[\s+0-]*[1-9][0-9]{{{most}}}[0-9.]*[eE]-|\.[0-9]{{{most + 1}}}|{zero}"


def _with_exponent(kind: Kind, plain: str, unfit: str) -> str:
    """DuckDB first fits the digits into the type's integer, and drops those that it cannot hold."""
    held = next(most for most in (4, 9, 18, 38) if most >= kind.digits)
    whole, fraction = (f"length({_found(f'{at}([0-9]*)')})" for at in (r"^[\s+-]*0*", "[.]"))
    spare = f"greatest(least({fraction}, {held} - {whole}) - {kind.scale}, 0)"
    zeros = f"greatest(double({_found('[eE]([0-9+-]+)')}) - {spare}, 0)"
    kept = _replaced("{0}", rf"^([\s+-]*+0*+(\.?[0-9]){{{held}}})[0-9.]*", "$1")
    is_zero = f"{kept} RLIKE {text('^[^1-9]*[eE]')}"
    return (
        f"CASE WHEN {is_zero} THEN {plain.format(0)} "
        f"WHEN {whole} + {zeros} > {kind.digits - kind.scale} THEN {unfit} "
        f"ELSE {plain.format(kept)} END"
    )


def in_zone(local: str, zone: str) -> str:
    """Of a time that the clocks show twice, Spark takes the first and DuckDB the second."""
    later = f"(to_utc_timestamp({local} + INTERVAL 24 HOURS, {zone}) - INTERVAL 24 HOURS)"
    is_right = f"from_utc_timestamp({later}, {zone}) = {local}"
    return f"if({is_right}, {later}, to_utc_timestamp({local}, {zone}))"


_TRUTHS = (("true", "t|true|y|yes|1"), ("false", "f|false|n|no|0"))


def whole_text(pattern: str) -> str:
    return text(rf"(?s)\A(?:{pattern})\z")
