INSERT INTO jobs (seq, id, pipeline, request, owner, idempotency_key, unique_value, priority, line, is_nobodys,
    debounce, run_at, schedule, tick, flow, trace, created_at)
SELECT *, $17::bigint
FROM unnest($1::bigint[], $2::uuid[], $3::text[], $4::text[], $5::text[], $6::text[], $7::text[], $8::smallint[],
    $9::text[], $10::boolean[], $11::text[], $12::bigint[], $13::text[], $14::bigint[], $15::text[], $16::text[])
