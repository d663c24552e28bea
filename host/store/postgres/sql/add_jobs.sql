INSERT INTO jobs (seq, id, pipeline, request, owner, idempotency_key, unique_value, created_at)
SELECT *, $8::bigint
FROM unnest($1::bigint[], $2::uuid[], $3::text[], $4::text[], $5::text[], $6::text[], $7::text[])
