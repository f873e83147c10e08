"""The `lakana artifact` commands."""

from typing import Annotated

from typer import Argument

from lakana import names
from lakana.cli import layout
from lakana.cli.invocation import Invocation
from lakana.cli.options import Omissible, whole
from lakana.cli.tree import App

app = App()


@app.command("list")
def list_artifacts(call: Invocation, name: Omissible = None) -> None:
    """List the artifacts, or the versions of one."""
    call.show_list(
        call.client.artifacts.list(call.environment, name),
        ["artifact", "version", "files", "size", "written", "run"],
        lambda a: (
            a.name,
            a.version,
            a.file_count,
            layout.size(a.size_bytes),
            layout.ago(a.created_at),
            layout.short(a.run_id),
        ),
        empty=f"{call.environment_name} has no artifacts.",
    )


@app.command()
def download(
    call: Invocation,
    name: str,
    folder: Annotated[str, Argument(metavar="DIR")],
    version: Annotated[int | None, whole("The version. Default: the latest.")] = None,
) -> None:
    """Write an artifact's files into a folder.

    The folder is made if need be, and files of the same names in it are replaced.
    """
    saved = call.client.artifacts.download(call.environment, name, folder, version=version)
    files = names.counted(saved.file_count, "file")
    call.tell(saved, f"Wrote version {saved.version} of {saved.name} to {folder}: {files}.")
