"""`lakana report`."""

from pathlib import Path
from typing import Annotated

from lakana.cli.invocation import Invocation
from lakana.cli.options import file_to_write
from lakana.cli.tree import App
from lakana.formats.saving import replacing

app = App()


@app.command()
def report(
    call: Invocation,
    out: Annotated[Path, file_to_write("The file to write.")] = Path("report.html"),
) -> None:
    """Write one web page on the state of an environment.

    It shows what is failing and why, the graph, each table's health, recent runs, the slowest
    assets and what nobody reads. It holds no table rows and loads nothing from the network.
    """
    page = call.client.reports.html(call.environment).encode()
    with replacing(out) as file:
        file.write(page)
    call.tell({"path": str(out.absolute()), "size_bytes": len(page)}, f"Wrote {out}.")
