"""One asset from its file: its builder reads it, and its settings are judged together."""

from collections.abc import Iterator
from typing import Any

import msgspec

from lakana import names
from lakana.builders.builder import AssetFile, Builder, Definition
from lakana.builders.registry import builder_reading
from lakana.checks.compiling import declared_check
from lakana.compiler import options
from lakana.compiler.config import Config
from lakana.materializations.registry import MATERIALIZATIONS, materialization_of
from lakana.project import sql_file, text, values
from lakana.project.document import Node
from lakana.project.manifest import (
    DECIDE_NO_ROWS,
    DECIDE_THE_ROWS,
    Asset,
    Check,
    Engine,
    Input,
    Language,
)
from lakana.project.problems import Problem, Report
from lakana.refresh.setting import AUTO, REFRESH, obstacle_to_refresh
from lakana.settings import Settings
from lakana.sql.parse import output_names
from lakana.sql.tokens import fold


class AssetReader:
    """Reads assets, and gathers the checks that they declare."""

    def __init__(
        self, config: Config, settings: Settings, queries: sql_file.Queries, shared_code: str
    ) -> None:
        self.checks: list[Check] = []
        self._config, self._queries, self._shared_code = config, queries, shared_code
        self._seeds = {names.key(each.table.name): each.table for each in config.seeds}
        self._readers = options.asset_readers(settings)
        self._defaults = {"retries": min(2, settings.run__max_retries), **config.defaults}
        self.undescribed: dict[str, tuple[int, list[str]]] = {}
        """By asset, the columns that must inherit a description, and the line to blame if not."""

    def read(self, name: str, data: bytes, report: Report) -> Asset | None:
        builder = builder_reading(report.path, data)
        choices = options.materializations(builder.gives)
        readers = {**self._readers, "materialize": values.choice(choices), **builder.keys}
        defaults: dict[str, Any] = {
            key: value
            for key, value in self._defaults_for(name).items()
            if key not in builder.ignored_defaults and (key != "materialize" or value in choices)
        }
        file = AssetFile(data, report, defaults, readers, self._queries, self._shared_code)
        definition = builder.define(file)
        self.declare(name, definition.settings.pop("checks", {}), report)
        if columns := definition.settings.get("columns"):
            definition.settings.update(columns=columns.docs, column_types=columns.types)
        asset = _with_refresh(_asset(name, report.path, builder, definition), definition, report)
        if asset.language == Language.FILE and (seed := self._seeds.get(names.key(name))):
            asset = _as_declared(asset, seed)
        if asset.function:
            logic = builder.logic(asset, {asset.path: data}.get)
            essence = text.fingerprint(logic, asset.function, self._shared_code)
            asset = msgspec.structs.replace(asset, essence=essence)
        if definition.front:
            self._judge(asset, builder, definition.front, definition.settings, report)
        return None if definition.code is None else asset

    def declare(self, table: str, checks: dict[str, Node], report: Report) -> None:
        for name, node in checks.items():
            arguments = (table, name, node, self._config.on_failure, self._queries, report)
            if check := report.attempt(declared_check, *arguments):
                self.checks.append(check)

    def _defaults_for(self, asset: str) -> dict[str, Any]:
        found = dict(self._defaults)
        for namespace in sorted(self._config.namespaces, key=len):
            if names.is_under(asset, namespace):
                found |= self._config.namespaces[namespace]
        return found

    def _judge(
        self, asset: Asset, builder: Builder, front: Node, found: dict[str, Any], report: Report
    ) -> None:
        refused = {key for key in self._readers if front.get(key) and key not in found}
        if refused.isdisjoint(("materialize", *(k for m in MATERIALIZATIONS for k in m.keys))):
            for key, message in _materialization_problems(asset, builder, found):
                report.add(front.line_of(key), message)
        for field in self._config.required_fields:
            if not found.get(field) and field not in refused:
                report.add(
                    front.line,
                    f"{asset.name} has no {field}, which lakana.yaml requires. "
                    f"Add it to {front.label}.",
                )
        if self._config.column_docs and asset.query and asset.dialect is not Engine.SPARK:
            is_read = "columns" in found or not front.get("columns")
            described = {names.key(column) for column, doc in asset.columns.items() if doc}
            named = output_names(asset.query) if is_read else ()
            missing = [name for name in named if names.key(name) not in described]
            self.undescribed[asset.name] = front.line_of("columns"), missing


def _asset(name: str, path: str, builder: Builder, definition: Definition) -> Asset:
    found, blank = definition.settings, Asset(name, path, builder.language, "")
    fields = {key: value for key, value in found.items() if key in Asset.__struct_fields__}
    settings = msgspec.to_builtins(
        {key: found[key] for key in sorted(found.keys() - fields.keys())}
    )
    # Only what differs from the default, so that a new setting changes no fingerprint.
    deciding = {
        key: found[key]
        for key in DECIDE_THE_ROWS
        if key in found and found[key] != getattr(blank, key)
    }
    deciding |= {key: value for key, value in settings.items() if key not in DECIDE_NO_ROWS}
    fingerprint = text.fingerprint(builder.language, definition.code, deciding)
    if "materialize" in fields and definition.front and definition.front.get("materialize"):
        fields["materialize"] = str(fields["materialize"])  # see `Asset.is_table_by_default`
    return Asset(name, path, builder.language, fingerprint, **fields, settings=settings)


def _as_declared(asset: Asset, seed: Input) -> Asset:
    """A data file with what `seeds` says of it. The types decide how it is read."""
    types = seed.column_types
    return msgspec.structs.replace(
        asset,
        description=seed.description or asset.description,
        owner=seed.owner or asset.owner,
        columns=seed.columns,
        column_types=types,
        fingerprint=text.fingerprint(asset.fingerprint, types) if types else asset.fingerprint,
    )


def _with_refresh(asset: Asset, definition: Definition, report: Report) -> Asset:
    """Only an asset that can be refreshed keeps the key. Any other ignores it as a default."""
    front, settings = definition.front, dict(asset.settings)
    if settings.pop(REFRESH, None) == AUTO:
        if not (obstacle := obstacle_to_refresh(asset)):
            return asset
        if front and front.get(REFRESH):
            message = f"refresh: auto is for SQL tables on DuckDB, but {obstacle}. Remove it."
            report.add(front.line_of(REFRESH), message)
    definition.settings.pop(REFRESH, None)
    return msgspec.structs.replace(asset, settings=settings)


def _materialization_problems(
    asset: Asset, builder: Builder, found: dict[str, Any]
) -> Iterator[tuple[str, str]]:
    chosen = materialization_of(asset)
    if chosen.takes not in builder.gives:
        yield (
            "materialize",
            f"A {builder.language} asset cannot have these settings. Use a SQL one.",
        )
    for key in found.keys() - chosen.keys.keys() - builder.keys.keys():
        owners = dict.fromkeys(each.name for each in MATERIALIZATIONS if key in each.keys)
        if chosen.name in owners:
            yield key, f"{key} does not go with the asset's other keys. Remove one or the other."
        elif owners:
            yield (
                key,
                f"{key} is only for materialize: {values.either(owners)}. "
                f"Set that, or remove {key}.",
            )
    yield from chosen.problems()


def lacking_docs(asset: Asset, line: int, undescribed: list[str]) -> Iterator[Problem]:
    if missing := [name for name in undescribed if fold(name) not in asset.inherited]:
        yield Problem(
            asset.path,
            line,
            f"lakana.yaml requires column_docs, and there are none for {', '.join(missing)}. "
            "Describe each under columns.",
        )
