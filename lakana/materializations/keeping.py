"""Tables that keep rows between runs: what they remember of their asset, and if that changes.

Each snapshot's state names every logic that has made some of its rows, so a restore or a clone
carries the record with them. A table that has no record takes the asset's present logic.
"""

from collections.abc import Mapping
from enum import StrEnum
from typing import ClassVar

from msgspec.structs import replace

from lakana import names
from lakana.builders.builder import RowRequest
from lakana.builders.registry import builder_of
from lakana.errors import Conflict, PermissionDenied
from lakana.materializations.materialization import Build, Materialization
from lakana.project import values
from lakana.project.document import Node
from lakana.project.manifest import Asset, Check, Materialize, OnFailure
from lakana.tables import windows
from lakana.tables.evolution import Absent, SchemaChangePolicy
from lakana.tables.metadata import KEPT_AS, RUN_ID
from lakana.write import renaming
from lakana.write.updates import OnConflict, Target

_LOGIC, _KEY = "logic.", "unique_key"


class OnChange(StrEnum):
    WARN = "warn"
    REFUSE = "refuse"
    REBUILD = "rebuild"
    KEEP = "keep"


@values.shaped({"type": "object", "additionalProperties": {"type": "string"}})
def _renamed(node: Node) -> dict[str, str]:
    if not isinstance(node.value, dict):
        raise values.wrong(node, "Map each old name to its new one, like {amt: amount}.")
    found: dict[str, str] = {}
    for old, entry in node.value.items():
        if names.key(old) in found:
            raise values.wrong(entry, f"{old} is renamed twice. Keep one.")
        found[names.key(old)] = values.name(entry)
    return found


class KeepsRows(Materialization):
    """The base of each materialization whose builds add to the rows of earlier ones."""

    keys: ClassVar[Mapping[str, values.Reader]] = {
        "on_change": values.choice(OnChange),
        "renamed": _renamed,
    }
    remedy: ClassVar[str] = "run with --full-refresh"
    """What gives a table whose rows are all of the present asset."""

    @property
    def on_change(self) -> OnChange:
        return self.asset.setting("on_change", OnChange, OnChange.WARN)

    def check_problem(self, check: Check) -> str | None:
        if check.on_failure is OnFailure.KEEP:
            return f"{check.table} is {self.name}, so kept rows would stay. Use block or warn."
        return None

    def may_precede_appends(self) -> bool:
        return True

    def plan(self, build: Build) -> RowRequest:
        """All the rows, to join the table's or, in a full refresh, to replace them."""
        asset, scope, spec = self.asset, build.attempt.scope, build.spec
        if scope.rights.policies_on(asset.name):
            raise PermissionDenied(
                f"{scope.caller.name} has a row filter or mask on {asset.name}, and an "
                "increment needs the whole table. Run it as a principal that has none."
            )
        if not build.is_full_refresh:
            absent = Absent.DROP if asset.evolve_schema else Absent.REFUSE
            spec = replace(
                spec,
                policy=SchemaChangePolicy(absent, self.remedy),
                on_conflict=OnConflict.REBUILD,
                renamed=asset.setting("renamed", dict[str, str], {}),
            )
        return RowRequest(build.target, spec, is_increment=True)

    def starts_over(self, build: Build) -> bool:
        """Whether this build discards the stored rows."""
        return build.is_full_refresh or (build.has_old_logic and self.on_change is OnChange.REBUILD)

    def has_new_key(self, target: Target) -> bool:
        """Whether no build has yet made sure that the stored rows have each `unique_key` once."""
        return target.state.get(_KEY) != _key(self.asset)

    def added_to_key(self, target: Target) -> list[str]:
        """The columns of the `unique_key` that the record shows were no part of the last one."""
        was = target.state.get(_KEY, "").split(",")
        added = [name for name in self.asset.unique_key if names.key(name) not in was]
        return added if KEPT_AS in target.state else []

    def consequence(self) -> str:
        """What `on_change` does about rows that another query made, and what else could be done."""
        accept = "set `on_change: keep` to accept them"
        return {
            OnChange.WARN: f"New rows join them. To end this warning, {accept}, or {self.remedy}.",
            OnChange.REFUSE: f"It has `on_change: refuse`, so {self.remedy}, or {accept}.",
            OnChange.REBUILD: "It has `on_change: rebuild`, so it is built from nothing.",
            OnChange.KEEP: "It has `on_change: keep`, so they stay as they are.",
        }[self.on_change]


def other_logics(state: Mapping[str, str], logic: str | None) -> list[str]:
    """The keys of the record that stand for rows which this logic did not make."""
    return [key for key in state if logic and key.startswith(_LOGIC) and key != _LOGIC + logic]


def only_renamed(target: Target, asset: Asset) -> set[str]:
    """The keys that the record would have for this asset before `renamed`, were that all."""
    pairs, stored = asset.setting("renamed", dict[str, str], {}), target.metadata.schema()
    renames = [
        (field.name, name)
        for field in stored.fields
        for name in renaming.later_names(field.name, pairs, stored)
        if not stored.find(name)
    ]
    return {_LOGIC + logic for logic in builder_of(asset).logics_before(asset, renames)}


def reviewed(build: Build, materialization: Materialization) -> Build:
    """The build, with the record that it leaves. Raises if it would lose rows unasked."""
    asset, target = build.asset, build.target
    files, read = build.attempt.execution.manifest.files, build.attempt.execution.deployed_file
    logic = build.builder.logic(asset, lambda path: read(path) if path in files else None)
    record: dict[str, str | None] = {KEPT_AS: None, _KEY: None}
    record |= {_LOGIC + logic: "true"} if logic else {}
    record |= {} if "window" in asset.settings else dict.fromkeys(windows.KEYS)
    _refuse_loss(build)
    if not isinstance(materialization, KeepsRows):
        return replace(build, record=record)
    record |= {KEPT_AS: materialization.name, _KEY: _key(asset)}
    others = other_logics(target.state, logic)
    if not target.entry.may_hold_rows or materialization.on_change is OnChange.KEEP:
        record |= dict.fromkeys(others)
    elif others:
        record |= dict.fromkeys(only_renamed(target, asset).intersection(others))
    build = replace(build, record=record, has_old_logic=any(key not in record for key in others))
    if materialization.starts_over(build):
        if not build.is_full_refresh:
            build.attempt.log("Its asset has changed, so it is built from nothing.")
        return replace(build, is_full_refresh=True, has_old_logic=False)
    if build.has_old_logic:
        message = f"It holds rows that an earlier query made. {materialization.consequence()}"
        if materialization.on_change is OnChange.REFUSE:
            raise Conflict(message)
        build.attempt.warn(message)
    return replace(build, is_full_refresh=False)


def present_logic(build: Build) -> str | None:
    found = (key for key, value in build.record.items() if value and key.startswith(_LOGIC))
    return next(found, "").removeprefix(_LOGIC) or None


def renewed(build: Build) -> dict[str, str | None]:
    """The record of a table in which the present logic has by now made every row."""
    return {**build.record, **dict.fromkeys(other_logics(build.target.state, present_logic(build)))}


def has_record(state: Mapping[str, str]) -> bool:
    return any(key.startswith(_LOGIC) for key in state)


def is_history(target: Target) -> bool:
    return target.state.get(KEPT_AS) == Materialize.HISTORY


def is_plain_table(target: Target) -> bool:
    """Whether its rows are one query's result, to be replaced by the next."""
    snapshot, made = target.metadata.current, target.entry.provenance
    return bool(made and made.basis) or bool(
        snapshot
        and KEPT_AS not in target.state
        and RUN_ID in snapshot.summary
        and snapshot.added_all_rows
    )


def _key(asset: Asset) -> str | None:
    return ",".join(sorted(map(names.key, asset.unique_key))) or None


def _refuse_loss(build: Build) -> None:
    asset, target = build.asset, build.target
    if asset.materialize == Materialize.HISTORY or not target.entry.may_hold_rows:
        return
    if is_history(target):
        raise Conflict(
            f"{target.name} is a history, and its past cannot be made again. Put back "
            f"`materialize: history`, or discard it with `lakana table delete "
            f"{names.for_shell(target.name)}{target.environment.flag}`."
        )
    if asset.is_table_by_default and not build.is_full_refresh and (was := _kept_as(build)):
        raise Conflict(
            f"{target.name} holds the rows of earlier runs, and its asset has lost `materialize: "
            f"{was}`. Put that back. To replace the rows, write `materialize: table` or run with "
            "--full-refresh."
        )


def _kept_as(build: Build) -> str | None:
    state, snapshot = build.target.state, build.target.metadata.current
    if state or not snapshot or not build.asset.query:
        return state.get(KEPT_AS)
    # From before the record: only an increment left rows that its query's run did not add.
    is_part = RUN_ID in snapshot.summary and not snapshot.added_all_rows
    return Materialize.INCREMENTAL if is_part else None
