UPDATE jobs
SET state = told.state, finished_at = told.finished_at, items = told.items, unfinished = told.unfinished,
    has_failed = told.has_failed, flow = told.flow, fence = told.fence
FROM unnest($1::bigint[], $2::text[], $3::bigint[], $4::integer[], $5::integer[], $6::boolean[],
        $7::text[], $8::integer[])
    AS told (seq, state, finished_at, items, unfinished, has_failed, flow, fence)
WHERE jobs.seq = ANY ($1) AND jobs.seq + 0 = told.seq
