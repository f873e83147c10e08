"""What a deploy changes, table by table."""

from collections import defaultdict

from msgspec.structs import asdict

from lakana import names
from lakana.project.manifest import DECIDE_NO_ROWS, DECIDE_THE_ROWS, Asset, Check, Manifest
from lakana.results.deploys import Changes

_FINGERPRINTED = (
    *DECIDE_THE_ROWS,
    "language",
    "query",
    "function",
    "inputs",
    "settings",
    "fingerprint",
    "essence",
)


def compare(old: Manifest | None, new: Manifest) -> Changes:
    """`sql_changed` is for what decides the rows. Other settings and checks are metadata."""
    old = old or Manifest(new.format, new.repository)
    before = {names.key(asset.name): asset for asset in old.assets}
    after = {names.key(asset.name): asset for asset in new.assets}
    old_checks, new_checks = _checks(old), _checks(new)
    sql, metadata = [], []
    for key in before.keys() & after.keys():
        was, now = before[key], after[key]
        if was.fingerprint != now.fingerprint:
            sql.append(now.name)
        if _metadata(was) != _metadata(now) or old_checks[key] != new_checks[key]:
            metadata.append(now.name)
    return Changes(
        added=tuple(sorted(after[key].name for key in after.keys() - before.keys())),
        removed=tuple(sorted(before[key].name for key in before.keys() - after.keys())),
        sql_changed=tuple(sorted(sql)),
        metadata_changed=tuple(sorted(metadata)),
    )


def _metadata(asset: Asset) -> dict[str, object]:
    fields = {key: value for key, value in asdict(asset).items() if key not in _FINGERPRINTED}
    return fields | {key: asset.settings.get(key) for key in DECIDE_NO_ROWS}


def _checks(manifest: Manifest) -> defaultdict[str, set[tuple[str | None, ...]]]:
    found = defaultdict(set)
    for check in manifest.checks:
        found[names.key(check.table)].add(_essence(check))
    return found


def _essence(check: Check) -> tuple[str | None, ...]:
    return check.name, check.fingerprint, check.description
