//! The config's limits, and how much of each is in use.

use axum::Json;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{App, Problem};

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Limits {
    /// By name.
    pub limits: Vec<Limit>,
}

/// Keys are stored only as digests, so they are counted and not named; and only up to 2,000.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct Limit {
    pub name: String,
    #[schema(example = "300/1m")]
    pub rate: Option<String>,
    pub burst: Option<u32>,
    pub concurrency: Option<u32>,
    pub by: Option<String>,
    pub by_input: Option<String>,
    /// Those that list it.
    pub stages: Vec<String>,
    /// Calls, under all its keys.
    pub running: u32,
    /// Items. For a long queue the figure lags.
    pub waiting: u64,
    /// Those that have a running call, have spent some of the rate, or are held.
    pub keys: u32,
    /// Those under which no item may start just now.
    pub closed_keys: u32,
    /// Those that a call has closed for a time, as after a 429.
    pub held_keys: u32,
    /// When the last hold ends.
    pub held_until: Option<Timestamp>,
}

/// List the limits, with their use and holds
#[utoipa::path(get, path = "/api/v1/limits", tag = "deployment",
    responses((status = 200, description = "Those in this host's config, as all hosts use them", body = Limits)),
)]
pub(super) async fn list_limits(app: App) -> Result<Json<Limits>, Problem> {
    let (config, (mut uses, waiting)) = (app.status.config(), app.status.limit_use().await?);
    let limits = config.limits.iter().map(|(name, limit)| {
        let used = uses.remove(name.as_str()).unwrap_or_default();
        let stages = config.stages.iter().filter(|(_, stage)| stage.limits.contains(name));
        Limit {
            name: name.clone(),
            rate: limit
                .rate
                .map(|it| format!("{}/{}", it.count, humantime::format_duration(it.period))),
            burst: limit.burst,
            concurrency: limit.concurrency,
            by: limit.by.clone(),
            by_input: limit.by_input.clone(),
            stages: stages.map(|(name, _)| name.clone()).collect(),
            running: used.running,
            waiting: waiting.get(name).copied().unwrap_or(0),
            keys: used.keys,
            closed_keys: used.closed_keys,
            held_keys: used.held_keys,
            held_until: used.held_for.and_then(|wait| Timestamp::now().checked_add(wait).ok()),
        }
    });
    Ok(Json(Limits { limits: limits.collect() }))
}
