-- Erases the jobs $1, and their items $2, which are all that they have in the queue.
WITH unfinished AS (
    DELETE FROM queue WHERE id = ANY ($2)
), gone AS (
    DELETE FROM jobs WHERE seq = ANY ($1) RETURNING seq, id
), other_ids AS (
    DELETE FROM aliases WHERE job = ANY (ARRAY(SELECT id FROM gone))
)
INSERT INTO erased SELECT seq FROM gone
