"""`columns`: each one's description and type, and the descriptions that pass downstream."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from lakana import names
from lakana.errors import LakanaError
from lakana.project import values
from lakana.project.document import Node
from lakana.project.manifest import Asset, Engine, Input
from lakana.project.problems import Fault
from lakana.records import Record
from lakana.sql import constants, passthrough
from lakana.sql.tokens import Tokens, fold
from lakana.sql.tree import tree


class Columns(Record, frozen=True):
    docs: dict[str, str]
    types: dict[str, str]


def _type(node: Node) -> str:
    """As DuckDB spells it."""
    cast = f"CAST(NULL AS {values.name(node)}\n)"
    try:
        tokens = Tokens(cast)
        if tokens.closing(1) == len(tokens.words) - 1 and tree(tokens, before="SELECT "):
            return str(constants.evaluate(f"SELECT typeof({cast})")[0][0])
    except LakanaError:
        pass
    raise values.wrong(node, 'Use a type of DuckDB, in quotes if it has a comma: "DECIMAL(18,2)".')


_KEYS: dict[str, values.Reader] = {"type": values.shaped(values.TEXT)(_type)}
_KEYS["description"] = values.prose


@values.shaped(values.mapping_of({"anyOf": [values.TEXT, values.object_of(_KEYS)]}))
def read_columns(node: Node) -> Columns:
    seen: dict[str, str] = {}
    found = Columns({}, {})
    for column, entry in values.entries(node).items():
        if (first := seen.setdefault(names.key(column), column)) != column:
            raise Fault(entry.line, f"{column} and {first} are the same column. Keep one.")
        if entry.value is None:
            raise values.wrong(entry, "Describe the column, in quotes if the text has a comma.")
        if isinstance(entry.value, dict):
            keys = values.sound_fields(entry, _KEYS)
        else:
            keys = {"description": values.prose(entry)}
        for key, place in (("description", found.docs), ("type", found.types)):
            if key in keys:
                place[column] = keys[key]
    return found


def with_inherited(assets: Sequence[Asset], inputs: Iterable[Input]) -> tuple[Asset, ...]:
    """The assets, which come after those that they read, with what their columns inherit."""
    known = {names.key(each.name): each.columns for each in inputs}
    found = []
    for asset in assets:
        tables = {
            name: {fold(column): doc for column, doc in docs.items() if doc}
            for name in asset.inputs
            if (docs := known.get(names.key(name)))
        }
        if tables and asset.query and asset.dialect is Engine.DUCKDB:
            own, carried = set(map(fold, asset.columns)), passthrough.carried(asset.query, tables)
            asset = replace(asset, inherited={c: carried[c] for c in carried if c not in own})
        known[names.key(asset.name)] = asset.docs
        found.append(asset)
    return tuple(found)
