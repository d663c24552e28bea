-- The large columns of the queue rows $1, in order. A request comes once, with its job's first row.
SELECT asked.id, job.id AS job,
    CASE WHEN job_of(asked.id) IS DISTINCT FROM lag(job_of(asked.id)) OVER () THEN request END AS request,
    input, history, checkpoint_info, checkpoint_state, checkpoint_emitted
FROM unnest($1::bigint[]) AS asked (id),
    LATERAL (SELECT * FROM queue WHERE id = asked.id OFFSET 0) AS item,
    LATERAL (SELECT id, request FROM jobs WHERE seq = job_of(asked.id) OFFSET 0) AS job
