//! The token check. It comes before routing, and a route that is not listed here takes only `api_token`.

use std::sync::Arc;

use axum::http::header::AUTHORIZATION;
use axum::http::request::Parts;
use axum::http::{HeaderMap, Method, StatusCode};
use subtle::ConstantTimeEq;

use super::Problem;
use crate::config::{Action, Config, Secret, Token};
use crate::pipeline::Allowed;

/// What a request's token allows.
#[derive(Clone, Default)]
pub enum Access {
    #[default]
    Nothing,
    Narrow(Arc<Token>),
    Everything,
}

impl Access {
    pub fn can(&self, action: Action) -> bool {
        match self {
            Self::Nothing => false,
            Self::Narrow(token) => token.can(action),
            Self::Everything => true,
        }
    }

    pub fn pipelines(&self) -> Allowed<'_> {
        Allowed(match self {
            Self::Nothing => Some(&[]),
            Self::Narrow(token) => token.pipelines.as_deref(),
            Self::Everything => None,
        })
    }
}

/// The action that opens a route under `/api/` to a narrow token. Its handler keeps to the token's pipelines.
pub fn action(method: &Method, path: &str) -> Option<Action> {
    let method = if method == Method::HEAD { "GET" } else { method.as_str() };
    Some(match (method, &Vec::from_iter(path.strip_prefix("/api/")?.splitn(6, '/'))[..]) {
        ("POST", [pipeline] | [pipeline, "bulk"]) if *pipeline != "v1" => Action::Submit,
        (
            "GET",
            ["v1", "jobs"]
            | ["v1", "jobs", _]
            | ["v1", "jobs", _, "items" | "artifacts" | "events"],
        ) => Action::Read,
        ("POST", ["v1", "jobs", _, "cancel"]) => Action::Cancel,
        ("POST", ["v1", "jobs", _, "signals", _]) => Action::Signal,
        ("GET", ["v1", "schedules"])
        | ("GET" | "PUT" | "DELETE", ["v1", "schedules", _])
        | ("POST", ["v1", "schedules", _, "pause" | "resume" | "run"]) => Action::Schedule,
        _ => return None,
    })
}

/// What follows the scheme in `Authorization`.
pub fn credentials<'a>(headers: &'a HeaderMap, scheme: &str) -> Option<&'a [u8]> {
    let (given, rest) = headers.get(AUTHORIZATION)?.as_bytes().split_at_checked(scheme.len())?;
    Some(rest.strip_prefix(b" ")?.trim_ascii())
        .filter(|_| given.eq_ignore_ascii_case(scheme.as_bytes()))
}

pub fn admit(config: &Config, request: &Parts) -> Result<Access, Problem> {
    let unknown = |detail| Problem::new(StatusCode::UNAUTHORIZED, detail);
    let given = credentials(&request.headers, "Bearer")
        .ok_or_else(|| unknown("send the API token as `Authorization: Bearer TOKEN`"))?;
    let fits = |secret: &Secret| bool::from(given.ct_eq(secret.expose().as_bytes()));
    if fits(&config.api_token) {
        return Ok(Access::Everything);
    }
    let (name, token) = (config.tokens.iter().find(|(_, token)| token.secret.iter().any(fits)))
        .ok_or_else(|| {
            unknown("the token is not this host's api_token, nor one of its [tokens]")
        })?;
    let needed = match action(&request.method, request.uri.path()) {
        Some(action) if token.can(action) => return Ok(Access::Narrow(Arc::new(token.clone()))),
        Some(action) => format!("\"{action}\" in `can`"),
        None => "api_token".into(),
    };
    Err(Problem::new(
        StatusCode::FORBIDDEN,
        format!("the token {name} may not do this: it needs {needed}"),
    ))
}
