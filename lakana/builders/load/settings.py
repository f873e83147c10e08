"""The keys under `load`."""

from enum import StrEnum

import msgspec

from lakana.builders.yaml_assets import section
from lakana.formats.options import LoadOptions
from lakana.project import values, versions
from lakana.project.document import Node
from lakana.project.manifest import Asset

KEY = "load"


class OnChanged(StrEnum):
    REPLACE = "replace"
    REFUSE = "refuse"
    IGNORE = "ignore"


class OnBadFile(StrEnum):
    FAIL = "fail"
    SKIP = "skip"


class LoadSettings(LoadOptions, frozen=True, kw_only=True, forbid_unknown_fields=True):
    pattern: str = msgspec.field(name="from")
    on_changed: OnChanged = OnChanged.REPLACE
    on_bad_file: OnBadFile = OnBadFile.FAIL


@values.shaped(values.mapping_of(values.TEXT))
def _types(node: Node) -> dict[str, str]:
    return {column: values.name(entry) for column, entry in values.entries(node).items()}


POLICIES = {"on_changed": values.choice(OnChanged), "on_bad_file": values.choice(OnBadFile)}
"""These may also stand beside `load`."""
read = section(
    {
        "from": values.name,
        **POLICIES,
        "format": values.choice(("csv", "tsv", "json", "jsonl", "parquet", "xlsx")),
        **dict.fromkeys(("date_format", "decimal", "encoding", "sheet"), values.name),
        **dict.fromkeys(("delimiter", "quote"), values.literal),
        "skip": values.whole,
        "null": values.list_of(values.literal),
        "types": _types,
    },
    "from",
)


def of(asset: Asset) -> LoadSettings:
    beside = {key: value for key, value in asset.settings.items() if key in POLICIES}
    try:
        return msgspec.convert(beside | asset.settings[KEY], LoadSettings)
    except msgspec.ValidationError as error:
        raise versions.too_new(f"{asset.name} has a setting of load ({error})") from None
