-- A sentence for each counter that a recount contradicts, and for each row that lacks another.
WITH own (seq, id, state, items, unfinished, queued, ended) AS MATERIALIZED (
    SELECT seq, id, state, items, unfinished_items,
        (SELECT count(*) FROM queue WHERE key BETWEEN seq << 24 AND ((seq + 1) << 24) - 1),
        (SELECT count(*) FROM items WHERE key BETWEEN seq << 24 AND ((seq + 1) << 24) - 1)
    FROM jobs
), totals (what, counted, found) AS (
    SELECT 'unfinished jobs', unfinished, (SELECT count(*) FROM own WHERE state = 0) FROM deployment
    UNION ALL SELECT 'succeeded jobs', succeeded, (SELECT count(*) FROM own WHERE state = 3) FROM deployment
    UNION ALL SELECT 'failed jobs', failed, (SELECT count(*) FROM own WHERE state = 4) FROM deployment
    UNION ALL SELECT 'cancelled jobs', cancelled, (SELECT count(*) FROM own WHERE state = 5) FROM deployment
    UNION ALL SELECT 'failed items', (SELECT count(*) FROM failures CROSS JOIN jobs ON seq = item >> 24),
        (SELECT count(*) FROM items CROSS JOIN jobs ON seq = key >> 24 WHERE items.state = 4)
    UNION ALL
    SELECT 'unfinished items in stage ' || stage, sum(counted), sum(found) FROM (
        SELECT name AS stage, unfinished AS counted, 0 AS found FROM stages
        UNION ALL SELECT stage, 0, 1 FROM queue
    ) GROUP BY stage
)
SELECT NULL, format('the count of %s is %d, but there are %d', what, counted, found)
FROM totals WHERE counted <> found
UNION ALL
SELECT id, format('it counts %d items, %d of them unfinished, but has %d and %d', items, unfinished, queued + ended, queued)
FROM own WHERE items <> queued + ended OR unfinished <> queued
UNION ALL
SELECT id, iif(state = 0, 'it has not ended, but has no unfinished item', 'it has ended, but has unfinished items')
FROM own WHERE (state = 0) <> (queued > 0)
    AND NOT EXISTS (SELECT 1 FROM terms WHERE terms.seq = own.seq AND state = 0 AND instr(flow, '"chores":[{'))
UNION ALL
SELECT id, format('the input of its item %d is missing from the stash', key & 16777215)
FROM (SELECT key, parent, input FROM queue UNION ALL SELECT key, parent, input FROM items) CROSS JOIN jobs ON seq = key >> 24
WHERE input GLOB '@*'
    AND NOT EXISTS (SELECT 1 FROM stash WHERE item = (seq << 24) + parent AND number = substr(input, 2) + 0)
UNION ALL
SELECT NULL, format('%d rows of %s belong to no job', count(*), name) FROM (
    SELECT 'queue' AS name, key FROM queue
    UNION ALL SELECT 'items', key FROM items
    UNION ALL SELECT 'artifacts', item FROM artifacts
    UNION ALL SELECT 'stash', item FROM stash
    UNION ALL SELECT 'terms', seq << 24 FROM terms
    UNION ALL SELECT 'marks', seq << 24 FROM marks
    UNION ALL SELECT 'merged_keys', seq << 24 FROM merged_keys
    UNION ALL SELECT 'failures', item FROM failures
    UNION ALL SELECT 'checkpoints', item FROM checkpoints
    UNION ALL SELECT 'checkpoint_values', item FROM checkpoint_values
) WHERE key >> 24 NOT IN (SELECT seq FROM jobs UNION ALL SELECT seq FROM erased) GROUP BY name
