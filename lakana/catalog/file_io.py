"""How pyiceberg reaches a table's files."""

import threading

from cachetools import LRUCache
from pyiceberg.io import FileIO
from pyiceberg.io.pyarrow import PyArrowFile, PyArrowFileIO
from pyiceberg.typedef import Properties

from lakana import clock, storage

_noting = threading.Lock()


def file_io(location: str, properties: Properties, opened: LRUCache[str, int]) -> FileIO:
    own = {key: value for key, value in properties.items() if key != "token"}
    if not storage.is_remote(location):
        return _TimedFolderIO(own, opened)
    return PyArrowFileIO({**storage.remote(location).iceberg_properties(), **own})


class _TimedFolderIO(PyArrowFileIO):
    """Notes when each file is begun: in a folder, maintenance sees a file before it is whole."""

    def __init__(self, properties: Properties, opened: LRUCache[str, int]) -> None:
        super().__init__(properties)
        self._opened = opened

    def new_output(self, location: str) -> PyArrowFile:
        with _noting:
            self._opened[location] = clock.millis(clock.now())
        return super().new_output(location)
