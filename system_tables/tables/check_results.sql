-- The result of a check in a run.
CREATE TABLE check_results (
    run_id VARCHAR,           -- The run.
    table_name VARCHAR,       -- The table that was checked.
    table_id VARCHAR,         -- The table's uuid, which is new if it is deleted and made again.
    check_name VARCHAR,       -- The check's name within its table.
    path VARCHAR,             -- The project's file that defines it.
    on_failure VARCHAR,       -- block, keep, warn or quarantine.
    outcome VARCHAR,          -- passed, failed, warned or errored.
    failing_rows BIGINT,      -- How many rows it found. NULL if it could not run.
    error VARCHAR,            -- Why it could not run. It never quotes the data.
    rollback_outcome VARCHAR, -- For a check that blocked a write, what stands instead.
    policy_note VARCHAR,      -- Says so if a row filter or mask hid data from the check.
    note VARCHAR,             -- Anything else worth knowing, such as rows tolerated.
    snapshots VARCHAR,        -- For `check rows`: JSON from table uuid to the snapshot that it saw.
    finished_at TIMESTAMPTZ,  -- When it ended.
    value VARCHAR,            -- What a check of one figure found. NULL under a row filter or mask.
    expected VARCHAR,         -- What would have passed. NULL under a row filter or mask.
    description VARCHAR       -- The check's description, unless it passed.
);
