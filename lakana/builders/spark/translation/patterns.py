"""From RE2's regular expressions, which DuckDB has, to Java's that match the same."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import lru_cache

from lakana.builders.spark.translation.refusals import Refused
from lakana.errors import QueryFailed
from lakana.sql import constants, quoting

_ESCAPE = r"\\(?:[pPx]\{[^}]*\}|[pP].|x..|0[0-7]{0,2}|[1-7][0-7]{1,2}|[^QCAzbB])"
_CHARACTER = re.compile(
    rf"\[\^?\]?(?:\[:\^?[a-z]+:\]|{_ESCAPE}|[^\]])*+\]|{_ESCAPE}|[^\\()|^$]", re.DOTALL
)
_REPEAT = re.compile(r"(?:[*+?]|\{(0|[1-9][0-9]*)(?:,(?:0|[1-9][0-9]*)?)?\})\??")
_OPENING = re.compile(r"\((?:\?([imsU]*)(?:-([imsU]+))?([:)])|\?P?<\w+>)?")
_WORD = "[0-9A-Za-z_]"
_PLACES = {
    r"\A": r"\A",
    r"\z": r"\z",
    r"\b": f"(?:(?<={_WORD})(?!{_WORD})|(?<!{_WORD})(?={_WORD}))",
}
_LAST, _SURROGATES = 0x10FFFF, range(0xD800, 0xE000)
_FOLDED_TO_ASCII = (0x17F, 0x212A)


@dataclass(frozen=True)
class Pattern:
    java: str
    groups: tuple[int, ...]
    """The numbers of the groups that it captures, in order."""
    optional: frozenset[int]
    """Those that a match may leave out."""
    may_be_empty: bool
    has_anchors: bool

    def number(self, group: int) -> int:
        """Java's number for one of RE2's groups."""
        if group and group not in self.groups:
            raise Refused(f"whose pattern has no group {group}")
        return group and self.groups.index(group) + 1


def translated(pattern: str, options: str = "", groups: Collection[int] = ()) -> Pattern:
    """With DuckDB's options, and capturing only these groups."""
    flags: set[str] = set()
    for option in options:
        flags -= {"i"} if option == "c" else {"s"} if option in "mnp" else set()
        flags |= {option} & {"i", "s"}
    if "l" in options:
        pattern = "".join(f"\\x{{{ord(character):x}}}" for character in pattern)
    reader = _Reader(pattern, groups)
    java, may_be_empty = reader.choice(flags)
    if reader.at < len(pattern):
        raise Refused("with this pattern")
    groups, optional = tuple(reader.captured), frozenset(reader.optional)
    return Pattern(java, groups, optional, may_be_empty, reader.has_anchors)


class _Reader:
    """Each method gives Java's text for what it read, and whether that may match no character."""

    def __init__(self, pattern: str, wanted: Collection[int]) -> None:
        self.pattern, self.wanted, self.at, self.groups = pattern, wanted, 0, 0
        self.captured: list[int] = []
        self.optional: set[int] = set()
        self.has_anchors = False

    def choice(self, flags: set[str]) -> tuple[str, bool]:
        java, branches, before = "", [True], len(self.captured)
        while self.at < len(self.pattern) and not self.pattern.startswith(")", self.at):
            if self._takes("|"):
                java, branches = java + "|", [*branches, True]
                continue
            part, is_empty = self._repeated(flags)
            java, branches[-1] = java + part, branches[-1] and is_empty
        if len(branches) > 1:
            self.optional.update(self.captured[before:])
        return java, any(branches)

    def _repeated(self, flags: set[str]) -> tuple[str, bool]:
        own, before = self.groups + 1, len(self.captured)
        captures = bool((found := _OPENING.match(self.pattern, self.at)) and not found[3])
        java, is_empty = self._atom(flags)
        if not (repeat := _REPEAT.match(self.pattern, self.at)):
            return java, is_empty
        self.at, sign = repeat.end(), repeat[0]
        # The engines leave a loop that matched nothing at different times, and Java keeps a
        # capture from a round that it has taken back.
        if (is_empty and sign[0] != "?") or not java:
            raise Refused("which repeats what may be empty")
        if sign[0] != "?" and set(self.captured[before:]) - ({own} if captures else set()):
            raise Refused("which takes a group from within a repeated one")
        if "U" in flags:
            sign = sign[:-1] if sign[1:].endswith("?") else sign + "?"
        if is_optional := sign[0] in "*?" or repeat[1] == "0":
            self.optional.update(self.captured[before:])
        return java + sign, is_empty or is_optional

    def _atom(self, flags: set[str]) -> tuple[str, bool]:
        lines = {"^": r"(?<![^\n])", "$": r"(?![^\n])"} if "m" in flags else {}
        for sign, java in (_PLACES | {"^": r"\A", "$": r"\z"} | lines).items():
            if self._takes(sign):
                self.has_anchors = True
                return f"(?:{java})", True
        if opening := _OPENING.match(self.pattern, self.at):
            return self._group(opening, flags)
        if not (found := _CHARACTER.match(self.pattern, self.at)):
            raise Refused(f"with {self.pattern[self.at : self.at + 2]} in its pattern")
        self.at = found.end()
        return _one_of(found[0], "".join(sorted(flags & {"i", "s"}))), False

    def _group(self, opening: re.Match[str], flags: set[str]) -> tuple[str, bool]:
        self.at, (on, off, end), start = opening.end(), opening.groups(""), "(?:"
        inner = flags if end == ")" else set(flags)
        inner.update(on)
        inner.difference_update(off)
        if end == ")":
            return "", True
        self.groups += not end
        if not end and self.groups in self.wanted:
            start = "("
            self.captured.append(self.groups)
        java, is_empty = self.choice(inner)
        self._takes(")")
        return f"{start}{java})", is_empty

    def _takes(self, sign: str) -> bool:
        is_there = self.pattern.startswith(sign, self.at)
        self.at += len(sign) * is_there
        return is_there


@lru_cache(1024)
def _one_of(atom: str, flags: str) -> str:
    """The characters that DuckDB finds it to match, so that Java's Unicode tables play no part."""
    if len(atom) == 1 and atom != "." and "i" not in flags:
        return _spelled(ord(atom))
    # An atom in ASCII treats all other characters alike, but for two that fold to ASCII.
    starts = sorted({_SURROGATES.stop, *(n + k for n in _FOLDED_TO_ASCII for k in (0, 1))})
    starts = [*range(129), *starts]
    tried = f"(SELECT unnest({starts}) AS n)"
    if not atom.isascii() or re.search(r"\\([pP]|x[^0-7]|[23])", atom):
        tried = (
            f"range({_LAST + 1}) t(n) WHERE n NOT BETWEEN {_SURROGATES[0]} AND {_SURROGATES[-1]}"
        )
    pattern = quoting.text(f"(?{flags}:{atom})")
    try:
        changes = constants.evaluate(
            f"SELECT n FROM (SELECT n, regexp_full_match(chr(n::INT), {pattern}) AS held "
            f"FROM {tried}) QUALIFY held <> lag(held, 1, false) OVER (ORDER BY n) ORDER BY n"
        )
    except QueryFailed:
        raise Refused(f"with {atom} in its pattern") from None
    edges, ranges = [*(n for (n,) in changes), _LAST + 1], []
    for start, stop in zip(edges[::2], edges[1::2], strict=False):
        # Java tries a match from the middle of a pair of surrogates too.
        ranges += [(start, min(stop, _SURROGATES.start)), (max(start, _SURROGATES.stop), stop)]
    listed = "".join(f"{_spelled(a)}-{_spelled(b - 1)}" for a, b in ranges if a < b)
    return f"[{listed}]" if listed else "(?:(?!))"


def _spelled(code: int) -> str:
    return chr(code) if code < 128 and chr(code).isalnum() else f"\\x{{{code:x}}}"
