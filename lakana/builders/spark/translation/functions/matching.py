"""The functions of regular expressions. Their patterns and options must be constants."""

import re

from lakana.builders.spark.translation import patterns, values
from lakana.builders.spark.translation.functions.signatures import Rules
from lakana.builders.spark.translation.kinds import Kind
from lakana.builders.spark.translation.patterns import Pattern
from lakana.builders.spark.translation.refusals import Refused
from lakana.builders.spark.translation.values import Value, text


def _pattern(pattern: Value, options: Value | None, *groups: int) -> Pattern:
    return patterns.translated(pattern.known(), options.known() if options else "", groups)


def _for_every_match(found: Pattern) -> str:
    if found.may_be_empty:  # the engines go on from an empty match in different ways
        raise Refused("whose pattern may match an empty text")
    return text(found.java)


def _matches(result: Kind, value: Value, pattern: Value, options: Value | None = None) -> str:
    return f"{{0}} RLIKE {text(_pattern(pattern, options).java)}"


def _matches_whole(result: Kind, value: Value, pattern: Value, options: Value | None = None) -> str:
    whole = rf"\A(?:{_pattern(pattern, options).java})\z"
    return f"{{0}} RLIKE {text(whole)}"


def _extracted(
    result: Kind,
    value: Value,
    pattern: Value,
    group: Value | None = None,
    options: Value | None = None,
) -> str:
    if group and group.family == "text":
        group, options = None, group
    numbers = range(1, len(result.parts) + 1) or [group.known() if group else 0]
    found = _pattern(pattern, options, *numbers)
    parts = [f"regexp_extract({{0}}, {text(found.java)}, {found.number(n)})" for n in numbers]
    return f"if({{0}} IS NULL, NULL, {values.struct(result, parts)})" if result.parts else parts[0]


def _all_extracted(
    result: Kind,
    value: Value,
    pattern: Value,
    group: Value | None = None,
    options: Value | None = None,
) -> str:
    number = group.known() if group else 0
    found = _pattern(pattern, options, number)
    # Spark gives '' for a group that took no part in a match, and DuckDB gives NULL.
    if number in found.optional:
        raise Refused("whose group may take no part in a match")
    return f"regexp_extract_all({{0}}, {_for_every_match(found)}, {found.number(number)})"


def _replaced(
    result: Kind, value: Value, pattern: Value, replacement: Value, options: Value | None = None
) -> str:
    pieces = re.findall(r"\\.?|[^\\]", replacement.known(), re.DOTALL)
    if any(not re.fullmatch(r"\\[0-9\\]|[^\\]", piece) for piece in pieces):
        raise Refused("with this replacement")
    groups = {piece: int(piece[1]) for piece in pieces if piece[1:].isdigit()}
    found = _pattern(pattern, options, *groups.values())
    # Spark replaces every match. For the first alone, the pattern takes in all that is before it.
    java, before, shift = text(rf"\A((?s:.*?))({found.java})"), "$1", 2
    if options and "g" in options.known():
        java, before, shift = _for_every_match(found), "", 0
    spelled = (
        f"${found.number(groups[piece]) + shift}" if piece in groups else "\\" + piece[-1]
        for piece in pieces
    )
    return f"regexp_replace({{0}}, {java}, {text(before + ''.join(spelled))})"


def _split(result: Kind, value: Value, pattern: Value, options: Value | None = None) -> str:
    found = _pattern(pattern, options)
    if found.has_anchors:  # DuckDB begins anew after each match
        raise Refused("with an anchor in its pattern")
    return f"split({{0}}, {_for_every_match(found)})"


RULES: Rules = {
    "regexp_matches(text, text*)": _matches,
    "regexp_full_match(text, text*)": _matches_whole,
    "regexp_extract(text, text*)": _extracted,
    "regexp_extract(text, text, any*)": _extracted,
    "regexp_extract_all(text, text)": _all_extracted,
    "regexp_extract_all(text, text, int)": _all_extracted,
    "regexp_extract_all(text, text, int, text)": _all_extracted,
    "regexp_replace(text, text, text*)": _replaced,
    "string_split_regex str_split_regex regexp_split_to_array(text, text*)": _split,
}
