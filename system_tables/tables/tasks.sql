-- A task's final state. Through Lakana, the unfinished tasks of active runs show too.
CREATE TABLE tasks (
    run_id VARCHAR,            -- The run.
    asset VARCHAR,             -- The table that it builds or checks.
    kind VARCHAR,              -- asset or source_check.
    position INTEGER,          -- Its place in the run's plan, after the tasks that it reads.
    status VARCHAR,            -- pending, running, succeeded, skipped, failed, upstream_failed or cancelled.
    attempt INTEGER,           -- How many attempts it used.
    max_attempts INTEGER,      -- How many it was allowed.
    waiting_for VARCHAR,       -- Why it is pending: upstream, retry, no_worker or active_run.
    rows_written BIGINT,       -- The rows that it wrote, published or not.
    table_id VARCHAR,          -- The table's uuid, which is new if it is deleted and made again.
    snapshot_id BIGINT,        -- The snapshot that it published.
    row_count BIGINT,          -- The table's rows once it had published.
    error_message VARCHAR,     -- Why it failed.
    error_quotes_data BOOLEAN, -- If so, only those who may read the task's log see the message.
    note VARCHAR,              -- Anything else worth knowing, such as a warning.
    run_as VARCHAR,            -- Whose rights it had.
    triggered_by VARCHAR,      -- Who started the run.
    started_at TIMESTAMPTZ,    -- When its last attempt began.
    finished_at TIMESTAMPTZ,   -- When it ended.
    rows_deleted BIGINT,       -- The stored rows that an increment removed, and did not update.
    warnings VARCHAR,          -- Why its rows may not be those meant, with one cause on each line.
    refresh_mode VARCHAR,      -- With `refresh: auto`: incremental, full, or none if no input's rows changed.
    refresh_reason VARCHAR,    -- Why it had that mode.
    build_reason VARCHAR,      -- Why it was not skipped.
    reused_from VARCHAR        -- The environment whose table it took, instead of building it.
);
