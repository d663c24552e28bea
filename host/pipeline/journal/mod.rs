//! What a host notes down for operators to look back on: tallies of calls, spells of failure, and
//! its own start, reloads and end. None of it holds a message or a request.
//!
//! Notes gather in memory and are saved every few seconds, each host in rows of its own. Whoever
//! reads them adds the hosts' rows up.

mod book;
mod events;
mod spells;
mod tallies;

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;

pub use events::{Event, EventKind, note_change};
pub use spells::Spell;
pub use tallies::{Point, Step};

use super::Host;
use crate::engine::{CallRecord, HostId, ItemId, millis};
use crate::store::{JournalQuery, JournalRow};
use book::{Book, Series};

pub const KEPT_FOR: Duration = Duration::from_secs(7 * 24 * 3600);
/// A crash loses the notes of this long, and its time is known to within it.
const SAVE_EVERY: Duration = Duration::from_secs(5);
/// A store that hangs must not hold up the start.
const FIRST_SAVE_WITHIN: Duration = Duration::from_secs(1);
const SAVES_BETWEEN_EXPIRIES: u32 = 120;

pub(super) struct Journal(Mutex<Book>);

fn now() -> i64 {
    Timestamp::now().as_millisecond()
}

impl Journal {
    pub fn new(host: HostId) -> Self {
        Self(Mutex::new(Book::new(host)))
    }

    pub fn note_call(&self, stage: &Arc<str>, item: ItemId, call: &CallRecord) {
        self.0.lock().note_call(stage, item, call, now());
    }
}

/// From here on, a crash is noticed.
pub async fn begin(host: &Host) {
    host.announce();
    let _ = tokio::time::timeout(FIRST_SAVE_WITHIN, save(host)).await;
}

/// It never returns.
pub async fn keep(host: &Host) {
    for round in (0..SAVES_BETWEEN_EXPIRIES).cycle() {
        tokio::time::sleep(SAVE_EVERY).await;
        let upkeep = async {
            let stats = host.store.stats().await?;
            host.journal.0.lock().note_backlogs(&stats.stages, now());
            save(host).await?;
            for series in Series::ALL.into_iter().filter(|_| round == 0) {
                while host.store.expire_journal(series as i16, now() - millis(KEPT_FOR)).await? {}
            }
            anyhow::Ok(())
        };
        // If the store is down, the host says so elsewhere.
        if let Err(error) = upkeep.await {
            tracing::debug!("cannot keep the journal yet: {error:#}");
        }
    }
}

async fn save(host: &Host) -> Result<()> {
    events::note_pulse(host, false);
    let rows = host.journal.0.lock().next_to_save(now());
    host.store.write_journal(rows.clone()).await?;
    host.journal.0.lock().mark_saved(&rows);
    Ok(())
}

/// For the last write of a stop.
pub(super) fn last_rows(host: &Host) -> Vec<JournalRow> {
    events::note_pulse(host, true);
    host.journal.0.lock().next_to_save(now())
}

/// The newest `most` rows, newest first, with those that this host has yet to save. One that is
/// damaged has no body.
async fn read<T: DeserializeOwned>(
    host: &Host,
    (series, name): (Series, Option<String>),
    times: Range<i64>,
    most: u32,
) -> Result<Vec<(JournalRow, Option<T>)>> {
    let query = JournalQuery { series: series as i16, name, times, most };
    let mut rows = host.journal.0.lock().unsaved_among(&query, now());
    rows.extend(host.store.read_journal(query).await?);
    // The sort is stable, so of two that are the same row, the unsaved one stays.
    rows.sort_by(|a, b| (b.at, &b.name, b.host).cmp(&(a.at, &a.name, a.host)));
    rows.dedup_by(|a, b| (a.at, &a.name, a.host) == (b.at, &b.name, b.host));
    rows.truncate(most as usize);
    let parse = |row: JournalRow| {
        let body = serde_json::from_str(&row.body).ok();
        (row, body)
    };
    Ok(rows.into_iter().map(parse).collect())
}
