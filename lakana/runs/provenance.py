"""For `--skip-unchanged`: hashes of all that decides a table's rows, and its checks' results."""

import hashlib
from collections.abc import Iterable, Sequence

import msgspec

from lakana import names
from lakana.project.manifest import Asset, Check
from lakana.query.reader import Reader, reached
from lakana.results.access import Action
from lakana.results.tables import TableKind, TableState


def of_build(reader: Reader, asset: Asset, checks: Sequence[Check]) -> str | None:
    """None if building again could give other rows even so."""
    if asset.query and (asset.query.volatile or asset.query.files):
        return None
    if asset.function and (asset.function.secrets or not asset.inputs):
        return None
    sieves = [check for check in checks if check.on_failure == "quarantine"]
    if any(check.query.volatile for check in sieves):
        return None
    looked_up = {names.key(use.name) for check in sieves for use in check.query.tables}
    facts = (asset.description, asset.owner, asset.tags, asset.columns, asset.fingerprint)
    tables = (*asset.inputs, *(looked_up - {names.key(asset.name)}))
    return _hash(reader, tables, facts, [check.fingerprint for check in sieves])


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
