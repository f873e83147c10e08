"""A snapshot's summary: what it did, and the figures that the spec names for it."""

from collections import Counter
from collections.abc import Iterable, Sequence

from lakana.tables.manifests import Content, DataFile

_TOTALS = (
    *("data-files", "records", "files-size"),
    *("delete-files", "position-deletes", "equality-deletes"),
)
_ALWAYS = _TOTALS[:3]


def figures(
    added: Sequence[DataFile], removed: Sequence[DataFile], live: Iterable[DataFile]
) -> dict[str, str]:
    totals, new, gone = _counted(live), _counted(added), _counted(removed)
    found = {
        **{f"added-{name}": new[name] for name in (*_ALWAYS, *new)},
        **{f"{'deleted' if n in _ALWAYS[:2] else 'removed'}-{n}": gone[n] for n in gone},
        **{f"total-{name}": totals[name] for name in _TOTALS},
        "changed-partition-count": len({(f.spec_id, f.partition) for f in (*added, *removed)}),
    }
    return {name: str(count) for name, count in found.items()}


def _counted(files: Iterable[DataFile]) -> Counter[str]:
    counts = Counter[str]()
    for file in files:
        counts["files-size"] += file.size
        if file.content == Content.DATA:
            counts["data-files"] += 1
            counts["records"] += file.rows
        else:
            kind = "position" if file.content == Content.POSITION_DELETES else "equality"
            counts["delete-files"] += 1
            counts[f"{kind}-delete-files"] += 1
            counts[f"{kind}-deletes"] += file.rows
    return counts
