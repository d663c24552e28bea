-- Tries the lock of each guard, given by pipeline ($3) and value ($4). Guards share 512 locks, so
-- that no batch fills the server's table of them. A host of schema 001 takes $1 in their place.
SELECT pg_try_advisory_xact_lock_shared($1)
    AND pg_try_advisory_xact_lock($2, hashtext(pipeline || ' ' || value) & 511)
FROM unnest($3::text[], $4::text[]) AS guard (pipeline, value)
