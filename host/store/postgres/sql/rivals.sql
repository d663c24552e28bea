-- The job that holds each guard. $3 tells idempotency keys from unique values, and $4 is the most
-- bytes to read of each one's request.
SELECT place, rival.seq, rival.id, octet_length(rival.request) AS size,
    CASE WHEN octet_length(rival.request) <= most THEN rival.request END AS request,
    CASE WHEN EXISTS (SELECT FROM queue WHERE host IS NOT NULL AND started AND job_of(queue.id) = rival.seq)
        THEN 'running' ELSE rival.state END AS state
FROM unnest($1::text[], $2::text[], $3::boolean[], $4::bigint[])
    WITH ORDINALITY AS asked (pipeline, value, is_key, most, place),
LATERAL (
    SELECT seq, id, state, request FROM jobs
    WHERE is_key AND pipeline = asked.pipeline AND idempotency_key = asked.value
    UNION ALL
    SELECT job.*, request FROM merged_keys AS merged,
        LATERAL (SELECT seq, id, state FROM jobs WHERE seq = merged.seq OFFSET 0) AS job
    WHERE is_key AND pipeline = asked.pipeline AND key = asked.value
    UNION ALL
    SELECT seq, id, state, request FROM jobs
    WHERE NOT is_key AND pipeline = asked.pipeline AND unique_value = asked.value AND finished_at IS NULL
    LIMIT 1
) AS rival
