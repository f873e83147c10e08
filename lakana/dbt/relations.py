"""The Lakana name of each dbt relation, and SQL with those names spliced in."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping

import sqlglot
from sqlglot import TokenType, exp
from sqlglot.tokenizer_core import Token

from lakana import names
from lakana.dbt import unreferenced
from lakana.dbt.manifest import Node
from lakana.dbt.translation import keywords
from lakana.dbt.unreferenced import Parts, key
from lakana.errors import ValidationError
from lakana.sql import quoting

_MAX_FILE_NAME_BYTES = 200


def file_safe(part: str) -> str:
    """As a folder or file name that a project may hold."""
    safe = "".join("_" if c != " " and names.part_fault(c) else c for c in part.strip())
    return safe.encode()[:_MAX_FILE_NAME_BYTES].decode(errors="ignore") or "_"


def is_outside_file(source: Node) -> bool:
    """dbt-duckdb puts a source's `external_location` where its name would be."""
    return source.resource_type == "source" and bool(
        re.match(r"['(]|\w+\(", source.relation_name or "")
    )


class Relations:
    """A table is `schema.name`, with its database in front only where two would collide."""

    def __init__(
        self,
        nodes: Mapping[str, Node],
        short: Mapping[Parts, str],
        dialect: str,
        schemas: Mapping[str, str],
    ) -> None:
        """`short` has the node for each name that SQL gives without its database or schema."""
        self._dialect = dialect
        namespaces = _namespaces({node.relation[1] for node in nodes.values()}, schemas)
        databases: defaultdict[tuple[str, ...], set[str]] = defaultdict(set)
        for node in nodes.values():
            databases[key(node.relation[1:])].add(names.key(node.relation[0]))
        self._by_parts: dict[tuple[str, ...], str] = {}
        self._files: dict[str, str] = {}
        self._taken: set[str] = set()
        self.names: dict[str, str] = {}
        """By node, the table that its readers read."""
        self.histories: dict[str, str] = {}
        """By snapshot, its history table. Its readers read a view that has dbt's columns."""
        # Sources last, so that one which names a node's relation gets that node's table.
        for unique_id in sorted(nodes, key=lambda each: nodes[each].resource_type == "source"):
            node = nodes[unique_id]
            database, schema, own = node.relation
            parts = key(tuple(filter(None, node.relation)))
            if parts not in self._by_parts:
                above = [database] if len(databases[parts[-2:]]) > 1 and database else []
                name = self._free([*above, namespaces[schema], own])
                if node.resource_type == "snapshot":
                    self.histories[unique_id] = name
                    name = self._free([*above, f"{namespaces[schema]}_dbt", own])
                self._by_parts[parts] = name
            self.names[unique_id] = self._by_parts[parts]
            if is_outside_file(node) and node.relation_name:
                self._files[node.relation_name] = self.names[unique_id]
        self._short = {parts: self.names[unique_id] for parts, unique_id in short.items()}

    def _free(self, parts: list[str]) -> str:
        name = ".".join(map(file_safe, parts))
        name = f"dbt_{name}" if names.is_system(name) else name
        while name.casefold() in self._taken:
            name += "_"
        self._taken.add(name.casefold())
        return name

    def sql(self, name: str) -> str:
        """A Lakana name as the project's dialect spells it."""
        return ".".join(
            exp.to_identifier(part, quoted=not _is_plain(part)).sql(self._dialect)
            for part in name.split(".")
        )

    def spliced(self, sql: str, instead: Mapping[str, str] = {}) -> str:
        """The same text, comments and strings included, but for the names of relations.

        `instead` has, by table, the SQL to put in place of its name.
        """
        return self.rewritten(sql, instead)[0]

    def rewritten(self, sql: str, instead: Mapping[str, str] = {}) -> tuple[str, set[str]]:
        """As `spliced`, with the tables that the SQL names."""
        read = set()
        for location, name in self._files.items():
            after_keyword = rf"(?i:(\bfrom\s+|\bjoin\s+)){re.escape(location)}"
            sql, count = re.subn(after_keyword, r"\1" + self.sql(name).replace("\\", r"\\"), sql)
            read |= {name} if count else set()
        pieces, done = [], 0
        for start, end, name in sorted({*self._mentions(sql), *self._short_mentions(sql)}):
            pieces += [sql[done:start], instead.get(name) or self.sql(name)]
            done = end
            read.add(name)
        return "".join(pieces) + sql[done:], read

    def _mentions(self, sql: str) -> Iterator[tuple[int, int, str]]:
        tokens = sqlglot.tokenize(sql, self._dialect)
        for index, token in enumerate(tokens):
            continues_a_name = index and tokens[index - 1].token_type is TokenType.DOT
            if not continues_a_name and (found := self._relation_at(tokens[index : index + 5])):
                yield token.start, found[1], found[0]

    def _short_mentions(self, sql: str) -> Iterator[tuple[int, int, str]]:
        """Only a parser can tell these from columns."""
        text = names.key(sql)
        if any(parts[-1] in text for parts in self._short):
            for start, end, parts in unreferenced.mentions(sql, self._dialect):
                if name := self._short.get(key(parts)):
                    yield start, end, name

    def _relation_at(self, tokens: list[Token]) -> tuple[str, int] | None:
        parts: list[str] = []
        for place, token in enumerate(tokens):
            if place % 2:
                if token.token_type is not TokenType.DOT:
                    break
            elif token.token_type is TokenType.STRING:
                break
            else:
                # BigQuery allows one pair of quotes around the whole name.
                parts += token.text.split(".") if self._dialect == "bigquery" else [token.text]
                if name := self._by_parts.get(key(tuple(parts))):
                    return name, token.end + 1
        return None


def _namespaces(found: set[str], schemas: Mapping[str, str]) -> dict[str, str]:
    """By schema, its namespace. dbt names a custom schema FROM_custom, which becomes TO_custom."""
    renamed = {schema: schema for schema in found}
    for old in sorted(schemas, key=len):
        matching = [s for s in found if f"{s}_".lower().startswith(f"{old}_".lower())]
        if not matching:
            raise ValidationError(
                f"The dbt project has no schema {old}. Give --schema one of "
                f"{', '.join(sorted(found))}."
            )
        renamed |= {schema: schemas[old] + schema[len(old) :] for schema in matching}
    return renamed


def column_sql(name: str) -> str:
    return name if _is_plain(name) else quoting.identifier(name)


def _is_plain(name: str) -> bool:
    return bool(re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name)) and name.lower() not in keywords()
