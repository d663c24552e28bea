//! The token check. It comes before routing, so no route under `/api/` can forget it.

use axum::http::header::AUTHORIZATION;
use axum::http::{HeaderMap, StatusCode};
use subtle::ConstantTimeEq;

use super::Problem;
use crate::config::Config;

pub fn admit(config: &Config, headers: &HeaderMap) -> Result<(), Problem> {
    let refuse = |detail| Err(Problem::new(StatusCode::UNAUTHORIZED, detail));
    let header = headers.get(AUTHORIZATION);
    let token = match header.and_then(|value| value.as_bytes().split_at_checked("Bearer ".len())) {
        Some((scheme, token)) if scheme.eq_ignore_ascii_case(b"Bearer ") => token.trim_ascii(),
        _ => return refuse("send the API token as `Authorization: Bearer TOKEN`"),
    };
    if token.ct_eq(config.api_token.expose().as_bytes()).into() {
        Ok(())
    } else {
        refuse("the token is not this host's api_token")
    }
}
