"""examples/ingestion, run as its README says."""

import subprocess
import sys
from pathlib import Path

import pytest

DEMO = Path(__file__).parents[2] / "examples" / "ingestion" / "demo.py"


@pytest.mark.databases
def test_the_worker_brings_all_three_sources_to_the_balances():
    shown = subprocess.check_output([sys.executable, DEMO], text=True)
    last = [line.split() for line in shown.rpartition("$ lakana sql")[2].splitlines()]
    assert ["1", "Bakery", "20.00", "20.00"] in last, shown
    assert ["2", "Flower", "shop", "12.50", "10.00"] in last, shown
