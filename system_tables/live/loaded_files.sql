-- A file that a load asset has read, as the table's published snapshot records it.
CREATE TABLE loaded_files (
    table_name VARCHAR,   -- The table.
    path VARCHAR,         -- The file, as the column `_file` has it.
    status VARCHAR,       -- `loaded`, or `skipped` if it was bad.
    row_count BIGINT,     -- The rows that it gave. A skipped file has those of an earlier content, if any.
    run_id VARCHAR,       -- The run that read it.
    loaded_at TIMESTAMPTZ -- When it did.
);
