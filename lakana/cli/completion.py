"""Shell completion. It speaks click's protocol, not typer's, as the scripts that users saved do."""

from typing import Any

import typer
from click.shell_completion import CompletionItem, get_completion_class
from typer._click.shell_completion import ShellComplete


def completer(root: Any, shell: str) -> Any:
    """Its `source()` is the shell's script, and its `complete()` the answer to that script."""
    if shell not in ("bash", "zsh", "fish"):
        raise typer.BadParameter("name your shell, one of bash, zsh, fish.")

    def offers(self: Any, args: list[str], incomplete: str) -> list[Any]:
        found = ShellComplete.get_completions(self, args, incomplete)
        return found or [CompletionItem(incomplete, type="file")]

    speaker: Any = get_completion_class(shell)
    joined = type("Completer", (speaker,), {"get_completions": offers})
    return joined(root, {}, "lakana", "_LAKANA_COMPLETE")
