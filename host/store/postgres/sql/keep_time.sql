-- Notes how far the steady clock has come, and makes up for a step back of the server's. The row
-- is compared with a reading that is later than any in it, so statements that overlap add nothing.
WITH locked AS MATERIALIZED (
    SELECT ahead, reached FROM clock FOR UPDATE SKIP LOCKED
), reading AS MATERIALIZED (
    SELECT ahead, reached, now_ms() AS began,
        now_ms() + ceil(date_part('epoch', clock_timestamp() - statement_timestamp()) * 1000)::bigint AS now
    FROM locked
)
UPDATE clock SET ahead = greatest(reading.ahead, reading.reached - now),
    reached = greatest(reading.reached, began + reading.ahead)
FROM reading
