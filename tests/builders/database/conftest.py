"""`database` is each kind in turn, with no table `t`. The servers need `make test-databases`."""

import contextlib
import sqlite3

import pytest

from tests.support.databases import MariaDB, Postgres


class Sqlite:
    scheme = "sqlite"

    def __init__(self, path):
        self.path = path

    def url(self):
        return f"sqlite:///{self.path}"

    def sql(self, text):
        with contextlib.closing(sqlite3.connect(self.path)) as connection:
            connection.executescript(text)


@pytest.fixture(scope="session")
def postgresql():
    with Postgres() as server:
        yield server


@pytest.fixture(scope="session")
def mysql():
    with MariaDB() as server:
        yield server


@pytest.fixture
def sqlite(tmp_path):
    return Sqlite(tmp_path / "my shop.db")


@pytest.fixture(
    params=[
        "sqlite",
        pytest.param("postgresql", marks=pytest.mark.databases),
        pytest.param("mysql", marks=pytest.mark.databases),
    ]
)
def database(request, client, project):
    chosen = request.getfixturevalue(request.param)
    chosen.sql("DROP TABLE IF EXISTS t")
    client.secrets.create(None, "shop-db", {"url": chosen.url()})
    return chosen
