//! What an operator does to all the jobs that match some filters.

use axum::{Extension, Json};
use futures_util::future::try_join_all;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::control::to_the_end;
use super::extract::{Payload, Query};
use super::{App, MAX_LIMIT, Problem};
use crate::engine::{JobId, Retried, State, Woken};
use crate::pipeline::Jobs;
use crate::store::Filter;

/// Jobs sent to the store at once, so that they share commits.
const BATCH: usize = 100;

fn refuse_body(Payload(body): &Payload) -> Result<(), Problem> {
    let refusal = || Problem::bad_request("put the filters and dry_run in the query, not the body");
    matches!(body.trim_ascii(), b"" | b"{}").then_some(()).ok_or_else(refusal)
}

/// Oldest first. They are all listed before any is changed, so none is made meanwhile.
async fn matching(jobs: &Jobs, filter: Filter) -> anyhow::Result<Vec<JobId>> {
    let (mut ids, mut cursor) = (Vec::new(), None);
    loop {
        let page = jobs.list(filter.clone(), cursor, MAX_LIMIT).await?;
        ids.extend(page.jobs.iter().map(|(_, id)| id));
        cursor = page.next();
        if cursor.is_none() {
            ids.reverse();
            return Ok(ids);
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
    let ids =
        matching(&app.jobs, Filter { state, pipeline, stage, owner, since, unfinished: false })
            .await?;
    let mut counts = RetryCounts { matched: ids.len() as u64, retried: 0 };
    for ids in ids.chunks(BATCH).filter(|_| dry_run != Some(true)) {
        let (jobs, ids) = (app.jobs.clone(), ids.to_vec());
        let answers =
            to_the_end(async move { try_join_all(ids.iter().map(|id| jobs.retry(*id))).await });
        counts.retried += answers.await?.iter().filter(|it| **it == Retried::Done).count() as u64;
    }
    Ok(Json(counts))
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
    let ids =
        matching(&app.jobs, Filter { state, pipeline, stage, owner, since, unfinished: true })
            .await?;
    let mut counts = WakeCounts { matched: ids.len() as u64, ..WakeCounts::default() };
    for ids in ids.chunks(BATCH).filter(|_| dry_run != Some(true)) {
        for answer in app.jobs.wake(ids).await? {
            *match answer {
                Woken::Done => &mut counts.woken,
                Woken::NotWaiting => &mut counts.passed_over.not_waiting,
                Woken::AlreadyEnded(_) | Woken::NotFound => &mut counts.passed_over.ended,
            } += 1;
        }
    }
    Ok(Json(counts))
}
