"""The files that a dbt-duckdb project reads, and the folders that `sources:` must list for them."""

import os
import re
from pathlib import Path

import sqlglot
from sqlglot import exp

from lakana import storage
from lakana.dbt.drafts import CannotCarry
from lakana.dbt.manifest import Node
from lakana.sql import quoting

_READERS = {".csv": "read_csv", ".tsv": "read_csv", ".parquet": "read_parquet"}
_BY_NAME = re.compile(
    r"(?i)(\b(?:from|join)\s+)('[^'\n]+\.(?:csv|tsv|parquet|\w*jsonl?)(?:\.gz)?')"
)
_BY_CALL = re.compile(r"(?i)(\bread_(?:csv|parquet|json|ndjson)\w*\(\s*)'([^'\n]+)'")


class Files:
    def __init__(self, project: Path, into: Path) -> None:
        self.folders: set[str] = set()
        self._project, self._into = project, into

    def of_source(self, node: Node) -> str:
        """The query for a source's `external_location`."""
        location = node.relation_name or ""
        location = _call(location) if location.startswith("'") else location
        query = sqlglot.parse_one(f"SELECT * FROM {location}", "duckdb")
        calls = (t.this for t in query.find_all(exp.Table) if isinstance(t.this, exp.Func))
        first = next(call.iter_expressions(), None) if (call := next(calls, None)) else None
        paths = [text for text in first.find_all(exp.Literal) if text.is_string] if first else []
        if not paths or any(_is_out_of_reach(path.name) for path in paths):
            raise CannotCarry(
                "Its external_location is not a local or S3 file. Load it as a table."
            )
        for path in paths:
            path.set("this", self._moved(path.name))
        return query.sql("duckdb", normalize_functions="lower")

    def of_model(self, query: str) -> str:
        """The query, with each file that it names read from where the new project is."""

        def moved(found: re.Match[str]) -> str:
            if _is_out_of_reach(found[2]):
                raise CannotCarry("It reads a file that is neither local nor on S3. Load its rows.")
            return found[1] + quoting.text(self._moved(found[2]))

        return _BY_CALL.sub(moved, _BY_NAME.sub(lambda found: found[1] + _call(found[2]), query))

    def _moved(self, place: str) -> str:
        if not storage.is_remote(place):
            # dbt's paths start at its project, and Lakana's at the new one.
            whole = Path(os.path.abspath(self._project / place))
            inside = whole.is_relative_to(os.path.abspath(self._into))
            place = os.path.relpath(whole, self._into) if inside else str(whole)
        self.folders.add((re.split(r"[*?\[]", place)[0].rpartition("/")[0] or ".") + "/")
        return place


def _call(literal: str) -> str:
    reader = _READERS.get(Path(literal.strip("'").removesuffix(".gz")).suffix, "read_json")
    return f"{reader}({literal})"


def _is_out_of_reach(place: str) -> bool:
    return "://" in place and not storage.is_remote(place)
