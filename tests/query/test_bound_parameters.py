"""A caller's parameters, through the SDK and REST."""

from datetime import UTC, date, datetime, time
from decimal import Decimal
from uuid import UUID

import pytest

from lakana.errors import ValidationError
from tests.support.project import tuples
from tests.support.python_assets import python

VALUES = [
    *(None, True, 7, -(2**40), 10**30, 0.1, float("inf"), Decimal("-0.050"), Decimal("1E+3")),
    *("it's'; -- $1 ?", "", "é\0\n\\", b"\0\xff'", [1, None], [["a"], []]),
    *(date(2026, 1, 31), time(8, 0, 1, 5), datetime(2026, 1, 31, 8)),
    datetime(2026, 1, 31, 8, tzinfo=UTC),
]
REFUSED = [
    ("SELECT $a, $b", {"a": 1}, r"\$b has no value"),
    ("SELECT $day", {"day": 1, "dya": 2}, r"no parameter \$dya. Did you mean day"),
    ("SELECT ?", [1, 2], r"no parameter \$2"),
    ("SELECT '$1' -- ?", [1], r"no parameter \$1"),
    ("SELECT ?, $1", [1], "both"),
    ("SELECT $a", {"a": 1, "A": 2}, "two values"),
    ("SELECT ?", "x", "must be a list"),
    ("SELECT ?", [object()], "cannot be this object"),
    ("SELECT ?", [10**40], "over 38 digits"),
    ("FROM $1", ["raw.t"], "does not parse"),
    ("FROM read_text(?)", ["x"], "not allowed"),
]


def test_each_value_comes_back_as_it_was_given(any_client):
    marks = ", ".join(f"? AS c{n}" for n in range(len(VALUES)))
    assert tuples(any_client.sql(f"SELECT {marks}", parameters=VALUES)) == [tuple(VALUES)]
    found = any_client.sql("SELECT typeof($Id) a, $id::TEXT b", parameters={"ID": UUID(int=1)})
    assert tuples(found) == [("UUID", str(UUID(int=1)))]


def test_a_number_is_a_value_and_never_the_place_of_a_column(client):
    sql = "SELECT n FROM (VALUES (2), (1), (3)) v(n) ORDER BY $1, n DESC LIMIT $2"
    assert tuples(client.sql(sql, parameters=(1, 2))) == [(3,), (2,)]


def test_text_keeps_its_value_whatever_it_is_compared_with(client):
    for n, mode in ((5, "create"), (6, "append")):  # Two files, so that one may be skipped.
        row = f"SELECT {n} id, 0.2{n} price, DATE '2026-01-0{n}' AS day, '{n}.60' code"
        client.tables.write_query("dev", "raw.t", row, mode=mode)
    for condition, value, ids in (
        ("id > $1", "5.6", [6]),
        ("id < $1", " 54e-1", [5]),
        ("id IN ($1, 5)", "5.6", [5]),
        ("id = $1", "6.0", [6]),
        ("id > $1", "5." + "9" * 12, [6]),
        ("price BETWEEN $1 AND 1", "0.251", [6]),
        ("day < $1", "2026-01-05T00:00:01", [5]),
        ("day = $1", "2026-01-05 12:00", []),
        ("code >= $1", "5.7", [6]),
        ("'é' <> $1 AND (code = $1 OR id > $1)", "5.6", [6]),
        ("id > ANY (SELECT 5 GROUP BY 5 > $1, 1 HAVING 5 < $1)", "5.4", [6]),
        ("id = 5 AND EXISTS (FROM system.tables WHERE row_count < $1)", "2.4", [5]),
    ):
        found = client.sql(f"SELECT id FROM raw.t WHERE {condition}", parameters=[value])
        assert found["id"].to_pylist() == ids, condition
    pivot = "PIVOT (SELECT code FROM raw.t, unnest([1]) WHERE id > $1) ON code"
    assert client.sql(pivot, parameters=["5.6"]).to_pylist() == [{"6.60": 1}]
    assert len(client.sql("EXPLAIN FROM raw.t WHERE id > $1", parameters=["5.6"])) == 1
    past = "SELECT id FROM raw.t AT (TIMESTAMP => ?) WHERE id > ?"
    assert tuples(client.sql(past, parameters=["2999-01-01 08:00", "5.6"])) == [(6,)]
    grouped = "SELECT id > $1 AS over, count(*) n FROM raw.t GROUP BY id > $1 ORDER BY 1"
    assert tuples(client.sql(grouped, parameters=["5.6"])) == [(False, 1), (True, 1)]


@pytest.mark.parametrize(("sql", "given", "message"), REFUSED)
def test_parameters_that_do_not_fit_are_refused(client, sql, given, message):
    with pytest.raises(ValidationError, match=message):
        client.sql(sql, parameters=given)


def test_rest_takes_json_values(server):
    def post(query, parameters):
        body = {"query": query, "parameters": parameters}
        return server.http.post("/api/v1/environments/dev/query", json=body)

    named = post(
        "SELECT $day::DATE + $n AS d, 2 IN $in AS i", {"day": "2026-01-31", "n": 1, "in": [2]}
    )
    assert named.json() == [{"d": "2026-02-01", "i": True}]
    assert post("SELECT ? AS a, ? AS b", ["'", None]).json() == [{"a": "'", "b": None}]
    assert post("SELECT ?", []).status_code == post("SELECT ?", [{"a": 1}]).status_code == 422


def test_a_tasks_client_binds_them_too(project):
    python(
        project, "s.t", "import lakana\nreturn lakana.Client().sql('SELECT ? n', parameters=[4])"
    )
    project.build()
    assert project.rows("FROM s.t") == [(4,)]


def test_the_command_types_each_value_by_its_look(cli, client):
    given = ("--param", "day=2026-01-31", "--param", "zip=01234", "--param", "in=[1, 2]")
    cli("sql", "SELECT $day + 1 d, $zip z, 2 IN $in i", *given, "--into", "raw.t").expect(0)
    cli("sql", "UPDATE raw.t SET z = z || $1", "--param", "1='; --", "--write").expect(0)
    found = cli.json("sql", "FROM raw.t WHERE d > $day", *given[:2])
    assert found == [{"d": "2026-02-01", "z": "01234'; --", "i": True}]
    as_text = ("--param", "t=2026/02/01 12:00")
    cli("sql", "FROM raw.t WHERE d < $t", *as_text, "--into", "raw.v", "--mode", "view").expect(0)
    cli("sql", "DELETE FROM raw.t WHERE d >= $t", *as_text, "--write").expect(0)
    assert len(client.sql("FROM raw.v")) == 1
    assert "No calendar" in cli("sql", "SELECT $d", "--param", "d=2026-02-30").stderr
