INSERT INTO merged_keys SELECT * FROM unnest($1::text[], $2::text[], $3::bigint[], $4::text[])
ON CONFLICT (pipeline, key) DO UPDATE SET seq = excluded.seq, request = excluded.request
