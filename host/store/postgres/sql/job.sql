-- In one snapshot: a row for the job $1, with its artifacts if $5, and then a row for each of $3
-- items from the number $2 on. Emitted values stop after $4 bytes, and artifacts whose records come
-- to more than $6 are only counted.
WITH job AS MATERIALIZED (
    SELECT jobs.*, files.* FROM jobs, LATERAL (
        SELECT count(*) AS files, coalesce(sum(octet_length(output)), 0) AS records
        FROM artifacts WHERE belongs(item, seq) AND NOT expired AND $5
    ) AS files
    WHERE id = $1
)
SELECT NULL::integer AS number, NULL::integer AS parent, NULL AS stage, state, NULL::boolean AS is_notice,
    NULL::integer AS crashes, NULL::boolean AS suspect, NULL AS digest, NULL::bigint AS due_in, NULL AS history,
    NULL::bigint AS emitted_bytes, NULL AS emitted, NULL AS limit_key, NULL::boolean AS in_line,
    NULL::smallint AS why, pipeline, owner, priority, line, debounce, run_at, schedule, tick, request,
    created_at, finished_at, files, records,
    (SELECT coalesce(json_agg(file ORDER BY item, number), '[]') FROM (
        SELECT number_of(item) AS item, number, output, published, ttl, finished_at + ttl AS expires_at,
            coalesce(finished_at + ttl <= now_ms(), false) AS expired
        FROM artifacts WHERE belongs(item, seq) AND NOT expired AND $5 AND records <= $6::bigint
    ) AS file) AS artifacts
FROM job
UNION ALL
SELECT number_of(item.id), parent, stage, item.state, is_notice, crashes, suspect, digest, due_in, history,
    bytes,
    CASE WHEN bytes IS NOT NULL AND sum(bytes) OVER (ORDER BY item.id) <= $4::bigint THEN coalesce(emitted,
        (SELECT '[' || string_agg(value, ',') || ']'
         FROM (SELECT value FROM stash WHERE stash.item = item.id ORDER BY number) AS stashed)) END,
    item.limit_key, in_line, why, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL
FROM (
    (SELECT id, parent, stage, state, is_notice, crashes, false AS suspect, digest, NULL::bigint AS due_in,
        history, emitted,
        coalesce(octet_length(emitted), (SELECT sum(octet_length(value) + 1) + 1 FROM stash
            WHERE stash.item = items.id AND state = 'succeeded')) AS bytes,
        '' AS limit_key, false AS in_line, 0::smallint AS why
     FROM items
     WHERE id >= (SELECT item_id(seq, $2) FROM job) AND id < (SELECT item_id(seq + 1, 0) FROM job)
     ORDER BY id)
    UNION ALL
    (SELECT id, parent, stage, CASE WHEN started THEN 'running' ELSE 'queued' END, is_notice, crashes, suspect,
        digest, due_at - (SELECT steady_ms()), history, NULL, NULL, limit_key, in_line, why
     FROM queue
     WHERE id >= (SELECT item_id(seq, $2) FROM job) AND id < (SELECT item_id(seq + 1, 0) FROM job)
     ORDER BY id)
    ORDER BY id LIMIT $3
) AS item
