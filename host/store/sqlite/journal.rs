//! Writes, reads and expires the journal.

use anyhow::Result;
use rusqlite::{Connection, Row};

use super::rows::Sql;
use crate::store::journal::EXPIRED_AT_ONCE;
use crate::store::{JournalQuery, JournalRow};

pub fn row(row: &Row<'_>) -> Result<JournalRow> {
    let (series, at, name, host, body) = row.try_into()?;
    Ok(JournalRow { series, at, name, host, body })
}

pub fn write(db: &Connection, rows: &[JournalRow]) -> Result<()> {
    for JournalRow { series, at, name, host, body } in rows {
        db.run("REPLACE INTO journal VALUES (?, ?, ?, ?, ?)", (series, at, name, host, body))?;
    }
    Ok(())
}

pub fn read(db: &Connection, query: &JournalQuery) -> Result<Vec<JournalRow>> {
    let sql =
        "SELECT * FROM journal WHERE series = ? AND at >= ? AND at < ? AND coalesce(name = ?, 1)
        ORDER BY at DESC LIMIT ?";
    db.all(sql, (query.series, query.times.start, query.times.end, &query.name, query.most), row)
}

pub fn expire(db: &Connection, series: i16, before: i64) -> Result<bool> {
    let sql = "DELETE FROM journal WHERE series = ?1 AND (at, name, host) IN
        (SELECT at, name, host FROM journal WHERE series = ?1 AND at < ?2 LIMIT ?3)";
    Ok(db.run(sql, (series, before, EXPIRED_AT_ONCE))? == EXPIRED_AT_ONCE)
}
