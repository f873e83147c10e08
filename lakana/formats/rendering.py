"""SQL that turns a value of any type into text, a CSV cell or JSON, with nothing lost."""

from collections.abc import Sequence

from duckdb.sqltypes import DuckDBPyType

from lakana.sql.quoting import identifier, text

_EXACT_NUMBERS = {"decimal", "bignum"} | {
    sign + size
    for sign in ("", "u")
    for size in ("tinyint", "smallint", "integer", "bigint", "hugeint")
}
_FLOATS = {"float", "double"}
_NESTED = {"list", "array", "struct", "tuple", "map", "union", "variant"}
_TEXTS = {"varchar", "enum", "blob"}
_FORMULA = r"^(\s*[=+\-@＝＋－＠]|[\t\r])"  # noqa: RUF001
_NUMBER = r"-\d+(\.\d+)?"


def is_number(type_: DuckDBPyType) -> bool:
    return type_.id in _EXACT_NUMBERS | _FLOATS


def as_text(value: str, type_: DuckDBPyType) -> str:
    if type_.id in _NESTED:
        return f"CASE WHEN {value} IS NOT NULL THEN {as_json(value, type_)} END"
    if type_.id.startswith("timestamp"):
        iso = rf"regexp_replace({value}::VARCHAR, '(\d) (\d)', '\1T\2')"
        return f"replace({iso}, '+00', 'Z')" if "zone" in str(type_).lower() else iso
    if type_.id == "decimal" and len({size for _, size in type_.children}) == 1:
        # With no room for whole digits DuckDB writes `.5`, which is not JSON.
        return f"replace({value}::VARCHAR, '.', '0.')"
    return f"{value}::VARCHAR"


def as_cell(value: str, type_: DuckDBPyType, *, spreadsheet: bool) -> str:
    """NULL is nothing at all, and the empty string is a pair of quotes."""
    cell = as_text(value, type_)
    if type_.id not in _TEXTS | _NESTED:
        return f"coalesce({cell}, '')"
    if spreadsheet:
        runs = f"regexp_matches({cell}, '{_FORMULA}') AND NOT {cell} SIMILAR TO '{_NUMBER}'"
        cell = f"if({runs}, '''' || {cell}, {cell})"
    quoted = f"""'"' || replace({cell}, '"', '""') || '"'"""
    return rf"""coalesce(if(regexp_matches({cell}, '^$|[",;\t\r\n]'), {quoted}, {cell}), '')"""


def as_json(value: str, type_: DuckDBPyType, depth: int = 0) -> str:
    """Put together as text, since DuckDB's own JSON holds decimals as doubles and allows NaN."""
    item = f"item{depth}"
    if type_.id in _EXACT_NUMBERS or type_.id == "boolean":
        json = as_text(value, type_)
    elif type_.id in _FLOATS:
        json = (
            f"CASE WHEN isfinite({value}) THEN {value}::VARCHAR WHEN isnan({value}) THEN '\"NaN\"'"
            f" WHEN {value} > 0 THEN '\"Infinity\"' WHEN {value} < 0 THEN '\"-Infinity\"' END"
        )
    elif type_.id in ("list", "array"):
        each = as_json(item, _children(type_)[0][1], depth + 1)
        json = f"'[' || array_to_string(list_transform({value}, lambda {item}: {each}), ',') || ']'"
    elif type_.id == "map":
        (_, keys), (_, values) = _children(type_)
        each = f"{_string(as_text(f'{item}.key', keys))} || ':' || "
        each += as_json(f"{item}.value", values, depth + 1)
        entries = f"list_transform(map_entries({value}), lambda {item}: {each})"
        json = f"'{{' || array_to_string({entries}, ',') || '}}'"
    elif type_.id == "struct":
        fields = [
            (name, f"struct_extract_at({value}, {position})", child)
            for position, (name, child) in enumerate(_children(type_), 1)
        ]
        json = f"CASE WHEN {value} IS NOT NULL THEN {as_object(fields, depth)} END"
    elif type_.id == "union":
        members = "".join(
            f" WHEN {text(name)} THEN {as_json(f'({value}).{identifier(name)}', child, depth)}"
            for name, child in _children(type_)[1:]
        )
        json = f"CASE union_tag({value}){members} END"
    elif type_.id in _NESTED:
        json = f"{value}::JSON::VARCHAR"
    else:
        json = _string(f"base64({value})" if type_.id == "blob" else as_text(value, type_))
    return f"coalesce({json}, 'null')"


def as_object(fields: Sequence[tuple[str, str, DuckDBPyType]], depth: int = 0) -> str:
    """A JSON object of (name, value, type) fields."""
    members = ", ',', ".join(
        f"{_string(text(name))}, ':', {as_json(value, type_, depth)}"
        for name, value, type_ in fields
    )
    return f"concat('{{', {members or 'NULL'}, '}}')"


def _string(value: str) -> str:
    return f"to_json({value})::VARCHAR"


def _children(type_: DuckDBPyType) -> list[tuple[str, DuckDBPyType]]:
    return [(name, child) for name, child in type_.children if isinstance(child, DuckDBPyType)]
