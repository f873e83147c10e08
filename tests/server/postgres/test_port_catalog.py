"""Tools find tables and columns through the SQL port, and only those that the caller may read."""

import pytest
import sqlalchemy as sa
from psycopg import errors

from lakana.server.postgres.catalog import definitions
from tests.access.people import assert_nothing_hidden_in


def test_sqlalchemy_reflects_and_queries(shop):
    engine = sa.create_engine(shop.url(scheme="postgresql+psycopg"), poolclass=sa.StaticPool)
    inspector = sa.inspect(engine)
    assert {"gold", "raw", "raw.eu", "system"} <= set(inspector.get_schema_names())
    assert {"orders", "people"} <= set(inspector.get_table_names("raw"))
    assert "orders" not in inspector.get_table_names()  # Two schemas have one.
    assert inspector.get_view_names("gold") == ["orders"]
    assert inspector.get_view_definition("orders", "gold") == "SELECT id FROM raw.orders"
    assert not inspector.has_table("nothing", "raw")
    assert "run" in inspector.get_table_comment("runs", "system")["text"]
    orders = sa.Table("orders", sa.MetaData(), schema="raw", autoload_with=engine)
    assert {column.name: column.type.compile(engine.dialect) for column in orders.c} == {
        "id": "INTEGER",
        "price": "NUMERIC(6, 2)",
        "day": "DATE",
        "item": "TEXT",
        "tags": "TEXT[]",
    }
    with engine.connect() as connection:
        found = connection.execute(sa.select(orders.c.tags).where(orders.c.price > 1).limit(5))
        assert found.all() == [(["a", "b c"],)]
    engine.dispose()


def test_no_view_of_the_catalog_shows_what_the_caller_may_not_read(shop):
    views = [*definitions()[0], "information_schema.tables", "information_schema.schemata"]
    everything = " UNION ALL ".join(f"SELECT to_json(v)::TEXT FROM {view} v" for view in views)
    with shop.connect() as admin, shop.connect(shop.ana) as ana:
        assert "SECRET_column" in repr(admin.execute(everything).fetchall())
        shown = ana.execute(everything).fetchall()
        assert "email" in repr(shown) and "vault" not in repr(shown)
        assert_nothing_hidden_in(shown)
        (oid,) = admin.execute("SELECT 'vault.SECRET_plans'::regclass::oid").fetchone()
        assert ana.execute(f"SELECT pg_table_size({oid})").fetchone() == (None,)
        with pytest.raises(errors.UndefinedTable):
            ana.execute("SELECT 'vault.SECRET_plans'::regclass")
        assert ana.execute("SELECT current_setting('allowed_paths')").fetchone() == (None,)


def test_information_schema_has_postgresqls_types(db):
    sql = "SELECT data_type, udt_name FROM information_schema.columns WHERE table_name = 'orders'"
    assert db.execute(f"{sql} AND ordinal_position > 3 ORDER BY ordinal_position").fetchall() == [
        ("text", "text"),
        ("ARRAY", "_text"),
    ]
