-- Up to $3 artifacts of the job $1: those of the items $2, in that order.
SELECT to_json(file) FROM (SELECT seq, finished_at FROM jobs WHERE id = $1 OFFSET 0) AS job, LATERAL (
    SELECT own.* FROM unnest($2::bigint[]) AS asked, LATERAL (
        SELECT number_of(item) AS item, number, output, published, ttl, finished_at + ttl AS expires_at, expired
        FROM artifacts
        WHERE item = item_id(seq, asked) AND NOT expired AND coalesce(finished_at + ttl > now_ms(), true)
        ORDER BY artifacts.item, number OFFSET 0
    ) AS own
    LIMIT $3
) AS file
