-- For each of the queue rows $1: the bytes of its input, and of its job's request.
SELECT asked.id, coalesce(CASE WHEN octet_length(input) > 10 OR input !~ '^@[0-9]+$' THEN octet_length(input) ELSE
        (SELECT octet_length(value) FROM stash
         WHERE stash.item = item_id(job_of(asked.id), parent) AND number = substr(input, 2)::integer) END, 0),
    coalesce((SELECT octet_length(request) FROM jobs WHERE seq = job_of(asked.id)), 0)
FROM unnest($1::bigint[]) AS asked (id), LATERAL (SELECT * FROM queue WHERE id = asked.id OFFSET 0) AS item
