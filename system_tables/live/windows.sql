-- A window of time that is built in a table, as the table is now.
CREATE TABLE windows (
    table_name VARCHAR,       -- The table.
    window_start TIMESTAMPTZ, -- When the window begins.
    window_end TIMESTAMPTZ,   -- When it ends. That moment is not part of it.
    row_count BIGINT,         -- The rows that its last build left in it. NULL under a row filter or mask.
    run_id VARCHAR,           -- The run that last built it.
    built_at TIMESTAMPTZ      -- When that was.
);
