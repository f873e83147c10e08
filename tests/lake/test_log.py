"""What the commit log does under threads, lost answers, damage and a long history."""

import os
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from lakana import storage
from lakana.errors import Conflict, LakanaError, ValidationError
from lakana.lake.lake import FORMAT, IDENTITY, Identity, Lake
from lakana.lake.log import CommitUnknown, Log
from lakana.lake.state import Keyspace
from tests.support.faulty_store import FaultyStore

COUNTER = Keyspace("counter", int)


def increment(transaction):
    value = (transaction.state.get(COUNTER) or 0) + 1
    transaction.put(COUNTER, "", value)
    return value


def opened(folder, hook=lambda *_: None):
    return Log(folder, FaultyStore(storage.at(folder), hook))


def test_threads_of_racing_writers_lose_no_update(any_lake):
    logs = [opened(any_lake) for _ in range(3)]
    with ThreadPoolExecutor(12) as pool:
        values = list(pool.map(lambda number: logs[number % 3].commit(increment), range(60)))
    assert sorted(values) == list(range(1, 61))
    assert opened(any_lake).refresh().get(COUNTER) == 60


def test_waiting_decisions_share_one_entry(lake):
    log = opened(lake)
    first = log.defer(increment)
    assert (log.commit(increment), first.result(), log.state.position) == (2, 1, 1)


def test_a_lake_is_created_after_a_decision_that_changed_nothing(lake):
    made = Lake(lake)
    made.log.defer(lambda transaction: None)
    made.create()
    assert Lake(lake).environment("dev").exists


@pytest.mark.parametrize("attempts", ["1", "2"])
def test_a_commit_whose_answer_is_lost_lands_once(s3_lake, proxy, monkeypatch, attempts):
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", attempts)
    rule = proxy.drop_response("PUT", "/entries/", times=1)
    assert opened(s3_lake).commit(increment) == 1
    assert (rule.hits, opened(s3_lake).refresh().position) == (1, 1)


@pytest.mark.parametrize("attempts", ["1", "3"])
def test_credentials_that_expire_after_a_lost_answer_leave_the_commit_unknown(
    s3_lake, proxy, monkeypatch, attempts
):
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", attempts)
    log = opened(s3_lake)
    log.commit(increment)
    proxy.drop_response("PUT", times=1)
    proxy.fail(status=400, code="ExpiredToken")
    with pytest.raises(CommitUnknown, match=r"expired.*may or may not"):
        log.commit(increment)


@pytest.mark.parametrize("status", [400, 403, 404, 502])
def test_a_commit_that_landed_behind_a_proxys_error_page_succeeds(s3_lake, proxy, status):
    def act(exchange):
        exchange.forward()
        exchange.answer(status, "<html><body>Sorry</body></html>")

    proxy.on("PUT", "/entries/", act, times=1)
    assert opened(s3_lake).commit(increment) == 1
    assert opened(s3_lake).refresh().position == 1


def test_an_interrupt_stops_its_own_thread_and_no_other(lake):
    def interrupt(moment, method, location):
        if method == "create":
            raise KeyboardInterrupt

    log = opened(lake, interrupt)
    other = log.defer(increment)
    with pytest.raises(KeyboardInterrupt):
        log.flush()
    assert isinstance(other.exception(), CommitUnknown)


@pytest.mark.parametrize("damage", [b"", b'{"id": "a", "se', b"\xff\x00", b"[]"])
def test_a_damaged_entry_is_named(lake, damage):
    log = opened(lake)
    log.commit(increment)
    Path(log.entry_location(1)).write_bytes(damage)
    with pytest.raises(LakanaError, match=re.escape(f"{log.entry_location(1)} is damaged")):
        opened(lake).refresh()


def test_an_entry_that_is_gone_is_named_and_never_written_again(lake):
    log = opened(lake)
    log.commit(increment), log.commit(increment)
    os.unlink(log.entry_location(1))
    with pytest.raises(storage.Missing, match=re.escape(log.entry_location(1))):
        opened(lake).commit(increment)
    assert not os.path.exists(log.entry_location(1))


def test_a_newer_format_is_refused(lake):
    made = Lake(lake)
    made.log.commit(lambda transaction: transaction.put(IDENTITY, "", Identity(FORMAT + 1)))
    with pytest.raises(LakanaError, match="Upgrade Lakana"):
        Lake(lake).refresh()


def test_a_moved_lake_is_read_but_not_changed(lake):
    Lake(lake).create()
    Lake(lake).environment("dev").log.commit(increment)
    os.rename(lake, f"{lake}-moved")
    moved = Lake(f"{lake}-moved")
    dev = moved.environment("dev")
    assert dev.log.refresh().get(COUNTER) == 1
    for change in (moved.log.commit, dev.log.commit):
        with pytest.raises(Conflict, match="Move it back"):
            change(increment)
    with pytest.raises(Conflict):
        moved.delete([dev.log.entry_location(1)])


def test_no_lake_is_created_where_conditions_are_ignored(s3, s3_lake, proxy):
    proxy.ignore_conditions()
    with pytest.raises(ValidationError, match="If-None-Match"):
        Lake(s3_lake).create()
    assert s3.keys() == []


def test_nothing_is_committed_by_a_way_that_has_come_to_ignore_conditions(s3_lake, proxy):
    opened(s3_lake).commit(increment)
    proxy.reset()
    log = opened(s3_lake)
    log.commit(increment), log.commit(increment)
    assert proxy.count("PUT", "/probe") == 1
    proxy.ignore_conditions()
    with pytest.raises(ValidationError, match="If-None-Match"):
        opened(s3_lake).commit(increment)
    assert opened(s3_lake).refresh().get(COUNTER) == 3


def test_opening_costs_no_more_after_a_long_history(lake):
    def requests_to_open():
        steps = []
        opened(lake, lambda moment, *_: steps.append(moment)).refresh()
        return steps.count("before")

    for _ in range(150):
        opened(lake).commit(increment)
        assert requests_to_open() <= 5
    busy = opened(lake)
    for _ in range(250):
        busy.commit(increment)
    assert requests_to_open() <= 102
    busy.write_head()
    assert requests_to_open() == 3
