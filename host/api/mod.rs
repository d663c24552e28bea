//! The HTTP face of a host: the API, downloads, probes and the dashboard.

mod app;
mod auth;
pub mod bulk;
mod callbacks;
pub mod control;
mod dashboard;
pub mod deployment;
mod downloads;
mod events;
mod extract;
mod filters;
pub mod history;
mod hooks;
mod items;
mod jobs;
pub mod limits;
mod memory;
mod openapi;
pub mod owners;
mod pages;
mod probes;
mod problem;
pub mod schedules;
mod server;
pub mod signals;
mod slow_clients;
mod status_page;
mod submit;
pub mod submit_bulk;
pub mod view;

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::pipeline::Front;
use app::{App, Context};
pub use extract::MAX_BODY_SIZE;
pub use items::{ArtifactPage, Expired, ItemPage};
pub use jobs::MAX_LIMIT;
use memory::Memory;
use problem::Problem;

/// How long a client may take to send its headers, to send its body, or to read on.
const CLIENT_TIMEOUT: Duration = Duration::from_secs(30);

/// Accepts connections until `stop_accepting`, from when open ones close after their current
/// request. At `close` it ends event streams, and returns once the responses in flight are
/// written, which a slow client can put off: the caller bounds its wait.
pub async fn serve(
    front: Front,
    listener: TcpListener,
    stop_accepting: CancellationToken,
    close: CancellationToken,
) -> anyhow::Result<()> {
    let (status, memory) = (front.status.clone(), Memory::new(front.status.config().api_memory));
    let (jobs, bodies, hook_bodies) =
        (front.jobs.clone(), memory.bodies.clone(), memory.hook_bodies.clone());
    let strangers = hooks::Strangers::new(front.intake.clone());
    let router = router(front, memory, strangers.clone(), close.clone())?;
    server::Server { status, jobs, bodies, hook_bodies, strangers, router, stop_accepting, close }
        .run(listener)
        .await;
    Ok(())
}

fn router(
    front: Front,
    memory: Memory,
    strangers: hooks::Strangers,
    close: CancellationToken,
) -> anyhow::Result<Router> {
    let (router, routes) = OpenApiRouter::new()
        .routes(routes!(submit::submit_job))
        .routes(routes!(submit_bulk::submit_jobs))
        .routes(routes!(hooks::take_webhook))
        .routes(routes!(status_page::show_status))
        .routes(routes!(jobs::list_jobs))
        .routes(routes!(jobs::get_job, control::delete_job))
        .routes(routes!(items::list_items))
        .routes(routes!(items::list_artifacts))
        .routes(routes!(signals::signal_job))
        .routes(routes!(signals::show_link, signals::follow_link))
        .routes(routes!(callbacks::call_back))
        .routes(routes!(events::watch_job))
        .routes(routes!(control::cancel_job))
        .routes(routes!(control::retry_job))
        .routes(routes!(control::wake_job))
        .routes(routes!(bulk::retry_jobs))
        .routes(routes!(bulk::wake_jobs))
        .routes(routes!(bulk::cancel_jobs))
        .routes(routes!(bulk::delete_jobs))
        .routes(routes!(control::pause_stage))
        .routes(routes!(control::resume_stage))
        .routes(routes!(owners::list_owners))
        .routes(routes!(owners::get_owner, owners::set_owner, owners::erase_owner))
        .routes(routes!(schedules::list_schedules))
        .routes(routes!(
            schedules::get_schedule,
            schedules::set_schedule,
            schedules::delete_schedule
        ))
        .routes(routes!(schedules::pause_schedule))
        .routes(routes!(schedules::resume_schedule))
        .routes(routes!(schedules::run_schedule))
        .routes(routes!(deployment::get_stats))
        .routes(routes!(deployment::list_plugins))
        .routes(routes!(deployment::list_shutdowns))
        .routes(routes!(deployment::list_hosts))
        .routes(routes!(history::get_history))
        .routes(routes!(history::list_events))
        .routes(routes!(history::get_failures))
        .routes(routes!(limits::list_limits))
        .routes(routes!(downloads::download))
        .routes(routes!(probes::healthz))
        .routes(routes!(probes::readyz))
        .routes(routes!(probes::metrics))
        .split_for_parts();
    let Front { intake, jobs, owners, schedules, status } = front;
    let description = openapi::describe(routes)?;
    Ok(router
        .route("/openapi.json", get(openapi::document))
        .merge(dashboard::routes())
        .fallback(no_route)
        .method_not_allowed_fallback(async |method: Method| {
            Problem::new(StatusCode::METHOD_NOT_ALLOWED, format!("this route takes no {method}"))
        })
        .with_state(Arc::new(Context {
            intake,
            jobs,
            owners,
            schedules,
            status,
            memory,
            strangers,
            close,
            description,
        })))
}

async fn no_route(uri: Uri, headers: HeaderMap) -> Response {
    if uri.path().starts_with("/files/") {
        return downloads::cut_short(&headers);
    } else if uri.path().starts_with(signals::LINKS) {
        return signals::refuse(Problem::not_found(pages::NOT_VALID), &headers);
    } else if uri.path().starts_with(status_page::LINKS) {
        return status_page::refuse(Problem::not_found(pages::NOT_VALID), &headers);
    }
    Problem::not_found("there is no such route; /openapi.json lists them").into_response()
}
