-- Waits for the locks of `lock_guards.sql`. It comes before any other lock, and all hosts take these in
-- one order, so there is no deadlock.
SELECT count(pg_advisory_xact_lock($1, number)) FROM (
    SELECT DISTINCT hashtext(pipeline || ' ' || value) & 511 AS number
    FROM unnest($2::text[], $3::text[]) AS guard (pipeline, value) ORDER BY 1
) AS locks
