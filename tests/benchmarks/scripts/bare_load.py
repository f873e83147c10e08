"""A CSV file to synced Parquet with DuckDB alone, compressed as a table's files are."""

import os
import sys

import duckdb

duckdb.execute(
    f"COPY (FROM read_csv('{sys.argv[1]}', types = {{amount: 'DECIMAL(18,2)'}})) "
    f"TO 'bare.parquet' ({sys.argv[2]})"
)
os.fsync(os.open("bare.parquet", os.O_RDONLY))
