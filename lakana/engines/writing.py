"""Writing a query's rows as Iceberg data files, with DuckDB's COPY."""

import os
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from lakana import clock, storage
from lakana.engines.duck import Session
from lakana.engines.plan import Plan
from lakana.sql import quoting
from lakana.storage.folder import explained, make_folder
from lakana.tables import checksums, partitioning, schema, sorting, statistics
from lakana.tables.manifests import DataFile
from lakana.tables.metadata import UNSORTED, PartitionField, PartitionSpec, SortOrder
from lakana.tables.schema import Field, Schema

FILE_BYTES = 256 * 2**20
# A larger dictionary seldom pays, and trying one slows every column that outgrows it.
ENCODING = "FORMAT parquet, COMPRESSION zstd, COMPRESSION_LEVEL 1, DICTIONARY_SIZE_LIMIT 8192"


def writing_to(plan: Plan, table_location: str) -> Plan:
    """The plan, allowed to write data files of the table."""
    folder = storage.local(table_location) + "/data"
    # To allow a folder allows only what is in it, and COPY looks at the folder too.
    return plan if storage.is_remote(folder) else plan.reaching({folder: None}, folder)


def local_files(files: Iterable[DataFile], copies: Mapping[str, str]) -> dict[str, bytes | Path]:
    """From where each new file belongs to where it is, but for those already on S3."""
    found = {storage.local(f.path): copies.get(f.path) or storage.local(f.path) for f in files}
    return {location: Path(at) for location, at in found.items() if not storage.is_remote(at)}


def write_files(
    session: Session,
    sql: str,
    columns: Schema,
    spec: PartitionSpec,
    table_location: str,
    stage: str,
    order: SortOrder = UNSORTED,
    file_bytes: int | None = None,
) -> tuple[DataFile, ...]:
    """Write rows that have exactly these columns. The session must be `writing_to` the table.

    The files are not durable yet. Those for S3 are only in the engine's `copies`.
    """
    remote = storage.is_remote(table_location)
    home = f"{session.engine.scratch if remote else storage.local(table_location)}/data"
    prefix = f"{stage}-{clock.new_id()}"
    sources = [(f, column) for f in spec.fields if (column := partitioning.source(columns, f))]
    sort_keys = sorting.order_sql(order, columns)
    with explained(home):
        make_folder(home)
    with _drafts(home, prefix, in_folders=bool(sources)) as drafts:
        limit = file_bytes or FILE_BYTES
        written = session.rows(_copy(sql, columns, sources, sort_keys, drafts, prefix, limit))
        files = []
        for number, (draft, rows, size, _, leaves, *_) in enumerate(written):
            with explained(draft):
                if not rows:
                    os.unlink(draft)
                    continue
                path = f"{table_location}/data/{prefix}-{number}{checksums.ending(draft)}"
            file = statistics.data_file(path, rows, size, columns, leaves)
            partition = partition_of(session, draft, sources)
            file = replace(file, sort_order_id=order.order_id) if sort_keys else file
            files.append((draft, replace(file, spec_id=spec.spec_id, partition=partition)))
        for draft, file in files:
            kept = f"{home}/{os.path.basename(file.path)}"
            with explained(kept):
                os.rename(draft, kept)
            if remote:
                session.engine.copies[file.path] = kept
    return tuple(file for _, file in files)


@contextmanager
def _drafts(home: str, prefix: str, *, in_folders: bool) -> Iterator[str]:
    """Where COPY is to write. Only partitions, for which it makes folders, need one apart."""
    try:
        yield f"{home}/{prefix}" if in_folders else home
    except BaseException:
        with suppress(OSError):
            for file in Path(home).glob(f"{prefix}-*"):
                file.unlink()
        raise
    finally:
        if in_folders:
            shutil.rmtree(f"{home}/{prefix}", ignore_errors=True)


def _copy(
    sql: str,
    columns: Schema,
    sources: Sequence[tuple[PartitionField, Field]],
    sort_keys: str,
    folder: str,
    prefix: str,
    file_bytes: int,
) -> str:
    options = (
        f"{ENCODING}, RETURN_STATS, OVERWRITE_OR_IGNORE, "
        f"FILE_SIZE_BYTES {file_bytes}, FILENAME_PATTERN '{prefix}-{{i}}', "
        f"FIELD_IDS {_field_ids(columns.fields)}"
    )
    if sort_keys:
        options += f", ORDER_BY ({sort_keys})"
    if sources:
        # DuckDB makes a folder's name of each value. A hash is short and has no odd characters.
        keys = {
            f'"lakana.{index}"': f"md5({partitioning.value_sql(*source)})"
            for index, source in enumerate(sources)
        }
        extra = ", ".join(f"{value} AS {name}" for name, value in keys.items())
        sql = f"SELECT *, {extra} FROM {quoting.subquery(sql)}"
        options += f", PARTITION_BY ({', '.join(keys)})"
    return f"COPY {quoting.subquery(sql)} TO {quoting.text(folder)} ({options})"


def partition_of(
    session: Session, path: str, sources: Sequence[tuple[PartitionField, Field]]
) -> tuple[Any, ...]:
    if not sources:
        return ()
    texts = ", ".join(partitioning.value_sql(*source) for source in sources)
    rows = f"read_parquet({quoting.files([path])}, hive_partitioning = false)"
    first = session.rows(f"SELECT {texts} FROM {rows} LIMIT 1")
    return tuple(
        partitioning.stored_value(*source, text)
        for row in first
        for source, text in zip(sources, row, strict=True)
    )


def _field_ids(fields: Sequence[Field], own_id: int | None = None) -> str:
    entries = [] if own_id is None else [f"__duckdb_field_id: {own_id}"]
    for field in fields:
        parts = schema.children(field.type)
        ids = _field_ids(parts, field.id) if parts else field.id
        entries.append(f"{quoting.identifier(field.name)}: {ids}")
    return "{" + ", ".join(entries) + "}"
