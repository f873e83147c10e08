"""`lakana table lineage`."""

import re
from collections import defaultdict
from typing import Annotated, Literal

from typer import Option

from lakana.cli import terminal
from lakana.cli.invocation import Invocation
from lakana.cli.options import valued
from lakana.cli.tree import App
from lakana.results.comparisons import Lineage

_Node = tuple[str, str | None]
# All but letters, digits, dots, spaces and underscores inside a word: Mermaid reads Markdown.
_MARKUP = r"[^\w. ]|(?<!\w)_+|_+(?!\w)"

app = App()


@app.command()
def lineage(
    call: Invocation,
    table: str,
    column: Annotated[
        str | None, valued("NAME", "Follow this column instead of the whole table.")
    ] = None,
    downstream: Annotated[
        bool, Option("--downstream", help="Show what is made from it instead.")
    ] = False,
    format: Annotated[
        Literal["text", "mermaid"], Option(help="An indented tree, or a Mermaid flowchart.")
    ] = "text",
) -> None:
    """Show what a table or a column is made from.

    It follows every project deployed in the environment, and views made by hand.
    """
    found = call.client.tables.lineage(
        call.environment, table, column=column, downstream=downstream
    )
    call.show(found, _chart if format == "mermaid" else _tree)
    for note in () if call.wants_json else found.notes:
        terminal.say(note, err=True)


def _label(node: _Node) -> str:
    return node[0] if node[1] is None else f"{node[0]}.{node[1]}"


def _links(found: Lineage) -> list[tuple[_Node, _Node]]:
    return [((e.source, e.source_column), (e.target, e.target_column)) for e in found.edges]


def _tree(found: Lineage) -> None:
    branches, shown = defaultdict(list), set()
    for source, target in _links(found):
        near, far = (source, target) if found.downstream else (target, source)
        branches[near].append(far)
    waiting = [((found.name, found.column), "")]
    while waiting:
        node, margin = waiting.pop()
        is_repeat = node in shown and bool(branches[node])
        terminal.write(f"{margin}{terminal.clean(_label(node))}{' (see above)' * is_repeat}\n")
        if not is_repeat:
            shown.add(node)
            deeper = " " * (len(margin) or 2) + ("-> " if found.downstream else "<- ")
            waiting += [(far, deeper) for far in reversed(branches[node])]
    if not found.edges and not found.notes:
        terminal.say("Nothing is made from it." if found.downstream else "It has no inputs.")


def _chart(found: Lineage) -> None:
    links = _links(found)
    nodes = dict.fromkeys([(found.name, found.column), *(node for link in links for node in link)])
    ids = {node: f"n{number}" for number, node in enumerate(nodes)}
    lines = [f'{ids[node]}["{_escaped(_label(node))}"]' for node in nodes]
    lines += [f"{ids[source]} --> {ids[target]}" for source, target in links]
    terminal.write("flowchart LR\n" + "".join(f"  {line}\n" for line in lines))


def _escaped(label: str) -> str:
    return re.sub(_MARKUP, lambda hit: "".join(f"#{ord(each)};" for each in hit[0]), label)
