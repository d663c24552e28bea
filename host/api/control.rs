//! What an operator does to jobs and stages.

use std::time::Duration;

use axum::Json;
use axum::http::StatusCode;
use axum::response::Response;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::extract::{Path, Query};
use super::jobs::{ViewQuery, show_job};
use super::view::{Job, View};
use super::{App, Problem};
use crate::config::Action;
use crate::engine::{Cancelled, JobId, Rerun, Retried, State, Woken};

/// How long the answer to a change waits for room. A 503 would say that nothing had changed.
const ONCE_DONE: Duration = Duration::MAX;

/// Runs `work` to its end even if the client hangs up, which drops the handler.
pub(super) async fn to_the_end<T: Send + 'static>(
    work: impl Future<Output = anyhow::Result<T>> + Send + 'static,
) -> anyhow::Result<T> {
    tokio::spawn(work).await?
}

/// Cancel a job
///
/// Stops its running plugins and sends no notice but its pipeline's `on_end`. Cancelling twice is harmless.
#[utoipa::path(post, path = "/api/v1/jobs/{id}/cancel", tag = "jobs",
    params(("id" = Uuid, Path), ViewQuery),
    responses(
        (status = 200, description = "The job. It is cancelled, or will be once its `on_end` is over", body = Job),
        (status = 400, description = "A parameter is malformed"),
        (status = 404, description = "There is no such job"),
        (status = 409, description = "It has already succeeded or failed"),
    ),
)]
pub(super) async fn cancel_job(
    app: App,
    Path(id): Path<JobId>,
    Query(query): Query<ViewQuery>,
) -> Result<Response, Problem> {
    let (id, jobs) = (app.job(id).await?, app.jobs.clone());
    let view =
        if app.access.can(Action::Read) { query.view.unwrap_or_default() } else { View::Summary };
    match to_the_end(async move { jobs.cancel(id).await }).await? {
        Cancelled::Done | Cancelled::Begun(_) => show_job(app, (id, view), ONCE_DONE).await,
        Cancelled::AlreadyEnded(state) => Err(already_ended(id, state)),
        Cancelled::NotFound => Err(Problem::no_job(id)),
    }
}

/// Delete a job
///
/// Cancels it, then erases its files, checkpoints, logs and keys.
#[utoipa::path(delete, path = "/api/v1/jobs/{id}", tag = "jobs",
    params(("id" = Uuid, Path)),
    responses(
        (status = 204, description = "The job is erased"),
        (status = 404, description = "There is no such job"),
    ),
)]
pub(super) async fn delete_job(app: App, Path(id): Path<JobId>) -> Result<StatusCode, Problem> {
    let (id, jobs) = (app.job(id).await?, app.jobs.clone());
    let existed = to_the_end(async move { jobs.delete(&[id]).await }).await? > 0;
    if existed { Ok(StatusCode::NO_CONTENT) } else { Err(Problem::no_job(id)) }
}

// Other parameters have always been ignored here.
#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct RetryQuery {
    /// Rerun only this stage's failed items.
    item_stage: Option<String>,
    /// Change nothing. The answer is the `409` that a retry would get, or else the job's summary.
    dry_run: Option<bool>,
    #[param(inline)]
    view: Option<View>,
}

/// Retry a job
///
/// Reruns its failed items with a fresh budget, and cancels their unsent failure notices.
#[utoipa::path(post, path = "/api/v1/jobs/{id}/retry", tag = "jobs",
    params(("id" = Uuid, Path), RetryQuery),
    responses(
        (status = 200, description = "The job, with its failed items queued again", body = Job),
        (status = 400, description = "A parameter is malformed"),
        (status = 404, description = "There is no such job"),
        (status = 409, description = "Nothing failed, it was refused as it came in, its joins have run, the artifacts it needs are gone, or another job holds its `unique_by` value"),
    ),
)]
pub(super) async fn retry_job(
    app: App,
    Path(id): Path<JobId>,
    Query(query): Query<RetryQuery>,
) -> Result<Response, Problem> {
    let (id, jobs) = (app.job(id).await?, app.jobs.clone());
    let refuse = |why: &str| Problem::conflict(format!("cannot retry job {id}: {why}"));
    let place =
        query.item_stage.as_ref().map(|stage| format!(" in {stage:.60}")).unwrap_or_default();
    let asked =
        Rerun { stage: query.item_stage.map(Into::into), is_trial: query.dry_run == Some(true) };
    let view = if asked.is_trial { View::Summary } else { query.view.unwrap_or_default() };
    match to_the_end(async move { jobs.retry(id, &asked).await }).await? {
        Retried::Done | Retried::Partly(_) => show_job(app, (id, view), ONCE_DONE).await,
        Retried::NothingFailed(State::Cancelled) => Err(refuse("it was cancelled")),
        Retried::NothingFailed(state) => {
            Err(refuse(&format!("its state is {state}, and it has no failed item{place}")))
        }
        Retried::JoinsOver => {
            Err(refuse("the joins that its failed items lead to have run without them"))
        }
        Retried::Refused => {
            Err(refuse("it was refused as it came in; mend it and submit it again"))
        }
        Retried::ArtifactsGone => Err(refuse("the artifacts that it needs have expired")),
        Retried::Conflict(other) => {
            Err(refuse(&format!("job {other} holds its unique_by value")).naming(other))
        }
        Retried::NotFound => Err(Problem::no_job(id)),
    }
}

/// Wake a job
///
/// Its items that wait for a time are due at once: those before `run_at`, in a debounce, in backoff, asleep or suspended.
#[utoipa::path(post, path = "/api/v1/jobs/{id}/wake", tag = "jobs",
    params(("id" = Uuid, Path), ViewQuery),
    responses(
        (status = 200, description = "The job, none of whose items waits for a time", body = Job),
        (status = 400, description = "A parameter is malformed"),
        (status = 404, description = "There is no such job"),
        (status = 409, description = "It has ended"),
    ),
)]
pub(super) async fn wake_job(
    app: App,
    Path(id): Path<JobId>,
    Query(query): Query<ViewQuery>,
) -> Result<Response, Problem> {
    let id = app.job(id).await?;
    match app.jobs.wake(&[id]).await?.pop().unwrap_or(Woken::NotFound) {
        Woken::Done | Woken::NotWaiting => {
            show_job(app, (id, query.view.unwrap_or_default()), ONCE_DONE).await
        }
        Woken::AlreadyEnded(state) => Err(already_ended(id, state)),
        Woken::NotFound => Err(Problem::no_job(id)),
    }
}

fn already_ended(id: JobId, state: State) -> Problem {
    Problem::conflict(format!("job {id} has already ended: its state is {state}"))
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct StageSwitch {
    pub name: String,
    pub paused: bool,
}

/// Pause a stage
///
/// Running items finish and no more start, on any host, until it is resumed.
#[utoipa::path(post, path = "/api/v1/stages/{name}/pause", tag = "stages",
    params(("name" = String, Path)),
    responses(
        (status = 200, description = "The stage is paused", body = StageSwitch),
        (status = 404, description = "There is no such stage"),
    ),
)]
pub(super) async fn pause_stage(
    app: App,
    Path(name): Path<String>,
) -> Result<Json<StageSwitch>, Problem> {
    switch(app, name, true).await
}

/// Resume a stage
#[utoipa::path(post, path = "/api/v1/stages/{name}/resume", tag = "stages",
    params(("name" = String, Path)),
    responses(
        (status = 200, description = "The stage is not paused", body = StageSwitch),
        (status = 404, description = "There is no such stage"),
    ),
)]
pub(super) async fn resume_stage(
    app: App,
    Path(name): Path<String>,
) -> Result<Json<StageSwitch>, Problem> {
    switch(app, name, false).await
}

async fn switch(app: App, name: String, paused: bool) -> Result<Json<StageSwitch>, Problem> {
    // A stage that is gone from this host's config may still run on another host, or come back.
    let known = app.status.config().stages.contains_key(&name)
        || app.status.stats().await?.stages.iter().any(|stage| stage.name == name);
    if !known {
        return Err(Problem::not_found(format!("there is no stage {name:?}")));
    }
    app.jobs.set_paused(&name, paused).await?;
    tracing::info!(stage = %name, "{}", if paused { "paused" } else { "resumed" });
    Ok(Json(StageSwitch { name, paused }))
}
