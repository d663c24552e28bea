//! The rows that `drainline.submit` leaves, and the ids that it has given out.

use anyhow::Result;
use jiff::Timestamp;
use tokio_postgres::Row;

use super::schema::INBOX_LOCK;
use super::session::Database;
use super::trip::{Answers, Stub, Trip, column, params};
use crate::engine::{Changes, JobId, Loaded, MAX_BULK_JOBS, MAX_BULK_SIZE, MAX_REQUEST_SIZE};
use crate::store::InboxRow;

/// Always from the front: a row with a lower number may commit later.
pub async fn read(db: &Database) -> Result<Vec<InboxRow>> {
    let (rows, bytes) = (MAX_BULK_JOBS as i64, MAX_BULK_SIZE as i64 / 2);
    let longest = MAX_REQUEST_SIZE as i32 + 1;
    let read = |row: &Row| {
        let run_at = row.try_get::<_, Option<i64>>("run_at")?;
        Ok(InboxRow {
            id: row.try_get("id")?,
            pipeline: row.try_get("pipeline")?,
            request: row.try_get("request")?,
            idempotency_key: row.try_get("idempotency_key")?,
            priority: row.try_get("priority")?,
            run_at: run_at.map(Timestamp::from_microsecond).transpose()?,
            traceparent: row.try_get("traceparent")?,
        })
    };
    db.query(include_str!("sql/inbox.sql"), &[&rows, &bytes, &longest])
        .await?
        .iter()
        .map(read)
        .collect()
}

/// In two statements, so that the second sees all that the lock's last holder did.
pub fn ask_for<'a>(trip: &mut Trip<'a>, ids: &'a [JobId]) -> [Stub; 2] {
    [
        trip.add_for(ids, "SELECT pg_try_advisory_xact_lock($1)", || params![INBOX_LOCK]),
        trip.add_for(ids, "SELECT id FROM inbox WHERE id = ANY ($1)", || params![ids]),
    ]
}

pub fn take(loaded: &mut Loaded, answers: &Answers, [lock, rows]: [Stub; 2]) -> Result<()> {
    if let Some(lock) = answers.rows(lock).first() {
        loaded.busy.inbox = !lock.try_get::<_, bool>(0)?;
    }
    loaded.inbox = answers.rows(rows).iter().map(|row| row.try_get(0)).collect::<Result<_, _>>()?;
    Ok(())
}

pub fn write<'a>(trip: &mut Trip<'a>, Changes { admitted_rows, aliases, .. }: &'a Changes<'a>) {
    trip.add_for(admitted_rows, "DELETE FROM inbox WHERE id = ANY ($1)", || params![admitted_rows]);
    trip.add_for(
        aliases,
        "INSERT INTO aliases SELECT * FROM unnest($1::uuid[], $2::uuid[])",
        || params![column(aliases, |(id, _)| id), column(aliases, |(_, job)| job)],
    );
}

pub async fn locate(db: &Database, id: JobId) -> Result<Option<(JobId, String)>> {
    let sql = "SELECT id, pipeline FROM jobs WHERE id = coalesce((SELECT job FROM aliases WHERE id = $1), $1)";
    let row = db.query(sql, &[&id]).await?.pop();
    row.map(|row| Ok((row.try_get(0)?, row.try_get(1)?))).transpose()
}
