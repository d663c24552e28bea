//! What supervisors and monitors ask, with no token.

use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;

use super::{App, Problem};
use crate::pipeline::Refusal;

const OPENMETRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// Whether the process is alive
#[utoipa::path(get, path = "/healthz", tag = "probes",
    responses((status = 200, description = "It is, even while it stops", body = String)),
)]
pub async fn healthz() -> &'static str {
    "ok\n"
}

/// Whether the host should be sent jobs
#[utoipa::path(get, path = "/readyz", tag = "probes",
    responses(
        (status = 200, description = "It should", body = String),
        (status = 503, description = "It is stopping, short of disk space, cannot rely on its store or bucket, or has a stage that cannot claim"),
    ),
)]
pub async fn readyz(app: App) -> Result<&'static str, Problem> {
    match app.status.ready().await {
        Ok(()) => Ok("ready\n"),
        // The cause may name paths and addresses.
        Err(Refusal::Store(_)) => Err(Problem::unavailable("the store is unavailable")),
        Err(Refusal::Trouble(trouble)) => Err(Problem::unavailable(trouble.what)),
        Err(refusal) => Err(refusal.into()),
    }
}

/// Metrics for Prometheus
#[utoipa::path(get, path = "/metrics", tag = "probes",
    responses((status = 200, description = "Text, as `application/openmetrics-text`")),
)]
pub async fn metrics(app: App) -> impl IntoResponse {
    ([(CONTENT_TYPE, OPENMETRICS)], app.status.metrics().await)
}
