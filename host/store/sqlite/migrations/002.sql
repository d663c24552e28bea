-- Unfinished items move to a table of their own, and `items` is written once, at an item's end.
-- Nothing here reads a job that has succeeded: an index on `items`, or a new column, would read them all.
CREATE TABLE queue (
    key               INTEGER PRIMARY KEY,
    parent            INTEGER,
    stage             TEXT NOT NULL,
    is_notice         INTEGER NOT NULL,
    born_at           INTEGER NOT NULL,
    due_at            INTEGER NOT NULL,
    run               INTEGER NOT NULL,
    -- Who holds it, that host's number for the commit that took it, and whether its call has begun.
    host              BLOB,
    serial            INTEGER,
    started           INTEGER NOT NULL,
    crashes           INTEGER NOT NULL,
    crashes_in_a_row  INTEGER NOT NULL,
    suspect           INTEGER NOT NULL,
    wary              INTEGER NOT NULL,
    revision          INTEGER NOT NULL,
    digest            TEXT,
    checkpoint_digest TEXT,
    -- '' if its job has none, and NULL until a row of schema 001's is adopted.
    owner             TEXT,
    -- 1 high, 2 normal, 3 low.
    priority          INTEGER NOT NULL DEFAULT 2,
    limit_key         TEXT NOT NULL DEFAULT '',
    -- Whether its job has a place in the line of an `order_by` or `debounce` value.
    in_line           INTEGER NOT NULL DEFAULT 0,
    -- What `due_at` ends, as the number of a `Why`.
    why               INTEGER NOT NULL DEFAULT 0,
    -- JSON: its place among joins and batches.
    trail             TEXT,
    history           TEXT,
    input             TEXT NOT NULL
) STRICT;

-- Those that were running belong to a host that crashed.
INSERT INTO queue
SELECT key, parent, stage, is_notice, born_at, due_at, run,
    iif(state = 2, zeroblob(16), NULL), iif(state = 2, 0, NULL), state = 2,
    crashes, crashes_in_a_row, crashes_in_a_row >= 3, 0, 0, digest,
    (SELECT digest FROM checkpoints WHERE item = key),
    NULL, 2, '', 0, coalesce(instr(history, '"failures":') > 0, 0), NULL, history, input
FROM items WHERE key IN (SELECT key FROM items INDEXED BY items_by_due WHERE state < 3);
DROP INDEX items_by_due;
DROP INDEX items_by_age;
DELETE FROM items WHERE key IN (SELECT key FROM queue);

CREATE INDEX queue_free ON queue (stage, owner, limit_key, iif(suspect, 0, priority), due_at)
    WHERE host IS NULL AND in_line = 0;
CREATE INDEX queue_held ON queue (started) WHERE host IS NOT NULL;
CREATE INDEX queue_by_age ON queue (stage, born_at) WHERE in_line = 0;
CREATE INDEX queue_retrying ON queue (key, stage) WHERE why = 1;

-- It stands in for new columns of `jobs`, and holds only rows that differ from the default: a job's
-- priority, lines, `run_at`, tick, flow and trace.
CREATE TABLE terms (
    seq        INTEGER PRIMARY KEY,
    priority   INTEGER NOT NULL,
    line       TEXT,
    -- Whether it has no owner, and counts toward `max_unfinished_per_owner` all the same.
    is_nobodys INTEGER NOT NULL,
    debounce   TEXT,
    run_at     INTEGER,
    schedule   TEXT,
    tick       INTEGER,
    -- JSON: its counts, joins and chores. Once it is cancelled, no item below `fence` may run.
    flow       TEXT,
    fence      INTEGER NOT NULL,
    trace      TEXT
) STRICT;
CREATE INDEX terms_by_schedule ON terms (schedule) WHERE schedule IS NOT NULL;

-- A row for each failed item, in place of an index on `items`.
CREATE TABLE failures (
    item      INTEGER PRIMARY KEY,
    stage     TEXT NOT NULL,
    limit_key TEXT NOT NULL
) STRICT;
INSERT INTO failures
SELECT key, stage, '' FROM jobs INDEXED BY jobs_by_state
CROSS JOIN items ON key BETWEEN seq << 24 AND ((seq + 1) << 24) - 1
WHERE jobs.state <> 3 AND (failed_items > 0 OR jobs.state = 5) AND items.state = 4;
CREATE INDEX failures_by_stage ON failures (stage);

-- The idempotency keys of debounced jobs and of repeats by a unique value, each with the request that came with it.
CREATE TABLE merged_keys (
    pipeline TEXT NOT NULL,
    key      TEXT NOT NULL,
    seq      INTEGER NOT NULL,
    request  TEXT NOT NULL,
    PRIMARY KEY (pipeline, key)
) STRICT;
CREATE INDEX merged_keys_by_job ON merged_keys (seq);

-- The engine's board: turns, limits, lines, owners and schedules.
CREATE TABLE cards (
    id   TEXT PRIMARY KEY,
    pile TEXT,
    rank INTEGER,
    body TEXT NOT NULL
) STRICT, WITHOUT ROWID;
CREATE INDEX cards_by_rank ON cards (pile, rank) WHERE pile IS NOT NULL;

INSERT INTO cards
SELECT 'owner/' || owner, 'busiest//', -sum(jobs), json_object('unfinished', json_group_object(pipeline, jobs))
FROM (
    SELECT owner, pipeline, count(*) AS jobs FROM jobs INDEXED BY jobs_by_state
    WHERE state <> 3 AND state = 0 AND owner <> '' GROUP BY owner, pipeline
) GROUP BY owner;

-- A coarse index for lists, which costs a write only once in 256 jobs. A row says that some job
-- whose `seq >> 8` is `block` may have an item in `stage` or, under the stage '', have succeeded.
CREATE TABLE blocks (
    stage TEXT NOT NULL,
    block INTEGER NOT NULL,
    PRIMARY KEY (stage, block)
) STRICT, WITHOUT ROWID;

WITH RECURSIVE earlier (block) AS (
    SELECT seq >> 8 FROM (SELECT min(seq) AS seq FROM jobs) WHERE seq IS NOT NULL
    UNION ALL
    SELECT (SELECT seq >> 8 FROM jobs WHERE seq >= (block + 1) << 8 ORDER BY seq LIMIT 1)
    FROM earlier
    WHERE block IS NOT NULL
)
INSERT INTO blocks
SELECT name, block FROM (SELECT name FROM stages UNION SELECT ''), earlier WHERE block IS NOT NULL;

-- An item's bulky emitted values. Its `emitted` is then NULL, and a child's `input` is '@NUMBER'.
CREATE TABLE stash (
    item   INTEGER NOT NULL,
    number INTEGER NOT NULL,
    value  TEXT NOT NULL,
    PRIMARY KEY (item, number)
) STRICT;

-- What the engine keeps for single jobs: scopes, arrivals, signals, waiters and spooled children.
CREATE TABLE marks (
    seq  INTEGER NOT NULL,
    name TEXT NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (seq, name)
) STRICT;

-- Jobs that are gone from `jobs` and `queue`, and whose other rows are still to be removed.
CREATE TABLE erased (
    seq INTEGER PRIMARY KEY
) STRICT;

-- What hosts note down about themselves: tallies of calls, spells of failure, starts and reloads.
CREATE TABLE journal (
    series INTEGER NOT NULL,
    at     INTEGER NOT NULL,
    name   TEXT NOT NULL,
    host   BLOB NOT NULL,
    body   TEXT NOT NULL,
    PRIMARY KEY (series, at, name, host)
) STRICT, WITHOUT ROWID;
