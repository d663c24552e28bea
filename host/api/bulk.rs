//! What an operator does to all the jobs that match some filters.

use axum::{Extension, Json};
use futures_util::future::try_join_all;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::control::to_the_end;
use super::extract::{Payload, Query};
use super::{App, Problem};
use crate::engine::{JobId, Retried, State, Woken};
use crate::pipeline::Jobs;
use crate::store::Filter;

/// Jobs sent to the store at once, so that they share commits.
const BATCH: u32 = 100;

fn refuse_body(Payload(body): &Payload) -> Result<(), Problem> {
    let refusal = || Problem::bad_request("put the filters and dry_run in the query, not the body");
    matches!(body.trim_ascii(), b"" | b"{}").then_some(()).ok_or_else(refusal)
}

/// Newest first, so it meets no job that is made meanwhile. It gives the count of those that match.
async fn for_each<T: Send + 'static, F: Future<Output = anyhow::Result<T>> + Send + 'static>(
    app: &App,
    filter: Filter,
    dry_run: Option<bool>,
    act: impl Fn(Jobs, JobId) -> F,
    mut count: impl FnMut(T),
) -> anyhow::Result<u64> {
    let (mut matched, mut cursor) = (0, None);
    loop {
        let page = app.jobs.list(filter.clone(), cursor, BATCH).await?;
        matched += page.jobs.len() as u64;
        if dry_run != Some(true) {
            let all = try_join_all(page.jobs.iter().map(|&(_, id)| act(app.jobs.clone(), id)));
            to_the_end(all).await?.into_iter().for_each(&mut count);
        }
        cursor = page.next();
        if cursor.is_none() {
            return Ok(matched);
        }
    }
}

// Unknown fields are refused because a misspelt filter would retry everything.
#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub struct RetryQuery {
    /// Any state but `failed` matches nothing.
    #[param(inline)]
    state: Option<State>,
    pipeline: Option<String>,
    /// Jobs with a failed item in this stage.
    stage: Option<String>,
    owner: Option<String>,
    /// Jobs created at or after this time.
    #[serde(default, deserialize_with = "super::extract::time")]
    since: Option<Timestamp>,
    /// Only count.
    dry_run: Option<bool>,
}

#[derive(Default, Serialize, Deserialize, ToSchema)]
pub struct RetryCounts {
    /// Failed jobs that match the filters.
    pub matched: u64,
    /// Those that are queued again. A retry of one of the others says what is in its way.
    pub retried: u64,
}

/// Retry every failed job that matches
#[utoipa::path(post, path = "/api/v1/jobs/retry", tag = "jobs",
    params(RetryQuery),
    responses(
        (status = 200, description = "How many matched and how many were retried", body = RetryCounts),
        (status = 400, description = "A parameter is unknown or malformed, or there is a body"),
    ),
)]
pub(super) async fn retry_jobs(
    app: App,
    Query(query): Query<RetryQuery>,
    Extension(body): Extension<Payload>,
) -> Result<Json<RetryCounts>, Problem> {
    refuse_body(&body)?;
    let RetryQuery { state, pipeline, stage, owner, since, dry_run } = query;
    if state.is_some_and(|state| state != State::Failed) {
        return Ok(Json(RetryCounts::default()));
    }
    let state = Some(State::Failed);
    let (filter, mut retried) =
        (Filter { state, pipeline, stage, owner, since, unfinished: false }, 0);
    let retry = |jobs: Jobs, id| async move { jobs.retry(id).await };
    let count = |answer| retried += u64::from(answer == Retried::Done);
    let matched = for_each(&app, filter, dry_run, retry, count).await?;
    Ok(Json(RetryCounts { matched, retried }))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub struct WakeQuery {
    /// Without it, only unfinished jobs match.
    #[param(inline)]
    state: Option<State>,
    pipeline: Option<String>,
    /// Jobs with an unfinished item in this stage. With `state`, that item is in the same state.
    stage: Option<String>,
    owner: Option<String>,
    /// Jobs created at or after this time.
    #[serde(default, deserialize_with = "super::extract::time")]
    since: Option<Timestamp>,
    /// Needed if there is no filter.
    all: Option<bool>,
    /// Only count those that match.
    dry_run: Option<bool>,
}

#[derive(Default, Serialize, Deserialize, ToSchema)]
pub struct WakeCounts {
    /// Jobs that match the filters.
    pub matched: u64,
    /// Those that had an item waiting for a time.
    pub woken: u64,
    pub passed_over: NotWoken,
}

#[derive(Default, Serialize, Deserialize, ToSchema)]
pub struct NotWoken {
    /// None of their items waits for a time.
    pub not_waiting: u64,
    /// They have ended, or been deleted.
    pub ended: u64,
}

/// Wake every job that matches
#[utoipa::path(post, path = "/api/v1/jobs/wake", tag = "jobs",
    params(WakeQuery),
    responses(
        (status = 200, description = "How many matched, were woken and were passed over", body = WakeCounts),
        (status = 400, description = "A parameter is unknown or malformed, there is neither a filter nor `all=true`, or there is a body"),
    ),
)]
pub(super) async fn wake_jobs(
    app: App,
    Query(query): Query<WakeQuery>,
    Extension(body): Extension<Payload>,
) -> Result<Json<WakeCounts>, Problem> {
    refuse_body(&body)?;
    let WakeQuery { state, pipeline, stage, owner, since, all, dry_run } = query;
    let has_filter = [&pipeline, &stage, &owner].iter().any(|it| it.is_some());
    if !(has_filter || state.is_some() || since.is_some() || all == Some(true)) {
        return Err(Problem::bad_request("give a filter, or all=true to wake every job"));
    }
    let filter = Filter { state, pipeline, stage, owner, since, unfinished: true };
    let mut counts = WakeCounts::default();
    let wake = |jobs: Jobs, id| async move { jobs.wake(id).await };
    let count = |answer| match answer {
        Woken::Done => counts.woken += 1,
        Woken::NotWaiting => counts.passed_over.not_waiting += 1,
        Woken::AlreadyEnded(_) | Woken::NotFound => counts.passed_over.ended += 1,
    };
    counts.matched = for_each(&app, filter, dry_run, wake, count).await?;
    Ok(Json(counts))
}
