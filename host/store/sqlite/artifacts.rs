//! Finds artifacts, and the parts that are still needed.

use anyhow::Result;
use rusqlite::{Connection, Row};

use super::rows::{Sql, json, timestamp, wall_clock};
use crate::engine::{ArtifactId, CheckpointInfo, ItemId, JobId, Output};
use crate::engine::{duration, item_key, item_number, item_range};
use crate::store::{Artifact, Files, PartsInUse, readable};

/// Up to `most` unexpired artifacts of one job, from an item's key and a number to another key.
/// Each may be unreadable by itself.
pub fn between(
    db: &Connection,
    job: JobId,
    ((first, number), last): ((i64, u32), i64),
    (most, only_published): (i64, bool),
) -> Result<Vec<Result<Artifact>>> {
    let read = |row: &Row<'_>| {
        let item = ItemId { job, number: item_number(row.get(0)?) };
        Ok(Artifact {
            id: ArtifactId { item, number: row.get(1)? },
            output: json(row, 2)?,
            published: row.get(3)?,
            ttl: duration(row.get(4)?),
            expires_at: timestamp(row, 5)?,
        })
    };
    db.all(
        "SELECT item, number, output, published, ttl, expires_at FROM artifacts
         WHERE item BETWEEN ?1 AND ?3 AND (item > ?1 OR number >= ?2) AND published >= ?4
            AND output IS NOT NULL AND coalesce(expires_at > ?5, 1)
         ORDER BY item, number LIMIT ?6",
        (first, number, last, only_published, wall_clock(), most),
        |row| Ok(read(row)),
    )
}

fn of_item(db: &Connection, job: JobId, key: i64) -> Result<Vec<Artifact>> {
    between(db, job, ((key, 0), key), (i64::MAX, false))?.into_iter().collect()
}

fn key_of(db: &Connection, item: ItemId) -> Result<Option<i64>> {
    Ok(db.job_seq(item.job)?.map(|seq| item_key(seq, item.number)))
}

pub fn one(db: &Connection, id: ArtifactId) -> Result<Option<Artifact>> {
    let Some(key) = key_of(db, id.item)? else { return Ok(None) };
    Ok(of_item(db, id.item.job, key)?.into_iter().find(|artifact| artifact.id == id))
}

pub fn some(db: &Connection, job: JobId, which: &Files, most: u32) -> Result<Vec<Artifact>> {
    let Some(seq) = db.job_seq(job)? else { return Ok(Vec::new()) };
    let (items, mut found) = match which {
        Files::Of(items) => (items, Vec::new()),
        &Files::Published(item, number) => {
            let range = ((item_key(seq, item), number), item_range(seq).1);
            return Ok(readable(job, between(db, job, range, (most.into(), true))?));
        }
    };
    for item in items {
        if found.len() < most as usize {
            found.extend(of_item(db, job, item_key(seq, *item))?);
        }
    }
    found.truncate(most as usize);
    Ok(found)
}

pub fn expired(db: &Connection, job: JobId) -> Result<(u64, Option<jiff::Timestamp>)> {
    let sql = "SELECT count(*), max(expires_at) FROM jobs
        CROSS JOIN artifacts ON item BETWEEN seq << 24 AND ((seq + 1) << 24) - 1
        WHERE id = ? AND published AND (output IS NULL OR +expires_at <= ?)";
    let read = |row: &Row<'_>| Ok((row.get(0)?, timestamp(row, 1)?));
    Ok(db.all(sql, (job, wall_clock()), read)?.pop().unwrap_or_default())
}

pub fn ancestors(db: &Connection, item: ItemId) -> Result<Option<Vec<u32>>> {
    let sql = "SELECT seq FROM jobs WHERE id = ? AND items > ?";
    let Some((seq,)) = db.first(sql, (item.job, item.number))? else { return Ok(None) };
    let (mut line, mut child) = (Vec::new(), item.number);
    let sql = "SELECT parent FROM queue WHERE key = ?1 AND parent < ?2
        UNION ALL SELECT parent FROM items WHERE key = ?1 AND parent < ?2";
    while let Some((parent,)) = db.first(sql, (item_key(seq, child), child))? {
        line.insert(0, parent);
        child = parent;
    }
    Ok(Some(line))
}

pub fn inherited(db: &Connection, item: ItemId) -> Result<Vec<Artifact>> {
    some(db, item.job, &Files::Of(ancestors(db, item)?.unwrap_or_default()), u32::MAX)
}

pub fn parts_in_use(db: &Connection, item: ItemId) -> Result<PartsInUse> {
    let Some(key) = key_of(db, item)? else { return Ok(PartsInUse::default()) };
    let running = db.first("SELECT run FROM queue WHERE key = ? AND host IS NOT NULL", [key])?;
    let saved = "SELECT info FROM checkpoints WHERE item = ?";
    let saved = db.all(saved, [key], |row| json::<CheckpointInfo>(row, 0))?;
    let outputs = "SELECT output FROM artifacts WHERE item = ? AND output IS NOT NULL";
    let outputs = db.all(outputs, [key], |row| json::<Output>(row, 0))?;
    let saved = saved.into_iter().flat_map(|info| info.files).flat_map(|file| file.parts);
    Ok(PartsInUse {
        parts: saved.chain(outputs.into_iter().flat_map(|output| output.parts)).collect(),
        running: running.map(|(run,)| run),
    })
}
