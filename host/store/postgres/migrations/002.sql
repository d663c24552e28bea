-- Hosts of schema 001 may be running. They read the version only at their start, so they are fenced:
-- they go on accepting and showing jobs, claim nothing, and stop cleanly. Nothing here reads a
-- job that has succeeded.
--
-- Their writes queue behind this lock, so it is given up quickly, and the migration tried again.
SET LOCAL lock_timeout = '100ms';
LOCK TABLE jobs, queue, items, hosts;
SET LOCAL lock_timeout = '4s';

ALTER TABLE queue
    -- Whether its holder's call has begun.
    ADD started boolean NOT NULL DEFAULT false,
    ADD suspect boolean NOT NULL DEFAULT false,
    ADD wary boolean NOT NULL DEFAULT false,
    ADD revision bigint NOT NULL DEFAULT 0,
    -- '' if its job has none, and null until a row of schema 001's is adopted.
    ADD owner text COLLATE "C",
    -- 1 high, 2 normal, 3 low.
    ADD priority smallint NOT NULL DEFAULT 2,
    ADD limit_key text COLLATE "C" NOT NULL DEFAULT '',
    -- Whether its job has a place in the line of an `order_by` or `debounce` value.
    ADD in_line boolean NOT NULL DEFAULT false,
    -- What `due_at` ends, as the number of a `Why`.
    ADD why smallint NOT NULL DEFAULT 0,
    -- JSON: its place among joins and batches.
    ADD trail text;
ALTER TABLE jobs
    ADD priority smallint NOT NULL DEFAULT 2,
    -- Its pipeline and the digest of its `order_by` value.
    ADD line text COLLATE "C",
    -- Whether it has no owner, and counts toward `max_unfinished_per_owner` all the same.
    ADD is_nobodys boolean NOT NULL DEFAULT false,
    -- As `line`, for its owner and `debounce` value.
    ADD debounce text COLLATE "C",
    ADD run_at bigint,
    ADD schedule text COLLATE "C",
    ADD tick bigint,
    -- JSON: its counts, joins and chores. Once it is cancelled, no item below `fence` may run.
    ADD flow text,
    ADD fence integer NOT NULL DEFAULT 0,
    ADD trace text;
ALTER TABLE items ADD limit_key text NOT NULL DEFAULT '';

-- Their claims end with no crash counted. From here on `serial` is that of the commit that took it.
UPDATE hosts SET closed = true;
UPDATE queue SET host = NULL, serial = NULL WHERE host IS NOT NULL;
UPDATE queue SET suspect = true WHERE host IS NULL AND crashes_in_a_row >= 3;
UPDATE queue SET why = 1 WHERE due_at > now_ms() AND history LIKE '%"failures":%';

-- A commit changes all the jobs of a page at once. With room for that, it writes no index.
ALTER TABLE jobs SET (fillfactor = 45);

DROP INDEX queue_ready, queue_suspects, queue_by_age;
CREATE INDEX queue_free ON queue (stage, owner, limit_key, (CASE WHEN suspect THEN 0 ELSE priority END), due_at, id)
    WHERE host IS NULL AND NOT in_line;
CREATE INDEX queue_by_age ON queue (stage, born_at, id) WHERE NOT in_line;
CREATE INDEX queue_retrying ON queue (id, stage) WHERE why = 1;

-- A row for each failed item, in place of an index on `items`.
CREATE TABLE failures (
    item bigint PRIMARY KEY,
    stage text COLLATE "C" NOT NULL
);
INSERT INTO failures
SELECT failed.* FROM jobs,
    LATERAL (SELECT id, stage FROM items WHERE belongs(items.id, seq) AND items.state = 'failed' OFFSET 0) AS failed
WHERE state <> 'succeeded' AND (has_failed OR state = 'cancelled');
CREATE INDEX failures_by_stage ON failures (stage, item);

-- The idempotency keys of debounced jobs and of repeats by a unique value, each with the request that came with it.
CREATE TABLE merged_keys (
    pipeline text COLLATE "C" NOT NULL,
    key text COLLATE "C" NOT NULL,
    seq bigint NOT NULL,
    request text NOT NULL,
    PRIMARY KEY (pipeline, key)
);
CREATE INDEX merged_keys_by_job ON merged_keys (seq);

-- The engine's board: turns, limits, lines, owners and schedules.
CREATE TABLE cards (
    id text COLLATE "C" PRIMARY KEY,
    pile text COLLATE "C",
    rank bigint,
    body text NOT NULL
) WITH (fillfactor = 70, vacuum_truncate = false);
CREATE INDEX cards_by_rank ON cards (pile, rank, id) WHERE pile IS NOT NULL;

INSERT INTO cards
SELECT 'owner/' || owner, 'busiest//', -sum(jobs), json_build_object('unfinished', json_object_agg(pipeline, jobs))
FROM (
    SELECT owner, pipeline, count(*) AS jobs FROM jobs WHERE state = 'queued' AND owner || '' <> '' GROUP BY 1, 2
) AS counts GROUP BY owner;

-- After the row is written, since a trigger before it would lock every row a second time.
CREATE FUNCTION refuse_older_host() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    RAISE 'the schema is newer than this drainline: upgrade it'
        USING HINT = 'To edit rows by hand, first SET drainline.schema = ''2''.';
END $$;
CREATE TRIGGER fence AFTER UPDATE OR DELETE ON jobs FOR EACH ROW
    WHEN (current_setting('drainline.schema', true) IS DISTINCT FROM '2')
    EXECUTE FUNCTION refuse_older_host();
CREATE TRIGGER fence AFTER UPDATE OR DELETE ON queue FOR EACH ROW
    WHEN (current_setting('drainline.schema', true) IS DISTINCT FROM '2')
    EXECUTE FUNCTION refuse_older_host();

CREATE FUNCTION close_older_host() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    NEW.closed = true;
    RETURN NEW;
END $$;
CREATE TRIGGER fence BEFORE INSERT ON hosts FOR EACH ROW
    WHEN (current_setting('drainline.schema', true) IS DISTINCT FROM '2')
    EXECUTE FUNCTION close_older_host();

-- One row. `born_at` and `due_at` follow `steady_ms()`, which is the server's clock plus all the
-- steps back that the clock has taken.
CREATE TABLE clock (
    ahead bigint NOT NULL,
    reached bigint NOT NULL
) WITH (fillfactor = 20);
INSERT INTO clock VALUES (0, now_ms());

CREATE FUNCTION steady_ms() RETURNS bigint LANGUAGE sql STABLE
    AS $$ SELECT greatest(reached, now_ms() + ahead) FROM clock $$;

-- An item's bulky emitted values. Its `emitted` is then null, and a child's `input` is '@NUMBER'.
CREATE TABLE stash (
    item bigint NOT NULL,
    number integer NOT NULL,
    value text NOT NULL,
    PRIMARY KEY (item, number)
);

-- What the engine keeps for single jobs: scopes, arrivals, signals, waiters and spooled children.
CREATE TABLE marks (
    seq bigint NOT NULL,
    name text COLLATE "C" NOT NULL,
    body text NOT NULL,
    PRIMARY KEY (seq, name)
) WITH (vacuum_truncate = false);

-- Jobs that are gone from `jobs` and `queue`, and whose other rows are still to be removed.
CREATE TABLE erased (
    seq bigint PRIMARY KEY
);

-- What hosts note down about themselves: tallies of calls, spells of failure, starts and reloads.
CREATE TABLE journal (
    series smallint NOT NULL,
    at bigint NOT NULL,
    name text COLLATE "C" NOT NULL,
    host uuid NOT NULL,
    body text NOT NULL,
    PRIMARY KEY (series, at, name, host)
) WITH (fillfactor = 80);

-- What applications have submitted, until a host admits it. Nothing here is checked or can conflict,
-- so an open transaction holds up nobody.
CREATE TABLE inbox (
    seq bigint PRIMARY KEY GENERATED ALWAYS AS IDENTITY,
    id uuid NOT NULL,
    pipeline text,
    request text,
    idempotency_key text,
    priority text,
    run_at timestamptz,
    traceparent text
) WITH (vacuum_truncate = false);
CREATE INDEX inbox_by_id ON inbox (id);

-- The ids of the rows that repeated an earlier job, or merged into one.
CREATE TABLE aliases (
    id uuid PRIMARY KEY,
    job uuid NOT NULL
);
CREATE INDEX aliases_by_job ON aliases (job);

-- `request` may be text, json or jsonb. The id is a version 7 UUID: the time, then a 7, then chance.
CREATE FUNCTION submit(
    pipeline text,
    request anycompatible,
    idempotency_key text DEFAULT NULL,
    priority text DEFAULT NULL,
    run_at timestamptz DEFAULT NULL,
    traceparent text DEFAULT NULL
) RETURNS uuid LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    made uuid := lpad(to_hex(floor(date_part('epoch', clock_timestamp()) * 1000)::bigint), 12, '0')
        || '7' || substr(replace(gen_random_uuid()::text, '-', ''), 14);
BEGIN
    -- A cast that the caller has defined would run with the owner's rights.
    IF pg_typeof(request) NOT IN ('text'::regtype, 'varchar'::regtype, 'json'::regtype, 'jsonb'::regtype) THEN
        RAISE datatype_mismatch USING MESSAGE = 'the request must be text, json or jsonb';
    END IF;
    INSERT INTO drainline.inbox (id, pipeline, request, idempotency_key, priority, run_at, traceparent)
    VALUES (made, pipeline, request::text, idempotency_key, priority, run_at, traceparent);
    RETURN made;
END $$;
-- Anyone may name the function, and only those who are granted it may call it.
REVOKE ALL ON FUNCTION submit FROM PUBLIC;
GRANT USAGE ON SCHEMA drainline TO PUBLIC;
