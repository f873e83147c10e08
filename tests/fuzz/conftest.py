"""A spoiled number can ask for any amount of memory. That must fail its test, not the machine."""

import resource

import psutil
import pytest


@pytest.fixture(autouse=True)
def bounded_memory():
    before, used = resource.getrlimit(resource.RLIMIT_DATA), psutil.Process().memory_info().vms
    resource.setrlimit(resource.RLIMIT_DATA, (used + 2 * 2**30, before[1]))
    yield
    resource.setrlimit(resource.RLIMIT_DATA, before)
