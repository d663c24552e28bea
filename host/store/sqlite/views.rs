//! Reads of jobs and counts, for the API.

use anyhow::{Context, Result};
use rusqlite::{Connection, Row};

use super::list::RUNNING_JOBS;
use super::rows::{Sql, count, parent, state_of, text, timestamp};
use super::{artifacts, load};
use crate::engine::{JobId, duration, item_key, item_number, item_range};
use crate::store::{
    ItemReader, Job, JobCounts, Revision, Span, StageStats, Stats, StoredItem, readable,
};

pub fn job(db: &Connection, id: JobId, span: Span, now: i64) -> Result<Option<Job>> {
    let read = |row: &Row<'_>| {
        let seq = row.get(0)?;
        let files = (span == Span::Whole).then(|| artifacts::between(db, id, item_range(seq)));
        Ok(items(db, (seq, id), span, now)?.into_job(Job {
            id,
            pipeline: row.get(1)?,
            state: state_of(row.get(2)?),
            owner: row.get(3)?,
            request: load::request(db, seq)?.to_string(),
            created_at: timestamp(row, 4)?.unwrap_or_default(),
            finished_at: timestamp(row, 5)?,
            items: Vec::new(),
            more_items: false,
            artifacts: readable(id, files.transpose()?.unwrap_or_default()),
        }))
    };
    let sql = "SELECT seq, pipeline, state, owner, created_at, finished_at FROM jobs WHERE id = ?";
    Ok(db.all(sql, [id], read)?.pop())
}

fn items(db: &Connection, (seq, id): (i64, JobId), span: Span, now: i64) -> Result<ItemReader> {
    let mut statement = db.prepare_cached(
        "SELECT key, parent, stage, state, is_notice, crashes, digest, NULL, history, octet_length(emitted)
         FROM items WHERE key BETWEEN ?1 AND ?2
         UNION ALL
         SELECT key, parent, stage, started * 2, is_notice, crashes, digest, due_at - ?3, history, NULL
         FROM queue WHERE key BETWEEN ?1 AND ?2
         ORDER BY key",
    )?;
    let mut rows = statement.query((item_key(seq, span.bounds().0), item_range(seq).1, now))?;
    let mut reader = ItemReader::new(id, span);
    while !reader.is_full()
        && let Some(row) = rows.next()?
    {
        let (key, history) = (row.get(0)?, text(row, 8)?.unwrap_or_default());
        let item = StoredItem {
            number: item_number(key),
            parent: parent(row, 1)?,
            stage: row.get(2)?,
            state: state_of(row.get(3)?),
            is_notice: row.get(4)?,
            crashes: count(row, 5)?,
            digest: text(row, 6)?.map(String::from),
            due_in: row.get(7)?,
            history: &history,
        };
        reader.push(item, row.get(9)?, || {
            let read = |row: &Row<'_>| Ok(text(row, 0)?.unwrap_or_default().into_owned());
            Ok(db
                .all("SELECT emitted FROM items WHERE key = ?", [key], read)?
                .pop()
                .unwrap_or_default())
        })?;
    }
    Ok(reader)
}

pub fn revision(db: &Connection, id: JobId) -> Result<Option<Revision>> {
    let sql = "SELECT finished_at IS NOT NULL, items, unfinished_items,
            (SELECT coalesce(sum(revision), 0) FROM queue
             WHERE key BETWEEN seq << 24 AND ((seq + 1) << 24) - 1)
        FROM jobs WHERE id = ?";
    let row = db.first(sql, [id])?;
    Ok(row.map(|(has_ended, items, unfinished, sum)| Revision {
        has_ended,
        items,
        unfinished,
        sum,
    }))
}

pub fn stats(db: &Connection, now: i64) -> Result<Stats> {
    let sql = format!(
        "SELECT unfinished, (SELECT count(*) FROM ({RUNNING_JOBS})), succeeded, failed, cancelled FROM deployment"
    );
    let (unfinished, running, succeeded, failed, cancelled): (u64, _, _, _, _) =
        db.first(&sql, ())?.context("the deployment row is missing")?;
    let jobs = JobCounts {
        queued: unfinished.saturating_sub(running),
        running,
        succeeded,
        failed,
        cancelled,
    };
    let stages = db.all(
        "SELECT name, paused, unfinished, succeeded, failed,
            (SELECT count(*) FROM queue INDEXED BY queue_held WHERE host IS NOT NULL AND started = 1 AND stage = name),
            (SELECT min(born_at) FROM queue INDEXED BY queue_by_age WHERE stage = name)
         FROM stages ORDER BY name",
        (),
        |row| {
            let running = row.get(5)?;
            Ok(StageStats {
                name: row.get(0)?,
                paused: row.get(1)?,
                queued: row.get::<_, u64>(2)?.saturating_sub(running),
                running,
                succeeded: row.get(3)?,
                failed: row.get(4)?,
                oldest: row.get::<_, Option<i64>>(6)?.map(|born| duration(now - born)),
            })
        },
    )?;
    Ok(Stats { jobs, stages })
}
