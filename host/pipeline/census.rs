//! Counts the queued items by why they wait, for the metrics and the limits' use. That takes a look at each of them, so
//! the counts of a long queue are renewed in the background, and less often.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use parking_lot::Mutex;

use super::Host;
use crate::engine::waiting::{Holdups, Obstacle, Reason};

const ROWS_AT_ONCE: u32 = 5000;
/// A count that took longer than `QUICK` is followed by a rest this many times as long.
const REST: u32 = 100;
const QUICK: Duration = Duration::from_millis(50);

#[derive(Clone, Default)]
pub struct WaitingCounts {
    pub by_stage: BTreeMap<(Arc<str>, Reason), u64>,
    pub by_limit: BTreeMap<String, u64>,
}

#[derive(Default)]
pub struct Census {
    /// Locked during a count. It has the end of the rest.
    turn: Arc<tokio::sync::Mutex<Option<Instant>>>,
    last: Mutex<WaitingCounts>,
}

/// It waits for new counts for as long as `patience`, and then takes the last.
pub async fn waiting_counts(host: &Arc<Host>, patience: Duration) -> WaitingCounts {
    if let Ok(mut rest_until) = host.census.turn.clone().try_lock_owned()
        && rest_until.is_none_or(|until| until <= Instant::now())
    {
        let (host, began) = (host.clone(), Instant::now());
        let renewal = tokio::spawn(async move {
            // While the store is down, the scrape says that.
            if let Ok(counts) = count(&host).await {
                *host.census.last.lock() = counts;
                *rest_until = Some(Instant::now() + began.elapsed().saturating_sub(QUICK) * REST);
            }
        });
        let _ = tokio::time::timeout(patience, renewal).await;
    }
    host.census.last.lock().clone()
}

async fn count(host: &Host) -> Result<WaitingCounts> {
    let (stages, mut counts, mut first) =
        (host.stage_holdups().await?, WaitingCounts::default(), 0);
    loop {
        let (keys, items): (Vec<_>, Vec<_>) =
            host.store.queued(vec![(first, i64::MAX)], ROWS_AT_ONCE).await?.into_iter().unzip();
        let holdups = Holdups::read(&mut host.store.clone(), stages.clone(), &items).await?;
        for item in &items {
            let Obstacle { reason, name, .. } = holdups.of(item, None);
            *counts.by_stage.entry((item.stage.clone(), reason)).or_default() += 1;
            if let Some(limit) = name.filter(|_| reason == Reason::Limit) {
                *counts.by_limit.entry(limit).or_default() += 1;
            }
        }
        match keys.get(ROWS_AT_ONCE as usize - 1) {
            Some(last) => first = last + 1,
            None => return Ok(counts),
        }
    }
}
