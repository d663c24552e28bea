-- Removes some rows of the first erased jobs, and forgets those that had none left. It says whether
-- there were any such jobs, and whether all of them were another purge's.
WITH gone AS MATERIALIZED (
    SELECT seq FROM erased ORDER BY seq LIMIT 200 FOR UPDATE SKIP LOCKED
), old_items AS (
    DELETE FROM items WHERE ctid = ANY (ARRAY(
        SELECT place FROM gone, LATERAL (SELECT ctid AS place FROM items WHERE belongs(id, seq) OFFSET 0) AS found
        LIMIT 1000))
), old_failures AS (
    DELETE FROM failures WHERE ctid = ANY (ARRAY(
        SELECT place FROM gone, LATERAL (SELECT ctid AS place FROM failures WHERE belongs(item, seq) OFFSET 0) AS found
        LIMIT 1000))
), old_artifacts AS (
    DELETE FROM artifacts WHERE ctid = ANY (ARRAY(
        SELECT place FROM gone, LATERAL (SELECT ctid AS place FROM artifacts WHERE belongs(item, seq) OFFSET 0) AS found
        LIMIT 1000))
), old_values AS (
    DELETE FROM stash WHERE ctid = ANY (ARRAY(
        SELECT place FROM gone, LATERAL (SELECT ctid AS place FROM stash WHERE belongs(item, seq) OFFSET 0) AS found
        LIMIT 1000))
), old_keys AS (
    DELETE FROM merged_keys WHERE ctid = ANY (ARRAY(
        SELECT place FROM gone, LATERAL (SELECT ctid AS place FROM merged_keys WHERE seq = gone.seq OFFSET 0) AS found
        LIMIT 1000))
), old_marks AS (
    DELETE FROM marks WHERE ctid = ANY (ARRAY(
        SELECT place FROM gone, LATERAL (SELECT ctid AS place FROM marks WHERE seq = gone.seq OFFSET 0) AS found
        LIMIT 1000))
), forgotten AS (
    DELETE FROM erased WHERE seq = ANY (ARRAY(SELECT seq FROM gone))
        AND NOT EXISTS (SELECT FROM items WHERE belongs(id, seq) OFFSET 0)
        AND NOT EXISTS (SELECT FROM failures WHERE belongs(item, seq) OFFSET 0)
        AND NOT EXISTS (SELECT FROM artifacts WHERE belongs(item, seq) OFFSET 0)
        AND NOT EXISTS (SELECT FROM stash WHERE belongs(item, seq) OFFSET 0)
        AND NOT EXISTS (SELECT FROM merged_keys WHERE seq = erased.seq OFFSET 0)
        AND NOT EXISTS (SELECT FROM marks WHERE seq = erased.seq OFFSET 0)
)
SELECT EXISTS (SELECT FROM erased), NOT EXISTS (SELECT FROM gone)
