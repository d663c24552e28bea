//! Reads jobs and their items, one or a page at a time.

use anyhow::Result;
use axum::Json;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use utoipa::{IntoParams, ToSchema};

use super::extract::{Path, Query};
use super::view::{Item, Job};
use super::{App, Problem};
use crate::engine::{ITEM_BITS, JobId, State};
use crate::pipeline::{Holdups, Jobs};
use crate::store::{Filter, PAGE_BUDGET, Span};

const DEFAULT_JOBS: u32 = 50;
const DEFAULT_ITEMS: u32 = 100;
pub const MAX_LIMIT: u32 = 1000;

/// Get a job
#[utoipa::path(get, path = "/api/v1/jobs/{id}", tag = "jobs",
    params(("id" = Uuid, Path)),
    responses(
        (status = 200, description = "The job", body = Job),
        (status = 404, description = "There is no such job"),
    ),
)]
pub async fn get_job(app: App, Path(id): Path<JobId>) -> Result<Json<Job>, Problem> {
    let job = app.jobs.read(id, Span::Whole).await?.ok_or_else(|| Problem::no_job(id))?;
    let holdups = app.jobs.holdups_of(&job).await?;
    Ok(Json(Job::new(&app.jobs, job, &holdups)?))
}

fn checked(limit: u32) -> Result<u32, Problem> {
    let refusal = || Problem::bad_request(format!("limit must be from 1 to {MAX_LIMIT}"));
    Some(limit).filter(|limit| (1..=MAX_LIMIT).contains(limit)).ok_or_else(refusal)
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub struct ItemQuery {
    /// The previous page's `next_cursor`.
    #[param(value_type = Option<String>, pattern = "^[0-9]{1,9}$")]
    cursor: Option<u32>,
    /// The most items in the page. A page of large items holds fewer.
    #[param(minimum = 1, maximum = 1000, default = 100)]
    limit: Option<u32>,
}

#[derive(Serialize, ToSchema)]
pub struct ItemPage {
    /// Oldest first. None is abridged, and each has all that it emitted.
    items: Vec<Item>,
    /// Null on the last page.
    next_cursor: Option<String>,
}

/// List a job's items
#[utoipa::path(get, path = "/api/v1/jobs/{id}/items", tag = "jobs",
    params(("id" = Uuid, Path), ItemQuery),
    responses(
        (status = 200, description = "A page of its items", body = ItemPage),
        (status = 400, description = "A parameter is unknown or malformed"),
        (status = 404, description = "There is no such job"),
    ),
)]
pub async fn list_items(
    app: App,
    Path(id): Path<JobId>,
    Query(query): Query<ItemQuery>,
) -> Result<Json<ItemPage>, Problem> {
    // A higher number would reach into the next job's keys.
    let first = query.cursor.unwrap_or(0).min((1 << ITEM_BITS) - 1);
    let span = Span::Page { first, limit: checked(query.limit.unwrap_or(DEFAULT_ITEMS))? };
    let job = app.jobs.read(id, span).await?.ok_or_else(|| Problem::no_job(id))?;
    let holdups = app.jobs.holdups_of(&job).await?;
    let last = job.items.last().filter(|_| job.more_items);
    let next_cursor = last.map(|item| (item.id.number + 1).to_string());
    let items = job.items.into_iter().map(|item| Item::new(item, &holdups));
    Ok(Json(ItemPage { items: items.collect::<Result<_>>()?, next_cursor }))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub struct ListQuery {
    #[param(inline)]
    state: Option<State>,
    pipeline: Option<String>,
    /// Jobs with an item in this stage. With `state`, that item is in the same state.
    stage: Option<String>,
    /// The request's value at its pipeline's `owner_by`.
    owner: Option<String>,
    /// Jobs created at or after this time.
    #[serde(default, deserialize_with = "super::extract::time")]
    since: Option<Timestamp>,
    /// The previous page's `next_cursor`.
    #[param(value_type = Option<String>, pattern = "^[0-9]{1,18}$")]
    cursor: Option<i64>,
    /// The most jobs in the page. A page of large jobs holds fewer.
    #[param(minimum = 1, maximum = 1000, default = 50)]
    limit: Option<u32>,
}

#[derive(Serialize, ToSchema)]
pub struct JobPage {
    /// Newest first.
    #[schema(value_type = Vec<Job>)]
    jobs: Vec<Box<RawValue>>,
    /// Null on the last page.
    next_cursor: Option<String>,
}

/// List jobs
#[utoipa::path(get, path = "/api/v1/jobs", tag = "jobs",
    params(ListQuery),
    responses(
        (status = 200, description = "A page of the jobs that match", body = JobPage),
        (status = 400, description = "A parameter is unknown or malformed"),
    ),
)]
pub async fn list_jobs(app: App, Query(query): Query<ListQuery>) -> Result<Json<JobPage>, Problem> {
    let ListQuery { state, pipeline, stage, owner, since, cursor, limit } = query;
    let filter = Filter { state, pipeline, stage, owner, since };
    Ok(Json(page(&app.jobs, filter, cursor, checked(limit.unwrap_or(DEFAULT_JOBS))?).await?))
}

async fn page(from: &Jobs, filter: Filter, mut cursor: Option<i64>, limit: u32) -> Result<JobPage> {
    let holdups = from.holdups().await?;
    let (mut jobs, mut size) = (Vec::new(), 0);
    loop {
        let found = from.list(filter.clone(), cursor, limit - jobs.len() as u32).await?;
        let mut more = found.more;
        for (place, id) in found.jobs {
            if size >= PAGE_BUDGET {
                more = true;
                break;
            }
            cursor = Some(place);
            match shown(from, id, filter.state, &holdups).await {
                Ok(json) => {
                    size += json.as_ref().map_or(0, |json| json.get().len());
                    jobs.extend(json);
                }
                // If the store is down, this fails too.
                Err(why) => {
                    from.revision(id).await?;
                    tracing::warn!(job = %id, "it is unreadable, and not listed: {why:#}");
                }
            }
        }
        if !more || jobs.len() as u32 >= limit || size >= PAGE_BUDGET {
            let next_cursor = cursor.filter(|_| more).map(|cursor| cursor.to_string());
            return Ok(JobPage { jobs, next_cursor });
        }
    }
}

/// None if it has moved on from `state`, or been deleted, since it was listed.
async fn shown(
    from: &Jobs,
    id: JobId,
    state: Option<State>,
    holdups: &Holdups,
) -> Result<Option<Box<RawValue>>> {
    let job =
        from.read(id, Span::Whole).await?.filter(|job| state.is_none_or(|is| is == job.state));
    job.map(|job| Ok(to_raw_value(&Job::new(from, job, holdups)?)?)).transpose()
}
