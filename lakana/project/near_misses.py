"""Comments that are nearly front matter. As ordinary ones they would drop checks unsaid."""

import difflib
import re
from collections.abc import Iterator

_COMMENT = re.compile(r"\s*+(/\*.*?\*/|(?:--[^\n]*+\s*+)++)", re.DOTALL)
_MARGIN = re.compile(r"^[ \t]*+(?:/\*++|--++|\*++)?+[ \t]*+", re.MULTILINE)
_KEY = r"""[ \t{]*+["']?[a-z_]++["']?[ \t]*+[:=]"""
_HEADING = re.compile(
    rf"^[^\w\n]*+(\w{{4,9}})\b(?=(?:(?:[^\w\n]*+(?:\w++[^\w\n]*+)?\n)\s*+|[ \t:({{]++){_KEY})",
    re.MULTILINE,
)
_SETTING = re.compile(
    r"^(?:materialize: *(?:incremental|history|view)|on_failure: *(?:block|keep|warn)) *(?:\*/)?$"
    r"|^checks:\s*+\{?\s*+\w++:\s*+\{?\s*+\w++:",
    re.MULTILINE,
)


def before_the_query(text: str, front: range) -> Iterator[int]:
    """Where each such comment begins. `front` is the place of the real front matter's YAML."""
    at = 0
    while comment := _COMMENT.match(text, at):
        at, bare = comment.end(), _MARGIN.sub("", comment[1])
        if front and comment.start(1) < front.start < at:
            continue
        has_heading = any(_is_nearly_lakana(found[1]) for found in _HEADING.finditer(bare))
        if has_heading or (not front and comment[1].startswith("/*") and _SETTING.search(bare)):
            yield comment.start(1)


def _is_nearly_lakana(word: str) -> bool:
    return difflib.SequenceMatcher(None, word.lower(), "lakana").ratio() >= 0.8
