-- The first $1 rows, up to the one that takes them past $2 bytes. Requests are cut at $3 characters.
-- Texts come as bytes, since a database in SQL_ASCII checks none.
SELECT id, convert_to(left(coalesce(pipeline, ''), 300), encoding) AS pipeline,
    convert_to(left(coalesce(request, 'null'), $3), encoding) AS request,
    convert_to(left(idempotency_key, 300), encoding) AS idempotency_key,
    convert_to(left(priority, 300), encoding) AS priority,
    convert_to(left(traceparent, 300), encoding) AS traceparent,
    CASE WHEN run_at IS NOT NULL THEN
        (date_part('epoch', least(greatest(run_at, 'epoch'), '9000-01-01Z')) * 1000000)::bigint END AS run_at
FROM (
    SELECT *, getdatabaseencoding() AS encoding,
        sum(least(octet_length(coalesce(request, '')), $3::integer))
            OVER (ORDER BY seq ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS earlier
    FROM (SELECT * FROM inbox ORDER BY seq LIMIT $1) AS first
) AS weighed
WHERE coalesce(earlier, 0) < $2::bigint
ORDER BY seq
