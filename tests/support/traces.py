"""A search for a value in every file of a lake: in its bytes, and in all that they decode to."""

import gzip
import io

import fastavro
import pyarrow.parquet as pq

from lakana import storage


def traces(lake, text):
    """The files that hold the text."""
    store = storage.at(lake)
    files = (file.location for file in store.list(lake))
    return [
        path for path in files if any(text.encode() in form for form in _forms(store.get(path)))
    ]


def _forms(data):
    yield data
    if data.startswith(b"PAR1"):
        yield repr(pq.read_table(io.BytesIO(data)).to_pydict()).encode()
    elif data.startswith(b"Obj\x01"):
        yield repr(list(fastavro.reader(io.BytesIO(data)))).encode()
    elif data.startswith(b"\x1f\x8b"):
        yield gzip.decompress(data)
