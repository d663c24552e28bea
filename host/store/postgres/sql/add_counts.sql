INSERT INTO tallies (stage, unfinished, succeeded, failed, cancelled)
SELECT * FROM unnest($1::text[], $2::bigint[], $3::bigint[], $4::bigint[], $5::bigint[])
ON CONFLICT (stage, slot) DO UPDATE SET unfinished = tallies.unfinished + excluded.unfinished,
    succeeded = tallies.succeeded + excluded.succeeded, failed = tallies.failed + excluded.failed,
    cancelled = tallies.cancelled + excluded.cancelled
