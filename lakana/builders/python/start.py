"""The script that a Python asset's process starts with: start.py HOMES

It makes the worker's own Lakana importable in any environment. HOMES, in JSON, gives the folder
of that and of each library that may be borrowed from the worker.
"""

import json
import sys
from collections.abc import Iterator
from importlib.machinery import ModuleSpec, PathFinder
from typing import Any


class _Lender:
    def __init__(self, homes: dict[str, str]) -> None:
        self._homes = homes

    def find_spec(self, name: str, *_: Any, **__: Any) -> "ModuleSpec | None":
        return PathFinder.find_spec(name, [self._homes[name]]) if name in self._homes else None

    def find_distributions(self, context: Any) -> Iterator[Any]:
        """DuckDB looks up its own version when it is imported."""
        if context.name in self._homes:
            asked = type(context)(name=context.name, path=[self._homes[context.name]])
            yield from PathFinder.find_distributions(asked)


if __name__ == "__main__":
    homes = json.loads(sys.argv.pop())
    sys.meta_path.insert(0, _Lender(homes["own"]))
    if homes["tag"] == sys.implementation.cache_tag:  # compiled code fits only this Python
        sys.meta_path.append(_Lender(homes["libraries"]))

    from lakana.builders.python.child import main

    main()
