INSERT INTO queue (id, due_at, run, host, serial, started, crashes, revision, digest,
    born_at, owner, priority, limit_key, in_line, why, trail, parent, is_notice, stage, input)
SELECT * FROM unnest($1::bigint[], $2::bigint[], $3::bigint[], $4::uuid[], $5::bigint[], $6::boolean[],
    $7::integer[], $8::bigint[], $9::text[], $10::bigint[], $11::text[], $12::smallint[], $13::text[],
    $14::boolean[], $15::smallint[], $16::text[], $17::integer[], $18::boolean[], $19::text[], $20::text[])
