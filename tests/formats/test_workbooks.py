"""Excel workbooks, loaded by hand."""

import zipfile
from datetime import date, datetime, time, timedelta
from decimal import Decimal

import openpyxl
import pytest

from lakana.errors import ValidationError
from tests.support.project import tuples


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name == "hidden" else "visible"
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def with_saved_value(path, value):
    """As Excel leaves a formula. openpyxl calculates none."""
    with zipfile.ZipFile(path) as old:
        parts = {name: old.read(name) for name in old.namelist()}
    with zipfile.ZipFile(path, "w") as new:
        for name, data in parts.items():
            new.writestr(name, data.replace(b"</f><v />", b"</f><v>%s</v>" % value))
    return path


def test_cells_keep_their_values(client):
    at = datetime(2026, 1, 2, 3, 4, 5)
    rows = [
        [],
        ["id", "code", "day", "at", "clock", "price", "fine", "ok", "twice"],
        [1, "007", date(2026, 1, 2), at, time(3, 4), 19.99 * 3, 1.1234567890123, True, "=A3*2"],
        [2, 'a,"b"\nc', None, datetime(2026, 1, 3), None, 5, 1e-12, False],
    ]
    path = with_saved_value(workbook("t.xlsx", Orders=rows, hidden=[["x"]]), b"2")
    client.tables.load(None, "s.t", [path])
    assert tuples(client.sql("FROM s.t ORDER BY id")) == [
        (1, "007", date(2026, 1, 2), at, time(3, 4), Decimal("59.97"), 1.1234567890123, True, 2),
        (2, 'a,"b"\nc', None, datetime(2026, 1, 3), None, Decimal(5), 1e-12, False, None),
    ]


def test_flags_choose_the_sheet_and_read_its_text(client, cli):
    rows = [["Report"], [], ["id", "n", "m"], [1, 1.234, "#N/A"], [2, "1.234,5", 3]]
    workbook("t.xlsx", First=[["x"], [1]], Second=rows)
    flags = ("--sheet", "second", "--skip", "2", "--decimal", ",", "--null", "#N/A")
    cli("table", "append", "s.t", "t.xlsx", *flags).expect(0)
    expected = [(1, Decimal("1.234"), None), (2, Decimal("1234.5"), 3)]
    assert tuples(client.sql("FROM s.t ORDER BY id")) == expected


def test_a_workbook_that_is_empty_or_cut_short_is_refused(client, tmp_path):
    whole = workbook(path := tmp_path / "t.xlsx", A=[["x"], [1]]).read_bytes()
    for size, message in ((0, "the file is empty"), (len(whole) // 2, "Save it whole")):
        path.write_bytes(whole[:size])
        with pytest.raises(ValidationError, match=message):
            client.tables.load(None, "s.t", [path])


def test_a_sheet_is_chosen_through_a_server(server):
    path = workbook("t.xlsx", First=[["x"], [1]], Second=[["day"], [date(2026, 1, 2)]])
    with pytest.raises(ValidationError, match=r"t\.xlsx: .*Name one of 'First', 'Second'"):
        server.client.tables.load("dev", "s.t", [path])
    server.client.tables.load("dev", "s.t", [path], sheet="Second")
    assert tuples(server.client.sql("FROM s.t", environment="dev")) == [(date(2026, 1, 2),)]


@pytest.mark.parametrize(
    ("sheets", "options", "message"),
    [
        ({"A": [["x"]], "B": [["y"]]}, {}, "t.xlsx: .*several sheets. Name one of 'A', 'B'"),
        ({"A": [["x"]]}, {"sheet": "C"}, "no sheet 'C'. Name one of 'A'"),
        ({"A": [[], ["x", "y"], [1, timedelta(hours=30)]]}, {}, "t.xlsx:3: a cell is a duration"),
        ({"A": []}, {}, "the sheet 'A' is empty"),
        ({"A": [[], ["x"], [1], ["#DIV/0!"]]}, {}, "t.xlsx:4: a cell has the error #DIV/0!"),
        ({"A": [["x"], [1], ["#N/A"]]}, {}, "t.xlsx:3: a cell has the error #N/A"),
        ({"A": [["Report"], ["a", "b", "c"], [1, 2, 3]]}, {}, "t.xlsx:1: .*title.*--skip 1"),
    ],
)
def test_a_doubtful_workbook_is_refused(client, sheets, options, message):
    with pytest.raises(ValidationError, match=message):
        client.tables.load(None, "s.t", [workbook("t.xlsx", **sheets)], **options)
