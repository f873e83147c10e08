"""One lake and one server for these tests. A test that changes something makes its own of it."""

import contextlib
from dataclasses import dataclass

import psycopg
import pytest

import lakana
from tests.access import people
from tests.support import serving

ORDERS = """
SELECT range::INT AS id, (range / 4)::DECIMAL(6, 2) AS price, DATE '2026-01-01' + range::INT AS day,
    'item ' || range AS item, ['a', 'b c'] AS tags FROM range(1, 6)
"""


@dataclass
class Shop:
    admin: serving.Caller
    server: serving.Server
    ana: str
    """The token of an analyst of `raw`, from whom a part of raw.people is hidden."""

    @property
    def port(self):
        return int(self.server.sql_url.split(":")[2].partition("/")[0])

    def url(self, token=None, scheme="postgresql"):
        return f"{scheme}://any:{token or self.admin.token}@127.0.0.1:{self.port}/dev"

    def connect(self, token=None, **options):
        return psycopg.connect(self.url(token), **{"autocommit": True, **options})


@pytest.fixture(scope="package")
def kept():
    with contextlib.ExitStack() as stack:
        yield stack, []


@pytest.fixture
def shop(kept, tmp_path_factory):
    # Built by the first test that asks, so that it is as isolated as any test's own lake.
    stack, made = kept
    if not made:
        lake = tmp_path_factory.mktemp("shop") / "lake"
        admin = serving.Caller(serving.token_for(lakana.Client(lake), "admin", "ADMIN"), lake=lake)
        ana = people.restrict(admin, environment="dev", namespace="raw")
        admin.tables.write_query("dev", "raw.orders", ORDERS)
        admin.tables.write_query("dev", "raw.eu.stores", "SELECT 1 AS id")
        admin.tables.write_query("dev", "gold.orders", "SELECT id FROM raw.orders", mode="view")
        admin.tables.write_query("dev", "vault.SECRET_plans", "SELECT 1 AS SECRET_column")
        for view, sql in (("plans", "FROM vault.SECRET_plans"), ("codes", "SELECT 'SECRET' code")):
            admin.tables.write_query("dev", f"raw.{view}", f"SELECT 1 id FROM ({sql})", mode="view")
        admin.policies.create_filter("dev", "raw.codes", "false", principal="ana")
        server = serving.Server(str(lake), admin.token, lake.with_name("log"), "--sql-port", "0")
        made.append(Shop(admin, stack.enter_context(contextlib.closing(server)), ana))
    yield made[0]
    assert "Fault" not in made[0].server.log.read_text()


@pytest.fixture
def db(shop):
    with shop.connect() as connection:
        yield connection
