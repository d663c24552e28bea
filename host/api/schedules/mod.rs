//! Schedules: those of the config, and those that an application keeps.

pub mod view;

use std::sync::Arc;

use axum::Extension;
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};
use utoipa::IntoParams;

use super::extract::{Path, Payload, Query};
use super::jobs::{JSON, checked};
use super::view::Receipt;
use super::{App, Problem, submit};
use crate::engine::compared::is_storable;
use crate::engine::ticks::Edited;
use crate::engine::ticks::read::Stored;
use crate::json;
use crate::pipeline::{Refusal, object_text};
use view::{Schedule, SchedulePage, ScheduleSettings};

const DEFAULT_SCHEDULES: u32 = 50;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub struct ScheduleQuery {
    /// The request's value at its pipeline's `owner_by`.
    owner: Option<String>,
    /// The previous page's `next_cursor`.
    cursor: Option<String>,
    /// The most schedules in the page. A page of large ones holds fewer.
    #[param(minimum = 1, maximum = 1000, default = 50)]
    limit: Option<u32>,
}

fn name_of(name: String) -> Result<Arc<str>, Problem> {
    let refusal = || Problem::not_found("a schedule's name has up to 255 bytes, and no NUL");
    is_storable(&name).then(|| name.into()).ok_or_else(refusal)
}

fn as_json(document: &impl Serialize) -> Result<Response, Problem> {
    let mut text = Vec::new();
    json::write(&mut text, document).map_err(anyhow::Error::from)?;
    Ok(([(CONTENT_TYPE, JSON)], text).into_response())
}

/// One of a pipeline that the token may not use is as good as none.
async fn find(app: &App, name: &Arc<str>) -> Result<Stored, Problem> {
    let found = app.schedules.read(name).await?;
    Ok(found
        .filter(|it| app.access.pipelines().has(&it.schedule.pipeline))
        .ok_or(Refusal::NoSchedule)?)
}

async fn is_hidden(app: &App, name: &Arc<str>) -> Result<bool, Problem> {
    let allowed = app.access.pipelines();
    Ok(allowed.0.is_some()
        && app.schedules.read(name).await?.is_some_and(|it| !allowed.has(&it.schedule.pipeline)))
}

async fn show(app: &App, name: &Arc<str>) -> Result<Response, Problem> {
    as_json(&Schedule::from(find(app, name).await?))
}

fn done(edited: Edited) -> Result<(), Problem> {
    match edited {
        Edited::Done => Ok(()),
        Edited::NotFound => Err(Refusal::NoSchedule.into()),
        Edited::Configured => Err(Problem::conflict(
            "this schedule comes from the config: change it there, or pause it",
        )),
    }
}

/// A pipeline that is missing is the schedule's fault, and not the URL's.
fn refused(refusal: Refusal) -> Problem {
    match refusal {
        Refusal::NoPipeline { .. } => Problem::unprocessable(refusal.to_string()),
        other => other.into(),
    }
}

/// List schedules
#[utoipa::path(get, path = "/api/v1/schedules", tag = "schedules",
    params(ScheduleQuery),
    responses(
        (status = 200, description = "A page of the schedules, from the config and the API", body = SchedulePage),
        (status = 400, description = "A parameter is unknown or malformed"),
    ),
)]
pub(super) async fn list_schedules(
    app: App,
    Query(ScheduleQuery { owner, cursor, limit }): Query<ScheduleQuery>,
) -> Result<Response, Problem> {
    let most = checked(limit.unwrap_or(DEFAULT_SCHEDULES))?;
    if !cursor.as_deref().is_none_or(is_storable) {
        return Err(Problem::bad_request("cursor must be a page's next_cursor"));
    }
    let (found, next) = app
        .schedules
        .list((owner.as_deref(), app.access.pipelines()), cursor.as_deref(), most)
        .await?;
    let schedules = found.into_iter().map(Schedule::from).collect();
    as_json(&SchedulePage { schedules, next_cursor: next.map(|name| name.to_string()) })
}

/// Show a schedule
#[utoipa::path(get, path = "/api/v1/schedules/{name}", tag = "schedules",
    params(("name" = String, Path)),
    responses(
        (status = 200, description = "The schedule", body = Schedule),
        (status = 404, description = "There is no such schedule"),
    ),
)]
pub(super) async fn get_schedule(app: App, Path(name): Path<String>) -> Result<Response, Problem> {
    show(&app, &name_of(name)?).await
}

/// Make or replace a schedule
///
/// Its ticks stay as they are unless `cron`, `every` or `timezone` has changed, and then go on from now.
#[utoipa::path(put, path = "/api/v1/schedules/{name}", tag = "schedules",
    params(("name" = String, Path)),
    request_body = ScheduleSettings,
    responses(
        (status = 200, description = "The schedule", body = Schedule),
        (status = 400, description = "The body is malformed, or a field is unknown or has a bad value"),
        (status = 404, description = "No schedule can have that name"),
        (status = 409, description = "It comes from the config, or is of a pipeline that the token may not use"),
        (status = 413, description = "The body is too large"),
        (status = 422, description = "There is no such pipeline, or it would refuse the request"),
    ),
)]
pub(super) async fn set_schedule(
    app: App,
    Path(name): Path<String>,
    Extension(Payload(body)): Extension<Payload>,
) -> Result<Response, Problem> {
    let name = name_of(name)?;
    let given = ScheduleSettings::parse(object_text(&body)?)
        .map_err(|why| Problem::bad_request(format!("{:.400}", why.to_string())))?;
    let (cadence, request) = (given.cadence(), given.request.get());
    cadence.timetable().map_err(|(field, why)| Problem::bad_request(format!("{field}: {why}")))?;
    if !request.starts_with('{') {
        return Err(Problem::bad_request("request: expected a JSON object"));
    }
    if is_hidden(&app, &name).await? {
        return Err(Problem::conflict(
            "this name is taken by a schedule that the token may not change",
        ));
    } else if app.access.pipelines().0.is_some() {
        app.intake.require(&given.pipeline, app.access.pipelines()).map_err(refused)?;
    }
    let set = app.schedules.set(&name, (&given.pipeline, request), cadence, given.paused);
    done(set.await.map_err(refused)?)?;
    show(&app, &name).await
}

/// Delete a schedule
///
/// The jobs that it has made stay.
#[utoipa::path(delete, path = "/api/v1/schedules/{name}", tag = "schedules",
    params(("name" = String, Path)),
    responses(
        (status = 204, description = "The schedule is gone"),
        (status = 404, description = "There is no such schedule"),
        (status = 409, description = "It comes from the config"),
    ),
)]
pub(super) async fn delete_schedule(
    app: App,
    Path(name): Path<String>,
) -> Result<StatusCode, Problem> {
    let name = name_of(name)?;
    if is_hidden(&app, &name).await? {
        return Err(Refusal::NoSchedule.into());
    }
    done(app.schedules.delete(&name).await?).map(|()| StatusCode::NO_CONTENT)
}

/// Pause a schedule
///
/// It makes no ticks, and misses none. One from the config stays paused through reloads and restarts.
#[utoipa::path(post, path = "/api/v1/schedules/{name}/pause", tag = "schedules",
    params(("name" = String, Path)),
    responses(
        (status = 200, description = "The schedule", body = Schedule),
        (status = 404, description = "There is no such schedule"),
    ),
)]
pub(super) async fn pause_schedule(
    app: App,
    Path(name): Path<String>,
) -> Result<Response, Problem> {
    switch(&app, &name_of(name)?, true).await
}

/// Resume a schedule
#[utoipa::path(post, path = "/api/v1/schedules/{name}/resume", tag = "schedules",
    params(("name" = String, Path)),
    responses(
        (status = 200, description = "The schedule, which goes on from its next tick", body = Schedule),
        (status = 404, description = "There is no such schedule"),
    ),
)]
pub(super) async fn resume_schedule(
    app: App,
    Path(name): Path<String>,
) -> Result<Response, Problem> {
    switch(&app, &name_of(name)?, false).await
}

async fn switch(app: &App, name: &Arc<str>, paused: bool) -> Result<Response, Problem> {
    if is_hidden(app, name).await? {
        return Err(Refusal::NoSchedule.into());
    }
    done(app.schedules.set_paused(name, paused).await?)?;
    show(app, name).await
}

/// Run a schedule now
///
/// Submits its job, even while it is paused or its last job is unfinished. No tick moves.
#[utoipa::path(post, path = "/api/v1/schedules/{name}/run", tag = "schedules",
    params(
        ("name" = String, Path),
        ("Idempotency-Key" = Option<String>, Header, nullable = false, pattern = "^[!-~]([ -~]{0,253}[!-~])?$",
            description = "Makes a repeat of this request return the same job"),
    ),
    responses(
        (status = 202, description = "The job is stored", body = Receipt),
        (status = 200, description = "The same request made this job earlier, or this one has merged into it", body = Receipt),
        (status = 400, description = "The key is malformed"),
        (status = 404, description = "There is no such schedule"),
        (status = 409, description = "Another request's unfinished job holds the `unique_by` value"),
        (status = 422, description = "Its pipeline is gone or would refuse the request, or the key belongs to another request"),
        (status = 429, description = "The host or the owner has too many unfinished jobs"),
    ),
)]
pub(super) async fn run_schedule(
    app: App,
    Path(name): Path<String>,
    headers: HeaderMap,
) -> Result<Response, Problem> {
    let sent = submit::sent_with(&app, &headers)?;
    let admitted = app.schedules.run(&find(&app, &name_of(name)?).await?, sent).await;
    Ok(submit::receipt(&app, admitted.map_err(refused)?, Vec::new()))
}
