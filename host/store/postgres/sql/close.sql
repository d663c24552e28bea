-- Marks the host $1 as gone and stores its report $2, once however often it is sent.
WITH closing AS (
    UPDATE hosts SET closed = true WHERE id = $1 AND NOT closed RETURNING id
), reported AS (
    INSERT INTO shutdowns (report) SELECT $2::text FROM closing WHERE $2 IS NOT NULL RETURNING seq
)
DELETE FROM shutdowns WHERE EXISTS (SELECT FROM reported) AND seq IN (
    SELECT seq FROM shutdowns WHERE seq <= (SELECT seq FROM shutdowns ORDER BY seq DESC OFFSET $3::bigint - 1 LIMIT 1)
    FOR UPDATE SKIP LOCKED)
