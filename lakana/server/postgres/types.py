"""PostgreSQL's types: which one a DuckDB type is sent as, and SQL for a value's two forms."""

import re

from lakana.records import Record

DAYS_TO_2000 = 10_957
MICROS_TO_2000 = DAYS_TO_2000 * 86_400 * 10**6
_AS_TEXT = "CAST({0} AS VARCHAR)"


class Type(Record, frozen=True):
    oid: int
    array_oid: int
    name: str
    """As `pg_type` has it."""
    sql_name: str
    size: int
    category: str
    duckdb: str
    text: str = _AS_TEXT
    """SQL for the text form of the value `{0}`."""
    binary: str = f"encode({_AS_TEXT})"


def _bytes(value: str, kind: str) -> str:
    """A number's bits are its bytes in the network's order."""
    return f"CAST(CAST(CAST({value} AS {kind}) AS BIT) AS BLOB)"


def _number(oid: int, array: int, name: str, sql_name: str, size: int, kind: str) -> Type:
    text = _AS_TEXT
    if name.startswith("float"):
        text = (
            f"CASE WHEN isfinite({{0}}) THEN {_AS_TEXT} WHEN isnan({{0}}) THEN 'NaN' "
            "WHEN {0} > 0 THEN 'Infinity' WHEN {0} < 0 THEN '-Infinity' END"
        )
    return Type(oid, array, name, sql_name, size, "N", kind, text, _bytes("{0}", kind))


def _moment(value: str, zone: str = "") -> str:
    """The text of a date or a timestamp. PostgreSQL puts the era last."""
    text = _AS_TEXT.format(value)
    return (
        f"CASE WHEN NOT isfinite({{0}}) THEN {_AS_TEXT} WHEN {value} < DATE '0001-01-01' "
        f"THEN replace({text}, ' (BC)', '') || '{zone} BC' ELSE {text} || '{zone}' END"
    )


def _since_2000(count: str, kind: str, bits: int) -> str:
    most = 2 ** (bits - 1)
    ends = f"WHEN {{0}} = 'infinity' THEN {most - 1} WHEN {{0}} = '-infinity' THEN {-most}"
    return _bytes(f"CASE {ends} ELSE {count} END", kind)


_MICROS = _since_2000(f"epoch_us({{0}}) - {MICROS_TO_2000}", "BIGINT", 64)
_INTERVAL = " || ".join(
    (
        _bytes("(hour({0}) * 60 + minute({0})) * 60000000 + microsecond({0})", "BIGINT"),
        _bytes("day({0})", "INTEGER"),
        _bytes("year({0}) * 12 + month({0})", "INTEGER"),
    )
)
# A count, a weight, a sign and a scale, then digits to the base 10,000 with no zero at either end.
# The whole part is padded to ten such digits, and so is the fraction.
_NUMERIC = f"""[[[unhex(array_to_string([
    printf('%04x', part & 65535) FOR part IN [
        len(digits), if(digits = [], 0, len(led) // 4 - 11), if({{0}} < 0, 16384, 0), len(parts[2])
    ] || CAST(digits AS BIGINT[])], ''))
    FOR digits IN [regexp_extract_all(regexp_replace(led, '(0000)+$', ''), '....')]][1]
    FOR led IN [regexp_replace(lpad(parts[1], 40, '0') || rpad(parts[2], 40, '0'), '^(0000)+', '')]
    ][1] FOR parts IN [split(ltrim({_AS_TEXT}, '-') || '.', '.')] IF {{0}} IS NOT NULL][1]"""


def _short_numeric(precision: int, scale: int) -> str:
    """The same by arithmetic, which is much quicker, for a decimal that fits in 64 bits."""
    whole, padding = f"abs(CAST(replace({_AS_TEXT}, '.', '') AS BIGINT))", -scale % 4
    steps = [10 ** (place - padding) for place in range(4, precision + padding, 4)]
    digits = [f"{whole} % {10 ** (4 - padding)} * {10**padding}"]
    digits += [f"{whole} // {step} % 10000" for step in steps]
    used = " + ".join(f"CAST({whole} >= {step} AS BIGINT)" for step in (1, *steps))
    zeros = " + ".join(f"CAST({whole} % {step} = 0 AND {{0}} <> 0 AS BIGINT)" for step in steps)
    count, sign = f"({used} - ({zeros or 0}))", "CAST({0} < 0 AS BIGINT)"
    weight = f"(({used} - {(scale + padding) // 4 + 1}) * CAST({{0}} <> 0 AS BIGINT) & 65535)"
    head = _bytes(f"{count} * {2**48} + {weight} * {2**32} + {sign} * {2**30} + {scale}", "BIGINT")
    packed = [
        " + ".join(f"{digit} * {2 ** (16 * n)}" for n, digit in enumerate(digits[at : at + 4]))
        for at in reversed(range(0, len(digits), 4))
    ]
    body, size = " || ".join(_bytes(each, "BIGINT") for each in packed), 8 * len(packed)
    return f"{head} || ({body})[{size + 1} - 2 * ({used}) : {size} - 2 * ({zeros or 0})]"


BOOL = Type(
    *(16, 1000, "bool", "boolean", 1, "B", "BOOLEAN"),
    *("CASE {0} WHEN true THEN 't' WHEN false THEN 'f' END", _bytes("{0}", "TINYINT")),
)
BYTEA = Type(17, 1001, "bytea", "bytea", -1, "U", "BLOB", r"'\x' || lower(hex({0}))", "{0}")
INT2 = _number(21, 1005, "int2", "smallint", 2, "SMALLINT")
INT4 = _number(23, 1007, "int4", "integer", 4, "INTEGER")
INT8 = _number(20, 1016, "int8", "bigint", 8, "BIGINT")
OID = _number(26, 1028, "oid", "oid", 4, "UINTEGER")
FLOAT4 = _number(700, 1021, "float4", "real", 4, "FLOAT")
FLOAT8 = _number(701, 1022, "float8", "double precision", 8, "DOUBLE")
NUMERIC = Type(1700, 1231, "numeric", "numeric", -1, "N", "DECIMAL", _AS_TEXT, _NUMERIC)
TEXT = Type(25, 1009, "text", "text", -1, "S", "VARCHAR")
VARCHAR = Type(1043, 1015, "varchar", "character varying", -1, "S", "VARCHAR")
BPCHAR = Type(1042, 1014, "bpchar", "character", -1, "S", "VARCHAR")
NAME = Type(19, 1003, "name", "name", 64, "S", "VARCHAR")
JSON = Type(
    *(114, 199, "json", "json", -1, "U", "JSON"),
    *("CAST(to_json({0}) AS VARCHAR)", "encode(CAST(to_json({0}) AS VARCHAR))"),
)
UUID = Type(
    *(2950, 2951, "uuid", "uuid", 16, "U", "UUID"),
    *(_AS_TEXT, f"unhex(replace({_AS_TEXT}, '-', ''))"),
)
DATE = Type(
    *(1082, 1182, "date", "date", 4, "D", "DATE"),
    *(_moment("{0}"), _since_2000("{0} - DATE '2000-01-01'", "INTEGER", 32)),
)
TIME = Type(
    *(1083, 1183, "time", "time without time zone", 8, "D", "TIME"),
    *(_AS_TEXT, _bytes("epoch_us({0})", "BIGINT")),
)
TIMESTAMP = Type(
    *(1114, 1115, "timestamp", "timestamp without time zone", 8, "D", "TIMESTAMP"),
    *(_moment("{0}"), _MICROS),
)
TIMESTAMPTZ = Type(
    *(1184, 1185, "timestamptz", "timestamp with time zone", 8, "D", "TIMESTAMPTZ"),
    *(_moment("make_timestamp(epoch_us({0}))", "+00"), _MICROS),
)
INTERVAL = Type(
    *(1186, 1187, "interval", "interval", 16, "T", "INTERVAL"),
    *(f"replace({_AS_TEXT}, ' month', ' mon')", _INTERVAL),
)
ALL = (
    *(BOOL, BYTEA, INT2, INT4, INT8, OID, FLOAT4, FLOAT8, NUMERIC, VARCHAR, BPCHAR, NAME, TEXT),
    *(JSON, UUID, DATE, TIME, TIMESTAMP, TIMESTAMPTZ, INTERVAL),
)
_SENT_AS = {kind.duckdb: kind for kind in ALL} | {
    **dict.fromkeys(("TINYINT", "UTINYINT"), INT2),
    **dict.fromkeys(("UBIGINT", "HUGEINT", "UHUGEINT"), NUMERIC),
    **dict.fromkeys(("STRUCT", "MAP", "TUPLE", "VARIANT"), JSON),
    **dict.fromkeys(("TIMESTAMP_S", "TIMESTAMP_MS"), TIMESTAMP),
    "USMALLINT": INT4,
    "UINTEGER": INT8,
    "TIMESTAMP WITH TIME ZONE": TIMESTAMPTZ,
}


class Sent(Record, frozen=True):
    """How a column is sent."""

    element: Type
    is_array: bool = False
    modifier: int = -1
    """A decimal's precision and scale, packed as PostgreSQL does."""

    @property
    def oid(self) -> int:
        return self.element.array_oid if self.is_array else self.element.oid

    @property
    def size(self) -> int:
        return -1 if self.is_array else self.element.size

    def sql(self, value: str, is_binary: bool) -> str:
        """A VARCHAR or a BLOB that is the value's form on the wire."""
        form = self.element.binary if is_binary else self.element.text
        precision, scale = divmod(self.modifier - 4, 2**16)
        if is_binary and 0 < precision <= 18:
            form = _short_numeric(precision, scale)
        elif not is_binary and precision == scale:  # DuckDB writes these as .5
            form = f"replace({_AS_TEXT}, '.', '0.')"
        if not self.is_array:
            return form.format(value)
        items = f"[{form.format('item')} FOR item IN {value}]"
        if not is_binary:
            quoted = r"""'"' || regexp_replace(each, '["\\]', '\\\0', 'g') || '"'"""
            needs_quotes = r"""regexp_matches(each, '(?i)^$|^null$|[\s{},"\\]')"""
            shown = f"[coalesce(if({needs_quotes}, {quoted}, each), 'NULL') FOR each IN {items}]"
            return f"'{{' || array_to_string({shown}, ',') || '}}'"
        sized = "coalesce(printf('%08x', octet_length(each)) || hex(each), 'ffffffff')"
        has_null, oid = f"CAST(list_count({value}) < len({value}) AS INTEGER)", self.element.oid
        return (
            f"unhex(if(len({value}) = 0, '{oid:024x}', "
            f"printf('00000001%08x{oid:08x}%08x00000001', {has_null}, len({value})) || "
            f"array_to_string([{sized} FOR each IN {items}], '')))"
        )


def sent_as(duckdb: str) -> Sent:
    """What PostgreSQL has no exact type for goes as text, or as JSON if it has parts."""
    element, is_list = re.subn(r"\[\d*\]$", "", duckdb)
    kind = JSON if element.endswith("]") else _SENT_AS.get(element.partition("(")[0], TEXT)
    if kind is JSON:
        return Sent(JSON)
    digits = re.fullmatch(r"DECIMAL\((\d+), ?(\d+)\)", element)
    return Sent(kind, bool(is_list), (int(digits[1]) << 16 | int(digits[2])) + 4 if digits else -1)
