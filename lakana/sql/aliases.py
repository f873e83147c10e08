"""What a query was before some of its results got other names, and nothing else changed."""

from collections.abc import Iterable, Iterator

from lakana.sql import quoting, tokens
from lakana.sql.tokens import fold

_MOST_GUESSES = 1000
_Words = tuple[str, ...]


def hashes_before(text: str, renames: Iterable[tuple[str, str]]) -> set[str]:
    """The `normalised_hash` of each way in which it may have given the old names for the new."""
    guesses = {tokens.as_written(text)}
    for old, new in renames:
        earlier = {each for words in guesses for each in _with_name(words, old, new)}
        guesses = set(sorted(earlier)[:_MOST_GUESSES]) or guesses
    return set(map(tokens.hash_of, guesses))


def _with_name(words: _Words, old: str, new: str) -> Iterator[_Words]:
    """Only an alias differs, so the values are the same: `a` and `b` may be two input columns."""
    for at, word in enumerate(words):
        if at == 0 or not _spells(word, new):
            continue
        before, after = words[:at], words[at + 1 :]
        spellings = (old, quoting.identifier(old))
        if fold(before[-1]) == "as":
            yield from ((*before, name, *after) for name in spellings)
            if _spells(words[at - 2], old):
                yield (*before[:-1], *after)
        elif not after or fold(after[0]) in (",", "from"):
            yield from (
                (*before, word, a, name, *after) for a in ("AS", "as") for name in spellings
            )


def _spells(word: str, name: str) -> bool:
    return fold(word) in (fold(name), fold(quoting.identifier(name)))
