"""A short episode, and proof that one can fail. `make test-faults` plays many long ones."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import pytest

from tests.faults import episode, safeguards
from tests.faults.strikes import KILL, PAUSE


@pytest.fixture
def apart():
    """Calls a function in a new process, since this one has threads and so must not fork."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        yield lambda function, *arguments: pool.submit(function, *arguments).result()


@pytest.mark.timeout(600)
def test_a_short_episode_breaks_no_promise(apart):
    counts = apart(episode.play, 1, 30)
    assert counts[KILL] + counts[PAUSE] > 0
    assert counts["states judged"] >= 11  # each table


@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_the_loss_of_each_safeguard_is_caught(apart):
    findings = ("landed|written wrong|no write left", "without a file", "has unchecked rows")
    for safeguard, finding in zip(safeguards.SAFEGUARDS, findings, strict=True):
        found = apart(safeguards.found_without, safeguard)
        print(safeguard, found)
        assert any(words in (found or "") for words in finding.split("|")), (safeguard, found)
