"""What the files change of an environment's tables: which must be built, and how they change."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from msgspec import Struct

from lakana import names
from lakana.access.scope import Scope
from lakana.history import deployments
from lakana.materializations.keeping import KeepsRows
from lakana.materializations.registry import materialization_of
from lakana.project.manifest import Asset, Check, Engine, Manifest, OnFailure
from lakana.records import Record
from lakana.results.trials import TableChange
from lakana.runs import planning, provenance
from lakana.tables import entries

if TYPE_CHECKING:
    from lakana.sql.impact import Impact


class Edits(Record, frozen=True):
    """A project as its files have it, beside what the environment has built of it."""

    scope: Scope
    project: Manifest
    checks: Mapping[str, Sequence[Check]]
    deployed: Mapping[str, Asset]
    deployed_checks: Mapping[str, Sequence[Check]]

    @staticmethod
    def of(scope: Scope, project: Manifest) -> "Edits":
        before = Manifest(1, project.repository)
        if current := scope.state.get(deployments.DEPLOYMENTS, names.key(project.repository)):
            before = deployments.load_version(scope.environment, current.version_id).manifest
        assets = {names.key(asset.name): asset for asset in before.assets}
        by_table = planning.checks_by_table
        return Edits(scope, project, by_table(project), assets, by_table(before))

    def is_built(self, asset: Asset) -> bool:
        entry = entries.lookup(self.scope.state, asset.name)
        return bool(entry and not entry.not_published)

    def is_edited(self, asset: Asset) -> bool:
        """Whether it is new, or its table was built by another definition."""
        key = names.key(asset.name)
        own = provenance.definition(asset, self.checks.get(key, ()))
        if (built := self._recorded(key)) or not self.is_built(asset):
            return built != own
        old = self.deployed.get(key)
        return not old or (old.fingerprint != asset.fingerprint and self._deployed(old) != own)

    def maker_of(self, asset: Asset) -> Asset | None:
        """The deployed asset, if it is what built the table."""
        old = self.deployed.get(key := names.key(asset.name))
        return old if old and self._recorded(key) in (None, self._deployed(old)) else None

    def has_new_checks(self, key: str) -> bool:
        before = {check.fingerprint for check in self.deployed_checks.get(key, ())}
        return any(check.fingerprint not in before for check in self.checks.get(key, ()))

    def _recorded(self, key: str) -> str | None:
        entry = entries.lookup(self.scope.state, key)
        recipe = entry.provenance.recipe if entry and entry.provenance else None
        return recipe.definition if recipe else None

    def _deployed(self, old: Asset) -> str:
        return provenance.definition(old, self.deployed_checks.get(names.key(old.name), ()))


def changes(edits: Edits) -> dict[str, TableChange]:
    """By name, each table that changes, after those that it reads. The others need no build."""
    found, reach = {}, _Reach(edits)
    for asset in edits.project.assets:
        if change := reach.change_of(asset):
            found[asset.name] = change
    kept = {names.key(asset.name) for asset in edits.project.assets}
    removed = (old.name for key, old in edits.deployed.items() if key not in kept)
    return found | dict.fromkeys(removed, TableChange.REMOVED)


class _Reach(Struct):
    edits: Edits
    whole: set[str] = set()
    """The keys of the tables whose rows may be others."""
    columns: dict[str, frozenset[str]] = {}
    """For those that keep their rows, the columns that are new, gone or different."""
    schemas: dict[str, Sequence[str]] = {}

    def change_of(self, asset: Asset) -> TableChange | None:
        edits, key = self.edits, names.key(asset.name)
        read = set(map(names.key, provenance.read_by(asset, edits.checks.get(key, ()))))
        is_edited = edits.is_edited(asset)
        if not is_edited and read.isdisjoint({*self.whole, *self.columns}):
            return None
        impact = self._impact(asset, read, is_edited)
        if impact and (impact.added or impact.altered):
            self.columns[key], self.schemas[key] = impact.added | impact.altered, impact.columns
        elif not impact:
            self.whole |= {key, key + names.QUARANTINE_SUFFIX}
        if not edits.is_built(asset):
            return TableChange.ADDED
        if is_edited:
            return TableChange.ADDITIVE if impact and not impact.altered else TableChange.BREAKING
        return TableChange.DOWNSTREAM if key in self.whole or key in self.columns else None

    def _impact(self, asset: Asset, read: set[str], is_edited: bool) -> "Impact | None":
        edits, key = self.edits, names.key(asset.name)
        old = edits.maker_of(asset) if is_edited else asset
        checks = edits.checks.get(key, ())
        if not (old and old.query and asset.query and edits.is_built(asset)):
            return None
        if not read.isdisjoint(self.whole) or Engine.SPARK in (old.dialect, asset.dialect):
            return None
        old_checks = edits.deployed_checks.get(key, ()) if is_edited else checks
        if provenance.beside_the_query(old, old_checks) != provenance.beside_the_query(
            asset, checks
        ):
            return None
        from lakana.sql.impact import impact

        before = {name: self._stored(name) for name in {*read, *map(names.key, old.inputs)}}
        found = impact(old.query, asset.query, before, before | self.schemas, self.columns)
        # A value may decide which rows are set aside, or which stored ones are replaced.
        filters = [check for check in checks if check.on_failure is OnFailure.QUARANTINE]
        looked_up = {names.key(use.name) for check in filters for use in check.query.tables}
        is_sensitive = filters or isinstance(materialization_of(asset), KeepsRows)
        if found and ((found.altered and is_sensitive) or not looked_up.isdisjoint(self.columns)):
            return None
        return found

    def _stored(self, key: str) -> Sequence[str]:
        entry = entries.lookup(self.edits.scope.state, key)
        return [column.name for column in entry.columns()] if entry else ()
