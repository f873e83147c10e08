"""`lakana test`."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import typer

from lakana import names
from lakana.cli import layout, terminal
from lakana.cli.invocation import FAILED, Invocation
from lakana.cli.options import Exclude, Select, Vars, assignments
from lakana.cli.tree import App
from lakana.results.runs import Outcome
from lakana.results.trials import UnitTestResult

_ROWS_SHOWN = 10

app = App()


@app.command()
def test(
    call: Invocation, select: Select = None, exclude: Exclude = None, var: Vars = None
) -> None:
    """Run the unit tests of the files on disk.

    They need no data and write nothing. --select also takes a test's own name, TABLE/NAME. The
    exit status is 1 unless all pass.
    """
    results = call.client.projects.test(
        call.environment, select=select or (), exclude=exclude or (), vars=assignments(var)
    )
    call.show(results, _show_tests)
    if any(result.outcome is not Outcome.PASSED for result in results):
        raise typer.Exit(FAILED)


def _show_tests(results: Sequence[UnitTestResult]) -> None:
    for result in results:
        if result.message:
            terminal.say(result.test, label=result.outcome, colour="red")
            terminal.verbatim(result.message, indent=2)
            layout.table(None, list(_differences(result))[:_ROWS_SHOWN], note=True, indent=2)
            terminal.say()
    counts = ", ".join(f"{n} {word}" for word, n in Counter(r.outcome for r in results).items())
    none = "There are no such unit tests. Write one as unit_tests/NAMESPACE/TABLE/NAME.yaml."
    terminal.say(f"{names.counted(len(results), 'unit test')}: {counts}." if results else none)


def _differences(result: UnitTestResult) -> Iterator[tuple[str, str]]:
    """Each missing row beside the unexpected one that is most like it, if they share a cell."""

    def cells(row: dict[str, Any]) -> dict[str, str]:
        return {name: json.dumps(value, ensure_ascii=False) for name, value in row.items()}

    def listed(row: dict[str, str]) -> str:
        return ", ".join(f"{name}={value}" for name, value in row.items())

    left = list(map(cells, result.unexpected))
    for row in map(cells, result.missing):
        near = max(left, key=lambda other: len(other.items() & row.items()), default=None)
        same = {name: row[name] for name in row if near and near[name] == row[name]}
        if near is None or not (same or len(result.missing) == len(left) == 1):
            yield "missing", listed(row)
            continue
        left.remove(near)
        changes = (f"{name} is {near[name]}, not {row[name]}" for name in row if name not in same)
        yield "differs", f"{listed(same)}: {'; '.join(changes)}".removeprefix(": ")
    yield from (("unexpected", listed(row)) for row in left)
