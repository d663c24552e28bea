-- The item $2 of the job $1, and then its ancestors, newest first.
WITH RECURSIVE line (id) AS (
    SELECT item_id(seq, $2) FROM jobs WHERE id = $1 AND $2::bigint < items
    UNION ALL
    SELECT item_id(job_of(line.id), parent) FROM line, LATERAL (
        SELECT parent FROM queue WHERE queue.id = line.id UNION ALL SELECT parent FROM items WHERE items.id = line.id
    ) AS item
    WHERE parent < number_of(line.id)
)
SELECT number_of(id) FROM line
