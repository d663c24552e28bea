//! Errors, as RFC 9457 problem documents.

use axum::Json;
use axum::http::header::{CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use utoipa::ToSchema;

use super::memory::NoRoom;
use crate::engine::JobId;
use crate::pipeline::Refusal;

pub const MEDIA_TYPE: &str = "application/problem+json";
const RETRY_AFTER_SECONDS: u16 = 2;

/// An RFC 9457 problem document.
#[derive(Debug, Serialize, ToSchema)]
pub struct Problem {
    /// Always `about:blank`: the status says what kind of problem it is.
    pub r#type: &'static str,
    pub title: &'static str,
    #[serde(serialize_with = "as_number")]
    #[schema(value_type = u16)]
    pub status: StatusCode,
    /// The cause, for people.
    pub detail: String,
    /// The other job, when one is in the way.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<uuid::Uuid>)]
    pub job: Option<JobId>,
}

fn as_number<S: serde::Serializer>(status: &StatusCode, to: S) -> Result<S::Ok, S::Error> {
    to.serialize_u16(status.as_u16())
}

impl Problem {
    pub fn new(status: StatusCode, detail: impl Into<String>) -> Self {
        let title = status.canonical_reason().unwrap_or_default();
        Self { r#type: "about:blank", title, status, detail: detail.into(), job: None }
    }

    pub fn bad_request(detail: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, detail)
    }

    pub fn not_found(detail: impl Into<String>) -> Self {
        Self::new(StatusCode::NOT_FOUND, detail)
    }

    pub fn no_job(id: JobId) -> Self {
        Self::not_found(format!("there is no job {id}"))
    }

    pub fn conflict(detail: impl Into<String>) -> Self {
        Self::new(StatusCode::CONFLICT, detail)
    }

    pub fn unprocessable(detail: impl Into<String>) -> Self {
        Self::new(StatusCode::UNPROCESSABLE_ENTITY, detail)
    }

    pub fn unavailable(detail: impl Into<String>) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, detail)
    }

    pub fn naming(self, job: JobId) -> Self {
        Self { job: Some(job), ..self }
    }
}

/// A store's error, whose cause is only for those who hold the token.
impl From<anyhow::Error> for Problem {
    fn from(error: anyhow::Error) -> Self {
        match error.downcast_ref::<NoRoom>() {
            Some(no_room) => Self::unavailable(no_room.to_string()),
            None => Refusal::Store(error).into(),
        }
    }
}

impl From<Refusal> for Problem {
    fn from(refusal: Refusal) -> Self {
        let detail = refusal.to_string();
        match refusal {
            Refusal::Stopping | Refusal::Trouble(_) | Refusal::Store(_) | Refusal::Stuck(_) => {
                Self::unavailable(detail)
            }
            Refusal::NoPipeline { .. } | Refusal::NoSchedule => Self::not_found(detail),
            Refusal::Malformed(_) => Self::bad_request(detail),
            Refusal::TooLarge => Self::new(StatusCode::PAYLOAD_TOO_LARGE, detail),
            Refusal::Taken => Self::conflict(detail),
            Refusal::Unusable(_) => Self::unprocessable(detail),
            Refusal::KeyReused(job) => Self::unprocessable(detail).naming(job),
            Refusal::Conflict { job, .. } => Self::conflict(detail).naming(job),
            Refusal::Full(_) | Refusal::OwnerFull(_) | Refusal::Crowded => {
                Self::new(StatusCode::TOO_MANY_REQUESTS, detail)
            }
        }
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let mut response = (self.status, [(CONTENT_TYPE, MEDIA_TYPE)], Json(&self)).into_response();
        let headers = response.headers_mut();
        match self.status {
            StatusCode::UNAUTHORIZED => {
                headers.insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
            }
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => {
                headers.insert(RETRY_AFTER, RETRY_AFTER_SECONDS.into());
            }
            _ => {}
        }
        response
    }
}
