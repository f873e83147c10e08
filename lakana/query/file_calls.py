"""A query's calls of `read_csv` and its kin, mended where DuckDB would change a value unsaid.

DuckDB takes types from a sample or from the first file, and then rounds what does not fit.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

from msgspec.structs import replace

from lakana.engines.duck import Session
from lakana.engines.failures import EngineError
from lakana.errors import ValidationError
from lakana.formats import parquet
from lakana.formats.partitions import NO_VALUE, partition_of
from lakana.records import Record
from lakana.sql import functions
from lakana.sql.query import Query, Span
from lakana.sql.quoting import identifier, text, texts
from lakana.sql.tokens import Tokens

_CUT_FROM = {"BIGINT": "[.,eE]", "DATE": ":", "TIMESTAMP": r":.*\d ?[+-]\d"}
"""For each type that a sample may suggest, the text that a cast to it would cut."""
_INTEGER = re.compile(r"\b(U?BIGINT|HUGEINT)\b(?=[,)\[]|$)")


class _Call(Record, frozen=True):
    name: str
    start: str
    """Its text without the closing bracket."""
    paths: Sequence[str]
    options: frozenset[str]

    def sql(self, more: str = "") -> str:
        return f"{self.start}{more})"

    def adding(self, **options: str) -> "_Call":
        new = {key: value for key, value in options.items() if key not in self.options}
        more = "".join(f", {key} = {value}" for key, value in new.items())
        return replace(self, start=self.start + more, options=self.options | set(new))


def mended(session: Session, query: Query, paths: Sequence[str]) -> Iterator[tuple[Span, str]]:
    """Replacements for calls. `paths` stand for the query's files, which the session can read."""
    for span, call in _calls(query, paths):
        # A call that fails here fails in the query too, which reports it.
        with suppress(EngineError):
            _require_own_columns(session, call)
            if "parquet" in call.name:
                yield span, _exact_parquet(session, call)
            elif not {"columns", "auto_detect"} & call.options and "objects" not in call.name:
                yield span, _typed_from_all(session, call)


def _calls(query: Query, paths: Sequence[str]) -> Iterator[tuple[Span, _Call]]:
    tokens, given = Tokens(query.text), list(zip(query.files, paths, strict=True))
    for first, word in enumerate(tokens.words):
        if word.strip('"') not in functions.FILE_READERS or tokens.word(first + 1) != "(":
            continue
        *level, closing = tokens.level(first + 2)
        head = tokens.span(first, closing - 1 - (tokens.word(closing - 1) == ","))
        if own := [(use, path) for use, path in given if head.start < use.span.start < head.end]:
            start = Query(query.text[: head.end]).spliced((u.span, text(p)) for u, p in own)
            options = {tokens.word(n + 1).strip('"') for n in level if tokens.word(n) == ","}
            call = _Call(word, start[head.start :], [p for _, p in own], frozenset(options))
            yield tokens.span(first, closing), call


def _types(session: Session, call: _Call) -> dict[str, str]:
    names, kinds = session.describe(f"FROM {call.sql()}")
    return dict(zip(names, map(str, kinds), strict=True))


def _typed_from_all(session: Session, call: _Call) -> str:
    """A look at every row is on one thread, so it is asked for only once it is known to matter."""
    sampled = _types(session, call)
    if "csv" in call.name:
        wide = call.adding(all_varchar="true")
        tests = [
            f"regexp_matches({identifier(name)}, {text(_CUT_FROM[sampled[name]])})"
            for name, type_ in _types(session, wide).items()
            if type_ == "VARCHAR" and sampled.get(name) in _CUT_FROM
        ]
        whole = call.adding(sample_size="-1", files_to_sniff="-1")
    else:
        doubles = {n: _INTEGER.sub("DOUBLE", t) for n, t in sampled.items() if _INTEGER.search(t)}
        columns = ", ".join(f"{text(name)}: {text(type_)}" for name, type_ in doubles.items())
        wide = call.adding(columns=f"{{{columns}}}")
        tests = [
            f"TRY_CAST({identifier(n)} AS {sampled[n]})::{type_} IS DISTINCT FROM {identifier(n)}"
            for n, type_ in doubles.items()
        ]
        whole = call.adding(sample_size="-1", maximum_sample_files="-1")
    if not tests or not session.rows(
        f"SELECT 1 FROM {wide.sql()} WHERE {' OR '.join(tests)} LIMIT 1"
    ):
        return call.sql()
    for option in sorted(call.options & {"sample_size", "files_to_sniff", "maximum_sample_files"}):
        if not re.search(rf"(?i){option}\W+-\s*1\b", call.start):
            raise ValidationError(
                f"{call.paths[0]} has values that the types of its first rows would cut. "
                f"Remove {option} from {call.name}(), or give the columns their types."
            )
    return whole.sql()


def _exact_parquet(session: Session, call: _Call) -> str:
    if "schema" not in call.options:
        united = call.adding(union_by_name="true")
        if not _types(session, call).items() <= _types(session, united).items():
            call = united
    if "int96_as" in call.options:
        return call.sql()
    with session.guarded():
        return parquet.exact(session.connection, texts(call.paths), call.sql)


def _require_own_columns(session: Session, call: _Call) -> None:
    """DuckDB lets a folder `region=x` override the files' own `region`."""
    if "hive_partitioning" in call.options:
        return
    first = session.rows(f"FROM glob({texts(call.paths)}) LIMIT 1")
    if not (keys := partition_of(first[0][0]) if first else {}):
        return
    plain = call.adding(hive_partitioning="false")
    own = {name.lower(): type_ for name, type_ in _types(session, plain).items()}
    for key in (key for key in keys if key.lower() in own):
        named = f"url_decode(regexp_extract(filename, {text(f'/{re.escape(key)}=([^/]*)/')}, 1))"
        value = f"TRY_CAST(if({named} IN {NO_VALUE}, NULL, {named}) AS {own[key.lower()]})"
        differs = f"{identifier(key)} IS DISTINCT FROM {value}"
        if odd := session.rows(f"SELECT filename FROM {plain.sql()} WHERE {differs} LIMIT 1"):
            raise ValidationError(
                f"{odd[0][0]} has a column {key!r} that differs from its folder's name. Give "
                f"{call.name}() hive_partitioning = false for the file's values, or true for the "
                "folder's."
            )
