"""examples/scoring, run as its README says."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import lakana

EXAMPLE = Path(__file__).parents[2] / "examples" / "scoring"


@pytest.mark.slow
def test_the_demo_finds_the_unusual_payments_and_keeps_its_model(tmp_path, monkeypatch):
    folder = shutil.copytree(EXAMPLE, tmp_path / "scoring")
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable), prepend=os.pathsep)
    subprocess.run([sys.executable, "mock_api.py", "sh", "demo.sh"], cwd=folder, check=True)

    client = lakana.Client(folder / ".lakana")
    unusual = client.sql("SELECT id FROM ml.scored WHERE score > 3 ORDER BY id")
    assert unusual["id"].to_pylist() == [200, 400, 600, 800, 1000]
    fitted = client.sql("SELECT avg(amount) mean, stddev_pop(amount) deviation FROM raw.payments")
    model = json.loads((folder / "downloads" / "model.json").read_text())
    assert model == pytest.approx(fitted.to_pylist()[0])
