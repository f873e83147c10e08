"""The statements of a text, and those among them that are the connection's own affair."""

import re
from enum import StrEnum

from lakana.records import Record
from lakana.server.postgres.refusals import Code, Refusal
from lakana.sql.tokens import Tokens


class Verb(StrEnum):
    """Each is the tag of its answer too."""

    EMPTY = ""
    SELECT = "SELECT"
    BEGIN = "BEGIN"
    COMMIT = "COMMIT"
    ROLLBACK = "ROLLBACK"
    ROLLBACK_TO = "ROLLBACK TO"
    SAVEPOINT = "SAVEPOINT"
    RELEASE = "RELEASE"
    SET = "SET"
    RESET = "RESET"
    SHOW = "SHOW"
    DISCARD = "DISCARD ALL"
    DEALLOCATE = "DEALLOCATE"
    DECLARE = "DECLARE CURSOR"
    FETCH = "FETCH"
    CLOSE = "CLOSE CURSOR"


class Command(Record, frozen=True):
    verb: Verb
    name: str | None = None
    """Of a setting, a cursor or a statement. None is all of them."""
    text: str = ""
    """A query, or the number of rows to fetch."""
    value: str | None = None
    is_local: bool = False
    """The setting ends with the transaction."""
    is_held: bool = False
    """The cursor outlasts the transaction."""


_NAME = r'(?P<name>"[^"]+"|\w+)'
_COUNT = r"(?: (?P<count>[1-9][0-9]{0,9}|all)| next)?"
_MODE = r"(?: isolation level| read \w+| repeatable read| serializable| not| deferrable| ,)*+"
_SHAPES = {
    rf"(?:begin(?: work| transaction)?|start transaction){_MODE}": Verb.BEGIN,
    r"(?:commit|end)(?: work| transaction)?": Verb.COMMIT,
    r"(?:rollback|abort)(?: work| transaction)?": Verb.ROLLBACK,
    r"rollback(?: work| transaction)? to .+": Verb.ROLLBACK_TO,
    r"savepoint .+": Verb.SAVEPOINT,
    r"release .+": Verb.RELEASE,
    rf"set(?: session characteristics as)? transaction{_MODE}": Verb.SET,
    rf"set(?: session|(?P<local> local))? {_NAME} (?:to|=) (?P<rest>.+)": Verb.SET,
    r"set(?: session|(?P<local> local))? (?P<name>time zone|names|schema) (?P<rest>.+)": Verb.SET,
    rf"reset {_NAME}": Verb.RESET,
    r"show (?P<name>time zone|transaction isolation level|(?!tables$)\w+)": Verb.SHOW,
    r"discard all": Verb.DISCARD,
    rf"deallocate(?: prepare)? {_NAME}": Verb.DEALLOCATE,
    rf"declare {_NAME}(?: no scroll)? cursor(?: without hold|(?P<hold> with hold))? "
    r"for (?P<rest>.+)": Verb.DECLARE,
    rf"fetch(?: forward)?{_COUNT}(?: from| in)? {_NAME}": Verb.FETCH,
    rf"close {_NAME}": Verb.CLOSE,
}
_SETTINGS = {
    "time zone": "timezone",
    "names": "client_encoding",
    "schema": "search_path",
    "transaction isolation level": "transaction_isolation",
}


def split(text: str) -> list[Command]:
    tokens, found, first = Tokens(text), [], 0
    for index, word in enumerate([*tokens.words, ";"]):
        if word == ";":
            found += [_command(tokens, first, index)] if first < index else []
            first = index + 1
    return found or [Command(Verb.EMPTY)]


def _command(tokens: Tokens, first: int, end: int) -> Command:
    def written(start: int, stop: int) -> str:
        return tokens.text[tokens.starts[start] : tokens.ends[stop - 1]]

    # One word a token, so that the spaces before a part of the line count the tokens before it.
    line = " ".join(re.sub(r"\s", "_", word) for word in tokens.words[first:end])
    shapes = ((re.fullmatch(shape, line), verb) for shape, verb in _SHAPES.items())
    found, verb = next((each for each in shapes if each[0]), (None, Verb.SELECT))
    if line.startswith("copy ") and " to stdout" in line:
        raise Refusal(
            Code.NOT_SUPPORTED,
            "There is no COPY here. Save a query's rows with `psql --csv -c QUERY -o FILE`, or "
            "with `lakana sql QUERY --out FILE`.",
        )
    if not found:
        return Command(verb, text=written(first, end))
    if re.search("isolation level (repeatable|serializable)", line) and verb is not Verb.DECLARE:
        raise Refusal(
            Code.NOT_SUPPORTED, "Each statement reads the latest commit. Use READ COMMITTED."
        )
    parts = found.groupdict()
    name = parts.get("name")
    if name and name.startswith('"'):
        at = first + line.count(" ", 0, found.start("name"))
        name = written(at, at + 1)[1:-1]
    elif name:
        name = None if name == "all" else _SETTINGS.get(name, name)
    rest = first + line.count(" ", 0, found.start("rest")) if "rest" in parts else end
    if verb is Verb.DECLARE:
        return Command(verb, name, written(rest, end), is_held=bool(parts["hold"]))
    value = "".join(_unquoted(written(index, index + 1)) for index in range(rest, end))
    return Command(
        verb,
        name,
        text=parts.get("count") or "1",
        value=None if parts.get("rest", "default") == "default" else value,
        is_local=bool(parts.get("local")),
    )


def _unquoted(word: str) -> str:
    return word[1:-1].replace("''", "'") if word.startswith("'") else word
