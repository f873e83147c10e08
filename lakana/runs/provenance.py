"""Hashes of all that decides a table's rows, and its checks' results: why it is built, or not."""

import hashlib
from collections.abc import Iterable, Sequence

import msgspec
from msgspec.structs import replace

from lakana import names
from lakana.builders.registry import builder_of
from lakana.history.runs import RunEntry, RunOptions
from lakana.materializations.registry import materialization_of
from lakana.project.manifest import DECIDE_THE_ROWS, Asset, Check, Engine, OnFailure
from lakana.query.reader import Reader, reached
from lakana.records import Record
from lakana.results.access import Action
from lakana.results.tables import TableKind, TableState
from lakana.sql.tokens import normalised_hash
from lakana.tables.entries import Provenance, Recipe, TableEntry

NOT_ASKED = "nothing has changed, but --skip-unchanged was not given"


class Making(Record, frozen=True):
    """All that a build would be made from."""

    recipe: Recipe
    build: str | None
    """One hash of it, as the first release stored. None if the same could give other rows."""
    why_unstable: str | None = None


def of_build(reader: Reader, asset: Asset, checks: Sequence[Check], run: RunEntry) -> Making:
    occasion, filters = materialization_of(asset).occasion(run), _filters(checks)
    tables = read_by(asset, checks)
    under = {names.key(name): reached(reader, [name]) for name in tables}
    everything = {key: entry for found in under.values() for key, entry in found.items()}
    caller, policies = (
        reader.scope.caller,
        sorted(map(reader.scope.rights.policies_on, everything), key=repr),
    )
    recipe = Recipe(
        definition(asset, checks),
        {
            key: _short([entry and entry.rows_version for _, entry in sorted(found.items())])
            for key, found in under.items()
        },
        _short(policies, caller.name, caller.groups) if any(policies) else "",
        _short(caller.actor),
        _short(occasion) if occasion else "",
        _short(asset.description, asset.owner, asset.tags, asset.docs, asset.column_types),
    )
    if occasion is None:
        return Making(recipe, None, "the run asks for its rows again")
    if not builder_of(asset).is_deterministic(asset) or any(c.query.volatile for c in filters):
        return Making(recipe, None, "it reads the clock, chance, or something outside the lake")
    facts = (asset.description, asset.owner, asset.tags, asset.columns, asset.fingerprint)
    build = _hash(reader, tables, facts, [check.fingerprint for check in filters], *occasion)
    unversioned = "it reads a table or a policy whose changes cannot be followed"
    return Making(recipe, build, None if build else unversioned)


def definition(asset: Asset, checks: Sequence[Check]) -> str:
    """A hash of the code and settings that decide the rows, with no white space or comment."""
    is_duckdb = asset.query and asset.dialect is Engine.DUCKDB
    code = normalised_hash(asset.query.text) if asset.query and is_duckdb else asset.essence
    return _short(code or asset.fingerprint, beside_the_query(asset, checks))


def beside_the_query(asset: Asset, checks: Sequence[Check]) -> object:
    """Only what differs from the default, so that a new setting changes no hash."""
    blank = Asset("", "", "", "")
    own = {k: getattr(asset, k) for k in DECIDE_THE_ROWS if getattr(asset, k) != getattr(blank, k)}
    filters = [(c.name, normalised_hash(c.query.text), c.tolerate) for c in _filters(checks)]
    return own, asset.settings, filters


def read_by(asset: Asset, checks: Sequence[Check]) -> tuple[str, ...]:
    """The tables that decide its rows: its inputs, and those by which it quarantines."""
    looked_up = {names.key(use.name) for check in _filters(checks) for use in check.query.tables}
    return (*asset.inputs, *sorted(looked_up - {names.key(asset.name)}))


def if_unchanged(entry: TableEntry, making: Making, options: RunOptions) -> Provenance | None:
    """The table's provenance, if the run may leave its rows as they are."""
    may_skip = options.skip_unchanged and not options.full_refresh
    return entry.provenance if may_skip and not difference(entry, making) else None


def reason(entry: TableEntry, making: Making, options: RunOptions) -> str:
    """Why the table is built."""
    if options.full_refresh:
        return "--full-refresh was given"
    return difference(entry, making) or NOT_ASKED


def difference(entry: TableEntry, making: Making, *, by_anyone: bool = False) -> str | None:
    """Why building could give other rows than the table has, if it could."""
    before, now = entry.provenance, making.recipe
    if entry.state is not TableState.PUBLISHED:
        return "its last build failed a check"
    if not (entry.metadata_location or entry.view or entry.artifact):
        return "it has not been built"
    if before and making.build and before.build == making.build:
        return None
    if not (before and (was := before.recipe)):
        changed = "something has changed" if before else "it was written or restored"
        return making.why_unstable or f"{changed} since its last build"
    inputs = [key for key in now.inputs if was.inputs.get(key) != now.inputs[key]]
    more = f" and {len(inputs) - 3:,} more" if inputs[3:] else ""
    causes = (
        was.definition != now.definition and "its definition has changed",
        making.why_unstable,
        inputs and f"its input has changed: {', '.join(inputs[:3])}{more}",
        was.view != now.view and "other row filters or masks apply to its inputs",
        was.occasion != now.occasion and "a new window is due",
        was.actor != now.actor and not by_anyone and "another principal built it last",
        not before.build and "its last build warned, or read more than its inputs",
    )
    return next((cause for cause in causes if cause), None)


def with_base(recipe: Recipe, entry: TableEntry | None, options: RunOptions) -> Recipe:
    """The recipe of a build whose rows depend on those that the table had, and on the run."""
    rows = None if options.full_refresh else entry and entry.rows_version[1:]
    return replace(recipe, base=_short(rows, options.full_refresh, options.as_of))


def of_checks(reader: Reader, checks: Sequence[Check]) -> str | None:
    if any(check.query.volatile or check.query.files for check in checks):
        return None
    tables = [use.name for check in checks for use in check.query.tables]
    return _hash(reader, tables, sorted((check.name, check.fingerprint) for check in checks))


def _filters(checks: Sequence[Check]) -> list[Check]:
    return [check for check in checks if check.on_failure is OnFailure.QUARANTINE]


def _short(*facts: object) -> str:
    return hashlib.sha256(msgspec.json.encode(facts)).hexdigest()[:20]


def _hash(reader: Reader, tables: Iterable[str], *facts: object) -> str | None:
    rights, inputs = reader.scope.rights, []
    for key, entry in sorted(reached(reader, tables).items()):
        policies = rights.policies_on(key)
        if (
            entry is None
            or entry.kind is TableKind.EXTERNAL
            or entry.state is not TableState.PUBLISHED
            or (entry.view and entry.view.query.volatile)
            or (key in reader.pins and reader.pins[key].snapshot_id != entry.snapshot_id)
            or any(policy.volatile for policy in policies)
            or not rights.allows(Action.READ_TABLE, key)
        ):
            return None
        inputs.append((entry.rows_version, policies, policies and reader.scope.caller.groups))
    return hashlib.sha256(
        msgspec.json.encode((reader.scope.caller.actor, inputs, facts))
    ).hexdigest()[:32]
