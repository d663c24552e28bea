//! Says in sentences what is wrong with a host, for the dashboard, the command line and the metrics.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Refusal, Status, health};
use crate::engine::HostInfo;
use crate::store::Stats;

/// So that an alert does not flicker while the host hovers at a limit.
const REMEMBERED_FOR: Duration = Duration::from_secs(10);

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Alert {
    pub level: AlertLevel,
    /// For people.
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum AlertLevel {
    /// This host turns new jobs away.
    Refusing,
    /// Something needs an operator.
    Problem,
    Notice,
}

/// How the config in force differs from the one on disk.
#[derive(Clone, Default)]
pub(super) struct ConfigLag {
    pub refusal: Option<String>,
    /// The keys whose change it has left for a restart.
    pub needs_restart: Vec<&'static str>,
}

impl ConfigLag {
    pub fn problem(&self) -> Option<String> {
        let keys = Some(self.needs_restart.join(", ")).filter(|keys| !keys.is_empty());
        self.refusal.clone().or(keys.map(|keys| format!("a change to {keys} needs a restart")))
    }
}

/// When this host last refused a job for want of room: by cause, and by pipeline if that is an owner's.
#[derive(Default)]
pub(super) struct TurnedAway(Mutex<BTreeMap<(Option<String>, String), Instant>>);

impl TurnedAway {
    pub fn note(&self, pipeline: Option<&str>, refusal: Refusal) -> Refusal {
        self.0.lock().insert((pipeline.map(String::from), refusal.to_string()), Instant::now());
        refusal
    }

    fn lately(&self) -> Vec<(Option<String>, String)> {
        let mut all = self.0.lock();
        all.retain(|_, at| at.elapsed() < REMEMBERED_FOR);
        all.keys().cloned().collect()
    }
}

impl Status {
    /// The gravest first. `stats` is None while the store is down.
    pub fn alerts(&self, stats: Option<&Stats>, hosts: &[HostInfo]) -> Vec<Alert> {
        let all = self.refusals(stats, hosts).into_iter().chain(self.problems(stats));
        let mut all = Vec::from_iter(all.map(|(level, text)| Alert { level, text }));
        all.sort_by_key(|alert| alert.level);
        all
    }

    fn refusals(&self, stats: Option<&Stats>, hosts: &[HostInfo]) -> Vec<(AlertLevel, String)> {
        let (host, most) = (&self.0, self.config().max_unfinished_jobs);
        let is_full = stats.is_some_and(|it| it.jobs.queued + it.jobs.running >= most);
        let now = (host.door.is_shut().then_some(Refusal::Stopping).into_iter())
            .chain(health::all(host).map(Refusal::Trouble))
            .chain(is_full.then_some(Refusal::Full(most)));
        let now = Vec::from_iter(now.map(|refusal| refusal.to_string()));
        let mut all = Vec::from_iter(
            now.iter()
                .map(|why| (AlertLevel::Refusing, format!("New jobs are being refused: {why}"))),
        );
        for (pipeline, why) in
            host.turned_away.lately().into_iter().filter(|(_, why)| !now.contains(why))
        {
            all.push(match pipeline {
                Some(name) => (
                    AlertLevel::Notice,
                    format!("An owner's jobs for {name} were just refused: {why}"),
                ),
                None => (AlertLevel::Refusing, format!("New jobs were just refused: {why}")),
            });
        }
        if host.door.is_closing() && !host.door.is_shut() {
            let text = "This host is stopping, and takes jobs only until shutdown.delay is over";
            all.push((AlertLevel::Notice, text.into()));
        }
        for HostInfo { name, refusing, .. } in hosts.iter().filter(|it| it.id != host.about.id) {
            let Some(why) = refusing else { continue };
            // This host still takes them, and an orderly stop needs nobody.
            let level =
                if why == health::STOPPING { AlertLevel::Notice } else { AlertLevel::Problem };
            all.push((level, format!("The host {name} refuses new jobs: {why}")));
        }
        all
    }

    fn problems(&self, stats: Option<&Stats>) -> Vec<(AlertLevel, String)> {
        use AlertLevel::{Notice, Problem};
        let (setup, lag) = (self.0.setup.borrow().clone(), self.0.config_lag.lock().clone());
        let mut all = Vec::new();
        for why in self.holdups_at_the_door() {
            all.push((Problem, format!("Jobs are not coming in: {why}")));
        }
        for (stage, why) in self.stage_problems() {
            all.push((Problem, format!("The stage {stage} cannot claim its items: {why}")));
        }
        for stage in stats.iter().flat_map(|stats| &stats.stages) {
            if stage.queued > 0 && !setup.stages.contains_key(&stage.name) {
                let name = &stage.name;
                all.push((
                    Problem,
                    format!("The stage {name} is gone from the config, and items wait for it"),
                ));
            }
        }
        if let Some(why) = lag.refusal {
            all.push((
                Problem,
                format!("The config on disk was refused, so the last good one is in force: {why}"),
            ));
        } else if let Some(rest) = lag.problem() {
            all.push((Notice, format!("The saved config is in force, except that {rest}")));
        }
        for plugin in self.plugins() {
            let (name, Some(why)) = (plugin.name, plugin.error) else { continue };
            let level = if setup.plugins().contains(&name) { Problem } else { Notice };
            all.push((level, format!("The file of the plugin {name} was refused: {why}")));
        }
        let alone = |item| {
            format!("All other work on this host waits while the crash suspect {item} runs alone")
        };
        all.extend(self.suspect().map(|item| (Notice, alone(item))));
        all
    }
}
