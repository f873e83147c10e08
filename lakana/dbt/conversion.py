"""A whole manifest as the files of a project, with an account of what is not in them."""

import graphlib
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from msgspec.structs import replace
from sqlglot.errors import SqlglotError

from lakana import names
from lakana.dbt import (
    checks,
    contracts,
    drafts,
    frozen,
    models,
    nulls,
    python_models,
    seeds,
    snapshots,
    unit_tests,
    unreferenced,
    variables,
)
from lakana.dbt.drafts import AssetDraft, CannotCarry, CheckDraft, Verbatim
from lakana.dbt.files import Files
from lakana.dbt.manifest import Manifest, Node, above
from lakana.dbt.relations import Relations, file_safe, is_outside_file
from lakana.dbt.translation import dialect_of
from lakana.errors import ValidationError
from lakana.project.layout import MAX_CHECKS_ON_A_TABLE
from lakana.records import Record

_IGNORED_SETTINGS = (
    *("pre-hook", "post-hook", "sql_header", "grants", "partition_by", "incremental_predicates"),
    *("merge_update_columns", "merge_exclude_columns", "merge_update_set_expressions"),
    *("merge_update_condition", "merge_insert_condition", "merge_on_using_columns"),
    *("merge_clauses", "predicates", "partitioned_by"),
)
_NO_EQUAL = {
    "operation": "Lakana runs no on-run-start or on-run-end hooks.",
    "analysis": "An analysis builds no table. Run its compiled SQL with `lakana sql`.",
}


class Loss(Record, frozen=True):
    node: str
    """dbt's unique id."""
    reason: str
    left_out: bool
    """Whether the whole node is missing from the project, and not just a part of it."""


class PlacedCheck(Record, frozen=True):
    node: Node
    table: str
    name: str
    settings: dict[str, Any]


class Conversion:
    def __init__(
        self, manifest: Manifest, project: Path, into: Path, schemas: Mapping[str, str]
    ) -> None:
        self.losses: list[Loss] = []
        self.assets: dict[str, AssetDraft] = {}
        self.checks: defaultdict[str, dict[str, str]] = defaultdict(dict)
        """By table, the names of its checks under their keys."""
        self.tests: list[PlacedCheck] = []
        self.inputs: dict[str, str] = {}
        """From each table that the project reads and does not build to its node."""
        self.pasts: dict[str, str] = {}
        """From each table that goes on from the rows that dbt kept to its node."""
        self.built_by_dbt: dict[str, Node] = {}
        self.files: dict[str, bytes] = {}
        self._manifest, self._project, self._outside = manifest, project, Files(project, into)
        self._waits: defaultdict[str, set[str]] = defaultdict(set)
        """By node, the other nodes that its checks read."""
        self._variables: dict[str, Verbatim] = {}
        self._declared: defaultdict[str, dict[str, Any]] = defaultdict(dict)
        self._dialect = dialect_of(manifest.metadata.adapter_type or "duckdb")
        everything = manifest.nodes | manifest.sources
        enabled = {k: n for k, n in everything.items() if n.config.get("enabled", True)}
        self.nodes, short = unreferenced.declared(enabled, self._dialect)
        tables = {k: n for k, n in self.nodes.items() if n.is_table}
        self.relations = Relations(tables, short, self._dialect, schemas)
        self._order = {unique_id: n for n, unique_id in enumerate(_in_order(self.nodes))}
        self._convert()
        self._render(manifest.metadata.project_name or project.resolve().name)

    def _convert(self) -> None:
        """Readers come before what they read, which has a place only if something reads it."""
        of_kind: defaultdict[str, list[str]] = defaultdict(list)
        for unique_id in self._order:
            of_kind[self.nodes[unique_id].resource_type].append(unique_id)
        for kind in ("seed", "snapshot", "model"):
            self._each(of_kind.pop(kind, []), self._add_table)
        self._each(of_kind.pop("source", []), self._add_source)
        self._each(of_kind.pop("test", []), self._add_test)
        self._each(self._manifest.unit_tests, self._add_unit_test)
        for kind, others in of_kind.items():
            reason = _NO_EQUAL.get(kind, "Lakana has no such thing.")
            self.losses += [Loss(unique_id, reason, True) for unique_id in others]
        for kind in ("exposures", "metrics", "semantic_models", "saved_queries", "functions"):
            reason = f"Lakana has no {kind.replace('_', ' ')}."
            self.losses += [Loss(each, reason, True) for each in getattr(self._manifest, kind)]

    def _each(self, unique_ids: Iterable[str], add: Callable[[str], Iterable[str]]) -> None:
        """`add` gives what it could not carry of a node."""
        for unique_id in unique_ids:
            try:
                self.losses += [Loss(unique_id, loss, False) for loss in add(unique_id)]
            except (CannotCarry, SqlglotError) as error:
                reason = str(error).partition("\n")[0]
                if isinstance(error, SqlglotError):
                    reason = f"Its {self._dialect} SQL cannot be translated ({reason}). Rewrite it."
                self.losses.append(Loss(unique_id, reason, True))

    def _add_table(self, unique_id: str) -> list[str]:
        node, relations, dialect = self.nodes[unique_id], self.relations, self._dialect
        if node.is_ephemeral:
            return frozen.at_compile(node, self._manifest.macros)
        table = relations.histories.get(unique_id) or relations.names[unique_id]
        self.built_by_dbt[table], parents = node, self._parents(node)
        if node.resource_type == "model":
            draft = models.model(node, table, parents, relations, dialect)
        elif node.resource_type == "seed":
            draft = seeds.seed(node, self._project, dialect)
        else:
            draft = snapshots.history(node, relations, dialect)
        losses = [f"Lakana has no {key}." for key in _IGNORED_SETTINGS if node.config.get(key)]
        if (
            node.config.get("full_refresh") is False
            and draft.settings.get("materialize") == "incremental"
        ):
            losses.append("Lakana has no full_refresh: false, so --full-refresh builds it again.")
        losses += [*draft.losses, *frozen.at_compile(node, self._manifest.macros)]
        types, body = contracts.types(node, dialect), draft.body
        promised, unkept = contracts.constraints(node, relations.sql(table), dialect)
        if isinstance(body, str) and draft.suffix == "sql":
            body = self._outside.of_model(body)
            body, fixed = variables.with_variables(node.raw_code, body, self._variables)
            losses += [f"The var {name} keeps the value that dbt compiled." for name in fixed]
            if draft.settings.get("materialize") != "view":
                body = contracts.with_casts(body, types) if types else nulls.typed(body)
        settings = _settings(node, draft.settings, types)
        if draft.suffix == "py":
            body = python_models.python_file(node, parents, settings)
            self.files[python_models.CONTEXT] = python_models.context_file()
        elif draft.suffix != "sql" and settings.pop("tags"):
            losses.append("A data file has no tags.")
        self.assets[table] = AssetDraft(body, settings, suffix=draft.suffix)
        if settings.get("materialize") in ("incremental", "history") and "window" not in settings:
            self.pasts[table] = unique_id
        self._note_reads(node)
        for name, check in promised.items() if types else ():
            self._place(table, name, check)
        return losses + unkept

    def _add_source(self, unique_id: str) -> list[str]:
        node, table = self.nodes[unique_id], self.relations.names[unique_id]
        if table not in self.inputs:
            raise CannotCarry("No model reads it.")
        fresh, losses = contracts.freshness(node, self.relations.sql(table), self._dialect)
        if is_outside_file(node):
            self.assets[table] = AssetDraft(self._outside.of_source(node), _settings(node, {}, {}))
        for name, check in fresh.items():
            self._place(table, name, check)
        return losses

    def _add_test(self, unique_id: str) -> list[str]:
        node, known = self.nodes[unique_id], self.relations.names
        tested = self._tested(node)
        referred = next((parent for parent in node.depends_on.nodes if parent != tested), tested)
        own = known.get(tested or "")
        draft, named = checks.check(
            node, own, known.get(referred or ""), self.relations, self._dialect
        )
        if not (read := [each for each in self.read_by(node) if known[each] in named]):
            raise CannotCarry("dbt answered it while compiling: its SQL reads no table.")
        if own and not self._is_there(tested or ""):
            raise CannotCarry(f"No model reads {own}, so the project cannot check it.")
        if not (there := [each for each in read if self._is_there(each)]):
            raise CannotCarry("It reads no table that the project builds or reads.")
        choices = [*(each for each in there if each == tested), *reversed(there)]
        holder = next((each for each in choices if self._can_wait(each, read)), there[-1])
        self._waits[holder].update(each for each in read if each != holder)
        table = known[holder]
        self._note_reads(node)
        name = self._place(
            table, node.name, draft if table == own else replace(draft, declared=None)
        )
        self.tests.append(PlacedCheck(node, table, name, draft.settings))
        losses = [*draft.losses, *frozen.at_compile(node, self._manifest.macros)]
        if tested and not own:
            losses.append(f"Its model is ephemeral, so it is a check of {table}.")
        return losses

    def _add_unit_test(self, unique_id: str) -> list[str]:
        test = self._manifest.unit_tests[unique_id]
        tested = next(iter(test.depends_on.nodes), "")
        if (table := self.relations.names.get(tested, "")) not in self.assets:
            raise CannotCarry("Its model is not an asset.")
        if "window" in self.assets[table].settings:
            raise CannotCarry("Its model is built by windows. Write it again, with a `window`.")
        parents = self._parents(self.nodes[tested])
        keys = unit_tests.unit_test(test, parents, self._variables, self._dialect)
        path = f"unit_tests/{table.replace('.', '/')}/{file_safe(test.name)}.yaml"
        self.files[path] = drafts.as_yaml(keys).encode()
        return []

    def _place(self, table: str, name: str, draft: CheckDraft) -> str:
        """Adds the check, and returns the name that it got."""
        if len(self.checks[table]) == MAX_CHECKS_ON_A_TABLE:
            raise CannotCarry(f"{table} has too many checks already. Combine some.")
        name = file_safe(name)
        while names.key(name) in self.checks[table]:
            name += "_"
        self.checks[table][names.key(name)] = name
        if draft.declared and (table not in self.assets or self.assets[table].suffix != "py"):
            self._declared[table][name] = draft.declared | _given(draft.settings)
        else:
            path = f"checks/{table.replace('.', '/')}/{name}.sql"
            self.files[path] = drafts.sql_file(draft.settings, draft.query)
        return name

    def _can_wait(self, table: str, read: list[str]) -> bool:
        """Whether a check of the table can wait for these: none is built, or checked, from it."""
        found: set[str] = set()
        waiting = [each for each in read if each != table]
        while waiting:
            if (each := waiting.pop()) in self.nodes and each not in found:
                found.add(each)
                waiting += [*self.nodes[each].depends_on.nodes, *self._waits[each]]
        return table not in found

    def _is_there(self, unique_id: str) -> bool:
        table = self.relations.histories.get(unique_id) or self.relations.names[unique_id]
        return table in self.assets or self.relations.names[unique_id] in self.inputs

    def _note_reads(self, node: Node) -> None:
        """Whatever is read and, in the end, has no asset is an input."""
        for parent in self.read_by(node):
            self.inputs.setdefault(self.relations.names[parent], parent)

    def _parents(self, node: Node) -> dict[str, Node]:
        """By table, or by unique id where one is ephemeral."""
        known = self.relations.names
        return {known.get(p, p): self.nodes[p] for p in node.depends_on.nodes if p in self.nodes}

    def _tested(self, node: Node) -> str | None:
        """The node that a generic test is declared on. dbt lists it after the one referred to."""
        if node.test_metadata is None:
            return None
        return node.attached_node or next(reversed(node.depends_on.nodes), None)

    def read_by(self, node: Node) -> list[str]:
        """The tables, through ephemeral models. Each comes after those it is built from."""
        found = above(node, self.nodes, lambda parent: parent.is_ephemeral)
        return sorted(found & self.relations.names.keys(), key=self._order.__getitem__)

    def _render(self, project_name: str) -> None:
        for unique_id, history in self.relations.histories.items():
            if history in self.assets and (view := self.relations.names[unique_id]) in self.inputs:
                node, table = self.nodes[unique_id], self.relations.sql(history)
                self.assets[view] = snapshots.with_dbt_columns(node, table, self._dialect)
        self.inputs = {t: node for t, node in self.inputs.items() if t not in self.assets}
        data_files = {}
        for table, asset in self.assets.items():
            settings, body = asset.settings | {"checks": self._declared[table]}, asset.body
            path = f"assets/{table.replace('.', '/')}.{asset.suffix}"
            self.files[path] = drafts.sql_file(settings, body) if isinstance(body, str) else body
            if asset.suffix in ("csv", "parquet"):
                data_files[table] = _given(settings)
        inputs = {
            table: _given(
                _settings(self.nodes[node], {}, {})
                | {"tags": None, "checks": self._declared[table]}
            )
            for table, node in sorted(self.inputs.items())
        }
        project = {
            "repo": re.sub(r"^-|[^A-Za-z0-9_-]", "_", project_name)[:64],
            "sources": sorted(self._outside.folders),
            "vars": self._variables,
            "inputs": _given(inputs),
            "seeds": _given(data_files),
        }
        self.files["lakana.yaml"] = drafts.as_yaml(_given(project)).encode()


def _given(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if value}


def _settings(node: Node, drafted: dict[str, Any], types: dict[str, str]) -> dict[str, Any]:
    """The node's documentation and contract, with the settings that its draft has."""
    columns = drafted.get("columns") or {name: {"type": kind} for name, kind in types.items()}
    spelled = {names.key(name): name for name in columns}
    for name, column in node.columns.items():
        if words := (column.description or "").strip():
            typed = spelled.get(names.key(name))
            columns[typed or name] = columns[typed] | {"description": words} if typed else words
    owner = (node.config.get("meta") or node.meta).get("owner")
    return {
        "description": (node.description or node.source_description or "").strip(),
        "owner": owner if isinstance(owner, str) else None,
        "tags": list(dict.fromkeys(node.tags)),
        **drafted,
        "columns": columns,
    }


def _in_order(nodes: dict[str, Node]) -> list[str]:
    graph = {k: [p for p in nodes[k].depends_on.nodes if p in nodes] for k in sorted(nodes)}
    try:
        return list(graphlib.TopologicalSorter(graph).static_order())
    except graphlib.CycleError as error:
        raise ValidationError(
            f"The dbt project has a cycle: {' -> '.join(error.args[1])}. Break it, and compile."
        ) from error
