//! Reads of jobs and counts, for the API.

use anyhow::{Context, Result};
use rusqlite::{Connection, Row};

use super::list::RUNNING_JOBS;
use super::rows::{Sql, count, parent, shared_text, state_of, text, tick, timestamp};
use super::{artifacts, load};
use crate::engine::waiting::Queued;
use crate::engine::{JobId, Priority, Why, duration, item_key, item_number, item_range};
use crate::store::{
    ItemReader, Job, JobCounts, Revision, Span, StageStats, Standing, Stats, StoredItem, readable,
};

pub fn job(db: &Connection, id: JobId, span: Span, most: usize, now: i64) -> Result<Option<Job>> {
    let read = |row: &Row<'_>| {
        let (seq, mut reader) = (row.get(0)?, ItemReader::new(id, span, most));
        let (request, has_files) = (load::request(db, seq)?, row.get(6)? && span == Span::Whole);
        let sql = "SELECT count(*), coalesce(sum(octet_length(output)), 0) FROM artifacts
            WHERE item BETWEEN ? AND ? AND +output IS NOT NULL";
        let sizes = if has_files { db.first(sql, item_range(seq))? } else { None };
        let fits = reader.weigh_head(request.len(), sizes.unwrap_or_default());
        let files = (fits && has_files).then(|| artifacts::between(db, id, item_range(seq)));
        items(db, seq, span, now, &mut reader)?;
        reader.into_job(Job {
            id,
            pipeline: row.get(1)?,
            state: state_of(row.get(2)?),
            owner: row.get(3)?,
            priority: Priority::from_number(row.get::<_, i64>(7)?),
            line: shared_text(row, 8)?,
            debounce: shared_text(row, 9)?,
            run_at: timestamp(row, 10)?,
            tick: tick(row, 11)?,
            request: request.to_string(),
            created_at: timestamp(row, 4)?.unwrap_or_default(),
            finished_at: timestamp(row, 5)?,
            items: Vec::new(),
            more_items: false,
            artifacts: readable(id, files.transpose()?.unwrap_or_default()),
        })
    };
    let sql = "SELECT seq, pipeline, state, owner, created_at, finished_at, has_artifacts,
            coalesce(priority, 0), line, debounce, run_at, schedule, tick
        FROM jobs LEFT JOIN terms USING (seq) WHERE id = ?";
    Ok(db.all(sql, [id], read)?.pop())
}

fn items(db: &Connection, seq: i64, span: Span, now: i64, reader: &mut ItemReader) -> Result<()> {
    let mut statement = db.prepare_cached(
        "SELECT key, parent, stage, state, is_notice, crashes, digest, NULL, history,
            coalesce(octet_length(emitted),
                (SELECT sum(octet_length(value) + 1) + 1 FROM stash WHERE item = key AND state = 3)),
            0, '', 0, 0
         FROM items WHERE key BETWEEN ?1 AND ?2
         UNION ALL
         SELECT key, parent, stage, started * 2, is_notice, crashes, digest, due_at - ?3, history,
            NULL, suspect, limit_key, in_line, why
         FROM queue WHERE key BETWEEN ?1 AND ?2
         ORDER BY key",
    )?;
    let mut rows = statement.query((item_key(seq, span.bounds().0), item_range(seq).1, now))?;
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
            suspect: row.get(10)?,
            digest: text(row, 6)?.map(String::from),
            due_in: row.get(7)?,
            standing: Standing {
                limit_key: shared_text(row, 11)?.unwrap_or_default(),
                in_line: row.get(12)?,
                why: Why::from_number(row.get::<_, i64>(13)?),
            },
            history: &history,
        };
        let size = row.get(9)?;
        reader.push(item, size, || emitted(db, key, size.unwrap_or(0)))?;
    }
    Ok(())
}

/// As a JSON array.
fn emitted(db: &Connection, key: i64, size: usize) -> Result<String> {
    let sql = "SELECT emitted FROM items WHERE key = ?";
    if let Some(Some(array)) = db.all(sql, [key], |row| Ok(text(row, 0)?.map(String::from)))?.pop()
    {
        return Ok(array);
    }
    let mut array = String::with_capacity(size);
    db.all("SELECT value FROM stash WHERE item = ? ORDER BY number", [key], |row| {
        array.push(if array.is_empty() { '[' } else { ',' });
        array += &text(row, 0)?.unwrap_or_default();
        Ok(())
    })?;
    Ok(array + "]")
}

pub fn revision(db: &Connection, id: JobId) -> Result<Option<Revision>> {
    let sql = "SELECT finished_at IS NOT NULL, items, unfinished_items,
            (SELECT coalesce(sum(revision), 0) FROM queue
             WHERE key BETWEEN seq << 24 AND ((seq + 1) << 24) - 1), owner
        FROM jobs WHERE id = ?";
    let row = db.first(sql, [id])?;
    Ok(row.map(|(has_ended, items, unfinished, sum, owner)| Revision {
        owner,
        has_ended,
        items,
        unfinished,
        sum,
    }))
}

pub fn queued(db: &Connection, first: i64, limit: u32, now: i64) -> Result<Vec<(i64, Queued)>> {
    let sql = "SELECT key, stage, owner, limit_key, in_line, due_at, why, suspect
        FROM queue WHERE key >= ? AND NOT started ORDER BY key LIMIT ?";
    db.all(sql, (first, limit), |row| {
        let text = |column| shared_text(row, column).map(Option::unwrap_or_default);
        let item = Queued {
            stage: text(1)?,
            owner: text(2)?,
            limit_key: text(3)?,
            line: row.get::<_, bool>(4)?.then(Default::default),
            due_in: Some(duration(row.get::<_, i64>(5)? - now)).filter(|wait| !wait.is_zero()),
            why: Why::from_number(row.get::<_, i64>(6)?),
            suspect: row.get(7)?,
        };
        Ok((row.get(0)?, item))
    })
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
            (SELECT min(born_at) FROM queue INDEXED BY queue_by_age WHERE in_line = 0 AND stage = name)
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
                oldest: row.get::<_, Option<i64>>(6)?.filter(|born| *born <= now).map(|born| duration(now - born)),
            })
        },
    )?;
    Ok(Stats { jobs, stages })
}
