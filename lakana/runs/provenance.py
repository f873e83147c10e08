"""For `--skip-unchanged`: hashes of all that decides a table's rows, and its checks' results."""

import hashlib
from collections.abc import Iterable, Sequence

import msgspec

from lakana import names
from lakana.builders.registry import builder_of
from lakana.history.runs import RunEntry, RunOptions
from lakana.materializations.registry import materialization_of
from lakana.project.manifest import Asset, Check
from lakana.query.reader import Reader, reached
from lakana.results.access import Action
from lakana.results.tables import TableKind, TableState
from lakana.tables.entries import Provenance, TableEntry


def of_build(reader: Reader, asset: Asset, checks: Sequence[Check], run: RunEntry) -> str | None:
    """The hash for an asset's rows. None if building again could give other rows even so."""
    occasion = materialization_of(asset).occasion(run)
    if occasion is None or not builder_of(asset).is_deterministic(asset):
        return None
    filters = [check for check in checks if check.on_failure == "quarantine"]
    if any(check.query.volatile for check in filters):
        return None
    looked_up = {names.key(use.name) for check in filters for use in check.query.tables}
    facts = (asset.description, asset.owner, asset.tags, asset.columns, asset.fingerprint)
    more = (asset.column_types,) if asset.column_types else ()
    tables = (*asset.inputs, *(looked_up - {names.key(asset.name)}))
    return _hash(reader, tables, facts, [check.fingerprint for check in filters], *occasion, *more)


def if_unchanged(
    entry: TableEntry, made_from: str | None, options: RunOptions
) -> Provenance | None:
    """The table's provenance, if the run may leave its rows as they are."""
    before, may_skip = entry.provenance, options.skip_unchanged and not options.full_refresh
    is_same = made_from and before and before.build == made_from
    return before if may_skip and is_same and entry.state is TableState.PUBLISHED else None


def of_checks(reader: Reader, checks: Sequence[Check]) -> str | None:
    if any(check.query.volatile or check.query.files for check in checks):
        return None
    tables = [use.name for check in checks for use in check.query.tables]
    return _hash(reader, tables, sorted((check.name, check.fingerprint) for check in checks))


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
