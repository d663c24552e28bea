//! Signals, sent with the token or by a signed link.

use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::extract::{Path, Payload, Query};
use super::pages::{self, bad_link, gone};
use super::{App, Problem};
use crate::config::MAX_SIGNAL_NAMES;
use crate::engine::{ItemId, JobId, Signalled};
use crate::pipeline::{Jobs, Refusal};

pub const LINKS: &str = "/signals/";
const JOB_ENDED: &str = "The job that this link is for has ended.";
const BUTTON: &str = r#"<form method="post"><button>Confirm</button></form>"#;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub struct SignalQuery {
    /// An item's id or number: only it and its descendants get the signal.
    item: Option<String>,
}

/// A signal that its job has.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct SignalReceipt {
    #[schema(value_type = uuid::Uuid)]
    pub job: JobId,
    pub name: String,
    /// Whether it had this one already.
    pub repeated: bool,
}

/// Send a job a signal
///
/// Every item that waits for it gets it, now or later. The body is any JSON, and none counts as `{}`.
#[utoipa::path(post, path = "/api/v1/jobs/{id}/signals/{name}", tag = "jobs",
    params(("id" = Uuid, Path), ("name" = String, Path, pattern = "^[A-Za-z0-9][A-Za-z0-9_.-]{0,99}$"), SignalQuery),
    request_body(content = Option<serde_json::Value>),
    responses(
        (status = 202, description = "It is stored", body = SignalReceipt),
        (status = 200, description = "The job has it already, with the same body", body = SignalReceipt),
        (status = 400, description = "The name, a parameter or the body is malformed"),
        (status = 404, description = "There is no such job or item"),
        (status = 409, description = "The job has it with another body, has ended, or has signals of 100 other names"),
        (status = 413, description = "The body is larger than 1 MiB"),
    ),
)]
pub(super) async fn signal_job(
    app: App,
    Path((job, name)): Path<(JobId, String)>,
    Query(SignalQuery { item }): Query<SignalQuery>,
    Extension(Payload(body)): Extension<Payload>,
) -> Result<Response, Problem> {
    let job = app.job(job).await?;
    let missing = || match &item {
        Some(item) => Problem::not_found(format!("there is no job {job} with an item {item:?}")),
        None => Problem::no_job(job),
    };
    let number = |item: &str| match item.parse::<ItemId>() {
        Ok(id) => (id.job == job).then_some(id.number),
        Err(_) => item.parse().ok(),
    };
    let number = item.as_deref().map(|item| number(item).ok_or_else(missing)).transpose()?;
    let answer = app.jobs.signal(job, number, name.clone(), &body).await?;
    Ok(receipt(job, name, answer, missing)?.into_response())
}

fn receipt(
    job: JobId,
    name: String,
    answer: Signalled,
    missing: impl FnOnce() -> Problem,
) -> Result<SignalReceipt, Problem> {
    let refuse = |why: String| Err(Problem::conflict(format!("job {job} {why}")));
    match answer {
        Signalled::Stored | Signalled::Repeated => {
            Ok(SignalReceipt { job, name, repeated: answer == Signalled::Repeated })
        }
        Signalled::OtherBody => refuse(format!("already has the signal {name}, with another body")),
        Signalled::AlreadyEnded(state) => {
            refuse(format!("has already ended: its state is {state}"))
        }
        Signalled::TooManyNames => {
            refuse(format!("already has signals of {MAX_SIGNAL_NAMES} other names"))
        }
        Signalled::NotFound | Signalled::Stale => Err(missing()),
    }
}

impl IntoResponse for SignalReceipt {
    fn into_response(self) -> Response {
        (if self.repeated { StatusCode::OK } else { StatusCode::ACCEPTED }, Json(self))
            .into_response()
    }
}

fn verify<'a>(jobs: &Jobs, uri: &'a Uri) -> Result<(ItemId, &'a str), Problem> {
    jobs.verify_signal_link(uri.path().strip_prefix(LINKS).unwrap_or_default()).map_err(bad_link)
}

/// Whether the request may bring a body, though it has no token.
pub fn is_signed(jobs: &Jobs, method: &Method, uri: &Uri) -> bool {
    method == Method::POST && verify(jobs, uri).is_ok()
}

pub fn refuse(problem: Problem, asked: &HeaderMap) -> Response {
    pages::refuse("Nothing was sent", problem, asked)
}

/// Show a signal's link
///
/// It changes nothing, since mail scanners follow links. The page has a button that posts.
#[utoipa::path(get, path = "/signals/{item}/{name}/{expiry}/{signature}", tag = "links",
    params(("item" = String, Path), ("name" = String, Path), ("expiry" = String, Path), ("signature" = String, Path)),
    responses(
        (status = 200, description = "The page", content_type = "text/html"),
        (status = 403, description = "This host did not make the link"),
        (status = 404, description = "The link is malformed"),
        (status = 410, description = "The link has expired, or its job is gone"),
        (status = 503, description = "The store cannot be read just now"),
    ),
)]
pub(super) async fn show_link(app: App, uri: Uri, headers: HeaderMap) -> Response {
    let show = async {
        let (item, name) = verify(&app.jobs, &uri)?;
        let job = app
            .jobs
            .revision(item.job)
            .await
            .map_err(|error| unavailable(&Refusal::Store(error)))?;
        Ok(match job.ok_or_else(job_gone)?.has_ended {
            true => pages::page("Nothing is waiting", JOB_ENDED, ""),
            false => pages::page(
                &format!("Send \u{201c}{name}\u{201d}?"),
                "Nothing is sent until you confirm.",
                BUTTON,
            ),
        })
    };
    show.await.map_or_else(|problem| refuse(problem, &headers), IntoResponse::into_response)
}

/// Send a signal by its link
///
/// Use the link that a plugin got from `signal-url` as it is. The body is any JSON, and none counts as `{}`.
#[utoipa::path(post, path = "/signals/{item}/{name}/{expiry}/{signature}", tag = "links",
    params(("item" = String, Path), ("name" = String, Path), ("expiry" = String, Path), ("signature" = String, Path)),
    request_body(content = Option<serde_json::Value>),
    responses(
        (status = 202, description = "It is stored", body = SignalReceipt),
        (status = 200, description = "The job has it already, with the same body", body = SignalReceipt),
        (status = 400, description = "The body is malformed"),
        (status = 403, description = "This host did not make the link"),
        (status = 404, description = "The link is malformed"),
        (status = 409, description = "The job has it with another body, has ended, or has signals of 100 other names"),
        (status = 410, description = "The link has expired, or its job is gone"),
        (status = 413, description = "The body is larger than 1 MiB"),
        (status = 503, description = "It cannot be stored just now"),
    ),
)]
pub(super) async fn follow_link(
    app: App,
    uri: Uri,
    headers: HeaderMap,
    body: Option<Extension<Payload>>,
) -> Response {
    let send = async {
        let (ItemId { job, number }, name) = verify(&app.jobs, &uri)?;
        let body = body.map(|Extension(Payload(body))| body).unwrap_or_default();
        match app.jobs.signal(job, Some(number), name.into(), &body).await {
            Ok(Signalled::AlreadyEnded(_)) => Err(Problem::conflict(JOB_ENDED)),
            Ok(answer) => receipt(job, name.into(), answer, job_gone),
            Err(refusal @ Refusal::Malformed(_)) => Err(refusal.into()),
            Err(refusal) => Err(unavailable(&refusal)),
        }
    };
    match send.await {
        Ok(receipt) if pages::is_browser(&headers) => {
            let page = pages::page(
                &format!("Sent \u{201c}{}\u{201d}", receipt.name),
                "If another answer came before it, that one counts. You can close this page.",
                "",
            );
            (receipt.into_response().status(), page).into_response()
        }
        Ok(receipt) => receipt.into_response(),
        Err(problem) => refuse(problem, &headers),
    }
}

fn job_gone() -> Problem {
    gone("The job that this link is for has expired or was deleted.")
}

/// The cause goes to the log, since a link's holder is no operator.
pub(super) fn unavailable(cause: &Refusal) -> Problem {
    tracing::warn!("cannot serve a signal's link: {cause}");
    Problem::unavailable("This link cannot be used just now. Try again in a moment.")
}
