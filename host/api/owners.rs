//! Owners: who has work, their weights, and pausing or erasing one.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::http::StatusCode;
use axum::{Extension, Json};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::control::to_the_end;
use super::extract::{Path, Payload, Query};
use super::jobs::checked;
use super::{App, Problem};
use crate::engine::cards;
use crate::engine::compared::is_storable;
use crate::engine::owners::{Listing, MAX_WEIGHT};

const DEFAULT_OWNERS: u32 = 50;

/// One value of `owner_by`, across all pipelines.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Owner {
    pub name: String,
    /// Their share of each stage's time, against the other owners who have items ready there.
    pub weight: u32,
    pub paused: bool,
    /// Whether jobs that they had at a `DELETE` are left. Their newer ones wait until none is.
    pub erasing: bool,
    pub unfinished_jobs: u64,
    /// The same, by pipeline.
    pub pipelines: BTreeMap<String, u64>,
}

impl Owner {
    fn new(name: &str, card: &cards::Owner) -> Self {
        Self {
            name: name.into(),
            weight: card.weight.unwrap_or(1),
            paused: card.paused,
            erasing: card.erasing.is_some(),
            unfinished_jobs: card.unfinished_jobs(),
            pipelines: card
                .unfinished
                .iter()
                .map(|(name, count)| (name.to_string(), *count))
                .collect(),
        }
    }
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct OwnerList {
    pub owners: Vec<Owner>,
    /// For each of them who has any: the items that hosts run, or have claimed to run next.
    pub running: BTreeMap<String, u64>,
    /// The same for all jobs together.
    pub all_running: u64,
}

/// What is left out stays as it is.
#[derive(Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct OwnerSettings {
    #[schema(minimum = 1, maximum = 1000)]
    pub weight: Option<u32>,
    pub paused: Option<bool>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub struct OwnerQuery {
    /// Those whose names start with this, by name, instead of the busiest.
    prefix: Option<String>,
    /// As `prefix`, but in any letter case, and among all who have a stored job. It goes before `prefix`.
    like: Option<String>,
    #[param(minimum = 1, maximum = 1000, default = 50)]
    limit: Option<u32>,
}

fn name_of(owner: String) -> Result<Arc<str>, Problem> {
    let refusal = || Problem::not_found("an owner's name has up to 255 bytes, and no NUL");
    is_storable(&owner).then(|| owner.into()).ok_or_else(refusal)
}

async fn show(app: &App, name: &Arc<str>) -> Result<Json<Owner>, Problem> {
    Ok(Json(Owner::new(name, &app.owners.read(name).await?)))
}

/// List owners
///
/// Only those with unfinished jobs or settings. The ones with the most unfinished jobs come first.
#[utoipa::path(get, path = "/api/v1/owners", tag = "owners",
    params(OwnerQuery),
    responses(
        (status = 200, description = "The owners", body = OwnerList),
        (status = 400, description = "A parameter is unknown or malformed"),
    ),
)]
pub(super) async fn list_owners(
    app: App,
    Query(query): Query<OwnerQuery>,
) -> Result<Json<OwnerList>, Problem> {
    let most = checked(query.limit.unwrap_or(DEFAULT_OWNERS))?;
    let found = match (query.like.as_deref(), query.prefix.as_deref()) {
        (None, None) => app.owners.list(Listing::Busiest, most).await?,
        (Some(text), _) if is_storable(text) => app.owners.like(text, most).await?,
        (None, Some(prefix)) if is_storable(prefix) => {
            app.owners.list(Listing::StartingWith(prefix), most).await?
        }
        _ => Vec::new(),
    };
    let mut all = app.owners.running().await?;
    Ok(Json(OwnerList {
        all_running: all.values().sum(),
        running: found.iter().filter_map(|(name, _)| all.remove_entry(&**name)).collect(),
        owners: found.iter().map(|(name, card)| Owner::new(name, card)).collect(),
    }))
}

/// Show an owner
///
/// One that the host has never heard of has the defaults.
#[utoipa::path(get, path = "/api/v1/owners/{owner}", tag = "owners",
    params(("owner" = String, Path)),
    responses(
        (status = 200, description = "The owner", body = Owner),
        (status = 404, description = "No owner can have that name"),
    ),
)]
pub(super) async fn get_owner(app: App, Path(owner): Path<String>) -> Result<Json<Owner>, Problem> {
    show(&app, &name_of(owner)?).await
}

/// Set an owner's weight, or pause or resume them
///
/// It applies to their backlog at once. A paused owner's running calls finish, and their jobs are still accepted.
#[utoipa::path(put, path = "/api/v1/owners/{owner}", tag = "owners",
    params(("owner" = String, Path)),
    request_body = OwnerSettings,
    responses(
        (status = 200, description = "The owner", body = Owner),
        (status = 400, description = "The body is malformed, or the weight is out of range"),
        (status = 404, description = "No owner can have that name"),
    ),
)]
pub(super) async fn set_owner(
    app: App,
    Path(owner): Path<String>,
    Extension(Payload(body)): Extension<Payload>,
) -> Result<Json<Owner>, Problem> {
    let name = name_of(owner)?;
    let malformed = |why| {
        Problem::bad_request(format!(
            "expected {{\"weight\": 1, \"paused\": false}}, or one of the two: {why}"
        ))
    };
    let text = crate::pipeline::object_text(&body)?;
    let OwnerSettings { weight, paused } = serde_json::from_str(text).map_err(malformed)?;
    if weight.is_some_and(|weight| !(1..=MAX_WEIGHT).contains(&weight)) {
        return Err(Problem::bad_request(format!("weight must be from 1 to {MAX_WEIGHT}")));
    }
    app.owners.set(&name, weight, paused).await?;
    show(&app, &name).await
}

/// Erase an owner
///
/// Stops their work at once, forgets their settings, and erases all the jobs, files and schedules that they have now.
#[utoipa::path(delete, path = "/api/v1/owners/{owner}", tag = "owners",
    params(("owner" = String, Path)),
    responses(
        (status = 202, description = "The erasure has begun; `erasing` turns false at its end", body = Owner),
        (status = 404, description = "No owner can have that name"),
    ),
)]
pub(super) async fn erase_owner(
    app: App,
    Path(owner): Path<String>,
) -> Result<(StatusCode, Json<Owner>), Problem> {
    let name = name_of(owner)?;
    let (owners, own) = (app.owners.clone(), name.clone());
    to_the_end(async move { owners.erase(&own).await }).await?;
    Ok((StatusCode::ACCEPTED, show(&app, &name).await?))
}
