-- A table, view or artifact of this environment, as it is now.
CREATE TABLE tables (
    table_name VARCHAR,        -- Its full name.
    namespace VARCHAR,         -- Its name without the last part.
    table_id VARCHAR,          -- Its uuid, which is new if it is deleted and made again.
    kind VARCHAR,              -- TABLE, VIEW, EXTERNAL or ARTIFACT.
    state VARCHAR,             -- published, not_published or kept.
    repository VARCHAR,        -- The deployed project that builds it, if any.
    description VARCHAR,       -- Its description.
    metadata_location VARCHAR, -- Its Iceberg metadata file.
    snapshot_id BIGINT,        -- Its current snapshot.
    row_count BIGINT,          -- Its rows.
    size_bytes BIGINT,         -- The size of its current files.
    file_count BIGINT,         -- How many data files it has.
    last_write_at TIMESTAMPTZ, -- When its rows were last written.
    unchecked BOOLEAN          -- Whether that was with no checks, and none have run since.
);
