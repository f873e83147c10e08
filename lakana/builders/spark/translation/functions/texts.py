"""The functions of text and of bytes."""

from functools import partial

from lakana.builders.spark.translation.functions.signatures import Rules, strict
from lakana.builders.spark.translation.kinds import Kind
from lakana.builders.spark.translation.refusals import Refused
from lakana.builders.spark.translation.values import Value, failure, slots, text

# What DuckDB trims: Unicode's space separators.
_SPACES = text(" \u00a0\u1680" + "".join(map(chr, range(0x2000, 0x200B))) + "\u202f\u205f\u3000")
_LETTERS = "regexp_extract_all({0}, '(?s).', 0)"
# DuckDB maps each letter to one letter. Spark makes SS of ß, and sees where a word ends.
_CAPITALS = {"ß": "ẞ"} | {
    small: small.title()
    for small in map(chr, range(0x1F80, 0x2000))
    if len(small.upper()) > 1 and len(small.title()) == 1
}
_CAPITAL = f"translate(e, '{''.join(_CAPITALS)}', '{''.join(_CAPITALS.values())}')"
_UPPER = (
    "if(length(upper({0})) = length({0}), upper({0}), "
    f"array_join(transform({_LETTERS}, e -> if(length(upper(e)) = 1, upper(e), {_CAPITAL})), ''))"
)
_LOWER = "lower(translate({0}, 'İ\u03a3', 'i\u03c3'))"
_SPLIT = (
    f"if({{1}} = '', {_LETTERS}, split({{0}}, "
    r"concat('\\Q', replace({1}, '\\E', '\\E\\\\E\\Q'), '\\E')))"
)
_SPLIT_OR_WHOLE = f"if({{1}} IS NULL AND {{0}} IS NOT NULL, array({{0}}), {_SPLIT})"


def _like(sign: str, is_blind: bool, result: Kind, *given: Value) -> str:
    """A backslash escapes in Spark's patterns, and is itself in DuckDB's."""
    value, pattern = (_LOWER.format(slot) if is_blind else slot for slot in ("{0}", "{1}"))
    if len(given) == 2 or not (escape := given[2].known()):
        return rf"{value} {sign} replace({pattern}, '\\', '\\\\')"
    if is_blind and escape.lower() != escape.upper():
        raise Refused("with a letter as its escape")
    parts, characters = [], iter(given[1].known("lower({})" if is_blind else "{}"))
    for character in characters:
        is_plain = character == escape or character == "\\"
        if character == escape and not (character := next(characters, "")):
            raise Refused("whose pattern ends in its escape")
        parts.append("\\" + character if is_plain and character in "%_\\" else character)
    return f"{value} {sign} {text(''.join(parts))}"


def _substring(result: Kind, value: Value, start: Value, length: Value | None = None) -> str:
    count = "{2}" if length else str(2**32 - 1)
    first = "if({1} < 0, length({0}) + {1}, {1} - 1)"
    low, high = (f"greatest({end}({first}, {first} + {count}), 0)" for end in ("least", "greatest"))
    if all(
        v.constant and v.known("coalesce({} BETWEEN 1 AND 1e9, false)")
        for v in (start, length or start)
    ):
        return f"substring({slots(2 + bool(length))})"
    most = f"least({{}}, {2**31 - 2})".format
    return strict(f"substring({{0}}, {most(low)} + 1, {most(f'{high} - {low}')})", 2 + bool(length))


def _padded(name: str) -> str:
    short = failure(f"{name} has no text to pad with.")
    padded = f"{name}({{0}}, greatest({{1}}, {{1}} * 0), {{2}})"
    return f"if({{2}} = '' AND length({{0}}) < {{1}}, {short}, {padded})"


def _part(result: Kind, *_: Value) -> str:
    return strict(f"if({{2}} = 0, '', coalesce(try_element_at({_SPLIT}, int({{2}})), ''))", 3)


_LIKES = {"~~": "like", "!~~": "not_like", "~~*": "ilike", "!~~*": "not_ilike"}
RULES: Rules = {
    "||(blob, blob)": "{0} || {1}",
    "||(printed, printed)": "{0} || {1}",
    "concat(printed*)": lambda _, *given: f"concat_ws('', {slots(len(given))})",
    "concat_ws(text, printed*)": lambda _, *given: f"concat_ws({slots(len(given))})",
    "length len char_length character_length(text)": "length({0})",
    "strlen(text)": "octet_length({0})",
    "bit_length(text)": "octet_length({0}) * 8L",
    "octet_length(blob)": "length({0})",
    "upper ucase(text)": _UPPER,
    "lower lcase(text)": _LOWER,
    **{
        f"{name}(text{', text' * given})": f"trim({side} {'{1}' if given else _SPACES} FROM {{0}})"
        for name, side in (("trim", "BOTH"), ("ltrim", "LEADING"), ("rtrim", "TRAILING"))
        for given in (False, True)
    },
    **{
        key: partial(_like, "NOT LIKE" if "!" in sign else "LIKE", "*" in sign)
        for sign, name in _LIKES.items()
        for key in (f"{sign}(text, text)", f"{name}_escape(text, text, text)")
    },
    "starts_with prefix ^@(text, text)": "startswith({0}, {1})",
    "ends_with suffix(text, text)": "endswith({0}, {1})",
    "contains(text, text)": "contains({0}, {1})",
    "instr strpos position(text, text)": "instr({0}, {1})",
    "substring substr(text, int)": _substring,
    "substring substr(text, int, int)": _substring,
    "left(text, int)": "left({0}, if({1} < 0, length({0}) + {1}, {1}))",
    "right(text, int)": strict("right({0}, if({1} < 0, length({0}) + {1}, {1}))", 2),
    "lpad(text, int, text)": _padded("lpad"),
    "rpad(text, int, text)": _padded("rpad"),
    "repeat(text, int)": "repeat({0}, {1})",
    "replace(text, text, text)": "replace({0}, {1}, {2})",
    "translate(text, text, text)": strict(
        f"array_join(transform({_LETTERS}, e -> if(contains({{1}}, e), "
        "substring({2}, instr({1}, e), 1), e)), '')",
        3,
    ),
    "string_split str_split split string_to_array(text, text)": _SPLIT_OR_WHOLE,
    "split_part(text, text, int)": _part,
    "ascii(text)": "ascii({0})",
    "unicode ord(text)": "if({0} = '', -1, ascii({0}))",
    "chr(int)": (  # Spark's own stops at 255
        f"if({{0}} < 0 OR {{0}} > {0x10FFFF} OR {{0}} BETWEEN {0xD800} AND {0xDFFF}, "
        f"{failure('chr has no such character.')}, "
        "substring(decode(unhex(concat('00000020', lpad(hex({0}), 8, '0'))), 'UTF-32'), 2))"
    ),
    "levenshtein editdist3(text, text)": "levenshtein({0}, {1})",
    **{
        f"{name}({kind})": template
        for name, template in (
            ("md5", "md5({0})"),
            ("sha1", "sha1({0})"),
            ("sha256", "sha2({0}, 256)"),
            ("hex to_hex", "hex({0})"),
        )
        for kind in ("text", "blob")
    },
    "encode(text)": "binary({0})",
    "decode(blob)": "validate_utf8(string({0}))",
    "base64 to_base64(blob)": r"replace(base64({0}), '\r\n', '')",
    "url_encode(text)": (
        "replace(replace(replace(url_encode({0}), '+', '%20'), '*', '%2A'), '%7E', '~')"
    ),
}
