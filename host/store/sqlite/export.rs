//! Reads everything out, for a move to another database.

use anyhow::{Result, anyhow};
use rusqlite::Connection;
use tokio::sync::mpsc;

use super::rows::state_of;
use super::{Sqlite, board, checkpoints, journal, marks};
use crate::engine::{ItemId, item_number};
use crate::store::transfer::{ArtifactRow, ItemRow, JobRow, Row};

const JOBS: &str = "
    SELECT seq, id, pipeline, state, owner, idempotency_key, unique_value,
        coalesce((SELECT input FROM queue WHERE key = seq << 24),
            (SELECT input FROM items WHERE key = seq << 24)),
        created_at, finished_at, items, unfinished_items, failed_items > 0,
        (SELECT min(ttl) FROM artifacts
         WHERE item BETWEEN seq << 24 AND ((seq + 1) << 24) - 1 AND +output IS NOT NULL),
        coalesce(priority, 2), line, is_nobodys IS 1, debounce, run_at, schedule, tick, flow, coalesce(fence, 0),
        trace
    FROM jobs LEFT JOIN terms USING (seq) ORDER BY seq";
const QUEUE: &str = "
    SELECT seq, id, key, parent, stage, 0, is_notice, born_at, due_at, run, crashes,
        crashes_in_a_row, digest, history, NULL, iif(key = seq << 24, NULL, input), suspect, wary,
        queue.owner, priority, limit_key, in_line, why, trail
    FROM queue CROSS JOIN jobs ON seq = key >> 24 ORDER BY key";
const ITEMS: &str = "
    SELECT seq, id, key, parent, i.stage, i.state, is_notice, 0, 0, run, crashes,
        0, digest, history, emitted, iif(key = seq << 24, NULL, input), 0, 0,
        NULL, 2, coalesce(limit_key, ''), 0, 0, NULL
    FROM items i CROSS JOIN jobs ON seq = key >> 24 LEFT JOIN failures ON item = key ORDER BY key";
const ARTIFACTS: &str = "
    SELECT seq, id, item, number, published, ttl, output
    FROM artifacts CROSS JOIN jobs ON seq = item >> 24 ORDER BY item, number";

impl Sqlite {
    /// Sends every row, from one snapshot.
    pub async fn export(&self, rows: mpsc::Sender<Row>) -> Result<()> {
        let now = self.clock.now();
        self.readers.read(move |db| export(db, now, &rows)).await
    }
}

fn export(db: &Connection, now: i64, rows: &mpsc::Sender<Row>) -> Result<()> {
    let send = |sql: &str, read: &dyn Fn(&rusqlite::Row<'_>) -> Result<Row>| {
        for row in db.prepare(sql)?.query_and_then((), read)? {
            rows.blocking_send(row?).map_err(|_| anyhow!("the copy was given up"))?;
        }
        anyhow::Ok(())
    };
    send(JOBS, &job)?;
    send(QUEUE, &|row| item(db, row))?;
    send(ITEMS, &|row| item(db, row))?;
    send("SELECT id, pile, rank, body FROM cards", &|row| board::card(row).map(Row::Card))?;
    send("SELECT 1", &|_| Ok(Row::Clock(now)))?;
    send(ARTIFACTS, &artifact)?;
    send("SELECT item, number, value FROM stash CROSS JOIN jobs ON seq = item >> 24", &|row| {
        let (item, number, value) = row.try_into()?;
        Ok(Row::Stashed { item, number, value })
    })?;
    send("SELECT m.* FROM marks m CROSS JOIN jobs USING (seq)", &|row| {
        marks::mark(row).map(Row::Mark)
    })?;
    send("SELECT m.* FROM merged_keys m CROSS JOIN jobs USING (seq)", &|row| {
        let (pipeline, key, seq, request) = row.try_into()?;
        Ok(Row::MergedKey { pipeline, key, seq, request })
    })?;
    send("SELECT name, paused, succeeded, failed FROM stages", &|row| {
        let (name, paused, succeeded, failed) = row.try_into()?;
        Ok(Row::Stage { name, paused, succeeded, failed })
    })?;
    send("SELECT digest, wasm FROM plugins", &|row| {
        Ok(Row::Plugin { digest: row.get(0)?, wasm: row.get(1)? })
    })?;
    send("SELECT * FROM journal", &|row| journal::row(row).map(Row::Journal))?;
    send("SELECT report FROM shutdowns ORDER BY seq", &|row| {
        Ok(Row::Shutdown { report: row.get(0)? })
    })
}

fn job(row: &rusqlite::Row<'_>) -> Result<Row> {
    Ok(Row::Job(JobRow {
        seq: row.get(0)?,
        id: row.get(1)?,
        pipeline: row.get(2)?,
        state: state_of(row.get(3)?),
        owner: row.get(4)?,
        idempotency_key: row.get(5)?,
        unique_value: row.get(6)?,
        request: row.get(7)?,
        created_at: row.get(8)?,
        finished_at: row.get(9)?,
        items: row.get(10)?,
        unfinished: row.get(11)?,
        has_failed: row.get(12)?,
        files_ttl: row.get(13)?,
        priority: row.get(14)?,
        line: row.get(15)?,
        is_nobodys: row.get(16)?,
        debounce: row.get(17)?,
        run_at: row.get(18)?,
        schedule: row.get(19)?,
        tick: row.get(20)?,
        flow: row.get(21)?,
        fence: row.get(22)?,
        trace: row.get(23)?,
    }))
}

fn item(db: &Connection, row: &rusqlite::Row<'_>) -> Result<Row> {
    let (key, state) = (row.get(2)?, state_of(row.get(5)?));
    let id = ItemId { job: row.get(1)?, number: item_number(key) };
    let checkpoint = if state.has_ended() { None } else { checkpoints::read(db, key)? };
    let checkpoint = checkpoint.map(|stored| stored.parse()).transpose();
    Ok(Row::Item(ItemRow {
        seq: row.get(0)?,
        id,
        parent: row.get(3)?,
        stage: row.get(4)?,
        state,
        is_notice: row.get(6)?,
        born_at: row.get(7)?,
        due_at: row.get(8)?,
        run: row.get(9)?,
        crashes: row.get(10)?,
        crashes_in_a_row: row.get(11)?,
        digest: row.get(12)?,
        history: row.get(13)?,
        emitted: row.get(14)?,
        input: row.get(15)?,
        suspect: row.get(16)?,
        wary: row.get(17)?,
        owner: row.get(18)?,
        priority: row.get(19)?,
        limit_key: row.get(20)?,
        in_line: row.get(21)?,
        why: row.get(22)?,
        trail: row.get(23)?,
        checkpoint: checkpoint.map_err(|why| anyhow!("item {id}: {why}"))?,
    }))
}

fn artifact(row: &rusqlite::Row<'_>) -> Result<Row> {
    Ok(Row::Artifact(ArtifactRow {
        seq: row.get(0)?,
        item: ItemId { job: row.get(1)?, number: item_number(row.get(2)?) },
        number: row.get(3)?,
        published: row.get(4)?,
        ttl: row.get(5)?,
        output: row.get_ref(6)?.as_str_or_null()?.map(serde_json::from_str).transpose()?,
    }))
}
