//! Finds what is past its time.

use std::time::Duration;

use anyhow::Result;
use rusqlite::Connection;

use super::list::first_id_at;
use super::rows::{Sql, wall_clock};
use crate::engine::{ItemId, JobId, item_number, millis};
use crate::store::PLUGIN_KEPT_FOR;

pub fn expire_artifacts(db: &Connection, limit: u32) -> Result<Vec<ItemId>> {
    let mut items = db.all(
        "UPDATE artifacts SET output = NULL WHERE rowid IN
            (SELECT rowid FROM artifacts WHERE output IS NOT NULL AND expires_at <= ?
                AND item >> 24 NOT IN (SELECT seq FROM erased) LIMIT ?)
         RETURNING (SELECT id FROM jobs WHERE seq = item >> 24), item",
        (wall_clock(), limit),
        |row| Ok(ItemId { job: row.get(0)?, number: item_number(row.get(1)?) }),
    )?;
    items.sort_unstable();
    items.dedup();
    Ok(items)
}

pub fn expired_jobs(db: &Connection, ttl: Duration, limit: u32) -> Result<Vec<(JobId, u32)>> {
    let ended_by = wall_clock() - millis(ttl);
    // A job began before it ended, so the index of ids bounds the search.
    db.all(
        "SELECT id, items FROM jobs
         WHERE id < ? AND finished_at <= ? AND NOT (has_artifacts AND EXISTS
            (SELECT 1 FROM artifacts WHERE item BETWEEN seq << 24 AND ((seq + 1) << 24) - 1
                AND +output IS NOT NULL))
         LIMIT ?",
        (first_id_at(ended_by + 1), ended_by, limit),
        |row| Ok(row.try_into()?),
    )
}

pub fn expire_plugins(db: &Connection, now: i64) -> Result<()> {
    let sql =
        "DELETE FROM plugins WHERE kept_at < ? AND digest NOT IN (SELECT digest FROM checkpoints)";
    db.run(sql, [now - millis(PLUGIN_KEPT_FOR)]).map(drop)
}
