-- The large columns of the queue rows $1, in order. A request comes once, with its job's first row.
SELECT asked.id, job.id AS job,
    CASE WHEN job_of(asked.id) IS DISTINCT FROM lag(job_of(asked.id)) OVER () THEN request END AS request,
    CASE WHEN octet_length(input) > 10 OR input !~ '^@[0-9]+$' THEN input ELSE coalesce(
        (SELECT value FROM stash
         WHERE stash.item = item_id(job_of(asked.id), parent) AND number = substr(input, 2)::integer),
        input) END AS input,
    history, checkpoint_info, checkpoint_state, checkpoint_emitted, schedule, tick, fence, trace
FROM unnest($1::bigint[]) AS asked (id),
    LATERAL (SELECT * FROM queue WHERE id = asked.id OFFSET 0) AS item,
    LATERAL (SELECT id, request, schedule, tick, fence, trace FROM jobs WHERE seq = job_of(asked.id) OFFSET 0) AS job
