-- A run of a project. Through Lakana, queued and running ones show too.
CREATE TABLE runs (
    run_id VARCHAR,              -- The run's id.
    repository VARCHAR,          -- The project's name.
    project_version_id VARCHAR,  -- The deployed version that ran. NULL for an audit by the library.
    commit_sha VARCHAR,          -- The version's git commit. NULL for a working tree.
    status VARCHAR,              -- queued, running, succeeded, failed or cancelled.
    trigger VARCHAR,             -- manual, schedule, change, check (`check run`), library or write.
    job VARCHAR,                 -- The job that it is a run of.
    triggered_by VARCHAR,        -- Who started it.
    run_as VARCHAR,              -- Whose rights it had.
    resumed_from_run_id VARCHAR, -- The run that it resumes.
    scheduled_for TIMESTAMPTZ,   -- The scheduled time that it stands for.
    missed INTEGER,              -- How many earlier scheduled times were merged into it.
    full_refresh BOOLEAN,        -- Whether incremental assets were built from nothing.
    atomic BOOLEAN,              -- Whether it published all its tables or none.
    skip_unchanged BOOLEAN,      -- Whether it skipped tasks for which nothing had changed.
    error_message VARCHAR,       -- Why it ended, where no one task says so.
    created_at TIMESTAMPTZ,      -- When it was asked for.
    started_at TIMESTAMPTZ,      -- When a worker first took it.
    finished_at TIMESTAMPTZ,     -- When it ended.
    window_start VARCHAR,        -- Its --start, as given.
    window_end VARCHAR,          -- Its --end, as given.
    as_of TIMESTAMPTZ,           -- Its --as-of, which stood in for the clock.
    verify_refresh BOOLEAN,      -- Whether each refresh was compared with a full build.
    reuse VARCHAR,               -- The environment that --reuse named.
    run_key VARCHAR              -- Its --key, for which no second run of its job starts.
);
