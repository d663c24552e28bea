UPDATE queue SET owner = told.owner, in_line = told.in_line, born_at = told.born_at, trail = told.trail
FROM unnest($1::bigint[], $2::text[], $3::boolean[], $4::bigint[], $5::text[])
    AS told (id, owner, in_line, born_at, trail)
WHERE queue.id = ANY ($1) AND queue.id + 0 = told.id
