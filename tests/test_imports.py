"""No module imports itself by way of others. Lazy and typing-only imports count too."""

import graphlib

import grimp
import pytest


def test_there_is_no_import_circle():
    graph = grimp.build_graph("lakana", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert "lakana.client" in imports["lakana"]  # which is only for typing
    try:
        graphlib.TopologicalSorter(imports).prepare()
    except graphlib.CycleError as error:
        pytest.fail(" imports ".join(reversed(error.args[1])))
