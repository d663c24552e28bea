UPDATE queue
SET checkpoint_info = $2, checkpoint_state = $3,
    checkpoint_emitted = coalesce(checkpoint_emitted[1:$4], '{}') || $5::text[]
WHERE id = $1
