//! Finds what is past its time.

use std::time::Duration;

use anyhow::Result;
use rusqlite::Connection;

use super::list::first_id_at;
use super::rows::{Sql, wall_clock};
use crate::engine::{ItemId, JobId, item_number, millis};
use crate::store::{PLUGIN_KEPT_FOR, Pipelines};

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

pub fn expired_jobs(
    db: &Connection,
    of: &Pipelines,
    ttl: Duration,
    limit: u32,
) -> Result<Vec<(JobId, u32)>> {
    let ended_by = wall_clock() - millis(ttl);
    // A job began before it ended, so its id bounds the search.
    let (which, named) = match of {
        Pipelines::Only(name) => (
            "pipeline = ?4 AND seq <= (SELECT seq FROM jobs WHERE id < ?1 ORDER BY id DESC LIMIT 1)",
            name.clone(),
        ),
        Pipelines::AllBut(names) => (
            "id < ?1 AND +pipeline NOT IN (SELECT value FROM json_each(?4))",
            serde_json::to_string(names)?,
        ),
    };
    let sql = format!(
        "SELECT id, items FROM jobs
         WHERE {which} AND finished_at <= ?2 AND NOT (has_artifacts AND EXISTS
            (SELECT 1 FROM artifacts WHERE item BETWEEN seq << 24 AND ((seq + 1) << 24) - 1
                AND +output IS NOT NULL))
         LIMIT ?3"
    );
    db.all(&sql, (first_id_at(ended_by + 1), ended_by, limit, named), |row| Ok(row.try_into()?))
}

pub fn expire_plugins(db: &Connection, now: i64) -> Result<()> {
    let sql =
        "DELETE FROM plugins WHERE kept_at < ? AND digest NOT IN (SELECT digest FROM checkpoints)";
    db.run(sql, [now - millis(PLUGIN_KEPT_FOR)]).map(drop)
}
