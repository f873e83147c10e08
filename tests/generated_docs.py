"""Makes the reference pages from the code: `python -m tests.generated_docs`."""

import inspect
from pathlib import Path
from typing import get_args

from typer.core import TyperGroup, TyperOption

import system_tables
from lakana import settings
from lakana.builders.spark.translation.functions import SCALARS
from lakana.builders.spark.translation.functions.aggregates import AGGREGATES
from lakana.builders.spark.translation.functions.windows import WINDOWS
from lakana.cli import tree
from lakana.cli.directory import SECTIONS
from lakana.cli.invocation import Invocation

REFERENCE = Path(__file__).parent.parent / "docs" / "reference"
NOTICE = "<!-- Made by `python -m tests.generated_docs`. Change the code, not this page. -->"

CLI_INTRODUCTION = """\
The exit status is 0 when the command is done, 1 when it failed or was refused, 2 for wrong usage
and 130 when it was interrupted. Progress, warnings and errors go to standard error, and `NO_COLOR`
turns colour off.

With `--output json`, standard output holds one JSON document and nothing else: the result, a run
that failed, or `{"error": {"type": ..., "message": ...}}`.

For shell completion, save what `lakana --show-completion` prints to a file, and source that file
from your shell's start-up file.

These options may come before or after a command's name:"""

SETTINGS_INTRODUCTION = """\
Settings are environment variables, for whoever operates Lakana. Each command checks them all when
it starts. A duration is in seconds, or like `90s`, `5m` or `1h30m`; a size is like `512MB` or
`2GiB`; a list is separated by commas."""

SYSTEM_INTRODUCTION = """\
[History](../history.md) says who may read them, and has queries to start from."""

SYSTEM_SECTIONS = {
    "tables": ("Tables", "These are Iceberg tables, which any engine reads."),
    "live": ("Catalog", "These are made from the lake's log when Lakana reads them."),
    "views": ("Reports", "These are ordinary SQL over the others, in `system_tables/views/`."),
}


def contexts(parent=None):
    """A context for every group and command, each group before its commands."""
    parent = parent or Invocation(tree.root(), info_name=tree.PROGRAM)
    for name in parent.command.list_commands(parent):
        context = Invocation(parent.command.get_command(parent, name), parent, info_name=name)
        yield context
        if isinstance(context.command, TyperGroup):
            yield from contexts(context)


def _table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(
        "| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines
    )


def _options(options, context):
    records = filter(None, (option.get_help_record(context) for option in options))
    rows = [(f"`{flags}`", " ".join(text.split())) for flags, text in records]
    return [_table(["option", "meaning"], rows)] if rows else []


def _command(context):
    usage = " ".join([context.command_path, *context.command.collect_usage_pieces(context)])
    own = [option for option in context.command.params if isinstance(option, TyperOption)]
    return [
        f"### {context.command_path}",
        f"Usage: `{usage}`",
        inspect.cleandoc(context.command.help),
        *_options(own, context),
    ]


def cli_page():
    commands = [context for context in contexts() if not isinstance(context.command, TyperGroup)]
    parts = ["# Commands", NOTICE, CLI_INTRODUCTION, *_options(tree.SHARED_OPTIONS, commands[0])]
    for title, section in SECTIONS.items():
        found = [c for name in section for c in commands if c.command_path.split()[1] == name]
        if found:
            parts += [f"## {title}", *(part for context in found for part in _command(context))]
    return "\n\n".join(parts) + "\n"


def _default(value, parse):
    if value in (None, ()):
        return "unset"
    if parse is settings._size and value % 2**20 == 0:
        return f"`{value // 2**20}MiB`"
    return f"`{value}`"


def settings_page():
    rows = []
    for field, annotation in settings.Settings.__annotations__.items():
        _, parse, meaning = get_args(annotation)
        default = _default(getattr(settings.Settings(), field), parse)
        rows.append((f"`{settings.variable(field)}`", default, meaning))
    table = _table(["variable", "default", "meaning"], rows)
    return "\n\n".join(["# Settings", NOTICE, SETTINGS_INTRODUCTION, table]) + "\n"


def system_tables_page():
    parts = ["# System tables", NOTICE, SYSTEM_INTRODUCTION]
    definitions = [system_tables.definition(name) for name in system_tables.folders()]
    for folder, (title, introduction) in SYSTEM_SECTIONS.items():
        parts += [f"## {title}", introduction]
        for table in (each for each in definitions if each.folder == folder):
            rows = [(f"`{c.name}`", c.type, c.description) for c in table.columns]
            columns = _table(["column", "type", "meaning"], rows)
            parts += [f"### system.{table.name}", table.description, columns]
    return "\n\n".join(parts) + "\n"


def spark_page():
    def listed(names):
        return ", ".join(f"`{name}`" for name in sorted(names) if name.isidentifier()) + "."

    introduction = (
        "With [`engine: spark`](../spark.md), these functions of DuckDB's are translated, and so "
        "are its common operators. Some are refused for certain types of arguments."
    )
    kinds = {"Scalar": SCALARS, "Aggregate": AGGREGATES, "Window": WINDOWS}
    sections = (f"## {kind} functions\n\n{listed(names)}" for kind, names in kinds.items())
    return "\n\n".join(["# Functions on Spark", NOTICE, introduction, *sections]) + "\n"


def pages():
    return {
        REFERENCE / "cli.md": cli_page(),
        REFERENCE / "settings.md": settings_page(),
        REFERENCE / "spark-functions.md": spark_page(),
        REFERENCE / "system-tables.md": system_tables_page(),
    }


if __name__ == "__main__":
    REFERENCE.mkdir(parents=True, exist_ok=True)
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
