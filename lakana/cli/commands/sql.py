"""`lakana sql`."""

import sys
from typing import Annotated

from typer import Option

from lakana import names, settings
from lakana.cli.commands.loading import report_write
from lakana.cli.invocation import Invocation
from lakana.cli.options import (
    Format,
    MaxRows,
    NoChecks,
    Out,
    Spreadsheet,
    Timeout,
    assignments,
    valued,
)
from lakana.cli.rows import Destination
from lakana.cli.tree import App
from lakana.errors import TooLarge, ValidationError
from lakana.results.tables import WriteMode

app = App()


@app.command()
def sql(
    call: Invocation,
    query: str,
    out: Out = None,
    format: Format = None,
    spreadsheet: Spreadsheet = False,
    max_rows: MaxRows = None,
    timeout: Timeout = None,
    into: Annotated[str | None, valued("TABLE", "Write the result to this table.")] = None,
    mode: Annotated[
        WriteMode | None,
        Option(help="How --into writes. The default, create, refuses a table that exists."),
    ] = None,
    write: Annotated[
        bool, Option("--write", help="Run one INSERT, UPDATE, DELETE or MERGE.")
    ] = False,
    no_checks: NoChecks = False,
    param: Annotated[
        list[str] | None,
        valued("NAME=VALUE", "The value of $NAME, typed as it looks. May be repeated."),
    ] = None,
) -> None:
    """Query tables, export rows, or write a table with SQL.

    QUERY is DuckDB SQL, or - to read it from standard input. All its tables are read at one
    commit. The first 50 rows are shown; --out, --format and --output json give all of them.
    """
    call.open_databases(2)
    if mode and into is None:
        call.fail("--mode says how to write a table. Name the table with --into.")
    if write and into is not None:
        call.fail("With --write, the statement names its table. Leave out --into.")
    if into is None and not write:
        if no_checks:
            call.fail("--no-checks is for a write. Give --into or --write too.")
        destination, text = (
            Destination(call, out, format, spreadsheet, max_rows),
            _bound(_text(query), param),
        )
        client = call.client
        destination.send(
            lambda most: client.stream(text, call.environment, max_rows=most, timeout=timeout),
            None
            if call.is_served
            else lambda most: client.queries._preview(call.environment, text, most, timeout),
        )
        return
    unused = {"out": out, "format": format, "spreadsheet": spreadsheet, "max-rows": max_rows}
    for name, value in unused.items():
        if value is not None and value is not False:
            flag = "--write changes" if write else "--into writes the whole result to"
            call.fail(f"{flag} a table. Leave out --{name}.")
    if into is None:
        done = call.client.tables.execute(
            call.environment, _bound(_text(query), param), timeout=timeout, no_checks=no_checks
        )
        counts = (done.rows_inserted, done.rows_updated, done.rows_deleted)
        inserted, updated, deleted = (names.counted(count, "row") for count in counts)
        said = f"{done.name}: {inserted} inserted, {updated} updated, {deleted} deleted."
        report_write(call, done, said)
        return
    written = call.client.tables.write_query(
        call.environment,
        into,
        _bound(_text(query), param),
        mode=mode or WriteMode.CREATE,
        timeout=timeout,
        no_checks=no_checks,
    )
    report_write(call, written)


def _bound(text: str, given: list[str] | None) -> str:
    if not given:
        return text
    from lakana.compiler import variables
    from lakana.project.problems import Problem, Report
    from lakana.sql import binding

    problems: list[Problem] = []
    typed = variables.with_given({}, assignments(given, "--param"), Report("", problems))
    if problems:
        raise ValidationError(f"--param: {problems[0].message}")
    return binding.filled(text, [(name, value.sql) for name, value in typed.items()])


def _text(query: str) -> str:
    if query != "-":
        return query
    longest = settings.load().query_limits__max_statement_chars
    most_bytes = 4 * (longest + 1)
    data = sys.stdin.buffer.read(most_bytes + 1)
    if len(data) > most_bytes:
        raise TooLarge(
            f"The query on standard input is over {longest:,} characters. Shorten it, or raise "
            f"{settings.variable('query_limits__max_statement_chars')}."
        )
    try:
        return data.decode("utf-8-sig").replace("\r\n", "\n")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ValidationError(
            f"Line {line} of standard input is not UTF-8. Save the query as UTF-8."
        ) from None
