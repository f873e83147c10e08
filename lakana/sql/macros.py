"""`CREATE MACRO` statements, read by their tokens. DuckDB gives no tree for them."""

import re
from collections.abc import Iterator

from lakana.records import Record
from lakana.sql.tokens import Tokens

_OPENING = re.compile(
    r"create (?:or replace )?(?:temp(?:orary)? )?(?:macro|function) (?:if not exists )?"
)
_FORM = "Write CREATE MACRO name(a, b := 1) AS an expression, or AS TABLE a query."
_NAMING = (":=", "=>")


class Parameter(Record, frozen=True):
    name: str
    type: str | None = None
    default: str | None = None


class Macro(Record, frozen=True):
    """One definition. A statement may give several, with different numbers of parameters."""

    name: str
    parameters: tuple[Parameter, ...]
    is_table: bool
    body: str
    line: int
    body_line: int


def read_macros(text: str) -> Iterator[list[Macro]]:
    """The definitions of each statement. Raises `QueryRefused` at any other statement."""
    tokens = Tokens(text)
    for first, last in split(tokens, 0, ";"):
        if first <= last:
            yield list(_statement(tokens, first, last))


def split(tokens: Tokens, first: int, separator: str = ",") -> Iterator[tuple[int, int]]:
    """The first and last token of each item, up to the bracket that ends the list."""
    *inside, end = tokens.level(first)
    if separator == ";" and end < len(tokens.words):
        raise tokens.refusal(end, f"This {tokens.word(end)!r} closes nothing. Remove it.")
    is_in_lambda_head = False
    for index in inside:
        word = tokens.word(index)
        if word in ("lambda", ":") and separator == ",":
            is_in_lambda_head = word == "lambda" and index == first and _is_head(tokens, index)
        if word == separator and not is_in_lambda_head:
            yield first, index - 1
            first = index + 1
    if first < end:
        yield first, end - 1


def _is_head(tokens: Tokens, index: int) -> bool:
    """A column may be named lambda too."""
    return name_at(tokens, index + 1) is not None and tokens.word(index + 2) in (",", ":")


def name_at(tokens: Tokens, index: int) -> str | None:
    """The name that the token spells, folded and without its quotes."""
    word = tokens.word(index)
    if len(word) > 2 and word[0] == word[-1] == '"':
        return word[1:-1].replace('""', '"')
    return word if word.isidentifier() else None


def argument_name(tokens: Tokens, first: int) -> str | None:
    return name_at(tokens, first) if tokens.word(first + 1) in _NAMING else None


def gap(tokens: Tokens, index: int) -> str:
    """What must stand before the token, on one line and with no comment."""
    return " " * (tokens.starts[index] > tokens.ends[index - 1])


def _flat(tokens: Tokens, first: int, last: int) -> str:
    words = (
        gap(tokens, index) + tokens.text[tokens.starts[index] : tokens.ends[index]]
        for index in range(first, last + 1)
    )
    return "".join(words).strip()


def _statement(tokens: Tokens, first: int, last: int) -> Iterator[Macro]:
    def line(index: int) -> int:
        return 1 + tokens.text.count("\n", 0, tokens.starts[index])

    if not (opening := _OPENING.match(" ".join(tokens.words[first : first + 9]) + " ")):
        raise tokens.refusal(first, f"A file under macros/ holds only macros. {_FORM}")
    at = first + opening[0].count(" ")
    if not (name := name_at(tokens, at)) or tokens.word(at + 1) != "(":
        raise tokens.refusal(at, f"The macro needs a name with no dot, and brackets. {_FORM}")
    level = [index for index in tokens.level(at + 1) if index <= last]
    of_tables = tokens.word(tokens.closing(at + 1) + 2) == "table"
    heads = [at + 1, *(index + 1 for index in level if _begins_overload(tokens, index, of_tables))]
    for head, end in zip(heads, [*(head - 2 for head in heads[1:]), last], strict=True):
        keyword = tokens.closing(head) + 1
        is_table = tokens.word(keyword + 1) == "table"
        body = keyword + 1 + is_table
        if tokens.word(keyword) != "as" or body > end:
            raise tokens.refusal(head, f"The macro {name} has no body. {_FORM}")
        parameters = tuple(_parameter(tokens, *item) for item in split(tokens, head + 1))
        if len({each.name for each in parameters}) < len(parameters):
            raise tokens.refusal(head, f"Two parameters of {name} have one name. Rename one.")
        text = tokens.text[tokens.starts[body] : tokens.ends[end]]
        yield Macro(name, parameters, is_table, text, line(first), line(body))


def _begins_overload(tokens: Tokens, index: int, follows_a_table: bool) -> bool:
    """Whether it is the comma of `, (a, b) AS`, and not of a table macro's `, (a + b) AS total`."""
    if (tokens.word(index), tokens.word(index + 1)) != (",", "("):
        return False
    keyword = tokens.closing(index + 1) + 1
    if tokens.word(keyword) != "as":
        return False
    return tokens.word(keyword + 1) == "table" or not follows_a_table


def _parameter(tokens: Tokens, first: int, last: int) -> Parameter:
    if first > last or not (name := name_at(tokens, first)):
        raise tokens.refusal(first, f"A parameter must be a name. {_FORM}")
    sign = next((n for n in range(first, last) if tokens.word(n) in _NAMING), last + 1)
    return Parameter(
        name, _flat(tokens, first + 1, sign - 1) or None, _flat(tokens, sign + 1, last) or None
    )
