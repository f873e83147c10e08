"""Checks that read a table which is built from the one that they check."""

from collections.abc import Iterator

from lakana import names
from lakana.project import graph
from lakana.project.manifest import Manifest, OnFailure


def warnings(project: Manifest) -> Iterator[str]:
    """Such a check cannot wait for that table, and while it blocks, the table is never rebuilt."""
    built = graph.builders(project)
    place = {names.key(asset.name): number for number, asset in enumerate(project.assets)}
    for check in project.checks:
        own = names.key(check.table)
        read = {names.key(use.name): use for use in check.query.tables}
        for key, use in read.items():
            if key not in built or place[names.key(built[key].name)] <= place.get(own, -1):
                continue
            above = graph.select(project, [built[key].name], upstream=True)
            inputs = (name for each in above for name in built[names.key(each)].inputs)
            if own not in map(names.key, inputs):
                continue
            atomic = ", or run with --atomic" * (check.on_failure is not OnFailure.QUARANTINE)
            yield (
                f"{check.path}:{check.query.line_of(use.span.start)}: The check {check.full_name} "
                f"reads {use.name}, which is built after {check.table}. It sees the new "
                f"{check.table} beside the {use.name} of the last run, so a failure may never "
                f"pass. Move it to checks/{built[key].name.replace('.', '/')}/{atomic}."
            )
