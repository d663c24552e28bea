//! Finds and counts the items that have failed, or are being tried again.

use anyhow::Result;
use rusqlite::{Connection, Row};

use super::rows::{Sql, text};
use crate::engine::causes::Failure;
use crate::store::{FailingCounts, FailingItem};

pub const RETRYING: &str = "queue INDEXED BY queue_retrying WHERE why = 1";

pub fn items(
    db: &Connection,
    ranges: &[(i64, i64)],
    stage: Option<&str>,
    most: u32,
) -> Result<Vec<FailingItem>> {
    let in_stage = if stage.is_some() { "stage = ?3" } else { "?3 IS NULL" };
    let sql = format!(
        "SELECT key, id, 1, history FROM (
            SELECT item FROM failures WHERE item BETWEEN ?1 AND ?2 AND {in_stage} ORDER BY item DESC LIMIT ?4
         ) CROSS JOIN jobs ON seq = item >> 24 CROSS JOIN items ON key = item
         UNION ALL
         SELECT key, id, 0, history FROM (
            SELECT key AS item FROM {RETRYING} AND key BETWEEN ?1 AND ?2 AND {in_stage} ORDER BY key DESC LIMIT ?4
         ) CROSS JOIN jobs ON seq = item >> 24 CROSS JOIN queue ON key = item"
    );
    let read = |row: &Row<'_>| {
        let failure = Failure::of(&text(row, 3)?.unwrap_or_default());
        Ok(FailingItem { key: row.get(0)?, job: row.get(1)?, has_failed: row.get(2)?, failure })
    };
    let mut found = Vec::new();
    for (first, last) in ranges {
        found.extend(db.all(&sql, (first, last, stage, most), read)?);
    }
    Ok(found)
}

pub fn counts(db: &Connection) -> Result<Vec<FailingCounts>> {
    let sql = format!(
        "SELECT stage, sum(failed), sum(retrying) FROM (
            SELECT stage, count(*) AS failed, 0 AS retrying FROM failures GROUP BY stage
            UNION ALL
            SELECT stage, -1, 0 FROM erased CROSS JOIN failures ON item BETWEEN seq << 24 AND ((seq + 1) << 24) - 1
            UNION ALL
            SELECT stage, 0, count(*) FROM {RETRYING} GROUP BY stage
         ) GROUP BY stage HAVING sum(failed + retrying) > 0 ORDER BY stage"
    );
    db.all(&sql, (), |row| {
        let (stage, failed, retrying) = row.try_into()?;
        Ok(FailingCounts { stage, failed, retrying })
    })
}
