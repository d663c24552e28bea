-- Erases the jobs $1, none of which has an item in the queue.
WITH erased AS (
    DELETE FROM jobs WHERE seq = ANY ($1) RETURNING seq, items
), ids AS MATERIALIZED (
    SELECT item_id(seq, number) AS id FROM erased, generate_series(0, items - 1) AS number
), erased_items AS (
    DELETE FROM items WHERE id = ANY (ARRAY(SELECT id FROM ids))
)
DELETE FROM artifacts WHERE item = ANY (ARRAY(SELECT id FROM ids))
