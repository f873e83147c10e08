"""The words of PostgreSQL's that tools use and DuckDB lacks, put in DuckDB's.

What comes out still goes through the gate of every query, so nothing here guards anything.
"""

import re

from lakana import names
from lakana.server.postgres import arguments, types
from lakana.server.postgres.catalog import PREFIX, Catalog, definitions
from lakana.server.postgres.rows import Column
from lakana.sql import binding, quoting
from lakana.sql.query import Query, Span
from lakana.sql.tokens import Tokens
from lakana.tables import entries

_WITHOUT_BRACKETS = frozenset(
    {"current_user", "session_user", "current_role", "current_catalog", "current_schema"}
)
_TYPES = {
    **dict.fromkeys(("name", "regproc", "regtype", "regnamespace", "regrole"), "VARCHAR"),
    "regclass": "BIGINT",
}
_RENAMED = {"json_build_object": "json_object", "json_build_array": "json_array"}
_ISO_CALLS: dict[tuple[str, ...], str] = {
    ("to_date", "(", ",", "'yyyy-mm-dd'", ")"): "DATE",
    ("to_timestamp", "(", ",", "'yyyy-mm-dd hh24:mi:ss'", ")"): "TIMESTAMPTZ",
    ("to_timestamp", "(", ",", "'yyyy-mm-dd hh24:mi:ss.us'", ")"): "TIMESTAMPTZ",
}
"""Without their first argument. Dashboards write times so, and as casts they skip files."""
_BARE_LISTS = frozenset({"unnest", "generate_series"})


def translated(text: str, catalog: Catalog) -> tuple[str, set[str]]:
    """The text, and the functions of the catalog that it calls."""
    tokens = Tokens(text)
    kept = [n for n in range(len(tokens.words)) if not _is_needless(tokens, n)]
    words = [*(tokens.words[n] for n in kept), *[""] * 8]
    edits = dict.fromkeys(set(range(len(tokens.words))).difference(kept), "")
    called, functions = set[str](), definitions()[1]

    def written(at: int) -> str:
        return tokens.text[tokens.starts[kept[at]] : tokens.ends[kept[at]]]

    def put(first: int, last: int, sql: str) -> None:
        edits.update({kept[at]: "" for at in range(first, last + 1)} | {kept[first]: sql})

    def call(name: str) -> str:
        called.add(name)
        return PREFIX + name

    for at, word in enumerate(words[: len(kept)]):
        before, after = words[at - 1], words[at + 1]
        if kept[at] in edits or (before == "." and after != "."):
            continue
        if word in functions and after == "(":
            put(at, at, call(word))
        elif word in _WITHOUT_BRACKETS and before != "as":
            put(at, at, call(word) + "()")
        elif word in _RENAMED and after == "(":
            put(at, at, _RENAMED[word])
        elif words[at : at + 3] == ["pg_get_keywords", "(", ")"]:
            put(at, at + 2, word)
        elif kind := _ISO_CALLS.get((word, after, *words[at + 3 : at + 6])):
            put(at, at + 5, f"CAST({written(at + 2)} AS {kind})")
        elif word == "operator" and after == "(" and words[at + 3] == ")":
            put(at, at + 3, f" {words[at + 2]} ")
        elif word == "collate" and after in ("default", '"default"'):
            put(at, at + 1, "")
        elif word in _BARE_LISTS and after == "(" and tokens.word(kept[at] - 2) == "pg_catalog":
            # In PostgreSQL the alias of such a function names its column too.
            end = tokens.closing(kept[at] + 1)
            end += 1 + (tokens.word(end + 1) == "as")
            if re.fullmatch(r"[a-z]\d?", alias := tokens.word(end)) and tokens.word(end + 1) != "(":
                edits[end] = f"{alias}({alias})"
        elif word.isidentifier() and after == "." and words[at + 3 : at + 5] == ["::", "regclass"]:
            put(at, at + 4, f"{call('regclass')}({written(at)}.{written(at + 2)})")
        elif word in _TYPES and (before == "::" or (before == "as" and word.startswith("reg"))):
            if before == "::" or after == ")":
                put(at, at, _TYPES[word])
        elif word.startswith("'") and len(word) > 1:
            if sql := _constant(written(at)[1:-1].replace("''", "'"), words, at, catalog):
                put(at, at, sql)
        elif word.startswith('"') and "." in word and after == ".":
            schema = written(at)[1:-1].replace('""', '"')
            if names.key(schema) in map(names.key, catalog.listing.schemas):
                put(at, at, quoting.table(schema))
    return Query(tokens.text).spliced((tokens.span(n, n), sql) for n, sql in edits.items()), called


def whole_names(query: Query, catalog: Catalog) -> list[tuple[Span, str]]:
    """Edits for the tables that are named with no schema, or with the database before it."""
    edits, scope = [], catalog.scope
    for use in query.tables:
        first, _, rest = use.name.partition(".")
        if not rest and names.key(first) not in definitions()[0]:
            if table := catalog.table(first):
                edits.append((use.span, quoting.table(table.name)))
        elif "." in rest and names.key(first) == names.key(scope.environment.name):
            entry = entries.lookup(scope.state, use.name)
            if not (entry and entry in scope.readable_tables()):
                edits.append((use.span, quoting.table(rest)))
    return edits


def column(name: str, kind: str) -> Column:
    """`count(*)` and a call of the catalog's are named after their functions."""
    # asyncpg asks for this column to learn an array's type, and knows only `oid[]` and `text[]`.
    if (name, kind) == ("attrtypoids", "INTEGER[]"):
        return name, types.Sent(types.OID, is_array=True)
    found = re.match(rf"{PREFIX}(\w+)\(|(count)_star\(\)$", name)
    return (found[1] or found[2] if found else name), types.sent_as(kind)


def _is_needless(tokens: Tokens, index: int) -> bool:
    """Whether the token is part of a `pg_catalog.`, or of the schema before a function."""
    index -= tokens.word(index) == "."
    word = tokens.word(index).strip('"')
    if tokens.word(index + 1) != ".":
        return False
    return word == "pg_catalog" or (word == "information_schema" and tokens.word(index + 3) == "(")


def _constant(value: str, words: list[str], at: int, catalog: Catalog) -> str | None:
    """SQL for a string that PostgreSQL would read as a table, as bytes or as an array."""
    brackets = int(words[at - 1] == "(" and words[at + 1] == ")")
    following = words[at + 1 + brackets :][:3]
    is_cast = following[0] == "::" or (following[0], words[at - 2 - brackets]) == ("as", "cast")
    kind = following[1] if is_cast else None
    if kind == "regclass":
        return str(catalog.oid(value))
    if kind == "bytea" and re.fullmatch(r"\\x(?:[0-9a-fA-F]{2})*", value):
        return binding.constant(bytes.fromhex(value[2:]))
    is_operand = brackets and not {"any", "all"}.isdisjoint((words[at - 2], words[at - 3]))
    is_array = (kind and following[2] == "[") or (
        is_operand and words[at - 2] in ("any", "all", "(")
    )
    return arguments.array_of_text(value) if is_array and re.fullmatch("(?s){.*}", value) else None
