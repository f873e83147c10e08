"""Blank DuckDB databases. Opening one is a small query's slowest step, so it can be done ahead."""

import os
from collections import defaultdict, deque
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_CONFIG: dict[str, str | bool | int | float | list[str]] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
}
# By process id, since a database does not survive a fork.
_spares: defaultdict[int, deque[Future["DuckDBPyConnection"]]] = defaultdict(deque)


def blank() -> "DuckDBPyConnection":
    """A database that nothing has used."""
    import duckdb

    try:
        spare = _spares[os.getpid()].popleft()
    except IndexError:
        return duckdb.connect(config=_CONFIG)
    return spare.result()


def open_ahead(count: int = 2) -> None:
    """Have another thread open databases, until that many are spare."""
    import duckdb

    spares, opener = _spares[os.getpid()], ThreadPoolExecutor(1)
    for _ in range(count - len(spares)):
        spares.append(opener.submit(duckdb.connect, config=_CONFIG))
    opener.shutdown(wait=False)
