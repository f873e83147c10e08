"""Sound input, spoiled by a seed. The only ways out of a parser are a result and a Lakana error."""

import contextlib
import json
import os
import random
import re

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from lakana.errors import LakanaError

_NUMBERS = ("0", "-1", "1e999", "0.0000001", "9" * 19, "9" * 5000, "٣", "²", "nan", "1_0", "-0")
_TIMES = ("0001-01-01", "9999-12-31 23:59:59", "2026-02-30", "2026-01-01T00:00+23:59", "24:00")
_MARKS = (*"'\"`$*?+-,;:.=@#%&|!/\\()[]{}<>~ \t\n\r\0", "/*", "*/", "--", "$$", "\r\n", "---", "<<")
_ODD = ("", "é", "İ", "ß", "\ufeff", "\u2028", "\x85", "😀", "x" * 300, "(" * 600, "[" * 600)
_VALUES = ("null", "true", "[]", "{}", "[[]]", "[null]", "{a: b}", "''", "' '", "&a [*a]", "a.b")
_TOKENS = [token.encode() for token in (*_NUMBERS, *_TIMES, *_MARKS, *_ODD, *_VALUES)]
_BYTES = (b"\xff", b"\xff" * 9, b"\xfe\xff\xff\xff\x07", b"\x80", b"\x01", b"\xed\xa0\x80")
_JSON = (None, True, 0, -1, 2**63, 10**30, 1.5, "", "x", [], {}, [None], [[]], {"x": None})


def fuzz(examples):
    """Calls the test with that many seeded `chance`s, times the variable FUZZ."""

    def decorate(test):
        chances = st.integers(0, 2**64).map(Chance)
        count = examples * int(os.environ.get("FUZZ", 1))
        chosen = settings(
            max_examples=count, phases=["generate"], suppress_health_check=HealthCheck
        )
        return chosen(given(chance=chances)(test))

    return decorate


class Chance(random.Random):
    def __init__(self, seed):
        super().__init__(seed)
        self._seed = seed

    def __repr__(self):
        return f"Chance({self._seed})"

    def spoiled(self, data):
        """Words are dropped, doubled, moved or replaced, or the whole is cut."""
        words = re.findall(rb"\w+|\s+|.", data, re.DOTALL) or [b""]
        for _ in range(self.choice((1, 1, 1, 2, 5))):
            named = [n for n, word in enumerate(words) if word[:1].isalnum()]
            at = self.choice(named if named and self.random() < 0.6 else range(len(words)))
            new = self.choice(self.choices((_TOKENS, words, _BYTES), (12, 6, 1))[0])
            span = words[at : at + self.randint(1, 8)]
            how = self.choices(range(5), (8, 3, 2, 1, 1))[0]
            words[at : at + (1, 0, len(span), 0, len(words))[how]] = (
                [new],
                [new],
                [b""],
                span,
                [b""],
            )[how]
        return b"".join(words)

    def spoiled_text(self, text):
        """Bytes that are no UTF-8 come as they do from a command line."""
        return self.spoiled(text.encode()).decode(errors="surrogateescape")

    def flipped(self, data):
        at = self.randrange(len(data))
        new = self.choice((bytes([data[at] ^ 1 << self.randrange(8)]), b"", *_BYTES))
        return data[:at] + new + (data[at + len(new) :] if self.random() < 0.9 else b"")

    def reshaped(self, value):
        """The tree of lists and dicts, with one part dropped or of another kind."""
        if not isinstance(value, list | dict) or not value or self.random() < 0.1:
            return self.choice(_JSON)
        copy = value.copy()
        key = self.choice(list(value) if isinstance(value, dict) else range(len(value)))
        if self.random() < 0.2:
            del copy[key]
        else:
            copy[key] = self.reshaped(value[key])
        return copy

    def spoiled_json(self, data):
        if self.random() < 0.7:
            return json.dumps(self.reshaped(json.loads(data))).encode()
        return self.choice((self.spoiled, self.flipped))(data)


@contextlib.contextmanager
def only_refusals(given, *others):
    try:
        yield
    except (LakanaError, *others) as error:
        assert str(error), "A refusal says why."
    except Exception as error:
        error.add_note(f"The input: {given!r:.3000}")
        raise
