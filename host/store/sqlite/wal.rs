//! Folds the write-ahead log into the database file. A log that has grown large, as it does under a
//! long read, is folded by another thread, so that no commit and no stop waits for that.

use std::path::PathBuf;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rusqlite::Connection;
use rusqlite::config::DbConfig;

use super::rows::Sql;
use super::schema::{self, BUSY_TIMEOUT};

/// In pages of 4 KiB.
const FOLD_AFTER: i64 = 4000;
/// Large writes are folded sooner: little of them is written twice, and the next write waits less.
const LARGE_WRITE: i64 = 200;
const LARGE: i64 = 3 * FOLD_AFTER;
/// A reader may be in the way for long.
const TRY_EVERY: Duration = Duration::from_millis(250);

pub struct Wal {
    database: PathBuf,
    /// After the last write.
    pages: i64,
    helper: Option<(Instant, JoinHandle<()>)>,
}

/// Whether a reader was in the way, the pages in the log, and how many of them are folded.
fn checkpoint(db: &Connection, pragma: &str) -> Result<(bool, i64, i64)> {
    db.first(pragma, ())?.context("a checkpoint gave no answer")
}

fn measure(db: &Connection) -> Result<(bool, i64, i64)> {
    checkpoint(db, "PRAGMA wal_checkpoint(NOOP)")
}

/// As far as readers allow.
fn fold(db: &Connection) -> Result<()> {
    checkpoint(db, "PRAGMA wal_checkpoint(PASSIVE)").map(drop)
}

fn leave_at_close(db: &Connection) -> Result<()> {
    Ok(db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true).map(drop)?)
}

impl Wal {
    pub fn new(database: PathBuf) -> Self {
        Self { database, pages: 0, helper: None }
    }

    /// For after each write.
    pub fn tend(&mut self, db: &Connection) -> Result<()> {
        let (_, pages, folded) = measure(db)?;
        let added = pages - std::mem::replace(&mut self.pages, pages);
        let due_at = if added >= LARGE_WRITE { FOLD_AFTER / 4 } else { FOLD_AFTER };
        if pages >= due_at && pages > folded && self.is_quick(pages - folded)? {
            fold(db)?;
        }
        Ok(())
    }

    /// Folds all of it and cuts the file to nothing. False if that must be tried again.
    pub fn empty(&mut self, db: &Connection) -> Result<bool> {
        let (_, pages, folded) = measure(db)?;
        if !self.is_quick(pages - folded)? {
            return Ok(false);
        }
        db.busy_timeout(Duration::ZERO)?;
        let outcome = checkpoint(db, "PRAGMA wal_checkpoint(TRUNCATE)");
        db.busy_timeout(BUSY_TIMEOUT)?;
        Ok(!outcome?.0)
    }

    /// A large log stays for the next start, which loses nothing.
    pub fn prepare_close(&self, db: &Connection) -> Result<()> {
        if measure(db)?.1 >= LARGE { leave_at_close(db) } else { Ok(()) }
    }

    /// Whether the caller may fold so many pages itself. If not, the helper is set to it.
    fn is_quick(&mut self, pages: i64) -> Result<bool> {
        if self.helper.as_ref().is_some_and(|(_, thread)| !thread.is_finished()) {
            return Ok(false);
        }
        if pages >= LARGE
            && self.helper.as_ref().is_none_or(|(began, _)| began.elapsed() >= TRY_EVERY)
        {
            let database = self.database.clone();
            let work = move || {
                let folded = schema::connect(&database)
                    .and_then(|db| leave_at_close(&db).and_then(|()| fold(&db)));
                folded
                    .unwrap_or_else(|error| tracing::debug!("cannot fold the log yet: {error:#}"));
            };
            self.helper = Some((
                Instant::now(),
                std::thread::Builder::new().name("fold".into()).spawn(work)?,
            ));
        }
        Ok(pages < LARGE)
    }
}
