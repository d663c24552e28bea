//! The HTTP front. It answers 202 once the job is stored, and checks no token.

use crate::adder::Adder;
use crate::queue::{Job, Queues};
use crate::stages;
use axum::routing::{get, post};
use axum::{Json, Router, extract::State, http::StatusCode};

type Failure = (StatusCode, String);

pub fn routes(adder: Adder, queues: Queues) -> Router {
    Router::new()
        .route("/", post(submit).with_state(adder))
        .route("/unfinished", get(unfinished).with_state(queues))
        .route("/succeeded", get(async || Json(stages::succeeded())))
}

async fn submit(State(adder): State<Adder>, Json(job): Json<Job>) -> Result<StatusCode, Failure> {
    adder.add(job).await.map_err(failure)?;
    Ok(StatusCode::ACCEPTED)
}

async fn unfinished(State(queues): State<Queues>) -> Result<Json<u64>, Failure> {
    queues.unfinished().await.map(Json).map_err(failure)
}

fn failure(error: impl ToString) -> Failure {
    (StatusCode::INTERNAL_SERVER_ERROR, error.to_string())
}
