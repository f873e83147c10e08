"""SQL text as DuckDB's tokens, which turn the loose byte positions of its tree into exact spans."""

import functools
import hashlib
import re
import string
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import accumulate

from lakana.sql.query import QueryRefused, Span

OPENING = frozenset("([{")
CLOSING = frozenset(")]}")
_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
_UNREADABLE = re.compile("[\0\ud800-\udfff]")
_WIDE_SPACE = re.compile("[\u00a0\u2000-\u200f\u202f\u205f\u2060\u3000\ufeff]")


def fold(name: str) -> str:
    """DuckDB ignores the case of ASCII letters only."""
    return name.lower() if name.isascii() else name.translate(_LOWER)


@functools.lru_cache(maxsize=32)
def normalised_hash(text: str) -> str:
    """A hash of the SQL that white space and comments do not change. Tables store it."""
    return hash_of(as_written(text))


def as_written(text: str) -> tuple[str, ...]:
    tokens = Tokens(text)
    return tuple(text[start:end] for start, end in zip(tokens.starts, tokens.ends, strict=True))


def hash_of(words: Sequence[str]) -> str:
    return hashlib.sha256("\0".join(words).encode()).hexdigest()[:32]


class Tokens:
    """Parallel lists with one entry for each token that is not a comment."""

    def __init__(self, text: str, first_line: int = 1) -> None:
        import duckdb

        self.text = text
        self.first_line = first_line
        if found := _UNREADABLE.search(text):
            raise QueryRefused(
                f"The SQL has the character {found[0]!a}, which is not text. "
                "Remove it, and save the SQL as UTF-8.",
                first_line + text.count("\n", 0, found.start()),
            )
        if _WIDE_SPACE.search(text):
            self.text = text = _with_plain_spaces(text)
        found_tokens = duckdb.tokenize(text)
        data = text.encode().lower()
        limits = [start for start, _ in found_tokens[1:]] + [len(data)]
        comment = duckdb.token_type.comment
        kept = [
            (start, data[start:limit].rstrip())
            for (start, kind), limit in zip(found_tokens, limits, strict=False)
            if kind != comment
        ]
        self.words = [word.decode() for _, word in kept]
        """Each token as written, quotes included, folded."""
        self.positions = [start for start, _ in kept]
        """In bytes of the text that DuckDB's parser is given."""
        self.starts = self.positions
        """In characters of the text as written."""
        self.ends = [start + len(word) for start, word in kept]
        if not text.isascii():
            offsets = list(accumulate((len(character.encode()) for character in text), initial=0))
            self.starts = [bisect_left(offsets, start) for start in self.positions]
            self.ends = [bisect_left(offsets, end) for end in self.ends]

    def word(self, index: int) -> str:
        return self.words[index] if 0 <= index < len(self.words) else ""

    def at(self, position: int) -> int:
        """The first token at or after a position of DuckDB's."""
        return bisect_left(self.positions, position)

    def span(self, first: int, last: int) -> Span:
        return Span(self.starts[first], self.ends[last])

    def level(self, first: int) -> Iterator[int]:
        """The tokens from `first` that are in no deeper bracket, and the bracket that ends them."""
        depth = 0
        for index in range(first, len(self.words)):
            word = self.words[index]
            if depth == 0:
                yield index
            depth += (word in OPENING) - (word in CLOSING)
            if depth < 0:
                return
        yield len(self.words)

    def closing(self, opening: int) -> int:
        return max(self.level(opening + 1))

    def spells(self, first: int, path: Sequence[str]) -> bool:
        """Whether the dotted name is written from this token on."""
        for number, part in enumerate(map(fold, path)):
            word = self.word(first + 2 * number)
            if word.startswith('"'):
                word = word[1:-1].replace('""', '"')
            if word != part or (number and self.word(first + 2 * number - 1) != "."):
                return False
        return True

    def refusal(self, index: int, message: str) -> QueryRefused:
        offset = self.starts[min(index, len(self.starts) - 1)] if self.starts else 0
        return QueryRefused(message, self.first_line + self.text.count("\n", 0, offset))


def _with_plain_spaces(text: str) -> str:
    """Wide spaces outside quotes become plain ones, so that the text has only one reading.

    DuckDB takes one as a space or as a letter, depending on the quotes in earlier comments.
    """
    spaced = Tokens(_WIDE_SPACE.sub(" ", text))
    pieces, done = [], 0
    for start, end in zip(spaced.starts, spaced.ends, strict=True):
        pieces += [spaced.text[done:start], text[start:end]]
        done = end
    return "".join(pieces) + spaced.text[done:]
