"""Loading CSV, JSON and Parquet: a file gives its exact values, or a refusal that says why."""

import gzip
import io
import os
import random
from contextlib import suppress
from datetime import datetime, timedelta
from decimal import Decimal

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from lakana.errors import ValidationError
from lakana.formats.load import plan_load
from lakana.formats.options import LoadOptions
from lakana.sql import quoting

ZONED = "TIMESTAMP WITH TIME ZONE"


@pytest.fixture
def load(tmp_path):
    """Loads {name: content}, and gives {column: (type, values as text)} and the hints."""

    def load(files, existing=None, guess=False, **options):
        scratch = tmp_path / "scratch"
        scratch.mkdir(exist_ok=True)
        labels = {str(tmp_path / name): name for name in files}
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        with duckdb.connect() as db:
            db.execute(f"""SET TimeZone = 'UTC'; SET disabled_optimizers = 'type_pushdown';
                SET allowed_paths = {quoting.texts(labels)} || {quoting.files(labels)};
                SET allowed_directories = {quoting.texts([str(scratch)])};
                SET enable_external_access = false; SET lock_configuration = true""")
            plan = plan_load(
                db,
                [*labels],
                LoadOptions(**options),
                scratch,
                existing=existing or {},
                labels=labels,
                guess=guess,
            )
            shape = db.sql(plan.sql)
            rows = db.sql(f"SELECT COLUMNS(*)::VARCHAR FROM ({plan.sql})").fetchall()
            columns = enumerate(zip(shape.columns, shape.types, strict=True))
            table = {name: (str(type_), [row[n] for row in rows]) for n, (name, type_) in columns}
            return table, " ".join(plan.hints)

    return load


def column(*values):
    return {"t.csv": "k,v\n" + "".join(f'x,"{value}"\n' for value in values)}


def parquet(int96=False, **columns):
    buffer = io.BytesIO()
    pq.write_table(pa.table(columns), buffer, use_deprecated_int96_timestamps=int96)
    return buffer.getvalue()


SAME = object()
DAYS = ["2024-02-01", "2024-02-25"]
TYPES = [
    (["1", "-9223372036854775808"], {}, "BIGINT", SAME),
    (["01234", "90210"], {}, "VARCHAR", SAME),
    (["+4915112345678", "+44"], {}, "VARCHAR", SAME),
    (["12E3", "7E1"], {}, "VARCHAR", SAME),
    (["0x1F", "1_000"], {}, "VARCHAR", SAME),
    (["yes", "no"], {}, "VARCHAR", SAME),
    (["1", "12345678901234567890123"], {}, "DECIMAL(38,0)", SAME),
    (["1", "9" * 39], {}, "VARCHAR", SAME),
    (["1.50", "2", "+3"], {}, "DECIMAL(18,2)", ["1.50", "2.00", "3.00"]),
    (["0.1234567890123456789"], {}, "DECIMAL(38,19)", SAME),
    (["12345678901234567.89"], {}, "DECIMAL(38,2)", SAME),
    (["10.357019999999999", "0.5"], {}, "DOUBLE", SAME),
    (["1e3", "1.5", "NaN"], {}, "DOUBLE", ["1000.0", "1.5", "nan"]),
    (["1.5e3", "9007199254740993"], {}, "VARCHAR", SAME),
    ([" 1 ", " ", ""], {}, "BIGINT", ["1", None, None]),
    (["\xa05", "6"], {}, "BIGINT", ["5", "6"]),
    (["\xa02024-02-01"], {}, "DATE", DAYS[:1]),
    (["1.234"], {}, "DECIMAL(18,3)", SAME),
    (["1,234.5", "1,234"], {}, "DECIMAL(18,1)", ["1234.5", "1234.0"]),
    (["1,234"], {"decimal": "."}, "BIGINT", ["1234"]),
    (["1,2"], {"decimal": "."}, "VARCHAR", SAME),
    (
        ["1.234,5", "2,25", "1.000"],
        {"decimal": ","},
        "DECIMAL(18,2)",
        ["1234.50", "2.25", "1000.00"],
    ),
    (["1", "NA"], {}, "VARCHAR", SAME),
    (["1", "NA", "-999"], {"null": ("NA", "-999")}, "BIGINT", ["1", None, None]),
    (["1.1", "1.10"], {"types": {"V": "text"}}, "VARCHAR", SAME),
    (["10.100.200.101"], {"decimal": ",", "types": {"v": "varchar"}}, "VARCHAR", SAME),
    (["1", "2.5"], {"types": {"v": "decimal(5, 2)"}}, "DECIMAL(5,2)", ["1.00", "2.50"]),
    (["0.10000000000000001"], {"types": {"v": "double"}}, "DOUBLE", ["0.1"]),
    (["1", "19.90"], {"existing": {"v": "BIGINT"}}, "DECIMAL(18,2)", ["1.00", "19.90"]),
    (["01/02/24", "25/02/2024"], {"date_format": "%d/%m/%y"}, "DATE", DAYS),
    (["TRUE", "false"], {}, "BOOLEAN", ["true", "false"]),
    (["10:30:00"], {}, "TIME", SAME),
    (DAYS, {}, "DATE", SAME),
    (["2024-02-01", "2024-02-30"], {}, "VARCHAR", SAME),
    (["01/02/2024", "25/02/2024"], {}, "DATE", DAYS),
    (["2/1/2024", "2/25/2024"], {}, "DATE", DAYS),
    (["01-02-2024", "25-02-2024", "2024-02-01"], {}, "DATE", [*DAYS, DAYS[0]]),
    (["1 Feb 2024", "February 25, 2024"], {}, "DATE", DAYS),
    (["01/02/2024"], {"date_format": "%d/%m/%Y"}, "DATE", DAYS[:1]),
    (["02/01/24"], {"date_format": "MM/DD/YY"}, "DATE", DAYS[:1]),
    (["20240201"], {"date_format": "%Y%m%d"}, "DATE", DAYS[:1]),
    (["01.02.2024 9:05"], {"date_format": "%d.%m.%Y"}, "TIMESTAMP", ["2024-02-01 09:05:00"]),
    (
        ["2024-02-01T09:05", DAYS[0]],
        {},
        "TIMESTAMP",
        ["2024-02-01 09:05:00", "2024-02-01 00:00:00"],
    ),
    (["2024-02-01T09:00+02:00", "2024-02-01 07:00:00Z"], {}, ZONED, ["2024-02-01 07:00:00+00"] * 2),
    (["2024-02-01 09:00:00.123456000"], {}, "TIMESTAMP", ["2024-02-01 09:00:00.123456"]),
    (["2024-02-01 09:00:00.123456789"], {}, "VARCHAR", SAME),
]


@pytest.mark.parametrize(
    ("values", "options", "type_", "loaded"), TYPES, ids=[str(r[0]) for r in TYPES]
)
def test_a_column_takes_the_type_that_keeps_its_values(load, values, options, type_, loaded):
    table, _ = load(column(*values), **options)
    assert table["v"] == (type_, values if loaded is SAME else loaded)


@pytest.mark.parametrize(
    ("usual", "late", "type_"),
    [
        ("7", "007", "VARCHAR"),
        ("7", "1.25", "DECIMAL(18,2)"),
        ("7", "9223372036854775808", "DECIMAL(38,0)"),
        ("1.5", "1.5678", "DECIMAL(18,4)"),
        ("0.30000000000000004", "0.30000000000000001", "DECIMAL(38,17)"),
        ("", "5", "BIGINT"),
        ("2024-01-01", "2024-01-01 10:00:00", "TIMESTAMP"),
        ("2024-01-01", "2024-13-01", "VARCHAR"),
        ("2024-01-01 10:00:00", "2024-01-01 10:00:00.1234567", "VARCHAR"),
    ],
)
def test_the_last_row_of_a_long_file_decides_too(load, usual, late, type_):
    table, _ = load(column(*[usual] * 5000, late))
    assert (table["v"][0], len(table["v"][1]), table["v"][1][-1]) == (type_, 5001, late)


CLEAN = "id,name\n1,Zoë\n2,Al\n"
ROWS = '{"id": 1, "name": "Zoë"}', '{"id": 2, "name": "Al"}'
SAVED = {
    "bom and crlf": ({"t.csv": "\ufeff" + CLEAN.replace("\n", "\r\n")}, {}),
    "cr": ({"t.csv": CLEAN.replace("\n", "\r")}, {}),
    "mixed line ends": ({"t.csv": CLEAN.replace("\n", "\r\n", 2)}, {}),
    "mixed line ends and spaces": ({"t.csv": "id,name\r\n \n1,Zoë\r\t\r2,Al\n"}, {}),
    "a long delimiter": ({"t.csv": 'id§name\r\n1§"Zoë"\n2§Al\n'}, {"delimiter": "§"}),
    "title after a bom": ({"t.csv": "\ufeffÉté\r" + CLEAN}, {"skip": 1}),
    "semicolons": ({"t.csv": CLEAN.replace(",", ";")}, {}),
    "tabs": ({"t.tsv": CLEAN.replace(",", "\t")}, {}),
    "given delimiter": ({"t.dat": CLEAN.replace(",", "^")}, {"delimiter": "^", "format": "csv"}),
    "spaces after commas": ({"t.csv": CLEAN.replace(",", ", ")}, {}),
    "sep line": ({"t.csv": "sep=;\n" + CLEAN.replace(",", ";")}, {}),
    "blank lines": ({"t.csv": "\n\n" + CLEAN.replace("\n", "\n\n")}, {}),
    "lines of spaces": ({"t.csv": CLEAN + "  \n"}, {}),
    "empty rows": ({"t.csv": ",\n" + CLEAN + ",\n,\n"}, {}),
    "empty columns": ({"t.csv": CLEAN.replace("\n", ",,\n")}, {}),
    "closing commas": ({"t.csv": "id,name\n1,Zoë,\n2,Al,"}, {}),
    "quoted": ({"t.csv": '"id","name"\n"1","Zoë"\n"2","Al"'}, {}),
    "title": ({"t.csv": 'A "report\n\n' + CLEAN}, {"skip": 2}),
    "title with an open quote": ({"t.csv": '"A report\r\n' + CLEAN}, {"skip": 1}),
    "utf-16": ({"t.csv": CLEAN.encode("utf-16")}, {"encoding": "utf-16"}),
    "cp1252": ({"t.csv": CLEAN.encode("cp1252")}, {"encoding": "cp1252"}),
    "gzip": ({"t.CSV.gz": gzip.compress(CLEAN.encode())}, {}),
    "glob characters": ({"it's [1]*.csv": CLEAN}, {}),
    "two files": ({"a.csv": "id,name\n1,Zoë\n", "b.csv": "NAME;id\nAl;2\n"}, {}),
    "json lines": ({"t.jsonl": "\ufeff" + "\r\n\r\n".join(ROWS)}, {}),
    "json array": ({"t.json": "\n[" + ",\n".join(ROWS) + "]"}, {}),
    "parquet": ({"t.parquet": parquet(id=[1, 2], name=["Zoë", "Al"])}, {}),
    "two formats": ({"a.parquet": parquet(name=["Zoë"], id=[1]), "b.jsonl": ROWS[1]}, {}),
}


@pytest.mark.parametrize(("files", "options"), SAVED.values(), ids=SAVED)
def test_a_file_as_people_save_it_loads_like_a_clean_one(load, files, options):
    table, _ = load(files, **options)
    assert table == {"id": ("BIGINT", ["1", "2"]), "name": ("VARCHAR", ["Zoë", "Al"])}


def test_alike_files_keep_their_own_line_ends_folders_and_faults(load):
    ends = ["\n", "\r\n", "\r", "\r\n", "\n"]
    files = {f"n={n}/t.csv": f"a,b{end}{n},x{end}" for n, end in enumerate(ends)}
    files["n=2/t.csv"] += "2,x\r"
    files["n=3/t.csv"] = "a,b"
    table, _ = load(files)
    assert table["a"] == table["n"] == ("BIGINT", ["0", "1", "2", "2", "4"])
    assert table["b"] == ("VARCHAR", ["x"] * 5)
    files |= {f"n={n}/t.csv": 'a,b\n1,"x"' for n in range(5, 2 * os.cpu_count() + 9)}
    for fault in ('5,"x', "5", "5,x,y", '5,"x"y', '"5,x"'):
        with pytest.raises(ValidationError, match=r"n=6/t\.csv:3: "):
            load(files | {"n=6/t.csv": "a,b\n1,x\n" + fault})


@pytest.mark.parametrize("block", [1, 7, 64])
def test_mixed_line_ends_keep_values_and_line_numbers_across_blocks(load, monkeypatch, block):
    monkeypatch.setattr("lakana.formats.evening.BLOCK", block)
    chance, cells = (
        random.Random(block),
        {'"a\r\nb"': "a\r\nb", '"\r,""é"': '\r,"é', '5" x': '5" x'},
    )
    chosen = chance.choices(list(cells), k=60)
    lines = (f"{n},{cell}" + chance.choice(["\n", "\r\n", "\r"]) for n, cell in enumerate(chosen))
    content = "n,v\n" + "".join(lines)
    assert load({"t.csv": content})[0]["v"] == ("VARCHAR", [cells[cell] for cell in chosen])
    with pytest.raises(ValidationError, match=f"t.csv:{len(content.splitlines()) + 1}: '7' has"):
        load({"t.csv": content + "7\r\n"})


@pytest.mark.parametrize(
    ("content", "loaded"),
    [
        ("a,b\n", {"a": [], "b": []}),
        ("a,A,,a_1\n1,2,3,4\n", {"a": ["1"], "A_2": ["2"], "column3": ["3"], "a_1": ["4"]}),
        ('a,b\n"",\n"x\r\n""y""",5" disk\n', {"a": ["", 'x\r\n"y"'], "b": [None, '5" disk']}),
        ('"a\nb",c\r\n1,2\r\n', {"a\nb": ["1"], "c": ["2"]}),
        ('a,b\r\n5" x,"\r\n \n"""\n \r,2', {"a": ['5" x', None], "b": ['\r\n \n"', "2"]}),
        ('"a\r\nb",c\n1,2\n', {"a\r\nb": ["1"], "c": ["2"]}),
        ('\ufeff"a,","c"\n1,2\n', {"a,": ["1"], "c": ["2"]}),
        ("note\nhello world\n#two\n", {"note": ["hello world", "#two"]}),
        ("land,2023\nfr,5\n", {"land": ["fr"], "2023": ["5"]}),
        (",a\n0,x\n", {"column1": ["0"], "a": ["x"]}),
    ],
)
def test_odd_headers_and_cells_are_kept(load, content, loaded):
    table, _ = load({"t.csv": content})
    assert {name: values for name, (_, values) in table.items()} == loaded


@pytest.mark.parametrize(
    ("values", "type_", "loaded"),
    [
        (['"007"', '"1"'], "VARCHAR", ["007", "1"]),
        (['"1"', "2"], "VARCHAR", ["1", "2"]),
        (['"NaN"', "2.5"], "DOUBLE", ["nan", "2.5"]),
        (["1.50", "null"], "DECIMAL(18,2)", ["1.50", None]),
        (["0.1234567890123456789"], "DECIMAL(38,19)", SAME),
        (["-1", "123456789012345678901234"], "DECIMAL(38,0)", SAME),
        (["1e-7", "2.5"], "DOUBLE", ["1e-07", "2.5"]),
        (['"2024-02-01T09:00:00+02:00"'], ZONED, ["2024-02-01 07:00:00+00"]),
        (['"01/02/2024"'], "VARCHAR", ["01/02/2024"]),
        (["1.10", '"x"', '{"a":1.10}'], "VARCHAR", ["1.10", "x", '{"a":1.10}']),
        (["[[1.10]]", "[]", "null"], "DECIMAL(18,2)[][]", ["[[1.10]]", "[]", None]),
        (['{"s":"\\"1.0, 2"}', "null"], "STRUCT(s VARCHAR)", ["{'s': '\"1.0, 2'}", None]),
        (["[1]"] * 5000 + ["[1.5]"], "DECIMAL(18,1)[]", ["[1.0]"] * 5000 + ["[1.5]"]),
    ],
)
def test_json_values_keep_their_digits_and_strings_stay_strings(load, values, type_, loaded):
    table, _ = load({"t.jsonl": "".join(f'{{"v": {value}}}\n' for value in values)})
    assert table["v"] == (type_, values if loaded is SAME else loaded)


@pytest.mark.parametrize(
    ("value", "type_", "loaded"),
    [
        ("90210", "VARCHAR", "90210"),
        ("", "DATE", None),
        ("5", "DECIMAL(5,2)", "5.00"),
        ("5", "INTEGER", "5"),
        ("9007199254740993.0", "BIGINT", "9007199254740993"),
        ("1.500", "DECIMAL(18,2)", "1.50"),
        ("1.5", "DOUBLE", "1.5"),
        ("2024-02-01", ZONED, "2024-02-01 00:00:00+00"),
        ("00000000-0000-0000-0000-000000000001", "UUID", "00000000-0000-0000-0000-000000000001"),
    ],
)
def test_an_appended_file_takes_the_types_of_the_table(load, value, type_, loaded):
    assert load(column(value), existing={"V": type_})[0]["v"] == (type_, [loaded])


@pytest.mark.parametrize(
    ("files", "hint"),
    [
        (column("1", "NA"), "--null NA"),
        (column("1", "2", "two"), "'two'"),
        (column("1.234", "12"), "--decimal ,"),
        (column("1.1", "1.10"), "'1.10' was read as a number. If it is a version"),
        (column(*["1.1"] * 5000, "1.10"), "--type v=VARCHAR"),
        ({"t.csv": "Who,What\nid,amount\n1,2.5\n2,3\n"}, "second header. If it has the"),
        ({"day=2026-01-01/t.csv": CLEAN}, "'day' was taken from"),
        ({"id=7/t.csv": CLEAN}, "'id' has the files' values"),
        (column("2024-02-01 09:00:00.123456789"), "microseconds"),
        ({"t.csv": "a,b\nx,1\nTotal,1\n"}, "totals"),
        ({"t.csv": "a,b\nx,1\n,\n"}, "left out: 1"),
    ],
)
def test_what_may_surprise_gets_a_hint(load, files, hint):
    assert hint in load(files)[1]


PIPES = 'a\tb\n12" pipe\t1\n"big" one\t2\n'
WIDE = pa.array([Decimal("1.25")], pa.decimal256(50, 2))
NANOS = pa.array([1], pa.timestamp("ns"))
REFUSED = [
    (column("01/01/2024", "01/02/2024"), {}, "t.csv:3: '01/02/2024'.*--date-format %d/%m/%Y"),
    (column("13/02/24"), {}, "t.csv:2: .*--date-format %d/%m/%y"),
    (column("13/02/2024", "02/13/2024"), {}, "t.csv:3: .*month first"),
    (column("1", "1,5"), {}, "t.csv:3: '1,5' in column 'v'.*--decimal"),
    (column("1,234"), {}, "t.csv:2: '1,234'.*--decimal"),
    ({"t.csv": "a;b\nx;1.234\n"}, {}, "t.csv:2: '1.234'.*--decimal"),
    ({"t.csv": CLEAN.encode("cp1252")}, {}, "t.csv.*--encoding"),
    ({"t.csv": CLEAN.encode("utf-16-le")}, {}, "t.csv.*--encoding"),
    ({"t.csv": "a,b\n".encode("utf-16-le")}, {}, "t.csv:1: .*--encoding"),
    ({"t.json": '{"a":1}'.encode("utf-16-le")}, {}, "t.json:1: .*--encoding"),
    ({"t.csv": CLEAN + '3,"x"y\n'}, {}, "t.csv:4: a quoted value"),
    ({"t.csv": b"a,b\n" + b"x,1\n" * 50_000 + b"\xe9,1\n"}, {}, "t.csv:50002: .*--encoding"),
    ({"t.csv": "Report\n\n" + CLEAN}, {}, "t.csv:1: 'Report'.*--skip 2"),
    ({"t.csv": "Report;;\na;b;c\n1;2;3\n"}, {}, "t.csv:1: .*--skip 1"),
    ({"t.csv": "1,x\n2,y\n"}, {}, "t.csv:1: '1'.*Add a header"),
    ({"t.csv": "a,b;c\n1,2;3\n"}, {}, "t.csv:1: .*--delimiter"),
    ({"t.csv": 'a,b\n"x\ny",1\n2\n'}, {}, "t.csv:4: '2' has 1 value"),
    ({"a.csv": CLEAN + "3,x,y\n", "b.csv": CLEAN}, {}, "a.csv:4: .*3 values"),
    ({"t.csv": CLEAN + '3,"x\n4,y\n'}, {}, "t.csv:4: .*quote"),
    ({"t.csv": ""}, {}, "t.csv: the file is empty"),
    ({"t.csv.gz": gzip.compress(CLEAN.encode())[:-9]}, {}, "t.csv.gz: cannot read"),
    ({"t.ods": "PK"}, {}, "t.ods: .*--format"),
    ({"t.xlsx": "PK"}, {}, "t.xlsx: cannot be read as a workbook"),
    ({"t.jsonl": ROWS[0] + '\n\n{"id": }\n'}, {}, "t.jsonl:3: not valid JSON"),
    ({"t.jsonl": ROWS[0] + '\n{"id": 2'}, {}, "t.jsonl:2: not valid JSON"),
    ({"t.json": f"[{ROWS[0]},"}, {}, "t.json:1: not valid JSON"),
    ({"t.csv": "a;b\n1,5;1.234\n"}, {}, "t.csv:2: .*--decimal"),
    ({"t.jsonl": "# Exported\n" + ROWS[0]}, {}, "t.jsonl:1: a comment"),
    ({"t.json": "[1, 2]"}, {}, "t.json: '1' is not an object"),
    ({"t.jsonl": "\nnull\n".join(ROWS)}, {}, "t.jsonl:2: 'null' is not an object"),
    ({"t.csv": "name\nSmith, Jo\nAl\n"}, {}, "t.csv:2: .*quotes around a value"),
    ({"t.json": '{"a":' + "[" * 50_000}, {}, "t.json: .*nested too deeply"),
    ({"t.json": '{"a":' + "9" * 5000 + "} x"}, {}, "t.json:1: not valid JSON: Expecting"),
    ({"t.json": "[]"}, {}, "t.json: .*no fields"),
    ({"t.json": '{"id": 1, "ID": 2}'}, {}, "t.json: .*'ID'"),
    ({"t.json": '{"id": 1, "id": 2}'}, {}, "t.json: .*twice"),
    ({"t.parquet": "not parquet"}, {}, "t.parquet: cannot be read"),
    ({"a.parquet": parquet(v=[0.5]), "b.parquet": parquet(v=[Decimal(1)])}, {}, "b.parquet: .*'v'"),
    (column("NA"), {"existing": {"v": "BIGINT"}}, "t.csv:2: 'NA'.*--null NA"),
    (column("1", "007"), {"existing": {"v": "BIGINT"}}, "t.csv:3: '007'.*BIGINT"),
    (column("1", "2.125e0"), {"existing": {"v": "BIGINT"}}, "t.csv:3: .*not a whole number"),
    (column("1", "2.5"), {"types": {"v": "int"}}, "t.csv:3: '2.5'.*INTEGER.*--type"),
    (column("1.234"), {"types": {"v": "decimal(5,2)"}}, "t.csv:2: '1.234'.*--type"),
    (column("2024-02-01 10:00"), {"types": {"v": "date"}}, "t.csv:2: .*needs TIMESTAMP"),
    (column("x"), {"types": {"v": "double"}}, "t.csv:2: 'x'.*--type"),
    (column("1"), {"types": {"w": "text"}}, "--type names 'w'"),
    (column("1"), {"types": {"v": "int[]"}}, "--type gives 'v'"),
    (column("1"), {"quote": "ab"}, "--quote is"),
    ({"t.tsv": PIPES}, {}, "t.tsv:3: .*--quote none"),
    ({"t.csv": b"a\n\x81\n"}, {"encoding": "windows-1252"}, "t.csv:2: .*such as latin-1"),
    ({"t.csv": "a\n".encode("utf-16-le")}, {"encoding": "utf-16"}, "programs, utf-16-le"),
    ({"t.csv": "a\n".encode("utf-16")}, {"encoding": "cp1252"}, "not cp1252 .*such as latin-1"),
    ({"d=01-02-2024/t.csv": CLEAN}, {}, "The folder d=01-02-2024: .*--date-format"),
    ({"t.parquet": parquet(v=[0.5])}, {"types": {"v": "int"}}, "t.parquet: .*'v'.*--type"),
    ({"t.parquet": parquet(k=[[1]], v=WIDE)}, {}, "t.parquet: .*'v' .*over 38 digits"),
    ({"t.parquet": parquet(v=pa.StructArray.from_arrays([WIDE], "x"))}, {}, "'v' .*38 digits"),
    ({"t.parquet": parquet(v=[timedelta(1)])}, {}, "t.parquet: .*'v' holds durations"),
    ({"t.parquet": parquet(v=[[timedelta(1)]])}, {}, "t.parquet: .*'v' holds durations"),
    ({"t.parquet": parquet(int96=True, v=NANOS)}, {}, "t.parquet: .*'v' .*microsecond"),
    ({"t.pq": parquet(True, v=pa.ListArray.from_arrays([0, 1], NANOS))}, {}, "'v' .*microsecond"),
    (column("1"), {"encoding": "klingon"}, "--encoding is"),
    (column("1"), {"date_format": "%Q"}, "--date-format is"),
    (column("1"), {"delimiter": "::"}, "--delimiter is"),
]


@pytest.mark.parametrize(("files", "options", "message"), REFUSED, ids=[r[2] for r in REFUSED])
def test_a_doubtful_file_is_refused_with_the_cause(load, files, options, message):
    with pytest.raises(ValidationError, match=message):
        load(files, **options)


def test_json_columns_come_in_the_order_they_first_appear(load):
    keys = [f"k{n}" for n in range(30, 0, -1)]
    table, _ = load({"t.jsonl": "".join(f'{{"{key}": 1}}\n' for key in keys)})
    assert list(table) == keys


@pytest.mark.parametrize(("before", "mebibytes"), [(0, 17), (50_000, 40)])
def test_a_last_row_past_the_limit_is_refused_and_not_dropped(load, before, mebibytes):
    content = "id,s\n" + "1,a\n" * before + "2," + "x" * (mebibytes << 20)
    with pytest.raises(ValidationError, match=f"t.csv:{before + 2}: a row is over 16 MiB"):
        load({"t.csv": content})


def test_quoted_lines_that_look_like_rows_stay_one_value(load):
    value = "1,a\n" * (3 << 20)
    table, _ = load({"t.csv": "id,s\n" + f'1,"{value}"\n' * 3})
    assert table["s"] == ("VARCHAR", [value] * 3)


@pytest.mark.parametrize(
    ("values", "options", "hint"),
    [
        (["10.100.200.101"], {"decimal": ","}, "address, load with --type v=VARCHAR"),
        (["01/02/24"], {"date_format": "%d/%m/%Y"}, "--date-format %d/%m/%y reads those"),
        (["01/02/68"], {"date_format": "%d/%m/%y"}, "1969 to 2068"),
        (["19.90", "5.25", "20"], {}, ""),
        (["1.0", "1.25"], {}, ""),
    ],
)
def test_only_a_doubtful_reading_gets_a_hint(load, values, options, hint):
    hints = load(column(*values), **options)[1]
    assert hint in hints
    assert bool(hints) == bool(hint)


FAR = datetime(9999, 12, 31, 1, 2, 3, 4)
FAR_MAP = pa.array([[("k", {"t": [FAR]})]], pa.map_(pa.string(), pa.array([{"t": [FAR]}]).type))
FILES = {
    "no quotes": ({"t.tsv": PIPES}, {"quote": "none"}, "a", "VARCHAR", ['12" pipe', '"big" one']),
    "no quotes, uneven": (
        {"t.csv": 'a\r\n"x\n"y\n'},
        {"quote": "none"},
        "a",
        "VARCHAR",
        ['"x', '"y'],
    ),
    "decimal commas": (
        {"t.csv": "k;v\nx;-19,90\ny;1,234\n"},
        {},
        "v",
        "DECIMAL(18,3)",
        ["-19.900", "1.234"],
    ),
    "apostrophes": ({"t.csv": "a,b\r\n'x,''y',1\n"}, {"quote": "'"}, "a", "VARCHAR", ["x,'y"]),
    "partitions": (
        {
            "day=2026-01-01/a.parquet": parquet(n=[1]),
            "day=__HIVE_DEFAULT_PARTITION__/b.csv": "n\n2\n",
            "x/Day=2026-01-03/c.jsonl": '{"n": 3}',
        },
        {},
        "Day",
        "DATE",
        ["2026-01-01", None, "2026-01-03"],
    ),
    "partition text": (
        {"k=007/a=b.csv": CLEAN, "k=a%2Fb/t.csv": "id\n3"},
        {},
        "k",
        "VARCHAR",
        ["007", "007", "a/b"],
    ),
    "file against folder": ({"id=7/t.csv": CLEAN}, {}, "id", "BIGINT", ["1", "2"]),
    "int96": ({"t.pq": parquet(True, v=[FAR, None])}, {}, "v", "TIMESTAMP", [str(FAR), None]),
    "nested int96": (
        {"t.pq": parquet(True, v=FAR_MAP)},
        {},
        "v",
        "MAP(VARCHAR, STRUCT(t TIMESTAMP[]))",
        [f"{{k={{'t': ['{FAR}']}}}}"],
    ),
    "accepted": ({"t.pq": parquet(v=WIDE)}, {"types": {"v": "double"}}, "v", "DOUBLE", ["1.25"]),
    "null type": ({"t.pq": parquet(v=[None])}, {}, "v", "VARCHAR", [None]),
    "null list": ({"t.pq": parquet(v=[[]])}, {}, "v", "VARCHAR[]", ["[]"]),
    "null appended": (
        {"t.pq": parquet(v=[None])},
        {"existing": {"v": "DATE"}},
        "v",
        "DATE",
        [None],
    ),
    "empty, then filled": (
        {"a.csv": "k,v\nx,\n", "b.json": '{"v":1}'},
        {},
        "v",
        "BIGINT",
        [None, "1"],
    ),
    "nested as text": (
        {"t.json": '{"v":[1.10]}'},
        {"types": {"v": "text"}},
        "v",
        "VARCHAR",
        ["[1.10]"],
    ),
}


@pytest.mark.parametrize(("files", "options", "name", "type_", "loaded"), FILES.values(), ids=FILES)
def test_a_column_has_the_values_that_were_meant(load, files, options, name, type_, loaded):
    assert load(files, **options)[0][name] == (type_, loaded)


def test_a_guess_from_the_first_rows_gives_the_same_rows_or_fails(load):
    usual = ["7", "1.50", "1e3", "2024-01-01", "2024-01-01 10:00:00", "25/02/2024", "true", "+4"]
    odd = ["007", " 7", "1.555", "1.5", "7.0", "", "x", "2024-01-01T10:00+02:00", "9" * 19, "1_0"]
    chance, guessed = random.Random(1), 0
    for first in usual:
        for late in [first, *chance.sample(usual + odd, 1)]:
            files = column(*[first] * 4100, late)
            with suppress(duckdb.InvalidInputException):
                assert load(files, guess=True)[0] == load(files)[0], (first, late)
                guessed += 1
    assert len(usual) <= guessed < 2 * len(usual)
