-- Gives debounced jobs the requests that have merged into them.
WITH told (seq, priority, line, limit_key, request) AS (
    SELECT * FROM unnest($1::bigint[], $2::smallint[], $3::text[], $4::text[], $5::text[])
), first_items AS (
    UPDATE queue SET priority = told.priority, limit_key = told.limit_key FROM told
    WHERE id = ANY (ARRAY(SELECT item_id(seq, 0) FROM told)) AND job_of(id) = told.seq
)
UPDATE jobs SET priority = told.priority, line = told.line, request = told.request FROM told
WHERE jobs.seq = ANY ($1) AND jobs.seq + 0 = told.seq
