//! Writes, reads and expires the journal.

use anyhow::Result;
use tokio_postgres::Row;

use super::session::Database;
use crate::store::journal::EXPIRED_AT_ONCE;
use crate::store::{JournalQuery, JournalRow};

pub async fn write(db: &Database, rows: &[JournalRow]) -> Result<()> {
    let sql =
        "INSERT INTO journal SELECT * FROM json_populate_recordset(NULL::journal, $1::text::json)
        ON CONFLICT (series, at, name, host) DO UPDATE SET body = excluded.body";
    db.query(sql, &[&serde_json::to_string(rows)?]).await.map(drop)
}

pub async fn read(db: &Database, query: &JournalQuery) -> Result<Vec<JournalRow>> {
    let sql = "SELECT at, name, host, body FROM journal
        WHERE series = $1 AND at >= $2 AND at < $3 AND coalesce(name = $4, true) ORDER BY at DESC LIMIT $5";
    let &JournalQuery { series, ref name, ref times, most } = query;
    let read = |row: &Row| {
        let (at, name, host) = (row.try_get(0)?, row.try_get(1)?, row.try_get(2)?);
        Ok(JournalRow { series, at, name, host, body: row.try_get(3)? })
    };
    let rows = db.query(sql, &[&series, &times.start, &times.end, name, &i64::from(most)]).await?;
    rows.iter().map(read).collect()
}

pub async fn expire(db: &Database, series: i16, before: i64) -> Result<bool> {
    let sql = "DELETE FROM journal WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM journal WHERE series = $1 AND at < $2 LIMIT $3 FOR UPDATE SKIP LOCKED)) RETURNING true";
    Ok(db.query(sql, &[&series, &before, &(EXPIRED_AT_ONCE as i64)]).await?.len()
        == EXPIRED_AT_ONCE)
}
