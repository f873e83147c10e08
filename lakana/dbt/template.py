"""What a node's Jinja would do on another day than that of its compiled SQL.

dbt renders one branch of `is_incremental()`, by whether the table existed. The other is read from
the raw code.
"""

import re

from lakana.records import Record

TAG = r"\{%.*?%\}|\{\{.*?\}\}"
_BLOCK = re.compile(
    r"\{%[-+]?\s*if\s+(?P<negated>not\s+)?is_incremental\(\s*\)\s*-?%\}"
    r"(?P<then>(?:(?!\{%).)*)"
    r"(?:\{%[-+]?\s*else\s*-?%\}(?P<otherwise>(?:(?!\{%).)*))?"
    r"\{%[-+]?\s*endif\s*-?%\}",
    re.DOTALL,
)
_THIS = re.compile(r"\{\{-?\s*this\s*-?\}\}")
_ANCHOR_WORDS = 4
# How dbt renders a `ref` under --empty, under --sample, and in one batch of a microbatch model.
NARROWED = re.compile(
    r"\(select \* from (\S+) where (?:false limit 0|.+? >= '.+?' and .+? < '.+?')\)"
)


class Branches(Record, frozen=True):
    full: str
    """What dbt runs when the table does not exist, as far as that can be told."""
    incremental: str | None
    """What it runs afterwards, or None where that cannot be told."""


def branches(raw: str, compiled: str, this: str) -> Branches:
    raw = without_comments(raw)
    blocks = list(_BLOCK.finditer(raw))
    known = len(blocks) == len(re.findall(r"\bis_incremental\s*\(", raw))
    full, incremental, done, read = "", "", 0, 0
    for block in blocks:
        later, first = (_THIS.sub(lambda _: this, block[g] or "") for g in ("then", "otherwise"))
        if block["negated"]:
            first, later = later, first
        between, read = raw[read : block.start()], block.end()
        *earlier, before = re.split(TAG, between, flags=re.DOTALL)
        after, *tags = re.split(TAG, raw[block.end() :], flags=re.DOTALL)
        lead = r"\s*".join(map(re.escape, before.split()[-_ANCHOR_WORDS:]))
        tail = r"\s*".join(map(re.escape, after.split()[:_ANCHOR_WORDS]))
        tail += r"\Z" if not tags and len(after.split()) <= _ANCHOR_WORDS else ""
        text = compiled.rstrip()
        # After a loop or a condition, nothing says how much of the text precedes the block.
        is_adrift = re.search(r"\{%[-+]?\s*end", between)
        earliest = done if is_adrift else _past(" ".join(earlier).split(), text, done)
        # The longer branch first, since the shorter may be empty and so match anywhere.
        for branch in sorted((later, first), key=len, reverse=True):
            if places := _places(branch, lead, tail, text, earliest):
                break
        if len(places) != 1 or (is_adrift and "{{" in branch):
            known = False
            continue
        [(start, end)] = places
        rendered, shared = text[start:end], text[done:start]
        known = known and (branch is later or "{{" not in later)
        full += shared + _as_lines(rendered if branch is first or "{{" in first else first)
        incremental += shared + _as_lines(rendered if branch is later else later)
        done = end
    return Branches(full + compiled[done:], incremental + compiled[done:] if known else None)


def has_first_branch(raw: str) -> bool:
    """Whether the first build has SQL of its own, which a later day's compile leaves out."""
    blocks = _BLOCK.finditer(without_comments(raw))
    return any((b["then" if b["negated"] else "otherwise"] or "").strip() for b in blocks)


def without_comments(raw: str) -> str:
    return re.sub(r"\{#.*?#\}", "", raw, flags=re.DOTALL)


def _past(words: list[str], text: str, start: int) -> int:
    """The earliest place in the text at which these words are behind."""
    for word in words:
        if (found := text.find(word, start)) >= 0:
            start = found + len(word)
    return start


def _places(branch: str, lead: str, tail: str, text: str, start: int) -> set[tuple[int, int]]:
    """Where the branch was rendered, or several places if its expressions leave that open."""
    parts = re.split(r"\{\{.*?\}\}", branch, flags=re.DOTALL)
    literals = [r"\s*".join(map(re.escape, part.split())) for part in parts]
    places: set[tuple[int, int]] = set()
    for anything in (".+?", ".+"):
        pattern = re.compile(rf"(?={lead}\s*({anything.join(literals)})\s*{tail})", re.DOTALL)
        for found in pattern.finditer(text, start):
            places.add(found.span(1))
            if len(places) > 1:
                break
    return places


def _as_lines(branch: str) -> str:
    return f"\n{branch.strip()}\n" if branch.strip() else ""
