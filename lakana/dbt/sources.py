"""A dbt-duckdb source that lies in files, as an asset that reads them."""

import os
import re
from pathlib import Path

import sqlglot
from sqlglot import exp

from lakana import storage
from lakana.dbt.drafts import AssetDraft, CannotCarry
from lakana.dbt.manifest import Node

_READERS = {".csv": "read_csv", ".tsv": "read_csv", ".parquet": "read_parquet"}


def file_source(node: Node, project: Path, into: Path) -> tuple[AssetDraft, list[str]]:
    """The asset, and the folders that `sources:` must list for it."""
    location = node.relation_name or ""
    if location.startswith("'"):
        reader = _READERS.get(Path(location.strip("'").removesuffix(".gz")).suffix, "read_json")
        location = f"{reader}({location})"
    query = sqlglot.parse_one(f"SELECT * FROM {location}", "duckdb")
    call = next((t.this for t in query.find_all(exp.Table) if isinstance(t.this, exp.Func)), None)
    first = next(call.iter_expressions(), None) if call else None
    paths = [text for text in first.find_all(exp.Literal) if text.is_string] if first else []
    if not paths or any("://" in p.name and not storage.is_remote(p.name) for p in paths):
        raise CannotCarry("Its external_location is not a local or S3 file. Load it as a table.")
    folders = []
    for path in paths:
        place = path.name
        if not storage.is_remote(place):
            # dbt's paths start at its project, and Lakana's at the new one.
            whole = Path(os.path.abspath(project / place))
            inside = whole.is_relative_to(os.path.abspath(into))
            place = os.path.relpath(whole, into) if inside else str(whole)
        path.set("this", place)
        folders.append((re.split(r"[*?\[]", place)[0].rpartition("/")[0] or ".") + "/")
    return AssetDraft(query.sql("duckdb", normalize_functions="lower")), folders
