"""A whole manifest as the files of a project, with an account of what is not in them."""

import graphlib
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sqlglot.errors import SqlglotError

from lakana import names
from lakana.dbt import checks, drafts, models, seeds, template
from lakana.dbt.drafts import AssetDraft, CannotCarry
from lakana.dbt.manifest import Manifest, Node
from lakana.dbt.relations import Relations, file_safe, is_outside_file
from lakana.dbt.translation import dialect_of
from lakana.errors import ValidationError
from lakana.project.layout import MAX_CHECKS_ON_A_TABLE
from lakana.records import Record

_IGNORED_SETTINGS = (
    *("pre-hook", "post-hook", "sql_header", "grants", "partition_by", "incremental_predicates"),
    *("merge_update_columns", "merge_exclude_columns"),
)
_NO_EQUAL = {
    "snapshot": "Lakana has no dbt snapshots. Load its table, or rebuild it as an increment.",
    "operation": "Lakana runs no on-run-start or on-run-end hooks.",
    "analysis": "An analysis builds no table. Run its compiled SQL with `lakana sql`.",
}


class Loss(Record, frozen=True):
    node: str
    """dbt's unique id."""
    reason: str
    left_out: bool
    """Whether the whole node is missing from the project, and not just a part of it."""


class Conversion:
    def __init__(self, manifest: Manifest, project: Path, into: Path) -> None:
        self.losses: list[Loss] = []
        self.assets: dict[str, AssetDraft] = {}
        self.checks: defaultdict[str, list[str]] = defaultdict(list)
        self.inputs: set[str] = set()
        self.files: dict[str, bytes] = {}
        self._project, self._into = project, into
        self._folders: set[str] = set()
        self._declared: defaultdict[str, dict[str, Any]] = defaultdict(dict)
        self._left_out: set[str] = set()
        self._dialect = dialect_of(manifest.metadata.adapter_type or "duckdb")
        everything = manifest.nodes | manifest.sources
        self._nodes = {k: n for k, n in everything.items() if n.config.get("enabled", True)}
        tables = {
            unique_id: node
            for unique_id, node in self._nodes.items()
            if node.resource_type in ("model", "seed", "snapshot", "source")
            and not node.is_ephemeral
        }
        self._relations = Relations(tables, self._dialect)
        self._order = {unique_id: n for n, unique_id in enumerate(_in_order(self._nodes))}
        # Tests last: whether a source is read is known only once every model is placed.
        for unique_id in sorted(self._order, key=lambda k: self._nodes[k].resource_type == "test"):
            with self._carrying(unique_id):
                self._add(unique_id, self._nodes[unique_id])
        for kind in ("exposures", "metrics", "semantic_models", "unit_tests"):
            reason = f"Lakana has no {kind.replace('_', ' ')}."
            self.losses += [Loss(unique_id, reason, True) for unique_id in getattr(manifest, kind)]
        self._render(manifest.metadata.project_name or project.resolve().name)

    @contextmanager
    def _carrying(self, unique_id: str) -> Iterator[None]:
        try:
            yield
        except (CannotCarry, SqlglotError) as error:
            reason = str(error).partition("\n")[0]
            if isinstance(error, SqlglotError):
                reason = f"Its {self._dialect} SQL cannot be translated ({reason}). Rewrite it."
            self._left_out.add(unique_id)
            self.losses.append(Loss(unique_id, reason, True))

    def _add(self, unique_id: str, node: Node) -> None:
        if node.resource_type not in ("model", "seed", "source", "test"):
            raise CannotCarry(_NO_EQUAL.get(node.resource_type, "Lakana has no such thing."))
        if missing := [p for p in node.depends_on.nodes if p in self._left_out]:
            raise CannotCarry(f"It reads {missing[0]}, which was left out.")
        if node.resource_type == "test":
            self._add_check(unique_id, node)
        elif not node.is_ephemeral:
            self._add_table(unique_id, node)

    def _add_table(self, unique_id: str, node: Node) -> None:
        table = self._relations.names[unique_id]
        if node.resource_type == "model":
            draft = models.model(node, table, self._relations, self._dialect)
        elif node.resource_type == "seed":
            draft = seeds.seed(node, self._project, self._dialect)
        elif is_outside_file(node):
            draft, folders = models.file_source(node, self._project, self._into)
            self._folders.update(folders)
        else:
            draft = None
        losses = [f"Lakana has no {key}." for key in _IGNORED_SETTINGS if node.config.get(key)]
        if node.constraints or any(column.constraints for column in node.columns.values()):
            losses.append("Its constraints are not enforced. Declare them as checks.")
        if (node.config.get("contract") or {}).get("enforced"):
            losses.append("Its contract is not enforced. Cast its columns to those types.")
        if node.loaded_at_field:
            losses.append("Its freshness is not checked. Declare a freshness check on a reader.")
        losses += template.fixed_at_compile(node.raw_code, node.compiled_code or "")
        docs = _documentation(node)
        if any(docs.values()) and not (draft and isinstance(draft.body, str)):
            losses.append("Its descriptions and tags have no place: it is not a SQL asset.")
        if draft:
            self.assets[table] = AssetDraft(draft.body, docs | draft.settings)
            self.inputs.update(self._tables_read(node))
            losses += draft.losses
        self.losses += [Loss(unique_id, loss, False) for loss in losses]

    def _add_check(self, unique_id: str, node: Node) -> None:
        parents = node.depends_on.nodes
        tested = self._tested(node)
        table = self._relations.names.get(tested or "")
        referred = next((parent for parent in parents if parent != tested), tested)
        other = self._relations.names.get(referred or "")
        draft = checks.check(node, table, other, self._relations, self._dialect)
        losses, declared = list(draft.losses), draft.declared
        losses += template.fixed_at_compile(node.raw_code, node.compiled_code or "")
        if table and other and table in self._tables_read(self._nodes[referred or ""], deep=True):
            # A check cannot wait for a table that is built from its own.
            table, declared = other, None
        if table is None:
            # The last table to be built, so that every table that it reads is ready.
            known = [t for t in self._tables_read(node) if t in self.assets or t in self.inputs]
            if not known:
                raise CannotCarry("It reads no table that the project builds or reads.")
            table = known[-1]
            if tested:
                losses.append(f"Its model is ephemeral, so it is a check of {table}.")
        elif table not in self.assets and table not in self.inputs:
            raise CannotCarry(f"No model reads {table}, so the project cannot check it.")
        if len(self.checks[table]) == MAX_CHECKS_ON_A_TABLE:
            raise CannotCarry(f"{table} has too many checks already. Combine some.")
        name = file_safe(node.name)
        while names.key(name) in map(names.key, self.checks[table]):
            name += "_"
        self.checks[table].append(name)
        self.inputs.update(self._tables_read(node))
        asset = self.assets.get(table)
        if declared and asset and isinstance(asset.body, str):
            given = {key: value for key, value in draft.settings.items() if value}
            self._declared[table][name] = declared | given
        else:
            path = f"checks/{table.replace('.', '/')}/{name}.sql"
            self.files[path] = drafts.sql_file(draft.settings, draft.query)
        self.losses += [Loss(unique_id, loss, False) for loss in losses]

    def _tested(self, node: Node) -> str | None:
        """The node that a generic test is declared on. dbt lists it after the one referred to."""
        if node.test_metadata is None:
            return None
        return node.attached_node or next(reversed(node.depends_on.nodes), None)

    def _tables_read(self, node: Node, *, deep: bool = False) -> list[str]:
        """Through ephemeral models or, if deep, all. Each comes after those it is built from."""
        found: set[str] = set()
        waiting = list(node.depends_on.nodes)
        while waiting:
            if (parent := waiting.pop()) in self._nodes and parent not in found:
                found.add(parent)
                if deep or self._nodes[parent].is_ephemeral:
                    waiting += self._nodes[parent].depends_on.nodes
        known = self._relations.names
        return [known[p] for p in sorted(found, key=self._order.__getitem__) if p in known]

    def _render(self, project_name: str) -> None:
        self.inputs -= set(self.assets)
        for table, asset in self.assets.items():
            path = f"assets/{table.replace('.', '/')}"
            if isinstance(asset.body, bytes):
                self.files[f"{path}.parquet"] = asset.body
            else:
                settings = asset.settings | {"checks": self._declared[table]}
                self.files[f"{path}.sql"] = drafts.sql_file(settings, asset.body)
        project: dict[str, Any] = {"repo": re.sub(r"^-|[^A-Za-z0-9_-]", "_", project_name)[:64]}
        if self._folders:
            project["sources"] = sorted(self._folders)
        self.files["lakana.yaml"] = drafts.as_yaml(project).encode()


def _documentation(node: Node) -> dict[str, Any]:
    owner = (node.config.get("meta") or node.meta).get("owner")
    return {
        "description": (node.description or "").strip(),
        "owner": owner if isinstance(owner, str) else None,
        "tags": list(dict.fromkeys(node.tags)),
        "columns": {n: c.description.strip() for n, c in node.columns.items() if c.description},
    }


def _in_order(nodes: dict[str, Node]) -> list[str]:
    graph = {k: [p for p in nodes[k].depends_on.nodes if p in nodes] for k in sorted(nodes)}
    try:
        return list(graphlib.TopologicalSorter(graph).static_order())
    except graphlib.CycleError as error:
        raise ValidationError(
            f"The dbt project has a cycle: {' -> '.join(error.args[1])}. Break it, and compile."
        ) from error
