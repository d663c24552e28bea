//! The state of the deployment: queues, plugins, hosts and past stops.

use std::collections::BTreeMap;

use axum::Json;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{App, Problem};
use crate::config;
use crate::engine::{HostInfo, ShutdownReport};
use crate::pipeline::{Alert, Refusal};
use crate::plugin::PluginStatus;
use crate::store::{JobCounts, StageStats};

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Stats {
    pub jobs: JobCounts,
    /// By name.
    pub stages: Vec<Stage>,
    /// By name.
    pub pipelines: Vec<Pipeline>,
    /// The webhooks and brokers that feed them.
    pub ways_in: Vec<WayIn>,
    /// All that is wrong, in sentences, the gravest first.
    pub alerts: Vec<Alert>,
    /// Why the config on disk is not, or not wholly, the one in force on this host.
    pub config_problem: Option<String>,
    /// What is wrong with this host's store, files, disk or sources, each with its cause.
    pub problems: Vec<String>,
    /// The item that all other work on this host waits for, since it is a crash suspect.
    pub suspect: Option<String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Stage {
    pub name: String,
    /// Whether it is gone from the config. It is listed while it has items or is paused.
    pub gone: bool,
    pub plugin: Option<String>,
    pub next: Vec<String>,
    /// The entries of its `next`, with their rules.
    pub routes: Vec<Route>,
    /// Null unless it is a join.
    pub join: Option<Join>,
    /// Null unless it has `wait`, and so no plugin.
    pub wait: Option<Wait>,
    pub on_failure: Option<String>,
    pub limits: Vec<String>,
    /// Per host.
    pub concurrency: u32,
    pub paused: bool,
    pub queued: u64,
    pub running: u64,
    /// Items that ever succeeded here. Deleting a job takes nothing off.
    pub succeeded: u64,
    /// Items that ever failed for good here. Retrying a job takes nothing off.
    pub failed: u64,
    /// The age of its oldest unfinished item.
    pub oldest_age_ms: Option<u64>,
    /// Why this host cannot claim its items.
    pub problem: Option<String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Route {
    pub stage: String,
    /// By JSON pointer: the values that it may lead to.
    pub when: Option<BTreeMap<String, Vec<serde_json::Value>>>,
    pub otherwise: bool,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Join {
    /// The stage for each of whose items it runs. Null for the job.
    pub scope: Option<String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Wait {
    /// Empty for a sleep.
    pub signals: Vec<String>,
}

impl Stage {
    fn new(
        name: String,
        settings: Option<&config::Stage>,
        stats: StageStats,
        problem: Option<String>,
    ) -> Self {
        let routes = settings.iter().flat_map(|stage| stage.next.clone());
        let wait = settings.and_then(|stage| stage.wait.as_ref());
        Self {
            name,
            gone: settings.is_none(),
            plugin: settings.filter(|stage| stage.wait.is_none()).map(|stage| stage.plugin.clone()),
            next: settings.iter().flat_map(|stage| stage.next_stages()).map(String::from).collect(),
            routes: routes
                .map(|config::Route { stage, when, otherwise }| Route { stage, when, otherwise })
                .collect(),
            join: settings.and_then(|stage| match &stage.join {
                config::Join::No => None,
                config::Join::ForJob => Some(Join { scope: None }),
                config::Join::ForEach(scope) => Some(Join { scope: Some(scope.clone()) }),
            }),
            wait: wait.map(|wait| Wait { signals: wait.signals.clone().unwrap_or_default() }),
            on_failure: settings.and_then(|stage| stage.on_failure.clone()),
            limits: settings.map(|stage| stage.limits.clone()).unwrap_or_default(),
            concurrency: settings.map_or(0, |stage| stage.concurrency),
            paused: stats.paused,
            queued: stats.queued,
            running: stats.running,
            succeeded: stats.succeeded,
            failed: stats.failed,
            oldest_age_ms: stats.oldest.map(|age| age.as_millis() as u64),
            problem,
        }
    }
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Pipeline {
    pub name: String,
    /// The stage that its jobs begin in.
    pub start: String,
    /// The stage that hears of their end.
    pub on_end: Option<String>,
    pub unique_by: Option<String>,
    pub owner_by: Option<String>,
    pub order_by: Option<String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct WayIn {
    pub kind: WayKind,
    pub name: String,
    pub pipeline: String,
    /// What keeps a source from its broker, or holds it back.
    pub problem: Option<String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum WayKind {
    Hook,
    Source,
}

fn ways_in(config: &config::Config, mut problems: BTreeMap<String, Option<String>>) -> Vec<WayIn> {
    let hooks = config.hooks.iter().map(|(name, it)| (WayKind::Hook, name, &it.pipeline, None));
    let sources = config.sources.iter();
    let sources = sources
        .map(|(name, it)| (WayKind::Source, name, &it.pipeline, problems.remove(name).flatten()));
    let way = |(kind, name, pipeline, problem): (_, &String, &String, _)| WayIn {
        kind,
        name: name.clone(),
        pipeline: pipeline.clone(),
        problem,
    };
    hooks.chain(sources).map(way).collect()
}

/// Count jobs and items, and describe the stage graph
#[utoipa::path(get, path = "/api/v1/stats", tag = "deployment",
    responses((status = 200, description = "The counts, across all hosts", body = Stats)),
)]
pub(super) async fn get_stats(app: App) -> Result<Json<Stats>, Problem> {
    let (stats, config) = (app.status.stats().await, app.status.config());
    let troubles = app.status.troubles();
    // A known cause says more than what it led to.
    let stats = stats.map_err(|error| match troubles.first() {
        Some(trouble) => Refusal::Trouble(trouble.clone()),
        None => Refusal::Store(error),
    })?;
    let alerts = app.status.alerts(Some(&stats), &app.status.hosts().await.unwrap_or_default());
    let mut stages: BTreeMap<_, _> =
        config.stages.keys().map(|name| (name.clone(), StageStats::default())).collect();
    for stage in stats.stages {
        if stages.contains_key(&stage.name) || stage.paused || stage.queued + stage.running > 0 {
            stages.insert(stage.name.clone(), stage);
        }
    }
    let mut problems = app.status.stage_problems();
    let stages = stages.into_iter().map(|(name, stats)| {
        let (settings, problem) = (config.stages.get(&name), problems.remove(&name));
        Stage::new(name, settings, stats, problem)
    });
    let pipelines = config.pipelines.clone().into_iter().map(|(name, pipeline)| {
        let config::Pipeline { start, on_end, unique_by, owner_by, order_by, .. } = pipeline;
        Pipeline { name, start, on_end, unique_by, owner_by, order_by }
    });
    Ok(Json(Stats {
        jobs: stats.jobs,
        stages: stages.collect(),
        pipelines: pipelines.collect(),
        ways_in: ways_in(&config, app.status.sources()),
        alerts,
        config_problem: app.status.config_problem(),
        problems: troubles
            .iter()
            .map(ToString::to_string)
            .chain(app.status.holdups_at_the_door())
            .collect(),
        suspect: app.status.suspect().map(|item| item.to_string()),
    }))
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Plugins {
    pub plugins: Vec<PluginStatus>,
}

/// List this host's plugins
#[utoipa::path(get, path = "/api/v1/plugins", tag = "deployment",
    responses((status = 200, description = "The version in use of each, and why its file was refused", body = Plugins)),
)]
pub(super) async fn list_plugins(app: App) -> Json<Plugins> {
    Json(Plugins { plugins: app.status.plugins() })
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Shutdowns {
    pub shutdowns: Vec<ShutdownReport>,
}

/// List the latest stops
#[utoipa::path(get, path = "/api/v1/shutdowns", tag = "deployment",
    responses((status = 200, description = "Their timelines, newest first", body = Shutdowns)),
)]
pub(super) async fn list_shutdowns(app: App) -> Result<Json<Shutdowns>, Problem> {
    Ok(Json(Shutdowns { shutdowns: app.status.shutdowns().await? }))
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Hosts {
    pub hosts: Vec<Host>,
}

/// What a running host says of itself.
#[derive(Serialize, Deserialize, ToSchema)]
#[schema(as = HostInfo)]
pub struct Host {
    /// New at every start.
    pub id: uuid::Uuid,
    pub name: String,
    pub version: String,
    pub started_at: jiff::Timestamp,
    /// Why it takes no jobs just now.
    pub refusing: Option<String>,
    /// The digest of each plugin that its stages use, by name.
    pub plugins: BTreeMap<String, String>,
    /// The stages whose `plugin` or `config` is not that of the host that answers.
    pub differing_stages: Vec<String>,
}

/// List the hosts that share this store
#[utoipa::path(get, path = "/api/v1/hosts", tag = "deployment",
    responses((status = 200, description = "Those that are alive", body = Hosts)),
)]
pub(super) async fn list_hosts(app: App) -> Result<Json<Hosts>, Problem> {
    let hosts = app.status.hosts().await?.into_iter().map(|host| {
        let differing_stages = app.status.differing_stages(&host);
        let HostInfo { id, name, version, started_at, plugins, refusing, .. } = host;
        Host { id, name, version, started_at, refusing, plugins, differing_stages }
    });
    Ok(Json(Hosts { hosts: hosts.collect() }))
}
