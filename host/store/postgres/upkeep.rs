//! Keeps the busy tables small.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use anyhow::Result;
use tokio::sync::Notify;

use super::Member;

/// Every claim steps over the dead rows of those before it, and autovacuum comes by only once a
/// minute. So the hosts vacuum the queue themselves, after this many items.
const VACUUM_AFTER: usize = 10_000;
/// A vacuum reads all of a long queue's indexes, so it is followed by a rest this many times as long.
const REST: u32 = 30;
const TIDY_EVERY: Duration = Duration::from_secs(600);
const LONGEST: Duration = Duration::from_secs(300);

#[derive(Default)]
pub struct Upkeep {
    claims: AtomicUsize,
    due: Notify,
}

impl Upkeep {
    pub fn note_claims(&self, items: usize) {
        let before = self.claims.fetch_add(items, Ordering::Relaxed);
        if before / VACUUM_AFTER != before.wrapping_add(items) / VACUUM_AFTER {
            self.due.notify_one();
        }
    }
}

pub async fn run(member: Arc<Member>) {
    loop {
        let busy = tokio::time::timeout(TIDY_EVERY, member.upkeep.due.notified()).await.is_ok();
        let started = Instant::now();
        if let Err(error) = tidy(&member, busy).await {
            tracing::debug!("cannot tidy the database: {error:#}");
        }
        tokio::time::sleep(LONGEST.min(started.elapsed() * REST)).await;
    }
}

async fn tidy(member: &Member, vacuum: bool) -> Result<()> {
    let mut session = member.db.session().await?.waiting(LONGEST);
    session.query(include_str!("sql/fold_tallies.sql"), &[]).await?;
    // A host's row stays for an hour, so that a claim which commits late is still noticed.
    let forget = "DELETE FROM hosts WHERE id IN (
        SELECT id FROM hosts WHERE renewed_at + lease < now_ms() - 3600000
            AND NOT EXISTS (SELECT FROM queue WHERE host = hosts.id OFFSET 0)
        FOR UPDATE SKIP LOCKED)";
    session.query(forget, &[]).await?;
    if vacuum {
        session
            .script("VACUUM (SKIP_LOCKED, INDEX_CLEANUP ON) queue, tallies, cards, inbox")
            .await?;
    }
    Ok(())
}
