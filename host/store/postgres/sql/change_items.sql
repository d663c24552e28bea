UPDATE queue
SET due_at = told.due_at, run = told.run, host = told.host, serial = told.serial, started = told.started,
    crashes = told.crashes, revision = told.revision, digest = told.digest,
    crashes_in_a_row = told.crashes_in_a_row, suspect = told.suspect, wary = told.wary,
    checkpoint_digest = told.checkpoint_digest, history = coalesce(told.history, queue.history),
    why = told.why
FROM unnest($1::bigint[], $2::bigint[], $3::bigint[], $4::uuid[], $5::bigint[], $6::boolean[], $7::integer[],
        $8::bigint[], $9::text[], $10::integer[], $11::boolean[], $12::boolean[], $13::text[], $14::text[],
        $15::smallint[])
    AS told (id, due_at, run, host, serial, started, crashes, revision, digest,
        crashes_in_a_row, suspect, wary, checkpoint_digest, history, why)
WHERE queue.id = ANY ($1) AND queue.id + 0 = told.id
