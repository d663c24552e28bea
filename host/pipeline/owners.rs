//! Reads and changes owners, and erases all that one has.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures_util::future::try_join_all;
use tracing::{info, warn};

use super::{Host, Jobs, Schedules};
use crate::engine::cards::Owner;
use crate::engine::owners::{self, Listing};
use crate::engine::{Command, JobId, OwnerChange, State};
use crate::store::Filter;

/// An erasure that another host began, or a stop cut short, is found within this.
const LOOK_EVERY: Duration = Duration::from_secs(5);
const OWNERS_AT_ONCE: u32 = 100;
/// So that they share commits.
const JOBS_AT_ONCE: u32 = 200;

/// A name given to these must be storable.
#[derive(Clone)]
pub struct Owners(pub(super) Arc<Host>);

impl Owners {
    pub async fn read(&self, name: &Arc<str>) -> Result<Owner> {
        owners::read(&mut self.0.store.clone(), name).await
    }

    pub async fn list(&self, which: Listing<'_>, most: u32) -> Result<Vec<(Arc<str>, Owner)>> {
        owners::list(&mut self.0.store.clone(), which, most).await
    }

    pub async fn set(
        &self,
        name: &Arc<str>,
        weight: Option<u32>,
        paused: Option<bool>,
    ) -> Result<()> {
        self.change(name, OwnerChange::Set { weight, paused }).await
    }

    /// Once this returns the erasure will be finished, by some host, whatever becomes of this one.
    pub async fn erase(&self, name: &Arc<str>) -> Result<()> {
        let newest = async || {
            let job = self.0.store.list(jobs_of(name, None), None, 1).await?.jobs.pop();
            anyhow::Ok(job.map_or(0, |(seq, _)| seq))
        };
        let known = newest().await?;
        self.change(name, OwnerChange::Erase(known)).await?;
        // A schedule of theirs may have made one more meanwhile.
        let last = newest().await?.max(known);
        if last > known {
            self.change(name, OwnerChange::Erase(last)).await?;
        }
        self.0.erasure_due.notify_one();
        // Their running calls do not wait behind another owner's erasure.
        if let Err(error) = self.erase_jobs(name, Some(State::Running), last).await {
            warn!("cannot stop an owner's calls yet: {error:#}");
        }
        Ok(())
    }

    async fn change(&self, name: &Arc<str>, change: OwnerChange) -> Result<()> {
        self.0.committer.send(Command::Owner(name.clone(), change)).await.map(drop)
    }

    async fn erase_jobs(&self, name: &str, state: Option<State>, last: i64) -> Result<()> {
        let (jobs, mut cursor) = (Jobs(self.0.clone()), Some(last + 1));
        while cursor.is_some() {
            let page = self.0.store.list(jobs_of(name, state), cursor, JOBS_AT_ONCE).await?;
            let ids: Vec<JobId> = page.jobs.iter().map(|(_, id)| *id).collect();
            try_join_all(ids.into_iter().map(|id| jobs.unlist(id))).await?;
            cursor = page.next();
            while state.is_none() && self.0.store.purge().await? {}
        }
        Ok(())
    }

    async fn finish_erasure(&self, name: &Arc<str>, last: i64) -> Result<()> {
        self.erase_jobs(name, Some(State::Running), last).await?;
        Schedules(self.0.clone()).erase_all_of(name).await?;
        self.erase_jobs(name, None, last).await?;
        self.change(name, OwnerChange::Erased(last)).await?;
        self.0.store.scrub().await?;
        info!("an owner's jobs are erased");
        Ok(())
    }
}

fn jobs_of(owner: &str, state: Option<State>) -> Filter {
    Filter { owner: Some(owner.into()), state, ..Filter::default() }
}

/// It never returns.
pub async fn erase_owners(host: &Arc<Host>) {
    let owners = Owners(host.clone());
    loop {
        // If the store is down, the host says so elsewhere.
        let due = owners.list(Listing::BeingErased, OWNERS_AT_ONCE).await.unwrap_or_default();
        let mut has_more = due.len() as u32 == OWNERS_AT_ONCE;
        for (name, owner) in due {
            if let Err(error) = owners.finish_erasure(&name, owner.erasing.unwrap_or(0)).await {
                warn!("cannot finish erasing an owner yet: {error:#}");
                has_more = false;
            }
        }
        if !has_more {
            let _ = tokio::time::timeout(LOOK_EVERY, host.erasure_due.notified()).await;
        }
    }
}
