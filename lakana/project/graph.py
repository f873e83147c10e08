"""The graph of a project's assets: who builds what, in which order, and what a selection means."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase

from lakana import names
from lakana.project.manifest import Asset, Manifest, OnFailure


def builders(manifest: Manifest) -> dict[str, Asset]:
    """From the key of each table that the project writes, quarantine tables too, to its asset."""
    found = {names.key(asset.name): asset for asset in manifest.assets}
    for check in manifest.checks:
        if check.on_failure is OnFailure.QUARANTINE and (
            asset := found.get(names.key(check.table))
        ):
            found[names.key(asset.name + names.QUARANTINE_SUFFIX)] = asset
    return found


def parents(manifest: Manifest) -> dict[str, list[str]]:
    """From each asset's name to the names of the assets whose tables it reads."""
    built = builders(manifest)
    return {
        asset.name: list(
            dict.fromkeys(built[key].name for key in map(names.key, asset.inputs) if key in built)
        )
        for asset in manifest.assets
    }


def levels(manifest: Manifest) -> list[list[Asset]]:
    """The assets in groups, of which each reads only those before it."""
    reads, depths, found = parents(manifest), dict[str, int](), defaultdict(list)
    for asset in manifest.assets:
        depths[asset.name] = 1 + max((depths.get(n, 0) for n in reads[asset.name]), default=0)
        found[depths[asset.name]].append(asset)
    return list(found.values())


def matching(glob: str, known: Sequence[str]) -> list[str]:
    pattern = names.key(glob)
    exact = [name for name in known if names.key(name) == pattern]
    return exact or [name for name in known if fnmatchcase(names.key(name), pattern)]


def select(
    manifest: Manifest,
    selectors: Sequence[str],
    exclude: Sequence[str] = (),
    *,
    upstream: bool = False,
    downstream: bool = False,
) -> list[str]:
    """Asset names, each after those that it reads. No selectors means all.

    A selector is a glob, `tag:NAME` or `owner:NAME`, with a `+` on the side to add to.
    """
    known = [asset.name for asset in manifest.assets]
    chosen = _all_of(manifest, selectors) if selectors else set(known)
    chosen = _widened(manifest, chosen, upstream, downstream) - _all_of(manifest, exclude)
    return [name for name in known if name in chosen]


def selected_by(manifest: Manifest, selector: str) -> set[str]:
    """The assets that one selector stands for. A table's own name comes before any other sense."""
    known = [asset.name for asset in manifest.assets]
    if found := matching(selector, known):
        return set(found)
    core = selector.removeprefix("+").removesuffix("+")
    method, _, value = core.partition(":")
    if method == "tag":
        found = [asset.name for asset in manifest.assets if matching(value, asset.tags)]
    elif method == "owner":
        found = [a.name for a in manifest.assets if a.owner and matching(value, [a.owner])]
    else:
        found = matching(core, known)
    return _widened(manifest, set(found), selector.startswith("+"), selector.endswith("+"))


def known_selectors(manifest: Manifest) -> list[str]:
    """What a selector that matches nothing may have meant."""
    assets = manifest.assets
    return [
        *(asset.name for asset in assets),
        *(f"tag:{tag}" for asset in assets for tag in asset.tags),
        *(f"owner:{asset.owner}" for asset in assets if asset.owner),
    ]


def _all_of(manifest: Manifest, selectors: Sequence[str]) -> set[str]:
    chosen: set[str] = set()
    for selector in selectors:
        if not (found := selected_by(manifest, selector)):
            next_step = "`lakana project-version show` lists the deployed assets."
            raise names.unknown(
                "asset that matches", selector, known_selectors(manifest), next_step
            )
        chosen |= found
    return chosen


def _widened(manifest: Manifest, chosen: set[str], upstream: bool, downstream: bool) -> set[str]:
    reads = parents(manifest) if upstream or downstream else {}
    above, below = set(chosen), set(chosen)
    for name in reversed(reads) if upstream else ():
        if name in above:
            above.update(reads[name])
    for name in reads if downstream else ():
        if not below.isdisjoint(reads[name]):
            below.add(name)
    return above | below


def ordered(reads: Mapping[str, Iterable[str]]) -> tuple[list[str], list[list[str]]]:
    """Every name after those that it reads, and the cycles that stand in the way.

    In a cycle each name reads the next, and the last reads the first.
    """
    done: dict[str, None] = {}
    cycles = []
    in_a_cycle: set[str] = set()
    for start in sorted(reads):
        trail = {} if start in done else {start: iter(reads[start])}
        while trail:
            name = next(reversed(trail))
            parent = next(trail[name], None)
            if parent is None:
                done[trail.popitem()[0]] = None
            elif parent in trail:
                # One cycle through a name is enough to show, and bounds the report.
                if name not in in_a_cycle:
                    cycles.append(list(trail)[list(trail).index(parent) :])
                    in_a_cycle.update(cycles[-1])
            elif parent not in done:
                trail[parent] = iter(reads[parent])
    return list(done), cycles
