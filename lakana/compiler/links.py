"""What must hold between a project's assets and checks, once each has been read alone."""

from collections import Counter
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from lakana import names
from lakana.materializations.registry import materialization_of
from lakana.project import graph, layout, sources
from lakana.project.manifest import Asset, Check, Manifest, Materialize
from lakana.project.problems import Problem


def linked(manifest: Manifest, problems: list[Problem]) -> Manifest:
    """With names spelled as their assets are, assets in order, and those in a cycle left out."""
    spelled = {
        key: asset.name + ("" if key == names.key(asset.name) else names.QUARANTINE_SUFFIX)
        for key, asset in graph.builders(manifest).items()
    }

    def spell(name: str) -> str:
        return spelled.setdefault(names.key(name), name)

    assets = {
        asset.name: replace(asset, inputs=tuple(dict.fromkeys(map(spell, asset.inputs))))
        for asset in manifest.assets
    }
    order, cycles = graph.ordered(graph.parents(manifest))
    problems += [_cycle(cycle, assets[cycle[0]]) for cycle in cycles]
    circular = {name for cycle in cycles for name in cycle}
    return replace(
        manifest,
        assets=tuple(assets[name] for name in order if name not in circular),
        checks=tuple(replace(check, table=spell(check.table)) for check in manifest.checks),
        broken=(*manifest.broken, *sorted(circular)),
    )


def _cycle(cycle: Sequence[str], first: Asset) -> Problem:
    loop = [*cycle, cycle[0]]
    next_step = (
        "Remove one of these reads."
        if len(cycle) > 1
        else "An asset cannot read itself: to add only new rows, use materialize: incremental."
    )
    message = f"There is a cycle, where each reads the next: {' -> '.join(loop)}. {next_step}"
    return Problem(first.path, line_reading(first, loop[1]), message)


def line_reading(asset: Asset, table: str) -> int:
    if asset.query:
        for use in asset.query.tables:
            if names.key(use.name).removesuffix(names.QUARANTINE_SUFFIX) == names.key(table):
                return asset.query.line_of(use.span.start)
    return 1


def query_problems(manifest: Manifest, listed: Sequence[str] | None) -> Iterator[Problem]:
    """`listed` is the project's sources, unless they could not be read."""
    artifacts = {
        names.key(a.name) for a in manifest.assets if a.materialize == Materialize.ARTIFACT
    }
    readers: list[Asset | Check] = [*manifest.assets, *manifest.checks]
    for reader in readers:
        if not (query := reader.query):
            continue
        own = names.key(reader.table) if isinstance(reader, Check) else None
        for use in query.tables:
            if names.key(use.name) in artifacts and names.key(use.name) != own:
                message = f"{use.name} is an artifact, not a table. Read it from a Python asset."
                yield Problem(reader.path, query.line_of(use.span.start), message)
        for file in query.files:
            if listed is not None and not sources.covers(listed, file.path):
                yield Problem(
                    reader.path,
                    query.line_of(file.span.start),
                    f"{file.path!r} is not under the project's sources "
                    f"({', '.join(listed) or 'there are none'}). List its folder under sources "
                    "in lakana.yaml.",
                )


def catalog_problems(manifest: Manifest) -> Iterator[Problem]:
    for asset in manifest.assets:
        for catalog in manifest.catalogs:
            if names.is_under(asset.name, catalog):
                message = f"{catalog} is a catalog in lakana.yaml. Rename it, or this namespace."
                yield Problem(asset.path, 1, message)


def sound_checks(manifest: Manifest, unread: str, problems: list[Problem]) -> tuple[Check, ...]:
    """`unread` is the text of the broken assets, which may be the readers of a checked table."""
    built = {names.key(asset.name): asset for asset in manifest.assets}
    read = {names.key(name): name for asset in manifest.assets for name in asset.inputs}
    read |= {names.key(each.name): each.name for each in manifest.inputs}
    broken = set(map(names.key, manifest.broken))
    sound: dict[str, Check] = {}
    counts: Counter[str] = Counter()
    for check in manifest.checks:
        table, fault = names.key(check.table), None
        counts[table] += 1
        if first := sound.get(names.key(check.full_name)):
            fault = f"{check.full_name} is also defined at {first.path}:{first.line}. Rename one."
        elif counts[table] == layout.MAX_CHECKS_ON_A_TABLE + 1:
            fault = f"{check.table} has over {layout.MAX_CHECKS_ON_A_TABLE:,} checks. Combine some."
        elif table in built:
            fault = materialization_of(built[table]).check_problem(check)
        elif table.removesuffix(names.QUARANTINE_SUFFIX) in built:
            fault = "A quarantine table has no checks of its own. Check its table instead."
        elif table in broken or (table not in read and table.rpartition(".")[2] in unread):
            continue
        elif table not in read:
            hint = names.suggestion(
                check.table, [*(a.name for a in built.values()), *read.values()]
            )
            fault = (
                f"The project neither builds nor reads {check.table}.{hint} Move the check to "
                "the folder of a table that it does."
            )
        if fault:
            problems.append(Problem(check.path, check.line, fault))
        else:
            sound[names.key(check.full_name)] = check
    return tuple(sorted(sound.values(), key=lambda check: (check.table, check.name)))
