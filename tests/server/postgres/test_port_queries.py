"""Queries on the SQL port: the same reader and rights as REST's, in PostgreSQL's conversation."""

import ipaddress
import ssl
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import datetime

import httpx
import psycopg
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from psycopg import errors

from tests.access import people
from tests.support import serving
from tests.support.project import tuples
from tests.support.waiting import until

ENDLESS = "SELECT count(*) FROM range(1000000000000) WHERE hash(range) = 1"
REFUSED = {
    "INSERT INTO raw.orders (id) VALUES (1)": errors.ReadOnlySqlTransaction,
    "DROP TABLE raw.orders": errors.ReadOnlySqlTransaction,
    "COPY raw.orders TO 'out.csv'": errors.ReadOnlySqlTransaction,
    "COPY (FROM raw.orders) TO STDOUT CSV": errors.FeatureNotSupported,
    "SELEC 1 1": errors.SyntaxError,
    "FROM raw.nothing": errors.UndefinedTable,
    "SELECT nothing FROM raw.orders": psycopg.ProgrammingError,
    "SELECT item::INT FROM raw.orders": psycopg.DataError,
    "FROM pg_catalog.duckdb_settings()": errors.SyntaxError,
    "SELECT pg_catalog.getenv('HOME')": errors.SyntaxError,
    "FROM orders": errors.AmbiguousAlias,
    "SET enable_external_access = true": errors.UndefinedObject,
    "SET TIME ZONE 'Europe/Berlin'": errors.FeatureNotSupported,
    "BEGIN ISOLATION LEVEL SERIALIZABLE": errors.FeatureNotSupported,
    "SELECT " + "1" * 100_000: errors.ProgramLimitExceeded,
}


def reads(shop, table):
    sql = "SELECT coalesce(sum(read_count), 0) FROM system.table_reads WHERE table_name = ?"
    return tuples(shop.admin.sql(sql, parameters=[table]))[0][0]


def test_a_refusal_has_its_code_and_the_connection_goes_on(db):
    for sql, error in REFUSED.items():
        with pytest.raises(error):
            db.execute(sql)
    assert db.execute("SELECT count(*) FROM raw.orders").fetchall() == [(5,)]


def test_grants_filters_and_masks_hold_and_a_refusal_is_audited(shop):
    with shop.connect(shop.ana) as db:
        assert db.execute("FROM raw.people").fetchall() == tuples(people.VISIBLE)
        assert db.execute("SELECT id FROM people WHERE pay > %s", [100]).fetchall() == [(2,)]
        with pytest.raises(errors.InsufficientPrivilege):
            db.execute("FROM gold.orders")
    assert "sql.query" in repr(people.denials(shop.admin))


def test_a_login_needs_a_token_an_environment_and_the_right_to_query(shop):
    viewer = serving.token_for(shop.admin, "viewer", "VIEWER")
    for token, options, said in (
        ("wrong", {}, "no token that is in force"),
        (None, {"password": " "}, "no token that is in force"),
        (None, {"dbname": "prod"}, "database is an environment"),
        (viewer, {}, "lacks SUBMIT_QUERY"),
        (None, {"sslmode": "require"}, "does not support SSL"),
    ):
        with pytest.raises(psycopg.OperationalError, match=said):
            shop.connect(token, **options)


def test_a_table_may_be_named_as_tools_name_it(shop, db):
    for table in ('"raw.eu".stores', "raw.eu.stores", "stores", "dev.raw.eu.stores"):
        assert db.execute(f"SELECT stores.id FROM {table}").fetchall() == [(1,)]
    with shop.connect(options="-c search_path=gold,raw") as own:
        assert len(own.execute("FROM orders").description) == 1
        own.execute("SET search_path TO 'raw', gold")
        assert len(own.execute("FROM orders").description) == 5
        own.execute("RESET search_path")
        found = own.execute("SELECT current_schema(), current_user, current_database()")
        assert found.fetchone() == ("gold", "admin", "dev")


def test_statements_transactions_and_pipelines_go_as_in_postgresql(shop):
    with shop.connect(autocommit=False) as db:
        cursor = db.execute("SELECT ';' AS a; SELECT 2, 3 -- ;")
        assert [cursor.fetchall(), cursor.nextset(), cursor.fetchall()] == [
            [(";",)],
            True,
            [(2, 3)],
        ]
        with pytest.raises(errors.UndefinedTable), db.transaction():
            db.execute("FROM raw.nothing")
        with pytest.raises(errors.UndefinedTable):
            db.execute("FROM raw.nothing")
        with pytest.raises(errors.InFailedSqlTransaction):
            db.execute("SELECT 1")
        db.rollback()
        sql = "SELECT id FROM raw.orders WHERE day > %s ORDER BY id DESC LIMIT %s"
        with db.pipeline():
            found = [db.execute(sql, ["2026-01-02", n], prepare=True) for n in (0, 2)]
        assert [each.fetchall() for each in found] == [[], [(5,), (4,)]]


def test_a_cursor_gives_pages_and_one_that_is_left_early_counts_as_a_read(shop):
    shop.admin.tables.write_query("dev", "raw.long", "FROM range(70000)")
    with shop.connect(autocommit=False) as db:
        with db.cursor("Pages") as cursor:
            cursor.execute("FROM raw.long WHERE range >= %s ORDER BY 1", [1])
            assert cursor.fetchmany(2) == [(1,), (2,)]
            assert cursor.fetchall() == [(n,) for n in range(3, 70000)]
        assert db.cursor("left").execute("FROM raw.long").fetchone() == (0,)
    until(lambda: reads(shop, "raw.long") == 2)


def test_an_error_after_the_first_rows_is_no_end_of_them(db):
    with pytest.raises(psycopg.DataError, match="late"):
        db.execute("SELECT if(range = 1500000, error('late'), 1) FROM range(2000000)")


def test_32_connections_query_at_once_and_each_read_is_counted(shop):
    shop.admin.tables.write_query("dev", "raw.busy", "SELECT 1 AS n")
    together = threading.Barrier(32)

    def ask(n):
        with shop.connect() as db:
            together.wait()
            return db.execute("SELECT n + %s FROM raw.busy", [n]).fetchone()[0]

    with ThreadPoolExecutor(32) as pool:
        assert list(pool.map(ask, range(32))) == list(range(1, 33))
    assert reads(shop, "raw.busy") == 32


def test_a_query_ends_at_its_timeout_a_cancel_or_a_revoked_token(shop):
    token = serving.token_for(shop.admin, "leaver", "ANALYST")
    with shop.connect(token) as db, shop.connect(token) as idle, ThreadPoolExecutor(1) as pool:

        def stopped_by(stop):
            running = pool.submit(db.execute, ENDLESS)
            until(lambda: shop.server.client.queries.list("dev"))
            stop()
            return running.exception()

        db.execute("SET statement_timeout = '50ms'")
        with pytest.raises(errors.QueryCanceled, match="time limit"):
            db.execute(ENDLESS)
        db.execute("RESET ALL")
        assert isinstance(stopped_by(db.cancel_safe), errors.QueryCanceled)
        assert db.execute("SELECT 1").fetchone() == (1,)
        (issued,) = shop.admin.tokens.list("leaver")
        assert "revoked" in str(stopped_by(lambda: shop.admin.tokens.revoke(issued.id)))
        with pytest.raises(psycopg.OperationalError, match="revoked"):
            idle.execute("SHOW timezone")
        assert db.closed and idle.closed


def test_with_a_certificate_both_ports_need_tls(lake, admin_token, tmp_path, cli):
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=test")
    address = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    years = (datetime(2020, 1, 1), datetime(2120, 1, 1))
    made = x509.CertificateBuilder(name, name, key.public_key(), 1, *years)
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    certificate, secret = tmp_path / "cert.pem", tmp_path / "key.pem"
    signed = made.add_extension(address, critical=False).sign(key, hashes.SHA256())
    certificate.write_bytes(signed.public_bytes(pem))
    secret.write_bytes(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain))
    flags = ("--port", "0", "--sql-port", "0", "--tls-cert", str(certificate), "--tls-key")
    assert "--tls-key" in cli("serve", *flags[:-1]).expect(2).stderr
    assert "PEM" in cli("serve", *flags, certificate).expect(1, 2).stderr
    with closing(
        serving.Server(lake, admin_token, tmp_path / "log", *flags, str(secret))
    ) as server:
        login = {"password": admin_token, "sslrootcert": certificate}
        with psycopg.connect(server.sql_url, sslmode="verify-full", **login) as db:
            assert db.execute("SELECT 1").fetchone() == (1,)
        with pytest.raises(psycopg.OperationalError, match="needs TLS"):
            psycopg.connect(server.sql_url, sslmode="disable", **login)
        assert server.url.startswith("https://")
        trusting = ssl.create_default_context(cafile=certificate)
        assert httpx.get(f"{server.url}/health", verify=trusting).json() == {"status": "ok"}
