"""A folder and S3 keep the same promises, and S3's failures each have their message."""

import random
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from lakana import clock, storage
from lakana.errors import AuthenticationError, NotFound, Unavailable, ValidationError
from lakana.storage import Missing, Refused
from lakana.storage import s3 as s3_storage


@pytest.fixture
def store(any_lake):
    return storage.at(any_lake)


@pytest.mark.parametrize("name", ["a", "deep/größe 1+1=%41#?[x]*&<.json"])
def test_a_file_is_created_once_then_replaced_and_deleted(store, any_lake, name):
    location = f"{any_lake}/{name}"
    assert store.get(location) is None
    assert (store.create(location, b""), store.create(location, b"no")) == (True, False)
    assert store.get(location) == b""
    store.replace(location, b"new")
    assert storage.read(location) == b"new"
    (listed,) = store.list(any_lake)
    assert (listed.location, listed.size) == (location, 3)
    assert abs(listed.modified_at - clock.now()) < timedelta(minutes=10)
    store.delete([location, f"{any_lake}/never-there"])
    with pytest.raises(Missing):
        storage.read(location)


def test_of_racing_creators_exactly_one_wins(store, any_lake):
    def attempt(number):
        return store.create(f"{any_lake}/{number // 8}", b"%d" % number)

    with ThreadPoolExecutor(8) as pool:
        winners = [number for number, won in enumerate(pool.map(attempt, range(48))) if won]
    assert winners == [int(store.get(f"{any_lake}/{key}")) for key in range(6)]


def test_over_a_thousand_files_are_listed_and_deleted_without_their_neighbours(store, any_lake):
    many = {f"{any_lake}/t/{number % 3}/{number}": b"x" for number in range(1005)}
    store.put({**many, f"{any_lake}/t2/kept": b"x"})
    assert sorted(file.location for file in store.list(f"{any_lake}/t")) == sorted(many)
    store.delete(file.location for file in store.list(f"{any_lake}/t"))
    assert [file.location for file in store.list(any_lake)] == [f"{any_lake}/t2/kept"]


def test_a_local_file_goes_there_and_back(store, any_lake, tmp_path):
    (tmp_path / "in").write_bytes(b"rows")
    store.put({f"{any_lake}/f": tmp_path / "in"})
    store.download(f"{any_lake}/f", tmp_path / "out")
    assert (tmp_path / "out").read_bytes() == b"rows"
    with pytest.raises(Missing):
        store.download(f"{any_lake}/none", tmp_path / "none")


@pytest.mark.parametrize(("size", "requests"), [(10, 1), (s3_storage.MULTIPART_BYTES + 1, 5)])
def test_only_a_large_file_is_uploaded_in_parts(s3, proxy, tmp_path, size, requests):
    data = random.Random(0).randbytes(size)
    (tmp_path / "in").write_bytes(data)
    s3_storage.store().put({f"{s3.url}/f": tmp_path / "in"})
    assert proxy.count() == requests
    assert storage.read(f"{s3.url}/f") == data


def test_a_create_that_meets_another_under_way_tries_again(s3, proxy):
    proxy.fail("PUT", status=409, code="ConditionalRequestConflict", times=2)
    assert s3_storage.store().create(f"{s3.url}/f", b"x")
    assert s3.keys() == ["f"]


def test_a_body_that_breaks_off_is_read_again_and_never_returned_in_part(
    s3, proxy, tmp_path, monkeypatch
):
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "4")
    location, store = s3.put("f", b"0123456789"), s3_storage.store()
    proxy.cut_response(times=2)
    store.download(location, tmp_path / "out")
    assert (tmp_path / "out").read_bytes() == b"0123456789"
    proxy.cut_response()
    with pytest.raises(Unavailable):
        store.get(location)


def test_a_delete_that_fails_for_one_file_names_it(s3, proxy):
    partial = "<DeleteResult><Error><Key>b</Key><Code>AccessDenied</Code></Error></DeleteResult>"
    proxy.on("POST", "delete", lambda exchange: exchange.answer(200, partial))
    with pytest.raises(Refused, match=f"delete {s3.url}/b"):
        s3_storage.store().delete([f"{s3.url}/a", f"{s3.url}/b"])


OPERATIONS = [
    lambda store, location: store.get(location),
    lambda store, location: store.version(location),
    lambda store, location: store.create(location, b"x"),
    lambda store, location: store.put({location: b"x"}),
    lambda store, location: list(store.list(location)),
    lambda store, location: store.delete([location]),
]


def test_each_answer_of_s3_has_its_error(s3, proxy):
    for status, code, kind, words in [
        (404, "NoSuchBucket", NotFound, "no such bucket"),
        (403, "AccessDenied", Refused, "bucket's policy"),
        (403, "InvalidAccessKeyId", AuthenticationError, "are wrong"),
        (403, "SignatureDoesNotMatch", AuthenticationError, "are wrong"),
        (400, "ExpiredToken", AuthenticationError, "expired"),
        (403, "RequestTimeTooSkewed", AuthenticationError, "clock"),
        (503, "SlowDown", Unavailable, "Try again"),
        (500, "InternalError", Unavailable, "Try again"),
        (400, "KMS.DisabledException", Refused, "KMS key"),
        (501, "NotImplemented", ValidationError, "conditional writes"),
    ]:
        proxy.reset()
        proxy.fail(status=status, code=code)
        for operation in OPERATIONS:
            with pytest.raises(kind, match=f"{s3.url}/f.*{words}") as raised:
                operation(s3_storage.store(), f"{s3.url}/f")
            assert raised.type is kind


@pytest.mark.parametrize("headers", [{}, {"Content-Type": "text/html", "ETag": '"1"'}])
@pytest.mark.parametrize("page", [b"<html><p>Sign in</p></html>", b"<!DOCTYPE html><p>Sign in<br>"])
@pytest.mark.parametrize("status", [200, 404])
def test_a_proxys_page_is_no_file_no_listing_and_no_write(s3, proxy, status, page, headers):
    proxy.on(".*", "", lambda exchange: setattr(exchange, "response", (status, headers, page)))
    for operation in OPERATIONS[: None if headers else -1]:
        with pytest.raises(Unavailable, match=r"[Tt]ry again"):
            operation(s3_storage.store(), f"{s3.url}/f")


def test_the_answer_that_there_is_no_file_is_asked_for_again_if_it_is_cut(s3, proxy, monkeypatch):
    monkeypatch.delenv("AWS_MAX_ATTEMPTS")
    rule = proxy.cut_response(times=2)
    assert (s3_storage.store().get(f"{s3.url}/none"), rule.hits) == (None, 2)


def test_failures_are_waited_out_past_the_first_few(s3, proxy, monkeypatch):
    monkeypatch.delenv("AWS_MAX_ATTEMPTS")
    monkeypatch.setattr("random.uniform", lambda low, high: low)
    for operation in OPERATIONS:
        rule = proxy.fail(times=8)
        operation(s3_storage.store(), s3.put("f", b"x"))
        assert rule.hits == 8


def test_a_long_process_takes_up_credentials_that_were_renewed(s3, proxy, tmp_path, monkeypatch):
    def sign_in(key):
        file.write_text(f"[default]\naws_access_key_id = {key}\naws_secret_access_key = dummy\n")

    def refuse_the_old(exchange):
        if "dummy-old" in exchange.headers["Authorization"]:
            exchange.answer(400, "<Error><Code>ExpiredToken</Code></Error>")
        else:
            exchange.forward()

    location, file = s3.put("f", b"x"), tmp_path / "credentials"
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(file))
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    sign_in("dummy-old")
    store = s3_storage.store()
    assert store.get(location) == b"x"
    proxy.on(".*", "", refuse_the_old)
    with pytest.raises(AuthenticationError, match="expired"):
        store.get(location)
    sign_in("dummy-new")
    assert store.create(f"{s3.url}/g", b"y")
    assert store.iceberg_properties()["s3.access-key-id"] == "dummy-new"


def test_a_missing_bucket_is_not_taken_for_a_missing_file(s3):
    with pytest.raises(NotFound, match="no such bucket"):
        s3_storage.store().get("s3://never-made/f")


@pytest.mark.parametrize(
    ("variables", "kind", "words"),
    [
        ({}, Unavailable, "AWS_ENDPOINT_URL"),
        ({"AWS_ENDPOINT_URL": "no scheme"}, ValidationError, "AWS_ENDPOINT_URL"),
        ({"AWS_ACCESS_KEY_ID": ""}, AuthenticationError, "no AWS credentials"),
        ({"AWS_SECRET_ACCESS_KEY": ""}, AuthenticationError, "no AWS credentials"),
        ({"AWS_CREDENTIAL_EXPIRATION": "2020-01-01T00:00:00Z"}, AuthenticationError, "expired"),
        ({"AWS_PROFILE": "absent"}, AuthenticationError, "AWS_PROFILE"),
        ({"AWS_SESSION_TOKEN": "dummy-secret\nsecond line"}, Unavailable, "s3://b/f"),
    ],
)
def test_wrong_settings_get_a_message_without_secrets(monkeypatch, variables, kind, words):
    for name, value in {"AWS_MAX_ATTEMPTS": "1", **variables}.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(kind, match=words) as raised:
        storage.read("s3://b/f")
    assert "dummy" not in str(raised.value)


def test_pyiceberg_reaches_the_same_s3(s3):
    from pyiceberg.io import load_file_io

    location = s3.put("f", b"seen")
    properties = storage.remote(location).iceberg_properties()
    with load_file_io(properties, location).new_input(location).open() as file:
        assert file.read() == b"seen"
