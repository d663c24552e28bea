//! What has happened in the last week, and what is failing now.

use std::time::Duration;

use axum::Json;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::extract::Query;
use super::{App, Problem};
use crate::pipeline::Failures;
use crate::pipeline::journal::{Event, KEPT_FOR, Point, Step};

const HOUR: Duration = Duration::from_secs(3600);

fn or_ago(since: Option<Timestamp>, usual: Duration) -> Timestamp {
    since.or(Timestamp::now().checked_sub(usual).ok()).unwrap_or_default()
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub struct HistoryQuery {
    stage: Option<String>,
    /// The default is an hour ago.
    #[serde(default, deserialize_with = "super::extract::time")]
    since: Option<Timestamp>,
    /// Steps that begin before this time.
    #[serde(default, deserialize_with = "super::extract::time")]
    before: Option<Timestamp>,
    /// The default is `1m`.
    #[param(inline)]
    step: Option<Step>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct History {
    /// Oldest first. A stage has none for a step in which it had neither calls nor items.
    pub points: Vec<Point>,
    /// If there are too many, the earlier ones are left out: ask again with this as `before`.
    pub next_before: Option<Timestamp>,
}

/// Count each stage's calls, waits and backlog over time
#[utoipa::path(get, path = "/api/v1/history", tag = "deployment",
    params(HistoryQuery),
    responses(
        (status = 200, description = "Up to a week of it, across all hosts", body = History),
        (status = 400, description = "A parameter is unknown or malformed"),
    ),
)]
pub(super) async fn get_history(
    app: App,
    Query(query): Query<HistoryQuery>,
) -> Result<Json<History>, Problem> {
    let times = (or_ago(query.since, HOUR), query.before.unwrap_or(Timestamp::MAX));
    let (points, next_before) =
        app.status.history(query.stage, query.step.unwrap_or_default(), times).await?;
    Ok(Json(History { points, next_before }))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub struct SinceQuery {
    #[serde(default, deserialize_with = "super::extract::time")]
    since: Option<Timestamp>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Events {
    /// Newest first.
    pub events: Vec<Event>,
}

/// List hosts' starts, stops, crashes, reloads and plugin swaps
#[utoipa::path(get, path = "/api/v1/events", tag = "deployment",
    params(SinceQuery),
    responses(
        (status = 200, description = "Those of the last week, or `since`", body = Events),
        (status = 400, description = "A parameter is unknown or malformed"),
    ),
)]
pub(super) async fn list_events(
    app: App,
    Query(query): Query<SinceQuery>,
) -> Result<Json<Events>, Problem> {
    Ok(Json(Events { events: app.status.events(or_ago(query.since, KEPT_FOR)).await? }))
}

/// Group what is failing by cause
#[utoipa::path(get, path = "/api/v1/failures", tag = "deployment",
    params(SinceQuery),
    responses(
        (status = 200, description = "What is failing now, and the spells of the last day, or `since`", body = Failures),
        (status = 400, description = "A parameter is unknown or malformed"),
    ),
)]
pub(super) async fn get_failures(
    app: App,
    Query(query): Query<SinceQuery>,
) -> Result<Json<Failures>, Problem> {
    Ok(Json(app.status.failures(or_ago(query.since, 24 * HOUR)).await?))
}
