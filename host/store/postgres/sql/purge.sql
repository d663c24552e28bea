-- Removes some rows of the first erased jobs, forgets those that have none left, and says whether
-- there were any such jobs.
WITH gone AS MATERIALIZED (
    SELECT seq FROM erased ORDER BY seq LIMIT 200 FOR UPDATE
), old_items AS (
    DELETE FROM items WHERE ctid = ANY (ARRAY(
        SELECT place FROM gone, LATERAL (SELECT ctid AS place FROM items WHERE belongs(id, seq) OFFSET 0) AS found
        LIMIT 1000))
    RETURNING 1
), old_artifacts AS (
    DELETE FROM artifacts WHERE ctid = ANY (ARRAY(
        SELECT place FROM gone, LATERAL (SELECT ctid AS place FROM artifacts WHERE belongs(item, seq) OFFSET 0) AS found
        LIMIT 1000))
    RETURNING 1
), old_values AS (
    DELETE FROM stash WHERE ctid = ANY (ARRAY(
        SELECT place FROM gone, LATERAL (SELECT ctid AS place FROM stash WHERE belongs(item, seq) OFFSET 0) AS found
        LIMIT 1000))
    RETURNING 1
), forgotten AS (
    DELETE FROM erased WHERE seq = ANY (ARRAY(SELECT seq FROM gone))
        AND NOT EXISTS (SELECT FROM old_items UNION ALL SELECT FROM old_artifacts UNION ALL SELECT FROM old_values)
)
SELECT EXISTS (SELECT FROM gone)
