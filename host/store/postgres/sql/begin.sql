-- Opens a commit of the host $1. Its lock, ($2, $3), is free only if the host's last commit is over.
-- The time is `steady_ms()`, spelt out to spare its planning, and at least $4. It stays in a setting
-- for the statements that follow. The wall clock keeps its distance from it, so that jobs with one
-- `run_at` are due at one time.
--
-- The writes join two whole arrays of rows, which the planner takes for ten rows each.
SELECT pg_try_advisory_xact_lock($2, $3) AS alone, set_config('enable_nestloop', 'off', true),
    set_config('drainline.now', greatest(reached, now_ms() + ahead, $4)::text, true)::bigint AS now,
    greatest(reached - ahead, now_ms()) AS wall,
    EXISTS (SELECT FROM hosts WHERE id = $1 AND NOT closed AND renewed_at + lease > now_ms()) AS may_claim,
    ARRAY(SELECT name FROM stages WHERE paused) AS paused,
    ARRAY(SELECT nextval('jobs_seq_seq') FROM generate_series(1, $5::bigint)) AS seqs,
    CASE WHEN $5 > 0 THEN (SELECT sum(unfinished)::bigint FROM tallies WHERE stage = '') END AS unfinished
FROM clock
