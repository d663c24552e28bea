//! Removes the rows that erased jobs have left, a few at a time, since each byte is overwritten.

use anyhow::Result;
use rusqlite::Connection;

use super::rows::Sql;
use crate::engine::{ROW_BYTES, item_range};

const BYTES_AT_ONCE: usize = 2 << 20;

macro_rules! table {
    ($name:literal, $key:literal, $size:literal) => {
        (
            concat!(
                "SELECT rowid, ",
                $size,
                " FROM ",
                $name,
                " WHERE ",
                $key,
                " BETWEEN ? AND ? LIMIT 256"
            ),
            concat!("DELETE FROM ", $name, " WHERE rowid = ?"),
        )
    };
}

const TABLES: [(&str, &str); 8] = [
    (
        "SELECT rowid, octet_length(body) FROM marks WHERE seq BETWEEN ? >> 24 AND ? >> 24 LIMIT 256",
        "DELETE FROM marks WHERE rowid = ?",
    ),
    (
        "SELECT rowid, octet_length(request) FROM merged_keys WHERE seq BETWEEN ? >> 24 AND ? >> 24 LIMIT 256",
        "DELETE FROM merged_keys WHERE rowid = ?",
    ),
    table!("checkpoints", "item", "octet_length(info) + octet_length(state)"),
    table!("checkpoint_values", "item", "octet_length(value)"),
    table!("artifacts", "item", "coalesce(octet_length(output), 0)"),
    table!("failures", "item", "octet_length(limit_key)"),
    table!("stash", "item", "octet_length(value)"),
    table!(
        "items",
        "key",
        "octet_length(input) + coalesce(octet_length(history), 0) + coalesce(octet_length(emitted), 0)"
    ),
];

/// False once none is left.
pub fn purge(db: &Connection) -> Result<bool> {
    let mut bytes = 0;
    while let Some((seq,)) = db.first("SELECT seq FROM erased LIMIT 1", ())? {
        for (find, delete) in TABLES {
            loop {
                let rows: Vec<(i64, usize)> =
                    db.all(find, item_range(seq), |row| Ok(row.try_into()?))?;
                if rows.is_empty() {
                    break;
                }
                for (row, size) in rows {
                    if bytes >= BYTES_AT_ONCE {
                        return Ok(true);
                    }
                    db.run(delete, [row])?;
                    bytes += ROW_BYTES + size;
                }
            }
        }
        db.run("DELETE FROM erased WHERE seq = ?", [seq])?;
    }
    Ok(false)
}
