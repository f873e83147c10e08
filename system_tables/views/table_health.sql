-- How each table stands, the worst first. An asset whose failure left no table is here too.
-- table_name VARCHAR: The table.
-- table_id VARCHAR: Its uuid. NULL if there is no table yet.
-- health VARCHAR: failing, warning, healthy or, if no check has seen its rows, unchecked.
-- reason VARCHAR: Why, in a few words.
-- state VARCHAR: published, not_published or kept.
-- repository VARCHAR: The deployed project that builds it, if any.
-- owner VARCHAR: The owner that its asset names.
-- row_count BIGINT: Its rows.
-- last_write_at TIMESTAMPTZ: When its rows were last written.
-- checks BIGINT: How many checks have a result, leaving out retired ones.
-- checks_failing BIGINT: How many of them last failed, or could not run and had to.
-- checks_warning BIGINT: How many last warned, or could not run and may only warn.
-- last_run_id VARCHAR: The last run that built it or failed to.
-- last_build_status VARCHAR: succeeded, skipped, failed or upstream_failed.
-- last_build_at TIMESTAMPTZ: When that task ended.
WITH builds AS (
    SELECT
        lower(asset) AS asset,
        arg_max(run_id, finished_at) AS run_id,
        arg_max(status, finished_at) AS status,
        arg_max_null(table_id, finished_at) AS table_id,
        arg_max_null(warnings, finished_at) AS warnings,
        max(finished_at) AS finished_at
    FROM system.tasks
    WHERE kind = 'asset' AND status IN ('succeeded', 'skipped', 'failed', 'upstream_failed')
    GROUP BY lower(asset)
), results AS (
    SELECT
        table_id,
        count(*) AS checks,
        count(*) FILTER (outcome IN ('failed', 'errored') AND on_failure <> 'warn') AS failing,
        count(*) FILTER (outcome <> 'passed') - failing AS warning
    FROM system.latest_checks
    WHERE NOT retired
    GROUP BY table_id
), facts AS (
    SELECT
        coalesce(t.table_name, a.table_name) AS table_name,
        t.table_id,
        t.state,
        a.repository,
        a.owner,
        t.row_count,
        t.last_write_at,
        t.unchecked,
        b.warnings,
        coalesce(r.checks, 0) AS checks,
        coalesce(r.failing, 0) AS checks_failing,
        coalesce(r.warning, 0) AS checks_warning,
        b.run_id AS last_run_id,
        b.status AS last_build_status,
        b.finished_at AS last_build_at
    FROM system.tables AS t
    FULL JOIN system.assets AS a ON lower(a.table_name) = lower(t.table_name)
    LEFT JOIN results AS r ON r.table_id = t.table_id
    -- A task that wrote nothing has no table id. It counts until the table is next written.
    LEFT JOIN builds AS b ON b.asset = lower(a.table_name) AND CASE
        WHEN b.table_id IS NOT NULL THEN b.table_id = t.table_id
        ELSE coalesce(b.finished_at >= t.last_write_at, true)
    END
    WHERE t.table_id IS NOT NULL OR b.run_id IS NOT NULL
), judged AS (
    SELECT *, CASE
        WHEN state = 'not_published' THEN ['failing', 'not published, as its first build failed']
        WHEN state = 'kept' THEN ['failing', 'kept after a failed check, so no task may read it']
        WHEN checks_failing > 0
            THEN ['failing', format('{} of {} checks failed', checks_failing, checks)]
        WHEN last_build_status = 'failed' THEN ['failing', 'its last build failed']
        WHEN last_build_status = 'upstream_failed'
            THEN ['warning', 'not built, as a table before it failed']
        WHEN warnings IS NOT NULL
            THEN ['warning', 'its last build said: ' || rtrim(replace(warnings, chr(10), ' '), '.')]
        WHEN unchecked AND checks > 0
            THEN ['unchecked', 'it was written after its checks last ran']
        WHEN checks_warning > 0
            THEN ['warning', format('{} of {} checks warned', checks_warning, checks)]
        WHEN checks > 0 THEN ['healthy', format('{} of {} checks passed', checks, checks)]
        ELSE ['unchecked', 'no check has run on it']
    END AS verdict
    FROM facts
)
SELECT
    table_name,
    table_id,
    verdict[1] AS health,
    replace(verdict[2], '1 of 1 checks', 'its one check') AS reason,
    * EXCLUDE (table_name, table_id, unchecked, warnings, verdict)
FROM judged
ORDER BY list_position(['failing', 'warning', 'healthy', 'unchecked'], health), table_name
