-- A job that is only repeated is not locked, so it may have been erased since it was read.
INSERT INTO merged_keys
SELECT * FROM unnest($1::text[], $2::text[], $3::bigint[], $4::text[]) AS given (pipeline, key, seq, request)
WHERE EXISTS (SELECT FROM jobs WHERE seq = given.seq OFFSET 0)
ON CONFLICT (pipeline, key) DO UPDATE SET seq = excluded.seq, request = excluded.request
