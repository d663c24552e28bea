//! What a host says of itself and its deployment.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use jiff::Timestamp;
use tokio::sync::watch;

use super::journal::EventKind;
use super::metrics::Present;
use super::{Host, Refusal, Setup, census, health};
use crate::alarm::Trouble;
use crate::config::Config;
use crate::engine::limit_use::{self, LimitUse};
use crate::engine::{HostInfo, ItemId, ShutdownReport};
use crate::plugin::PluginStatus;
use crate::store::{StageStats, Stats};

/// For a new count of the queued items.
const A_SCRAPE_WAITS: Duration = Duration::from_secs(1);
const A_PAGE_WAITS: Duration = Duration::from_millis(250);

#[derive(Clone)]
pub struct Status(pub(super) Arc<Host>);

impl Status {
    pub fn config(&self) -> Arc<Config> {
        self.0.config()
    }

    /// Marks each reload.
    pub fn reloads(&self) -> watch::Receiver<Arc<Setup>> {
        self.0.setup.subscribe()
    }

    pub fn base_url(&self) -> String {
        self.0.base_url()
    }

    /// Why the config on disk is not, or not wholly, the one in force.
    pub fn config_problem(&self) -> Option<String> {
        self.0.config_lag.lock().problem()
    }

    /// The stages in which this host cannot claim, and why.
    pub fn stage_problems(&self) -> BTreeMap<String, String> {
        self.0.committer.problems()
    }

    pub fn troubles(&self) -> Vec<Trouble> {
        health::all(&self.0).collect()
    }

    /// What keeps rows or messages from coming in. The host is ready all the same.
    pub fn holdups_at_the_door(&self) -> Vec<String> {
        let sources = self.sources().into_iter();
        let sources =
            sources.filter_map(|(name, problem)| Some(format!("source {name}: {}", problem?)));
        sources.chain(self.0.inbox.trouble().map(|it| it.to_string())).collect()
    }

    /// Each with what keeps it from its broker, or holds it back.
    pub fn sources(&self) -> BTreeMap<String, Option<String>> {
        let all = self.0.door.sources().into_iter();
        all.map(|(name, source)| (name, source.problem.lock().clone())).collect()
    }

    /// The crash suspect that all other work on this host waits for.
    pub fn suspect(&self) -> Option<ItemId> {
        self.0.committer.with(|coordinator, _| coordinator.suspect())
    }

    pub async fn ready(&self) -> Result<(), Refusal> {
        if self.0.door.is_closing() {
            return Err(Refusal::Stopping);
        }
        let trouble = || health::all(&self.0).next().map(Refusal::Trouble).map_or(Ok(()), Err);
        trouble()?;
        let ping = tokio::time::timeout(health::HUNG_AFTER, self.0.store.ping()).await;
        // The ping itself may have found something.
        trouble()?;
        ping.context("it does not answer").flatten().map_err(Refusal::Store)?;
        self.stage_problems().into_keys().next().map(Refusal::Stuck).map_or(Ok(()), Err)
    }

    pub async fn stats(&self) -> Result<Stats> {
        self.0.store.stats().await
    }

    /// OpenMetrics text.
    pub async fn metrics(&self) -> String {
        let mut stats = self.stats().await.ok();
        let mut waiting = Default::default();
        let mut events = Vec::new();
        if let Some(Stats { stages, .. }) = &mut stats {
            waiting = census::waiting_counts(&self.0, A_SCRAPE_WAITS).await;
            events = self.events(Timestamp::UNIX_EPOCH).await.unwrap_or_default();
            // The store knows only the stages that have had an item.
            for name in self.config().stages.keys() {
                if !stages.iter().any(|stage| stage.name == *name) {
                    stages.push(StageStats { name: name.clone(), ..StageStats::default() });
                }
            }
        }
        self.0.metrics.render(&Present {
            alerts: self.alerts(stats.as_ref(), &[]),
            last_crash: events.iter().find(|it| it.kind == EventKind::Crash).map(|it| it.at),
            sources: self.sources(),
            stats,
            waiting,
        })
    }

    /// By name: how much of each limit is in use, and how many items wait for it.
    pub async fn limit_use(&self) -> Result<(BTreeMap<Arc<str>, LimitUse>, BTreeMap<String, u64>)> {
        let rules = self.0.setup.borrow().rules.clone();
        let used = limit_use::read(&mut self.0.store.clone(), &rules).await?;
        if used.is_empty() {
            return Ok(Default::default());
        }
        Ok((used, census::waiting_counts(&self.0, A_PAGE_WAITS).await.by_limit))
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

    /// The stages that only one of the two hosts has, or whose `plugin` or `config` differs.
    pub fn differing_stages(&self, other: &HostInfo) -> Vec<String> {
        let setup = self.0.setup.borrow().clone();
        let names = BTreeSet::from_iter(setup.stages.keys().chain(other.settings.keys()));
        let own = |name: &String| setup.stages.get(name).map(|stage| &stage.settings.hash);
        names.into_iter().filter(|name| own(name) != other.settings.get(*name)).cloned().collect()
    }
}
