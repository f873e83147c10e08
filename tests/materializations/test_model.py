"""Whatever happens to a project, each table is what its model says, or the run says why not."""

import importlib
import pkgutil

import pytest

from tests.materializations import model
from tests.materializations.model.story import Story

KINDS = [
    kind
    for module in pkgutil.iter_modules(model.__path__, f"{model.__name__}.")
    for kind in getattr(importlib.import_module(module.name), "KINDS", ())
]
LONG = [pytest.param(seed, 25, marks=pytest.mark.slow) for seed in range(1, 7)]


@pytest.mark.parametrize(("seed", "runs"), [(0, 6), *LONG])
def test_every_table_is_what_its_model_expects(project, client, seed, runs):
    Story(project, client, KINDS, seed).tell(runs)
