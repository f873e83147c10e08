"""Data pipelines with checks, on Apache Iceberg, with no server to run.

The public names are those below, and those of `lakana.errors`, `lakana.results`,
`lakana.catalog` and `lakana.tollkeeper`. Every other module is private.
"""

import importlib
from typing import TYPE_CHECKING, Any

from lakana.version import __version__ as __version__

if TYPE_CHECKING:
    from lakana import errors, results
    from lakana.authoring import asset, output_dir
    from lakana.builders.python.context import RunContext
    from lakana.client import Client

__all__ = ["Client", "RunContext", "asset", "errors", "output_dir", "results"]

_HOMES = {
    "Client": "client",
    "RunContext": "builders.python.context",
    "asset": "authoring",
    "output_dir": "authoring",
}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `lakana --help` pays for none of it.
    if name in _HOMES:
        return getattr(importlib.import_module(f"lakana.{_HOMES[name]}"), name)
    if name in __all__:
        return importlib.import_module(f"lakana.{name}")
    raise AttributeError(f"module 'lakana' has no attribute {name!r}")
