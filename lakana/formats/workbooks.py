"""A sheet of an Excel workbook as CSV, so that one set of rules finds its header and its types."""

import re
from pathlib import Path
from typing import TYPE_CHECKING

import duckdb
from msgspec.structs import replace

from lakana import clock
from lakana.formats.files import File
from lakana.formats.options import LoadOptions
from lakana.sql.quoting import identifier, text

if TYPE_CHECKING:
    import fastexcel
    import pyarrow as pa

_ERRORS = {"Div0": "#DIV/0!", "NA": "#N/A", "Name": "#NAME?"}
_TIME_ALONE, _MIDNIGHT = r"^1899-12-31 (\d\d:\d\d:[\d.]+)$", r"^(\d{4}-\d\d-\d\d) 00:00:00$"


def as_csv(
    connection: duckdb.DuckDBPyConnection, file: File, options: LoadOptions, scratch: Path
) -> File:
    """Each row of the sheet is the line that has its number, unless a cell above has two lines."""
    import fastexcel
    import pyarrow as pa

    def cells(kind: "fastexcel.DType") -> "fastexcel.ExcelSheet":
        return book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes=kind)

    try:
        with file.opened() as stream:
            content = stream.read()
        if not content:
            raise file.refusal("the file is empty. Save the workbook again.")
        book = fastexcel.read_excel(content)
        sheet = _chosen(book, file, options.sheet)
        texts, errors = cells("string").to_arrow_with_errors()
        if not texts.num_rows:
            raise file.refusal(f"the sheet {sheet!r} is empty. It needs a header row at least.")
        for error in errors.errors if errors else ():
            name = re.sub(r".*Error\((\w+)\).*", r"\1", error.detail)
            if (shown := _ERRORS.get(name, f"#{name.upper()}!")) not in options.null:
                raise file.refusal(
                    f"a cell has the error {shown}. Mend it, or take it for a missing value with "
                    f"--null '{shown}'.",
                    error.position[0] + 1,
                )
        _refuse_durations(book, sheet, file, texts)
        # As text a number has only nine decimals, and only a number reads as a boolean.
        numbers = cells("float").to_arrow()
        flags = cells("boolean").to_arrow() if options.decimal == "," else numbers
    except fastexcel.FastExcelError as error:
        reason = str(error).splitlines()[0]
        raise file.refusal(
            f"cannot be read as a workbook ({reason}). Save it whole, as .xlsx."
        ) from None
    places = range(texts.num_columns)
    grid = pa.table(
        [*texts.columns, *numbers.columns, *flags.columns],
        [f"{kind}{place}" for kind in "tnf" for place in places],
    )
    copy, view = scratch / f"{clock.new_id()}.csv", clock.new_id()
    chosen = ", ".join(_spelled(place, options.decimal) for place in places)
    connection.register(view, grid)
    try:
        rows = f"SELECT {chosen} FROM {identifier(view)}"
        connection.execute(f"COPY ({rows}) TO {text(str(copy))} (HEADER false, PRESERVE_ORDER)")
    finally:
        connection.unregister(view)
    return replace(file, path=str(copy))


def _chosen(book: "fastexcel.ExcelReader", file: File, wanted: str | None) -> str:
    sheets = book.sheet_names
    if wanted is not None:
        found = [name for name in sheets if name.lower() == wanted.lower()]
    else:
        found = [
            name
            for name in sheets
            if len(sheets) == 1
            or book.load_sheet(name, n_rows=0, dtypes="string").visible == "visible"
        ]
    if len(found) != 1:
        cause = "has several sheets" if wanted is None else f"has no sheet {wanted!r}"
        listed = ", ".join(map(repr, sheets))
        raise file.refusal(f"the workbook {cause}. Name one of {listed} with --sheet.")
    return found[0]


def _refuse_durations(
    book: "fastexcel.ExcelReader", sheet: str, file: File, texts: "pa.RecordBatch"
) -> None:
    """As text, one of a day or more would pass for a date in 1900."""
    import pyarrow as pa
    from pyarrow import compute

    for place, column in enumerate(texts.columns):
        row = compute.index(compute.starts_with(column, "1900-"), True).as_py()
        if row < 0:
            continue
        cells = book.load_sheet(sheet, header_row=None, skip_rows=row, n_rows=1).to_arrow()
        if pa.types.is_duration(cells.schema.types[place]):
            raise file.refusal("a cell is a duration. Format its column as numbers.", row + 1)


def _spelled(place: int, decimal: str | None) -> str:
    """A cell's text. A number has the 15 digits that Excel itself keeps."""
    cell, number = f"t{place}", f"n{place}"
    moment = f"regexp_replace({cell}, {text(f'{_TIME_ALONE}|{_MIDNIGHT}')}, '\\1\\2')"
    value = f"if(TRY_CAST({cell} AS DOUBLE) <> {number}, printf('%.15g', {number}), {moment})"
    if decimal != ",":
        return value
    is_number = f"f{place} NOTNULL AND TRY_CAST({cell} AS DOUBLE) NOTNULL"
    return f"if({is_number}, replace({value}, '.', ','), {value})"
