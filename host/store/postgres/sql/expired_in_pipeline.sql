-- Up to $1 jobs of the one pipeline in $3 that ended over $2 ago. They began before that, too.
SELECT id, items FROM jobs
WHERE pipeline = ($3::text[])[1] AND finished_at + 0 <= now_ms() - $2 AND files_ttl IS NULL
    AND seq <= (SELECT max(seq) FROM (
        SELECT seq FROM jobs WHERE created_at <= now_ms() - $2 ORDER BY created_at DESC LIMIT 8192) AS latest)
ORDER BY pipeline, seq LIMIT $1 FOR UPDATE SKIP LOCKED
