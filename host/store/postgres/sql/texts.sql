-- Every stored text that the host parses, with its item.
SELECT id, 0, 'request', request FROM jobs
UNION ALL
SELECT id, 0, 'flow', flow FROM jobs WHERE flow IS NOT NULL
UNION ALL
SELECT jobs.id, number_of(item), what, text FROM (
    SELECT id AS item, what, text FROM queue,
        LATERAL (VALUES ('input', input), ('history', history), ('checkpoint', checkpoint_info), ('trail', trail))
            AS texts (what, text)
    UNION ALL
    SELECT id, what, text FROM items,
        LATERAL (VALUES ('input', input), ('history', history), ('emitted values', emitted)) AS texts (what, text)
    UNION ALL SELECT id, 'emitted value', unnest(checkpoint_emitted) FROM queue
    UNION ALL SELECT item, 'emitted value', value FROM stash
    UNION ALL SELECT item, 'artifact', output FROM artifacts WHERE NOT expired
) AS texts JOIN jobs ON seq = job_of(item)
WHERE text IS NOT NULL
