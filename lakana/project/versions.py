"""The format of a manifest: the oldest whose readers would build it as this release does.

The first release passes over keys that it does not know, and refuses only a later format. Later
releases refuse such keys themselves, so the number need not rise again for a new key.
"""

from msgspec import Struct
from msgspec.structs import astuple, replace

from lakana.errors import Conflict
from lakana.project.manifest import Asset, Manifest

FORMAT = 2

_FIELDS_OF_1 = {
    "Manifest": 11,
    "Asset": 22,
    "Lookback": 2,
    "Function": 3,
    "Check": 12,
    "Tolerance": 2,
    "Job": 9,
    "Schedule": 2,
    "Notify": 2,
    "OutsideCatalog": 2,
}
"""How many fields each record had. New ones come after them."""
_NESTED = (tuple, dict, Struct)


def format_of(manifest: Manifest) -> int:
    # An unchanged project gains these, and a release that passes over them builds the same rows.
    assets = (replace(each, inherited={}, essence=None) for each in manifest.assets)
    manifest = replace(manifest, assets=tuple(assets))
    return 1 if _has_only_old_keys(manifest) and all(map(_has_old_values, manifest.assets)) else 2


def too_new(what: str) -> Conflict:
    return Conflict(f"{what}, which this release does not know. Upgrade Lakana.")


def _has_only_old_keys(value: object) -> bool:
    if isinstance(value, tuple | dict):
        return all(map(_has_only_old_keys, value.values() if isinstance(value, dict) else value))
    if not isinstance(value, Struct) or (count := _FIELDS_OF_1.get(type(value).__name__)) is None:
        return True
    fields = astuple(value)
    nested = (field for field in fields if isinstance(field, _NESTED))
    return value == type(value)(*fields[:count]) and all(map(_has_only_old_keys, nested))


def _has_old_values(asset: Asset) -> bool:
    transforms = {transform for transform, _ in asset.partition_by}
    return (
        asset.language in ("sql", "python", "file")
        and asset.materialize in ("table", "incremental", "view", "artifact")
        and transforms <= {"identity", "year", "month", "day", "hour"}
    )
