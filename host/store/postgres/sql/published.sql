-- Up to $4 published artifacts of the job $1, from the number $3 of its item $2 on.
SELECT to_json(file) FROM jobs, LATERAL (
    SELECT number_of(item) AS item, number, output, published, ttl, finished_at + ttl AS expires_at, expired
    FROM artifacts
    WHERE item >= item_id(seq, $2) AND item < item_id(seq + 1, 0) AND (number_of(item) > $2 OR number >= $3::bigint)
        AND published AND NOT expired AND coalesce(finished_at + ttl > now_ms(), true)
    ORDER BY artifacts.item, number LIMIT $4
) AS file
WHERE id = $1
