"""The `lakana table` commands that bring data in under a name."""

import os
import re
from typing import Annotated, Literal

from typer import Argument, Option

from lakana import names
from lakana.cli import terminal
from lakana.cli.invocation import Invocation
from lakana.cli.options import NoChecks, valued, whole
from lakana.cli.tree import App
from lakana.results.tables import TableKind, WriteMode, Written

_REPLACE = """Replace a table's rows with those of files.

A FILE is CSV, TSV, JSON, JSON Lines, Parquet or Excel, local or on S3. The table is created if need
be, and its earlier rows stay in its history."""
_APPEND = """Add the rows of files to a table.

A FILE is CSV, TSV, JSON, JSON Lines, Parquet or Excel, local or on S3. The table is created if need
be."""

app = App()


@app.command("append", help=_APPEND)
@app.command("replace", help=_REPLACE)
def load(
    call: Invocation,
    table: str,
    files: Annotated[list[str], Argument(metavar="FILE...")],
    format: Annotated[
        Literal["csv", "tsv", "json", "jsonl", "parquet", "xlsx"] | None,
        Option(help="The files' format. Default: what their names suggest."),
    ] = None,
    date_format: Annotated[
        str | None, valued("PATTERN", "How dates look, such as %d/%m/%Y.")
    ] = None,
    decimal: Annotated[str | None, valued("MARK", "The decimal mark: a point or a comma.")] = None,
    encoding: Annotated[str | None, valued("NAME", "The text's encoding, such as cp1252.")] = None,
    delimiter: Annotated[
        str | None, valued("MARK", "What separates the fields, such as ';'.")
    ] = None,
    skip: Annotated[int | None, whole("The number of lines above the header.", 0)] = None,
    null: Annotated[
        list[str] | None,
        valued("TEXT", "What stands for a missing value, such as NA. May be repeated."),
    ] = None,
    quote: Annotated[
        str | None, valued("MARK", "What encloses a field: a quote, an apostrophe or none.")
    ] = None,
    type: Annotated[
        list[str] | None,
        valued("COLUMN=TYPE", "A column's type, such as version=VARCHAR. May be repeated."),
    ] = None,
    sheet: Annotated[str | None, valued("NAME", "The sheet, if a workbook has several.")] = None,
    no_checks: NoChecks = False,
) -> None:
    reading = {name: value for name, value in call.params.items() if name not in ("table", "files")}
    pairs = [given.rpartition("=") for given in reading.pop("type") or ()]
    if not all(column for column, _, _ in pairs):
        call.fail("--type takes COLUMN=TYPE, as in --type version=VARCHAR.")
    reading["types"] = {column: kind for column, _, kind in pairs}
    mode = WriteMode(str(call.info_name))
    report_write(
        call, call.client.tables.load(call.environment, table, files, mode=mode, **reading)
    )


def report_write(call: Invocation, written: Written, sentence: str | None = None) -> None:
    call.tell(written, sentence or _describe(written))
    for warning in written.warnings:
        terminal.warn(warning)


def _describe(written: Written) -> str:
    if written.kind is TableKind.VIEW:
        return f"Stored the view {written.name}."
    added = written.rows_written or 0
    total = "" if written.row_count in (None, added) else f", which now has {written.row_count:,}"
    return f"Wrote {names.counted(added, 'row')} to {written.name}{total}."


@app.command()
def create_external(
    call: Invocation,
    table: str,
    location: Annotated[str, valued("URI", "A file, a folder or a glob, local or on S3.")],
    format: Annotated[
        Literal["iceberg", "parquet", "csv", "json"], Option(help="What lies there.")
    ],
    no_checks: NoChecks = False,
) -> None:
    """Register data that Lakana reads where it lies.

    Lakana never changes or deletes it. An Iceberg table is given by its folder, to follow its
    writes, or by one metadata file.
    """
    if location and not re.match(r"[A-Za-z][\w+.-]+:/", location):
        location = os.path.abspath(os.path.expanduser(location))
    written = call.client.tables.create_external(
        call.environment, table, location=location, format=format, no_checks=no_checks
    )
    columns = names.counted(len(written.columns), "column")
    report_write(call, written, f"Registered {written.name}, with {columns}.")


@app.command()
def rename(call: Invocation, old: str, new: str, no_checks: NoChecks = False) -> None:
    """Give a table another name.

    It keeps its snapshots, grants, policies and history, and its quarantine table goes with it.
    """
    written = call.client.tables.rename(call.environment, old, new, no_checks=no_checks)
    report_write(call, written, f"Renamed {old} to {written.name}.")
