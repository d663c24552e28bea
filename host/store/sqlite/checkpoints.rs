//! Checkpoints, in two tables, so that one writes only the emitted values that are new.

use anyhow::Result;
use rusqlite::Connection;

use super::rows::{Sql, text};
use crate::engine::{Checkpoint, StoredCheckpoint};

pub fn read(db: &Connection, key: i64) -> Result<Option<StoredCheckpoint>> {
    let sql = "SELECT info, state FROM checkpoints WHERE item = ?";
    let read =
        |row: &rusqlite::Row<'_>| Ok((text(row, 0)?.unwrap_or_default().into(), row.get(1)?));
    let Some((info, state)) = db.all(sql, [key], read)?.pop() else { return Ok(None) };
    let sql = "SELECT value FROM checkpoint_values WHERE item = ? ORDER BY number";
    let emitted = db.all(sql, [key], |row| Ok(row.get(0)?))?;
    Ok(Some(StoredCheckpoint { info, state, emitted }))
}

pub fn write(db: &Connection, key: i64, checkpoint: &Checkpoint) -> Result<()> {
    let Checkpoint { info, state, kept, emitted } = checkpoint;
    db.run(
        "REPLACE INTO checkpoints (item, digest, info, state) VALUES (?, ?, ?, ?)",
        (key, &info.digest, serde_json::to_string(info)?, state),
    )?;
    db.run("DELETE FROM checkpoint_values WHERE item = ? AND number >= ?", (key, kept))?;
    for (number, value) in (*kept..).zip(emitted) {
        db.run("INSERT INTO checkpoint_values VALUES (?, ?, ?)", (key, number, value))?;
    }
    Ok(())
}

pub fn erase(db: &Connection, key: i64) -> Result<()> {
    db.run("DELETE FROM checkpoints WHERE item = ?", [key])?;
    db.run("DELETE FROM checkpoint_values WHERE item = ?", [key]).map(drop)
}
