-- For each range of ids from $1 to $2, its first $3 cards.
SELECT card.* FROM unnest($1::text[], $2::text[], $3::bigint[]) AS asked (first, last, most), LATERAL (
    SELECT id, pile, rank, body FROM cards WHERE id BETWEEN first AND last ORDER BY id LIMIT most
) AS card
