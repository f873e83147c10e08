"""Messages as no driver would send them: each gets an error, and the server lives on."""

import random
import socket
import struct
from contextlib import ExitStack, suppress

import psycopg
import pytest

from lakana.errors import LakanaError
from lakana.server.postgres import arguments, types
from lakana.server.postgres.port import MAX_CONNECTIONS
from lakana.sql.parse import parse
from tests.support.waiting import until

OPENING = struct.pack("!ii", 9, 3 << 16) + b"\0"


def message(kind, body=b""):
    return kind + struct.pack("!i", len(body) + 4) + body


def parsing(sql, *oids):
    return message(b"P", b"\0" + sql + struct.pack(f"!xH{len(oids)}I", len(oids), *oids))


def binding(*values, form=0):
    given = b"".join(struct.pack("!i", len(value)) + value for value in values)
    return message(b"B", struct.pack("!xxHhH", 1, form, len(values)) + given + b"\0\0")


def executing(most=0):
    return message(b"E", struct.pack("!xi", most))


SYNC, DESCRIBE = message(b"S"), message(b"D", b"S\0")
ANSWERS = {
    parsing(b"FROM range(3)") + binding() + executing(2) * 2 + SYNC: "1 2 D D s D C Z",
    parsing(b"SELECT $1::INT")
    + DESCRIBE
    + binding(b"\0\0\0\7", form=1)
    + executing(): "1 t T 2 D C",
    parsing(b"") + binding() + executing() + SYNC: "1 2 I Z",
    parsing(b"SELECT 1; SELECT 2") + binding() + executing() + SYNC: "42601 Z",
    parsing(b"SELECT $1") + binding() + executing() + SYNC: "1 08P01 Z",
    parsing(b"SELECT $1", 23) + binding(b"\0", form=1) + SYNC: "1 22P03 Z",
    parsing(b"SELECT $1", 23) + binding(b"1", form=2) + SYNC: "1 08P01 Z",
    parsing(b"SELECT $99999999999") + SYNC: "42601 Z",
    binding() + SYNC + executing() + SYNC: "26000 Z 34000 Z",
    message(b"Q", b"SELECT '\xff'\0") + message(b"Q", b"SELECT 1"): "22021 Z 08P01 Z",
    message(b"?") + SYNC: "08P01",
    b"Q\x7f\xff\xff\xff": "08P01",
    b"Q\0\0\0\0": "08P01",
}


def login(shop):
    return OPENING + message(b"p", shop.admin.token.encode() + b"\0")


def answers(shop, data, *, hangs_up=True):
    """The kind of each message that comes back, or the code of an error."""
    received = b""
    with socket.create_connection(("127.0.0.1", shop.port)) as link, suppress(ConnectionError):
        with suppress(OSError):  # The server may have hung up first.
            link.sendall(data)
            if hangs_up:
                link.shutdown(socket.SHUT_WR)
        while more := link.recv(2**16):
            received += more
    found = []
    while received:
        end = 1 + int.from_bytes(received[1:5])
        kind, body, received = received[:1], received[5:end], received[end:]
        found.append((body.partition(b"\0C")[2][:5] if kind == b"E" else kind).decode())
    return found


def test_each_exchange_gets_its_answer(shop):
    for sent, expected in ANSWERS.items():
        with socket.create_connection(("127.0.0.1", shop.port)):  # One that says nothing.
            found = answers(
                shop, login(shop) + sent + message(b"H") + message(b"X"), hangs_up=False
            )
        assert " ".join(found[found.index("Z") + 1 :]) == expected, sent


@pytest.mark.parametrize(
    ("sent", "expected"),
    [
        (b"GET ", ["08P01"]),
        (struct.pack("!ii", 8, 2 << 16), ["0A000"]),
        (struct.pack("!iiii", 16, 80877102, 1, 2), []),
        (OPENING + message(b"Q", b"SELECT 1\0"), ["R", "08P01"]),
        (OPENING + message(b"p", b"\0"), ["R", "28P01"]),
        (OPENING + b"p\0\1\0\0", ["R", "08P01"]),
    ],
)
def test_nothing_is_answered_before_a_login(shop, sent, expected):
    assert answers(shop, sent) == expected


def damaged(data, chance):
    data = bytearray(data)
    for _ in range(chance.randint(1, 3)):
        at = chance.randrange(len(data) + 1)
        new = chance.choice([chance.randbytes(1), b"\xff" * 4, b"\0", b"'", b"$", b"(", b""])
        data[at : at + chance.choice([len(new), len(new), 1])] = new
    return bytes(data)


@pytest.mark.parametrize("rounds", [150, pytest.param(5000, marks=pytest.mark.slow)])
def test_damaged_messages_cause_no_fault(shop, db, rounds):
    chance = random.Random(rounds)
    texts = [
        *(b"SET LOCAL search_path TO 'a', \"B\"", b'DECLARE "c" CURSOR FOR SELECT 1; FETCH 2 "c"'),
        b"SELECT 'pg_class'::regclass, 'a' OPERATOR(pg_catalog.~) 'a', '{\"a\"}'::text[]",
    ]
    for _ in range(rounds):
        sent = chance.choice(
            [
                damaged(login(shop), chance),
                login(shop) + damaged(chance.choice(list(ANSWERS)), chance),
                login(shop) + message(b"Q", damaged(chance.choice(texts), chance) + b"\0"),
            ]
        )
        assert "XX000" not in answers(shop, sent), sent
    assert db.execute("SELECT 1").fetchone() == (1,)


def test_any_bytes_are_one_constant_or_a_refusal():
    chance, kinds = random.Random(1), [oid for t in types.ALL for oid in (t.oid, t.array_oid)]
    seeds = [
        b"\0" * 8,
        b'{1,"a\'"}',
        b"1.5",
        b"\\x00",
        struct.pack("!iiiiiii", 1, 0, 23, 1, 1, 4, 7),
    ]
    taken = 0
    for _ in range(1500):
        data = damaged(chance.choice([*seeds, chance.randbytes(chance.choice([2, 4, 16]))]), chance)
        try:
            sql = arguments.constant(chance.choice(kinds), data, chance.random() < 0.5)
        except LakanaError:
            continue
        assert not parse(f"SELECT {sql}", max_chars=10**6).tables
        taken += 1
    assert taken > 200


def test_connections_past_the_limit_are_refused_and_a_query_ends_with_its_client(shop):
    with ExitStack() as held, pytest.raises(psycopg.OperationalError, match="100 connections"):
        for _ in range(MAX_CONNECTIONS + 1):
            held.enter_context(shop.connect())
    endless = message(b"Q", b"SELECT count(*) FROM range(1000000000000) WHERE hash(range) = 1\0")
    assert answers(shop, login(shop) + endless)[-2:] == ["57014", "Z"]
    until(lambda: not shop.server.client.queries.list("dev"))
