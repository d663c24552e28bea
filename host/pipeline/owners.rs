//! Reads and changes owners, and erases all that one has.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures_util::future::try_join_all;
use tracing::{info, warn};

use super::{Host, Jobs, Schedules};
use crate::engine::cards::Owner;
use crate::engine::owners::{self, Listing};
use crate::engine::{Command, JobId, OwnerChange, Query, State};
use crate::store::Filter;

/// An erasure that another host began, or a stop cut short, is found within this.
const LOOK_EVERY: Duration = Duration::from_secs(5);
const OWNERS_AT_ONCE: u32 = 100;
/// So that they share commits.
const JOBS_AT_ONCE: u32 = 200;
/// These bound the search for a name in any letter case, which asks the store about each letter.
const LETTERS_COMPARED: usize = 40;
const MOST_SPELLINGS: usize = 4;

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

    /// Those with any stored job whose names begin like this, in any letter case; and those with settings.
    pub async fn like(&self, text: &str, most: u32) -> Result<Vec<(Arc<str>, Owner)>> {
        let (store, mut prefixes) = (&self.0.store, vec![String::new()]);
        for letter in text.chars().take(LETTERS_COMPARED) {
            let cases = [
                letter.to_string(),
                letter.to_lowercase().collect(),
                letter.to_uppercase().collect(),
            ];
            let longer =
                prefixes.iter().flat_map(|it| cases.clone().map(|case| it.clone() + &case));
            let longer = BTreeSet::from_iter(longer);
            prefixes.clear();
            for prefix in longer {
                if prefixes.len() < MOST_SPELLINGS
                    && !store.owners(prefix.clone(), 1).await?.is_empty()
                {
                    prefixes.push(prefix);
                }
            }
        }
        let with_settings = self.list(Listing::StartingWith(text), most).await?;
        let mut names = BTreeSet::from_iter(with_settings.iter().map(|(name, _)| name.to_string()));
        for prefix in prefixes {
            names.extend(store.owners(prefix, most).await?);
        }
        names.retain(|name| {
            !name.is_empty() && name.to_lowercase().starts_with(&text.to_lowercase())
        });
        let names = Vec::from_iter(names.into_iter().take(most as usize).map(Arc::from));
        Ok(names
            .iter()
            .cloned()
            .zip(owners::read_each(&mut store.clone(), &names).await?)
            .collect())
    }

    /// By owner, and under the empty name for jobs with none: the items that hosts hold.
    pub async fn running(&self) -> Result<BTreeMap<String, u64>> {
        let held_in = self.0.config().stages.keys().map(|name| name.as_str().into()).collect();
        let mut counts = BTreeMap::new();
        for item in self.0.store.consult(Query { held_in, ..Query::default() }).await?.held {
            *counts.entry(item.owner.to_string()).or_default() += 1;
        }
        Ok(counts)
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
