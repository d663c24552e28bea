-- A sentence for each counter that a recount contradicts, and for each row that lacks another.
WITH own AS MATERIALIZED (
    SELECT id, state, items, unfinished, flow,
        (SELECT count(*) FROM queue WHERE belongs(queue.id, seq)) AS queued,
        (SELECT count(*) FROM items WHERE belongs(items.id, seq)) AS ended
    FROM jobs
), totals AS (
    SELECT what, sum(counted) AS counted, sum(found) AS found FROM (
        SELECT what, counted, 0 AS found FROM tallies, LATERAL (VALUES ('unfinished jobs', unfinished),
            ('succeeded jobs', succeeded), ('failed jobs', failed), ('cancelled jobs', cancelled)) AS kinds (what, counted)
        WHERE stage = ''
        UNION ALL SELECT replace(state, 'queued', 'unfinished') || ' jobs', 0, 1 FROM own
        UNION ALL SELECT 'unfinished items in stage ' || stage, unfinished, 0 FROM tallies WHERE stage <> ''
        UNION ALL SELECT 'unfinished items in stage ' || stage, 0, 1 FROM queue
        UNION ALL SELECT 'failed items', 1, 0 FROM failures JOIN jobs ON seq = job_of(item)
        UNION ALL SELECT 'failed items', 0, 1 FROM items JOIN jobs ON seq = job_of(items.id) WHERE items.state = 'failed'
    ) AS counts GROUP BY what
)
SELECT format('the count of %s is %s, but there are %s', what, counted, found) FROM totals WHERE counted <> found
UNION ALL
SELECT format('job %s: it counts %s items, %s of them unfinished, but has %s and %s',
    id, items, unfinished, queued + ended, queued)
FROM own WHERE items <> queued + ended OR unfinished <> queued
UNION ALL
SELECT format('job %s: %s', id, CASE WHEN queued = 0 THEN 'it has not ended, but has no unfinished item'
    ELSE 'it has ended, but has unfinished items' END)
FROM own WHERE (state = 'queued') <> (queued > 0) AND NOT (state = 'queued' AND coalesce(flow, '') LIKE '%"chores":[{%')
UNION ALL
SELECT format('job %s: the input of its item %s is missing from the stash', jobs.id, number_of(child.id))
FROM (SELECT id, parent, input FROM queue UNION ALL SELECT id, parent, input FROM items) AS child
JOIN jobs ON seq = job_of(child.id)
WHERE input LIKE '@%' AND NOT EXISTS (SELECT FROM stash WHERE item = item_id(seq, parent) AND '@' || number = input)
UNION ALL
SELECT format('%s rows of %s belong to no job', count(*), name) FROM (
    SELECT 'queue' AS name, id FROM queue
    UNION ALL SELECT 'items', id FROM items
    UNION ALL SELECT 'failures', item FROM failures
    UNION ALL SELECT 'artifacts', item FROM artifacts
    UNION ALL SELECT 'stash', item FROM stash
    UNION ALL SELECT 'marks', item_id(seq, 0) FROM marks
    UNION ALL SELECT 'merged_keys', item_id(seq, 0) FROM merged_keys
) AS rows
WHERE NOT EXISTS (SELECT FROM jobs WHERE seq = job_of(rows.id))
    AND NOT EXISTS (SELECT FROM erased WHERE seq = job_of(rows.id))
GROUP BY name
