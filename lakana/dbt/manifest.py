"""The parts of dbt's `manifest.json` that an import reads."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import msgspec

from lakana.errors import ValidationError
from lakana.records import Record

VERSIONS = range(7, 13)
"""Those of dbt Core 1.3 and later, where a node's SQL is `compiled_code`."""
BUILT_IN_TESTS = ("not_null", "unique", "accepted_values", "relationships")


class Column(Record, frozen=True):
    description: str | None = None
    data_type: str | None = None
    constraints: list[Any] = []


class DependsOn(Record, frozen=True):
    nodes: list[str] = []
    macros: list[str] = []


class GenericTest(Record, frozen=True):
    name: str
    namespace: str | None = None
    kwargs: dict[str, Any] = {}


class Node(Record, frozen=True):
    """A model, seed, snapshot, test, source or macro."""

    name: str
    resource_type: str = "source"
    package_name: str | None = None
    original_file_path: str = ""
    patch_path: str | None = None
    database: str | None = None
    schema: str | None = None
    alias: str | None = None
    identifier: str | None = None
    relation_name: str | None = None
    language: str = "sql"
    raw_code: str = ""
    compiled_code: str | None = None
    description: str | None = None
    tags: list[str] = []
    meta: dict[str, Any] = {}
    columns: dict[str, Column] = {}
    constraints: list[Any] = []
    config: dict[str, Any] = {}
    depends_on: DependsOn = DependsOn()
    test_metadata: GenericTest | None = None
    column_name: str | None = None
    attached_node: str | None = None
    loaded_at_field: str | None = None
    freshness: dict[str, Any] | None = None
    source_name: str | None = None
    source_description: str | None = None
    macro_sql: str = ""

    @property
    def code(self) -> str:
        return self.raw_code or self.macro_sql

    @property
    def only_warns(self) -> bool:
        return str(self.config.get("severity", "error")).lower() == "warn"

    @property
    def relation(self) -> tuple[str, str, str]:
        return (
            self.database or "",
            self.schema or "main",
            self.alias or self.identifier or self.name,
        )

    @property
    def is_ephemeral(self) -> bool:
        return self.config.get("materialized") == "ephemeral"

    @property
    def is_table(self) -> bool:
        has_rows = self.resource_type in ("model", "seed", "snapshot", "source")
        return has_rows and not self.is_ephemeral


def above(node: Node, nodes: Mapping[str, Node], through: Callable[[Node], bool]) -> set[str]:
    """The nodes that it reads, and what is read by those of them that `through` takes."""
    found: set[str] = set()
    waiting = list(node.depends_on.nodes)
    while waiting:
        if (parent := waiting.pop()) in nodes and parent not in found:
            found.add(parent)
            waiting += nodes[parent].depends_on.nodes if through(nodes[parent]) else ()
    return found


class Fixture(Record, frozen=True):
    input: str = ""
    rows: Any = None
    format: str = "dict"


class UnitTest(Record, frozen=True):
    name: str = ""
    description: str | None = None
    given: list[Fixture] = []
    expect: Fixture = Fixture()
    overrides: dict[str, Any] | None = None
    depends_on: DependsOn = DependsOn()


class _File(Record, frozen=True):
    original_file_path: str = ""


class Metadata(Record, frozen=True):
    dbt_schema_version: str = ""
    adapter_type: str | None = None
    project_name: str | None = None


class _Versioned(Record, frozen=True):
    metadata: Metadata = Metadata()


class Manifest(_Versioned, frozen=True):
    nodes: dict[str, Node] = {}
    sources: dict[str, Node] = {}
    exposures: dict[str, Any] = {}
    metrics: dict[str, Any] = {}
    semantic_models: dict[str, Any] = {}
    saved_queries: dict[str, Any] = {}
    functions: dict[str, Any] = {}
    unit_tests: dict[str, UnitTest] = {}
    macros: dict[str, Node] = {}
    disabled: dict[str, list[_File]] | None = None


def read(path: Path, compile_it: str) -> Manifest:
    try:
        content = path.read_text(encoding="utf-8-sig")
        _check_version(path, msgspec.json.decode(content, type=_Versioned).metadata)
        manifest = msgspec.json.decode(content, type=Manifest)
    except (msgspec.DecodeError, UnicodeError, OSError) as error:
        raise ValidationError(f"Cannot read {path}: {error}. {compile_it}") from error
    uncompiled = sorted(
        node.name
        for node in manifest.nodes.values()
        if node.resource_type == "model" and not node.is_ephemeral and node.compiled_code is None
    )
    if uncompiled:
        more = f" and {len(uncompiled) - 3} more" if len(uncompiled) > 3 else ""
        raise ValidationError(
            f"{path} has no compiled SQL for {', '.join(uncompiled[:3])}{more}. {compile_it}"
        )
    return manifest


def _check_version(path: Path, metadata: Metadata) -> None:
    found = re.search(r"manifest/v(\d{1,9})\.json$", metadata.dbt_schema_version)
    if not found or int(found[1]) not in VERSIONS:
        version = f"v{found[1]}" if found else repr(metadata.dbt_schema_version)
        raise ValidationError(
            f"{path} has the manifest version {version}, and Lakana reads v{VERSIONS[0]} to "
            f"v{VERSIONS[-1]}. Run `dbt compile` with dbt Core 1.3 to 1.12, then import again."
        )
