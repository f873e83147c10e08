-- A notification of a job's run. Through Lakana, those still being delivered show too.
CREATE TABLE notifications (
    delivery_id VARCHAR,    -- The id that every attempt to deliver it carries.
    run_id VARCHAR,         -- The run that it reports, if there was one.
    repository VARCHAR,     -- The project's name.
    job VARCHAR,            -- The job.
    event VARCHAR,          -- failed, recovered, could_not_start, late, heartbeat or lineage.
    webhook VARCHAR,        -- The name of the secret that holds the address.
    state VARCHAR,          -- pending, delivered, retrying or failed.
    attempts INTEGER,       -- How many times delivery was tried.
    last_result VARCHAR,    -- What came of the last try.
    created_at TIMESTAMPTZ, -- When the run ended.
    finished_at TIMESTAMPTZ -- When it was delivered or given up.
);
