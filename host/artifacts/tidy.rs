//! Removes the parts that nothing needs: scratch files, dead attempts, expired artifacts.
//!
//! Any host may do this at any time. Parts are listed before the store is asked, so a listed
//! part that is neither named nor from the running claim can never be named again.

use std::collections::HashSet;

use anyhow::Result;

use super::{Artifacts, item_key, part_name};
use crate::engine::{ItemId, JobId};
use crate::store::Store;

/// Each of these goes on past an entry that it cannot remove, and then gives the first error.
impl Artifacts {
    pub async fn tidy_item(&self, store: &dyn Store, item: ItemId) -> Result<()> {
        let key = item_key(item);
        let found = self.blobs.list(&key).await?;
        let in_use = store.parts_in_use(item).await?;
        let named: HashSet<_> = in_use.parts.iter().map(part_name).collect();
        let running = in_use.running.map(|run| format!("{run}-"));
        let mut tidied = Ok(());
        for name in found {
            if !named.contains(&name) && !running.as_ref().is_some_and(|run| name.starts_with(run))
            {
                tidied = tidied.and(self.blobs.delete(&format!("{key}/{name}")).await);
                if self.is_down() {
                    break;
                }
            }
        }
        tidied?;
        if named.is_empty() && running.is_none() {
            self.blobs.prune(&key).await?;
            self.blobs.prune(&item.job.to_string()).await?;
        }
        Ok(())
    }

    pub async fn tidy_job(&self, store: &dyn Store, job: JobId) -> Result<()> {
        let items = self.blobs.list(&job.to_string()).await?;
        let mut tidied = Ok(());
        for number in items.iter().filter_map(|name| name.parse().ok()) {
            if let Err(error) = self.tidy_item(store, ItemId { job, number }).await {
                tidied = tidied.and(Err(error));
                if self.in_outage(store).await {
                    break;
                }
            }
        }
        tidied?;
        self.blobs.prune(&job.to_string()).await
    }

    /// After a failure: whether every other try would fail too.
    pub async fn in_outage(&self, store: &dyn Store) -> bool {
        self.is_down() || store.ping().await.is_err()
    }

    /// Every job that has files, newest first.
    pub async fn jobs(&self) -> Result<Vec<JobId>> {
        let names = self.blobs.list("").await?;
        let mut jobs: Vec<JobId> = names.iter().filter_map(|name| name.parse().ok()).collect();
        jobs.sort_unstable_by(|a, b| b.cmp(a));
        Ok(jobs)
    }
}
