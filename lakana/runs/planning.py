"""From a selection to a run's steps, and the order that they must keep."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from lakana import names
from lakana.history.runs import Step
from lakana.lake.state import State
from lakana.project import graph
from lakana.project.manifest import Check, Manifest
from lakana.results.runs import TaskKind
from lakana.settings import Settings
from lakana.tables import entries

_SOURCE_CHECK_RETRIES = 2


def checks_by_table(manifest: Manifest) -> dict[str, list[Check]]:
    found = defaultdict(list)
    for check in manifest.checks:
        found[names.key(check.table)].append(check)
    return dict(found)


def for_building(
    manifest: Manifest, state: State, settings: Settings, selected: Sequence[str]
) -> tuple[Step, ...]:
    """A task for each selected asset, after a source check for each input that needs one."""
    built, checks = graph.builders(manifest), checks_by_table(manifest)
    chosen = {names.key(name): built[names.key(name)] for name in selected}
    sources: dict[str, str] = {}
    needs: dict[str, list[str]] = {}
    for key, asset in chosen.items():
        needs[key] = []
        for table in _beneath(asset.inputs, state, chosen):
            entry, builder = entries.lookup(state, table), built.get(table)
            if builder and names.key(builder.name) in chosen:
                needs[key].append(names.key(builder.name))
            elif (entry and entry.kept) if builder else table in checks:
                sources[table] = entry.name if entry else checks[table][0].table
                needs[key].append(table)
    tasks = [(name, TaskKind.SOURCE_CHECK, _SOURCE_CHECK_RETRIES) for name in sources.values()]
    tasks += [(asset.name, TaskKind.ASSET, asset.retries) for asset in chosen.values()]
    position = {names.key(name): index for index, (name, _, _) in enumerate(tasks)}
    before = _acyclic([{position[need] for need in needs.get(key, ())} for key in position])
    steps = []
    for index, (name, kind, retries) in enumerate(tasks):
        required = tuple(sorted(before[index]))
        read = (use.name for check in checks.get(names.key(name), ()) for use in check.query.tables)
        for table in _beneath(read, state, chosen):
            other = position.get(names.key(built[table].name)) if table in built else None
            if (
                other is not None
                and other not in before[index]
                and not _leads(before, other, index)
            ):
                before[index].add(other)
        follows = tuple(sorted(before[index].difference(required)))
        attempts = 1 + min(retries, settings.run__max_retries)
        steps.append(Step(index, name, kind, attempts, required, follows))
    return tuple(steps)


def for_checking(manifest: Manifest, globs: Sequence[str]) -> tuple[Step, ...]:
    """A source check for each matching table that has checks."""
    tables = [checks[0].table for checks in checks_by_table(manifest).values()]
    chosen = set() if globs else set(tables)
    for glob in globs:
        selected = graph.selected_by(manifest, glob)
        if not (found := graph.matching(glob, tables) or [t for t in tables if t in selected]):
            listing = "`lakana project-version show` lists the checks."
            raise names.unknown("table with checks that matches", glob, tables, listing)
        chosen.update(found)
    ordered = sorted(chosen, key=names.key)
    return tuple(Step(index, name, TaskKind.SOURCE_CHECK, 1) for index, name in enumerate(ordered))


def _beneath(tables: Iterable[str], state: State, rebuilt: Mapping[str, object]) -> list[str]:
    """The keys of these tables, and of those under any view that the run will not define anew."""
    found = list(dict.fromkeys(map(names.key, tables)))
    for key in found:
        entry = None if key in rebuilt else entries.lookup(state, key)
        if entry and entry.view:
            under = dict.fromkeys(names.key(use.name) for use in entry.view.query.tables)
            found += [name for name in under if name not in found]
    return found


def _acyclic(needs: Sequence[set[int]]) -> dict[int, set[int]]:
    """A view that the run leaves as it stands may read a table that now comes after its reader."""
    before = {index: {n for n in needed if n < index} for index, needed in enumerate(needs)}
    for index, needed in enumerate(needs):
        before[index] |= {n for n in needed if n > index and not _leads(before, n, index)}
    return before


def _leads(before: Mapping[int, set[int]], start: int, goal: int) -> bool:
    """Whether `start` is `goal` or already waits for it."""
    seen, waiting = {start}, [start]
    while waiting:
        fresh = before[waiting.pop()] - seen
        seen |= fresh
        waiting += fresh
    return goal in seen
