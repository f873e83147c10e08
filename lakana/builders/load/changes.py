"""What the files that have landed mean for a table, given those that it has loaded."""

from collections.abc import Mapping

from msgspec import Struct

from lakana.formats.partitions import partition_of
from lakana.tables.loaded_files import LoadedFile, Status


class Changes(Struct):
    new: list[str] = []
    changed: list[str] = []
    """Loaded before, with other bytes."""
    same: list[str] = []
    renamed: dict[str, str] = {}
    """From the path that is gone to the one that has its bytes."""
    twins: dict[str, str] = {}
    """From a new path to a loaded one that has the same bytes, and is not taken for its past."""


def unseen(stamps: Mapping[str, str], record: Mapping[str, LoadedFile]) -> list[str]:
    """The paths that must be opened, in order."""
    return sorted(
        path for path, stamp in stamps.items() if path not in record or record[path].stamp != stamp
    )


def of(
    digests: Mapping[str, str], present: Mapping[str, str], record: Mapping[str, LoadedFile]
) -> Changes:
    """`digests` are of the files that were opened, and `present` has every path of the listing."""
    found, wanted, alike = Changes(), set(digests.values()), dict[str, list[str]]()
    for path, file in record.items():
        if file.digest in wanted and file.status is Status.LOADED and file.row_count:
            alike.setdefault(file.digest, []).append(path)
    for path, digest in digests.items():
        if (known := record.get(path)) and known.row_count is not None:
            is_same = known.digest == digest and known.status is Status.LOADED
            (found.same if is_same else found.changed).append(path)
            continue
        # Under another `key=value` folder, the same bytes are other rows.
        twins = [old for old in alike.get(digest, ()) if partition_of(old) == partition_of(path)]
        if gone := [old for old in twins if old not in present and old not in found.renamed]:
            found.renamed[gone[0]] = path
            continue
        found.new.append(path)
        found.twins |= {path: twins[0]} if twins else {}
    return found
