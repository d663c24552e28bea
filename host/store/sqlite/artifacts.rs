//! Finds artifacts, and the parts that are still needed.

use anyhow::Result;
use rusqlite::{Connection, Row};

use super::rows::{Sql, json, timestamp, wall_clock};
use crate::engine::{ArtifactId, CheckpointInfo, ItemId, JobId, Output};
use crate::engine::{duration, item_key, item_number};
use crate::store::{Artifact, PartsInUse};

/// The unexpired artifacts of a range of one job's items. Each may be unreadable by itself.
pub fn between(
    db: &Connection,
    job: JobId,
    (first, last): (i64, i64),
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
         WHERE item BETWEEN ? AND ? AND output IS NOT NULL AND coalesce(expires_at > ?, 1)
         ORDER BY item, number",
        (first, last, wall_clock()),
        |row| Ok(read(row)),
    )
}

fn of_item(db: &Connection, job: JobId, key: i64) -> Result<Vec<Artifact>> {
    between(db, job, (key, key))?.into_iter().collect()
}

fn key_of(db: &Connection, item: ItemId) -> Result<Option<i64>> {
    Ok(db.job_seq(item.job)?.map(|seq| item_key(seq, item.number)))
}

pub fn one(db: &Connection, id: ArtifactId) -> Result<Option<Artifact>> {
    let Some(key) = key_of(db, id.item)? else { return Ok(None) };
    Ok(of_item(db, id.item.job, key)?.into_iter().find(|artifact| artifact.id == id))
}

pub fn inherited(db: &Connection, item: ItemId) -> Result<Vec<Artifact>> {
    let Some(seq) = db.job_seq(item.job)? else { return Ok(Vec::new()) };
    let (mut artifacts, mut key) = (Vec::new(), item_key(seq, item.number));
    let sql =
        "SELECT parent FROM queue WHERE key = ?1 UNION ALL SELECT parent FROM items WHERE key = ?1";
    while let Some((Some(parent),)) = db.first(sql, [key])? {
        key = item_key(seq, parent);
        artifacts.splice(..0, of_item(db, item.job, key)?);
    }
    Ok(artifacts)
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
