"""Format 3's deletion vectors: bitmaps in Puffin files, which DuckDB cannot read by itself."""

import hashlib
import itertools
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from msgspec.structs import replace
from pyroaring import BitMap64

from lakana import clock, storage
from lakana.errors import LakanaError
from lakana.tables import deletes
from lakana.tables.manifests import Content, DataFile
from lakana.tables.scan import Scan

_MAGIC = bytes.fromhex("d1d33964")
_COLUMNS = pa.schema({"file_path": pa.dictionary(pa.int8(), pa.string()), "pos": pa.int64()})


def as_position_deletes(scan: Scan, folder: Path) -> Scan:
    """The scan, with the vectors of its files written out as one delete file in the folder."""
    vectors = [file for file in deletes.applying(scan.files, scan.deletes) if file.vector]
    others = tuple(file for file in scan.deletes if not file.vector)
    if not vectors:
        return replace(scan, deletes=others)
    key = repr([(file.path, file.vector) for file in vectors])
    path = folder / f"{hashlib.sha256(key.encode()).hexdigest()}.parquet"
    if not path.exists():
        draft = folder / clock.new_id()
        with pq.ParquetWriter(draft, _COLUMNS) as writer:
            for batch in _positions(vectors):
                writer.write_batch(batch)
        draft.rename(path)
    rows, size = sum(file.rows for file in vectors), path.stat().st_size
    written = DataFile(str(path), rows, size, content=Content.POSITION_DELETES)
    return replace(scan, deletes=(*others, written))


def _positions(vectors: Sequence[DataFile]) -> Iterator[pa.RecordBatch]:
    for path, group in itertools.groupby(sorted(vectors, key=lambda f: f.path), lambda f: f.path):
        data = storage.read(storage.local(path))
        for file in group:
            assert file.vector
            start, length = file.vector
            blob = data[start : start + length]
            if blob[4:8] != _MAGIC or zlib.crc32(blob[4:-4]) != int.from_bytes(blob[-4:]):
                raise LakanaError(
                    f"A deletion vector in {path} is damaged. Restore the file from a backup."
                )
            found = BitMap64.deserialize(blob[8:-4]).to_array()
            positions = pa.Array.from_buffers(pa.int64(), len(found), [None, pa.py_buffer(found)])
            first = pa.repeat(pa.scalar(0, pa.int8()), len(found))
            paths = pa.DictionaryArray.from_arrays(first, [file.referenced_data_file])
            yield pa.record_batch([paths, positions], _COLUMNS)
