-- A job keeps the shortest `ttl` among its artifacts, for the sake of an index.
WITH added AS (
    INSERT INTO artifacts (item, number, output, published, ttl)
    SELECT * FROM unnest($1::bigint[], $2::integer[], $3::text[], $4::boolean[], $5::bigint[])
    RETURNING job_of(item) AS job, ttl
)
UPDATE jobs SET files_ttl = least(files_ttl, (SELECT min(ttl) FROM added WHERE job = seq))
WHERE seq = ANY (ARRAY(SELECT job FROM added))
