-- In one snapshot: a row for the job $1 with $5 of its artifacts, only published ones if $7, and then
-- a row for each of $3 items from the number $2 on, in the stage $8 and the state $9.
--
-- Emitted values stop after $4 bytes, and inputs of up to $10 bytes each after $11. Artifacts whose
-- records come to more than $6 are only counted. With no items to give, or a flow, it counts some.
-- The two comments in capitals give way to a shortcut, where the state has one.
WITH job AS MATERIALIZED (
    SELECT jobs.*, files.* FROM jobs, LATERAL (
        SELECT count(*) AS files, coalesce(sum(size), 0) AS records FROM (
            SELECT octet_length(output) AS size FROM artifacts
            WHERE belongs(item, seq) AND NOT expired AND published >= $7 LIMIT $5
        ) AS sizes
    ) AS files
    WHERE id = $1
)
SELECT NULL::integer AS number, NULL::integer AS parent, NULL AS stage, state, NULL::boolean AS is_notice,
    NULL::integer AS crashes, NULL::boolean AS suspect, NULL AS digest, NULL::bigint AS due_in, NULL AS history,
    NULL::bigint AS emitted_bytes, NULL AS emitted, NULL AS input, NULL AS limit_key, NULL::boolean AS in_line,
    NULL::smallint AS why, pipeline, owner, priority, line, debounce, run_at, schedule, tick, flow,
    CASE WHEN $5 > 0 THEN request ELSE '' END AS request, created_at, finished_at, files, records,
    (SELECT coalesce(json_agg(file), '[]') FROM (
        SELECT number_of(item) AS item, number, output, published, ttl, finished_at + ttl AS expires_at,
            coalesce(finished_at + ttl <= now_ms(), false) AS expired
        FROM artifacts WHERE belongs(item, seq) AND NOT expired AND published >= $7 AND records <= $6::bigint
        ORDER BY artifacts.item, number LIMIT $5
    ) AS file) AS artifacts,
    (SELECT coalesce(json_agg(counts), '[]') FROM (
        SELECT json_build_array(stage, its_state, count(*)) AS counts FROM (
            SELECT stage, 'running' AS its_state FROM queue
            WHERE host IS NOT NULL AND started AND job_of(queue.id) = seq AND (flow IS NOT NULL OR $3::bigint = 0)
            UNION ALL
            SELECT stage, 'queued' FROM queue WHERE belongs(queue.id, seq) AND NOT started AND flow IS NULL AND $3 = 0
            UNION ALL
            SELECT stage, items.state FROM items WHERE belongs(items.id, seq) AND flow IS NULL AND $3 = 0
        ) AS counted GROUP BY stage, its_state
    ) AS groups) AS counted
FROM job
UNION ALL
SELECT number_of(item.id), parent, stage, item.state, is_notice, crashes, suspect, digest, due_in, history,
    bytes,
    CASE WHEN bytes IS NOT NULL AND sum(bytes) OVER so_far <= $4::bigint THEN coalesce(emitted,
        (SELECT '[' || string_agg(value, ',') || ']'
         FROM (SELECT value FROM stash WHERE stash.item = item.id ORDER BY number) AS stashed)) END,
    CASE WHEN octet_length(given) <= $10::bigint
        AND sum(octet_length(given)) OVER so_far - octet_length(given) < $11::bigint THEN given END,
    item.limit_key, in_line, why, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL,
    NULL, NULL
FROM (
    SELECT *, CASE WHEN number_of(id) = 0 THEN (SELECT request FROM job)
        WHEN octet_length(input) > 10 OR input !~ '^@[0-9]+$' THEN input
        ELSE (SELECT value FROM stash
            WHERE stash.item = item_id(job_of(id), parent) AND number = substr(input, 2)::integer) END AS given
    FROM (
        (SELECT id, parent, stage, state, is_notice, crashes, false AS suspect, digest, NULL::bigint AS due_in,
            history, input, emitted,
            CASE WHEN $4::bigint = 0 THEN nullif((state = 'succeeded')::integer, 0)
                ELSE coalesce(octet_length(emitted), (SELECT sum(octet_length(value) + 1) + 1 FROM stash
                    WHERE stash.item = items.id AND state = 'succeeded')) END AS bytes,
            '' AS limit_key, false AS in_line, 0::smallint AS why
         FROM items
         WHERE id >= (SELECT item_id(seq, $2) FROM job) AND id < (SELECT item_id(seq + 1, 0) FROM job)
            AND coalesce($9::text NOT IN ('queued', 'running'), true)
            AND coalesce(stage = $8::text, true) AND coalesce(state = $9, true) /* FAILED */
         ORDER BY id)
        UNION ALL
        (SELECT id, parent, stage, CASE WHEN started THEN 'running' ELSE 'queued' END, is_notice, crashes, suspect,
            digest, due_at - (SELECT steady_ms()), history, input, NULL, NULL, limit_key, in_line, why
         FROM queue
         WHERE id >= (SELECT item_id(seq, $2) FROM job) AND id < (SELECT item_id(seq + 1, 0) FROM job)
            AND coalesce($9 IN ('queued', 'running'), true)
            AND coalesce(stage = $8, true) AND coalesce(started = ($9 = 'running'), true) /* RUNNING */
         ORDER BY id)
        ORDER BY id LIMIT $3
    ) AS own
    OFFSET 0
) AS item
WINDOW so_far AS (ORDER BY item.id)
