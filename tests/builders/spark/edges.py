"""Values of each type at which engines tend to differ, and a table of them."""

import random


def _each(text):
    return [value.strip() for value in text.replace("\n", ";").split(";") if value.strip()]


_MOMENTS = """'2024-03-31 01:30:00'; '2024-10-27 02:30:00'; '2024-03-31 02:30:00'; '1970-01-01'
    '1969-12-31 23:59:59.999'; '2024-02-29 23:59:59.999999'; '2021-01-03 12:00:00.5'
    '1582-10-10 00:00:01'; '0001-01-02 03:04:05'; '9999-12-30 13:00:00'; '2000-01-31 00:30:00'"""
_SMALL = "0; 1; -1; 2; -2; 3; -3; 5; 7; -7; 10; 12; 28; 100"
COLUMNS = {
    "k": ("INTEGER", _each(_SMALL)),
    "j": ("INTEGER", _each("0; 1; 2; 3; -1; -2; 4; -5; 6; 9")),
    "y": ("TINYINT", _each("0; 1; -1; 127; -128; 5")),
    "i": ("INTEGER", _each(f"{_SMALL}; 2147483647; -2147483648; 128512; 2024; 65279; 16777217")),
    "n": ("BIGINT", _each(f"{_SMALL}; 9007199254740993; {2**63 - 1}; {-(2**63)}; 1700000000123")),
    "m": ("DECIMAL(9,3)", _each("0; 2.5; -2.5; 0.125; -0.005; 999999.995; 1; 1.005; 3.5; 150")),
    "w": ("DECIMAL(38,6)", _each(f"0; 0.5; -1.5; 1.000001; 2.5; 7; {10**31}.000001; -123.456")),
    "r": ("DECIMAL(3,3)", _each("0; 0.5; -0.05; 0.999")),
    "f": ("FLOAT", _each("0; '-0.0'; 0.1; 2.5; -3.5; 16777216; 3e38; 'nan'; 'inf'; 1")),
    "x": (
        "DOUBLE",
        _each("""
            0; '-0.0'; 1; -1; 0.1; 0.5; -0.5; 2.5; -3.5; 1.005; -0.3; 0.49999999999999994; 1e15
            9223372036854775808; 1.2345678901234567e25; 1e308; 5e-324; 'nan'; 'inf'; '-inf'; 100
        """),
    ),
    "b": ("BOOLEAN", ["true", "false"]),
    "s": (
        "VARCHAR",
        _each(r"""
            ''; 'a'; 'A'; 'abcabc'; 'a,b,,c,'; ' a b ' || chr(160); 'Straße ΟΔΟΣ İıſ'; 'ﬁǰᾳŉ'
            'é😀😀x'; 'e' || chr(769); 'a\b\E%_'; '${x}''`{0}`'
            'line' || chr(13) || chr(10) || 'b'; 'ab12 cd345' || chr(10); chr(65533)
            'me@example.com'; '~*+ /'; 'a' || chr(0) || 'b'
        """),
    ),
    "c": (
        "VARCHAR",
        _each(r"''; 'a'; 'b'; ','; 'ab'; '😀'; '%'; '_%'; '%\b%'; '\E'; '.'; 's%'; ' '"),
    ),
    "v": (
        "VARCHAR",
        _each("""
            ''; '007'; ' 12 '; '-1.5'; '2.5'; '+3'; '1d'; 'n/a'; 'true'; 'No'; '99999999999'
            '1'; '2024-02-29'; '2023-02-29'; '2024-1-5 10:20:30.25'; '2024'
            '2024-01-01T23:00:00Z'; 'NaN'; '1,5'; '31/01/2024 10:20'; '20240131'; ' t'
            chr(9) || '4' || chr(10); '2024-01-01 9:05'; '2024-01-01 23:00:00.123456789Z'
            '-0.0005'; '127.5'
        """),
    ),
    "o": ("BLOB", _each(r"''; 'a'; '\xFF\x00'; '\xC3\xA9'; encode(repeat('xy', 50))")),
    "d": (
        "DATE",
        _each("""
            '2024-01-31'; '2024-02-29'; '2021-01-03'; '2024-12-30'; '1970-01-01'; '1969-12-31'
            '1582-10-10'; '1500-02-28'; '0001-01-02'; '9999-12-30'; '2000-01-01'
        """),
    ),
    "t": ("TIMESTAMP", _each(_MOMENTS)),
    "z": ("TIMESTAMPTZ", _each(_MOMENTS)),
    "l": ("INTEGER[]", _each("[]; [1]; [NULL]; [3, 1, 2]; [1, NULL, 1]; [1, 2]; [-1, 0, 7, 7, 2]")),
    "u": ("VARCHAR[]", _each("[]; ['a']; [NULL]; ['b', 'a', NULL, '']; ['😀', chr(65533), 'a']")),
    "q": ("DOUBLE[]", _each("[]; ['0', '-0.0']; ['nan', '1', 'nan', NULL]; [2.5, -1]")),
    "g": ("INTEGER[][]", _each("[]; [[]]; [NULL, [1]]; [[1, NULL], [2], [1]]")),
    "p": (
        'STRUCT(a INTEGER, "b c" VARCHAR)',
        _each("(1, 'a'); (1, NULL); (NULL, NULL); (NULL, 'a'); (2, ''); (1, 'b')"),
    ),
    "e": (
        "STRUCT(key VARCHAR, value INTEGER)[]",
        _each("[]; [('a', 1), ('b', NULL)]; [('b', 2), ('b', 1)]; [('', 0)]"),
    ),
    "h": ("MAP(VARCHAR, INTEGER)", _each("MAP {}; MAP {'a': 1}; MAP {'b': NULL, 'a': 2, '': 0}")),
}


def table(rows, seed):
    """A query of that many rows. Each column has its values and NULL, in an order of its own."""
    chance, columns = random.Random(seed), []
    for kind, given in COLUMNS.values():
        cells = [f"CAST({value} AS {kind})" for value in (*given, "NULL")]
        cells = (cells * rows)[:rows]
        chance.shuffle(cells)
        columns.append(cells)
    listed = (f"({n}, {', '.join(row)})" for n, row in enumerate(zip(*columns, strict=True)))
    return f"FROM (VALUES {', '.join(listed)}) AS edges(id, {', '.join(COLUMNS)})"
