-- In one snapshot: a row for the job $1, with its artifacts if $5, and then a row for each of $3
-- items from the number $2 on. Emitted values stop after $4 bytes.
WITH job AS MATERIALIZED (
    SELECT * FROM jobs WHERE id = $1
)
SELECT NULL::integer AS number, NULL::integer AS parent, NULL AS stage, state, NULL::boolean AS is_notice,
    NULL::integer AS crashes, NULL AS digest, NULL::bigint AS due_in, NULL AS history,
    NULL::integer AS emitted_bytes, NULL AS emitted,
    pipeline, owner, request, created_at, finished_at,
    (SELECT coalesce(json_agg(file ORDER BY item, number), '[]') FROM (
        SELECT number_of(item) AS item, number, output, published, ttl, finished_at + ttl AS expires_at,
            expired OR coalesce(finished_at + ttl <= now_ms(), false) AS expired
        FROM artifacts WHERE belongs(item, seq) AND $5
    ) AS file) AS artifacts
FROM job
UNION ALL
SELECT number_of(item.id), parent, stage, item.state, is_notice, crashes, digest, due_in, history,
    octet_length(emitted),
    CASE WHEN sum(octet_length(emitted)) OVER (ORDER BY item.id) <= $4::bigint THEN emitted END,
    NULL, NULL, NULL, NULL, NULL, NULL
FROM (
    (SELECT id, parent, stage, state, is_notice, crashes, digest, NULL::bigint AS due_in, history, emitted
     FROM items
     WHERE id >= (SELECT item_id(seq, $2) FROM job) AND id < (SELECT item_id(seq + 1, 0) FROM job)
     ORDER BY id)
    UNION ALL
    (SELECT id, parent, stage, CASE WHEN started THEN 'running' ELSE 'queued' END, is_notice, crashes,
        digest, due_at - (SELECT steady_ms()), history, NULL
     FROM queue
     WHERE id >= (SELECT item_id(seq, $2) FROM job) AND id < (SELECT item_id(seq + 1, 0) FROM job)
     ORDER BY id)
    ORDER BY id LIMIT $3
) AS item
