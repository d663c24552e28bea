//! Reads the parts of a request within the limits, and refuses with a problem document.

use axum::extract::FromRequestParts;
use axum::http::StatusCode;
use axum::http::request::Parts;
use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use jiff::Timestamp;
use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer};

use super::memory::{NoRoom, WAIT_FOR_ROOM};
use super::{CLIENT_TIMEOUT, Problem};
use crate::budget::{Budget, on_loan};
use crate::engine::MAX_REQUEST_SIZE;
use crate::pipeline::A_TIME;

pub const MAX_BODY_SIZE: usize = MAX_REQUEST_SIZE;
/// A body this small needs no loan, so large ones that stall never keep it waiting.
const FREE_BODY_SIZE: usize = 8 * 1024;

pub struct Path<T>(pub T);

impl<S: Send + Sync, T: DeserializeOwned + Send> FromRequestParts<S> for Path<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Problem> {
        match axum::extract::Path::from_request_parts(parts, state).await {
            Ok(axum::extract::Path(value)) => Ok(Self(value)),
            // A malformed id names nothing, just like an unknown one.
            Err(_) => Err(Problem::not_found(format!(
                "{} holds a malformed id or name; a job's id is a whole UUID",
                parts.uri.path()
            ))),
        }
    }
}

/// For an optional parameter.
pub fn time<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Timestamp>, D::Error> {
    let expected = |_| Error::custom(A_TIME);
    Timestamp::deserialize(from).map(Some).map_err(expected)
}

pub struct Query<T>(pub T);

impl<S: Sync, T: DeserializeOwned> FromRequestParts<S> for Query<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        match axum::extract::Query::try_from_uri(&parts.uri) {
            Ok(axum::extract::Query(value)) => Ok(Self(value)),
            Err(rejection) => Err(Problem::bad_request(rejection.body_text())),
        }
    }
}

/// A request's whole body. Every request under `/api/` has one among its extensions.
#[derive(Clone)]
pub struct Payload(pub Bytes);

impl Payload {
    /// `most` is a whole number of MiB. The room is borrowed from each of `budgets`.
    pub async fn read(body: Incoming, most: usize, budgets: &[&Budget]) -> Result<Self, Problem> {
        let late = |_| {
            let detail = format!("the body did not arrive within {CLIENT_TIMEOUT:?}");
            Problem::new(StatusCode::REQUEST_TIMEOUT, detail)
        };
        tokio::time::timeout(CLIENT_TIMEOUT, Self::gather(body, most, budgets))
            .await
            .map_err(late)?
    }

    async fn gather(mut body: Incoming, most: usize, budgets: &[&Budget]) -> Result<Self, Problem> {
        let stated = body.size_hint().exact().map(|length| length as usize);
        let (mut bytes, mut loans, mut piece) = (Vec::new(), Vec::new(), Bytes::new());
        loop {
            let length = stated.unwrap_or(bytes.len() + piece.len());
            if length > most {
                let detail = format!("the body is larger than {} MiB", most >> 20);
                return Err(Problem::new(StatusCode::PAYLOAD_TOO_LARGE, detail));
            } else if length > FREE_BODY_SIZE && loans.is_empty() {
                let room = stated.unwrap_or(most);
                for budget in budgets {
                    let granted = budget.borrow_within(room, WAIT_FOR_ROOM).await;
                    loans.push(granted.ok_or_else(|| Problem::unavailable(NoRoom.to_string()))?);
                }
                bytes.reserve_exact(room - bytes.len());
            }
            bytes.extend_from_slice(&std::mem::take(&mut piece));
            match body.frame().await {
                None => return Ok(Self(on_loan(bytes, loans))),
                Some(Ok(frame)) => piece = frame.into_data().unwrap_or_default(),
                Some(Err(error)) => {
                    return Err(Problem::bad_request(format!("cannot read the body: {error}")));
                }
            }
        }
    }
}
