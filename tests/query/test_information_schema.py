"""`information_schema` describes what the caller may read, and nothing else."""

from tests.support.project import tuples
from tests.support.serving import token_for


def test_it_lists_only_what_the_caller_may_read(any_client):
    columns = "1 AS id, 1.50::DECIMAL(5,2) AS price, ['a'] AS tags, {'a': 1} AS s"
    any_client.tables.write_query("dev", "raw.eu.orders", f"SELECT {columns}")
    any_client.tables.write_query("dev", "raw.recent", "SELECT now() AS at", mode="view")
    any_client.tables.write_query("dev", "vault.plans", "SELECT 1 AS secret")
    ana = any_client.as_(
        token_for(any_client, "ana", "ANALYST", environment="dev", namespace="raw")
    )

    def rows(selected, view, where="table_schema <> 'system'", client=ana):
        return tuples(client.sql(f"SELECT {selected} FROM INFORMATION_SCHEMA.{view} WHERE {where}"))

    assert rows("schema_name", "schemata", "true") == [("raw.eu",), ("raw",), ("system",)]
    assert rows("table_catalog, table_schema, table_name, table_type", "tables") == [
        ("dev", "raw.eu", "orders", "BASE TABLE"),
        ("dev", "raw", "recent", "VIEW"),
    ]
    assert rows("column_name, ordinal_position, data_type, numeric_scale", "columns") == [
        ("id", 1, "INTEGER", None),
        ("price", 2, "DECIMAL(5,2)", 2),
        ("tags", 3, "VARCHAR[]", None),
        ("s", 4, "STRUCT", None),
        ("at", 1, "TIMESTAMPTZ", None),
    ]
    system = [
        set(rows("table_name", "tables", "table_schema = 'system'", c)) for c in (any_client, ana)
    ]
    assert ("runs",) in system[1]
    assert {("audit_events",), ("table_reads",), ("unread_tables",)} <= system[0] - system[1]


def test_a_masked_column_is_listed_with_the_type_that_a_query_gives(any_client):
    masks = {
        "pay": ("1.5::DOUBLE", "'hidden'", "VARCHAR"),
        "fee": ("1.25::DECIMAL(5,2)", "if(has_group('x'), fee, 0)::DECIMAL(4,1)", "DECIMAL(4,1)"),
        "born": ("DATE '2000-01-01'", "year(born)", "BIGINT"),
        "seen": ("now()", "date_trunc('day', seen)", "TIMESTAMPTZ"),
        "home": ("{'zip': 1}", "NULL", "STRUCT"),
        "work": ("{'zip': 1}", "'***'", "VARCHAR"),
    }
    stored = ", ".join(f'{value} AS "{name}"' for name, (value, _, _) in masks.items())
    any_client.tables.write_query("dev", "raw.staff", f"SELECT {stored}")
    ana = any_client.as_(token_for(any_client, "ana", "ANALYST", environment="dev"))
    for name, (_, mask, _) in masks.items():
        any_client.policies.create_mask("dev", "raw.staff", name, mask, principal="ana")
    sql = "SELECT data_type, numeric_scale FROM information_schema.columns WHERE table_name='staff'"
    listed = tuples(ana.sql(sql))
    assert [kind for kind, _ in listed] == [kind for _, _, kind in masks.values()]
    assert listed[1][1] == 1
    assert tuples(any_client.sql(sql))[0] == ("DOUBLE", None)


def test_a_table_of_the_users_with_such_a_name_comes_first(client):
    client.tables.write_query("dev", "information_schema.tables", "SELECT 7 AS n")
    assert tuples(client.sql("FROM information_schema.tables")) == [(7,)]
