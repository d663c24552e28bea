-- Counts what was copied and opens the database to hosts. Sent as one text, it is one transaction.
SET LOCAL enable_seqscan = on;

INSERT INTO tallies (stage, slot, unfinished)
SELECT stage, 0, count(*) FROM queue GROUP BY stage
ON CONFLICT (stage, slot) DO UPDATE SET unfinished = excluded.unfinished;

INSERT INTO tallies (stage, slot, unfinished, succeeded, failed, cancelled)
SELECT '', 0, count(*) FILTER (WHERE state = 'queued'), count(*) FILTER (WHERE state = 'succeeded'),
    count(*) FILTER (WHERE state = 'failed'), count(*) FILTER (WHERE state = 'cancelled')
FROM jobs;

INSERT INTO failures SELECT id, stage FROM items WHERE state = 'failed';

SELECT setval(pg_get_serial_sequence('jobs', 'seq'),
    greatest((SELECT max(seq) FROM jobs), (SELECT max(rank) FROM cards WHERE pile = 'erasing//')));
ANALYZE jobs, queue, items, failures, artifacts, stash, marks, merged_keys, cards;
UPDATE identity SET importing = false;
