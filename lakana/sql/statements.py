"""`INSERT`, `UPDATE`, `DELETE` and `MERGE`, cut into the pieces of the user's own text.

DuckDB gives no tree for them and never runs one. The pieces go into a query, which passes the same
gate as any other.
"""

from collections.abc import Sequence
from enum import StrEnum

from lakana.records import Record
from lakana.sql.parse import QueryRefused, parse
from lakana.sql.tokens import Tokens
from lakana.sql.tree import READ_ONLY


class Verb(StrEnum):
    INSERT = "insert"
    UPDATE = "update"
    DELETE = "delete"
    MERGE = "merge"


class Match(StrEnum):
    """Which rows a clause is for."""

    BOTH = "both"
    ONLY_SOURCE = "only_source"
    ONLY_TARGET = "only_target"


class Clause(Record, frozen=True):
    verb: Verb | None
    """None for `DO NOTHING`."""
    match: Match = Match.BOTH
    condition: str | None = None
    columns: tuple[str, ...] | None = None
    """With None, all of the table's."""
    values: tuple[str, ...] | None = None
    """With None, the source's columns of the same names."""


class Statement(Record, frozen=True):
    verb: Verb
    table: str
    alias: str
    clauses: tuple[Clause, ...]
    ctes: str = ""
    source: str | None = None
    """The query of an `INSERT`, or what the others join the table with."""
    source_alias: str = "source"
    on: str = ""
    """How a `MERGE` joins, with its `ON` or `USING`."""
    by_name: bool = False


_ONE_STATEMENT = "--write runs one INSERT, UPDATE, DELETE or MERGE."
_INSTEAD = {
    "truncate": "Use DELETE FROM.",
    "drop": "Use `lakana table delete`.",
    "create": "Store a query with `lakana sql QUERY --into TABLE`.",
    "alter": "Use `lakana table rename`, or change the columns with --into and --mode replace.",
    "copy": "Load a file with `lakana table append`, or export one with --out.",
}
_UNSUPPORTED = {
    ("returning",): "RETURNING is not supported. Query the table afterwards.",
    ("on", "conflict"): "A table has no key to conflict on. Use MERGE.",
    ("insert", "or"): "A table has no key to conflict on. Use MERGE.",
    ("default", "values"): "A table has no defaults. Give the values.",
}


def parse_statement(text: str, *, max_chars: int) -> Statement:
    try:
        parse(text, max_chars=max_chars)
    except QueryRefused as refusal:
        if str(refusal) == READ_ONLY:  # so it is one statement, and DuckDB can parse it
            return _Cutter(Tokens(text)).statement()
        raise
    raise QueryRefused(f"{_ONE_STATEMENT} Leave it out for a query.", 1)


class _Cutter:
    """Walks the tokens that are in no bracket and no CASE."""

    def __init__(self, tokens: Tokens) -> None:
        self._tokens = tokens
        real = [index for index, word in enumerate(tokens.words) if word != ";"]
        self._at, self._end = real[0], real[-1] + 1

    def statement(self) -> Statement:
        for words, message in _UNSUPPORTED.items():
            if (index := self._find(words)) < self._end:
                raise self._tokens.refusal(index, message)
        verbs = [(verb.value,) for verb in Verb]
        ctes = self._until(*verbs) if self._word() == "with" else ""
        if (self._word(),) not in verbs:
            instead = _INSTEAD.get(self._word(), "Write one of those.")
            raise self._tokens.refusal(self._at, f"{_ONE_STATEMENT} {instead}")
        verb = Verb(self._name().lower())
        self._take("from" if verb is Verb.DELETE else "into")
        parts = [self._name()]
        while self._take("."):
            parts.append(self._name())
        is_bare = verb is not Verb.INSERT and self._word() not in ("", "set", "using", "where")
        alias = self._name() if self._take("as") or is_bare else parts[-1]
        table = ".".join(parts)
        if verb is Verb.INSERT:
            by_name = self._order()
            clause = Clause(verb, Match.ONLY_SOURCE, columns=self._columns())
            return Statement(verb, table, alias, (clause,), ctes, self._until(), by_name=by_name)
        if verb is Verb.MERGE:
            return self._merge(table, alias, ctes)
        columns, values = (
            self._assignments(("from",), ("where",)) if self._take("set") else ((), ())
        )
        source = self._until(("where",)) if self._take("from") or self._take("using") else None
        condition = self._until() if self._take("where") else None
        clause = Clause(verb, Match.BOTH, condition, columns, values)
        return Statement(verb, table, alias, (clause,), ctes, source)

    def _merge(self, table: str, alias: str, ctes: str) -> Statement:
        self._take("using")
        if (join := self._find(("join",))) < self._end:
            raise self._tokens.refusal(join, "Put the source's join in a subquery with an alias.")
        level = self._level(self._find(("on",), ("using",)))
        named = [index for index in level if self._tokens.word(index) not in ("(", "at")]
        own = self._name_at(named[-1]) if named else "source"
        source, on, clauses = self._until(("on",), ("using",)), self._until(("when",)), []
        while self._take("when"):
            clauses.append(self._clause())
        if self._at < self._end:
            raise self._unknown()
        return Statement(Verb.MERGE, table, alias, tuple(clauses), ctes, source, own, on)

    def _clause(self) -> Clause:
        match = Match.ONLY_SOURCE if self._take("not") else Match.BOTH
        self._take("matched")
        match = Match.ONLY_TARGET if self._take("by", "source") else match
        self._take("by", "target")
        condition = self._until(("then",)) if self._take("and") else None
        self._take("then")
        if self._take("do", "nothing"):
            return Clause(None, match, condition)
        if self._take("delete") and match is not Match.ONLY_SOURCE:
            return Clause(Verb.DELETE, match, condition, (), ())
        verb = Verb.INSERT if match is Match.ONLY_SOURCE else Verb.UPDATE
        if not self._take(verb):
            raise self._unknown()
        self._take("by", "name")
        if self._take("set", "*") or self._take("*") or self._word() in ("", "when"):
            return Clause(verb, match, condition)
        if self._take("set"):
            return Clause(verb, match, condition, *self._assignments(("when",)))
        columns = self._columns()
        if not self._take("values"):
            raise self._unknown()
        return Clause(verb, match, condition, columns, self._list())

    def _assignments(self, *ends: tuple[str, ...]) -> tuple[tuple[str, ...], tuple[str, ...]]:
        columns: list[str] = []
        values: list[str] = []
        while not columns or self._take(","):
            several = self._columns()
            columns += several or [self._name()]
            if not self._take("="):
                raise self._tokens.refusal(self._at, "SET takes a column's bare name. Correct it.")
            values += self._list() if several else [self._until((",",), *ends)]
        return tuple(columns), tuple(values)

    def _order(self) -> bool:
        return not self._take("by", "position") and self._take("by", "name")

    def _columns(self) -> tuple[str, ...] | None:
        starts_a_query = self._tokens.word(self._at + 1) in (
            "select",
            "from",
            "with",
            "values",
            "(",
        )
        if starts_a_query or not self._take("("):
            return None
        columns = [self._name()]
        while self._take(","):
            columns.append(self._name())
        if not self._take(")"):
            raise self._unknown()
        return tuple(columns)

    def _list(self) -> tuple[str, ...]:
        if not self._take("("):
            raise self._unknown()
        values = [self._until((",",), (")",))]
        while self._take(","):
            values.append(self._until((",",), (")",)))
        self._take(")")
        return tuple(values)

    def _word(self) -> str:
        return self._tokens.word(self._at) if self._at < self._end else ""

    def _take(self, *words: str) -> bool:
        found = self._has(self._at, words)
        self._at += len(words) * found
        return found

    def _has(self, index: int, words: Sequence[str]) -> bool:
        return all(self._tokens.word(index + n) == word for n, word in enumerate(words))

    def _name(self) -> str:
        if self._at >= self._end:
            raise self._tokens.refusal(self._at, "The statement ends where a name is due. Add it.")
        self._at += 1
        return self._name_at(self._at - 1)

    def _name_at(self, index: int) -> str:
        text = self._text(index, index + 1)
        return text[1:-1].replace('""', '"') if text.startswith('"') else text

    def _until(self, *ends: tuple[str, ...]) -> str:
        first, self._at = self._at, self._find(*ends)
        return self._text(first, self._at)

    def _text(self, first: int, end: int) -> str:
        tokens = self._tokens
        return tokens.text[tokens.starts[first] : tokens.ends[end - 1]] if first < end else ""

    def _find(self, *ends: tuple[str, ...]) -> int:
        """The first token at which one of these begins as a keyword, or else the end."""
        cases = 0
        for index in self._level(self._end):
            word, before = self._tokens.word(index), self._tokens.word(index - 1)
            if before == "." or (word == "from" and before == "distinct"):
                continue
            if not cases and any(self._has(index, words) for words in ends):
                return index
            cases += (word == "case") - (word == "end" and cases > 0)
        return self._end

    def _level(self, end: int) -> list[int]:
        return [index for index in self._tokens.level(self._at) if index < end]

    def _unknown(self) -> QueryRefused:
        shown = self._word()[:40].upper()
        return self._tokens.refusal(self._at, f"{shown} is not supported here. Write it without.")
