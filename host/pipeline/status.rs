//! What a host says of itself and its deployment.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;

use super::intake::check_storage;
use super::{Host, Refusal};
use crate::config::Config;
use crate::engine::{HostInfo, ShutdownReport};
use crate::plugin::PluginStatus;
use crate::store::{StageStats, Stats};

#[derive(Clone)]
pub struct Status(pub(super) Arc<Host>);

impl Status {
    pub fn config(&self) -> Arc<Config> {
        self.0.config()
    }

    pub fn base_url(&self) -> String {
        self.0.base_url()
    }

    /// Why the config on disk is not, or not wholly, the one in force.
    pub fn config_problem(&self) -> Option<String> {
        self.0.config_problem.lock().clone()
    }

    /// The stages in which this host cannot claim, and why.
    pub fn stage_problems(&self) -> BTreeMap<String, String> {
        self.0.committer.problems()
    }

    pub async fn ready(&self) -> Result<(), Refusal> {
        if self.0.door.is_closing() {
            return Err(Refusal::Stopping);
        }
        check_storage(&self.0)?;
        self.0.store.ping().await.map_err(Refusal::Store)?;
        self.stage_problems().into_keys().next().map(Refusal::Stuck).map_or(Ok(()), Err)
    }

    pub async fn stats(&self) -> Result<Stats> {
        self.0.store.stats().await
    }

    /// OpenMetrics text.
    pub async fn metrics(&self) -> String {
        let mut stats = self.stats().await.ok();
        if let Some(Stats { stages, .. }) = &mut stats {
            // The store knows only the stages that have had an item.
            for name in self.config().stages.keys() {
                if !stages.iter().any(|stage| stage.name == *name) {
                    stages.push(StageStats { name: name.clone(), ..StageStats::default() });
                }
            }
        }
        self.0.metrics.render(stats.as_ref())
    }

    pub fn plugins(&self) -> Vec<PluginStatus> {
        self.0.plugins.statuses()
    }

    pub async fn shutdowns(&self) -> Result<Vec<ShutdownReport>> {
        self.0.store.shutdowns().await
    }

    pub async fn hosts(&self) -> Result<Vec<HostInfo>> {
        self.0.store.hosts().await
    }
}
