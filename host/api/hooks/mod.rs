//! Makes jobs of other services' webhooks.

mod strangers;
mod verify;

use std::borrow::Cow;

use axum::Extension;
use axum::http::header::{CONTENT_TYPE, WWW_AUTHENTICATE};
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use ring::digest::{SHA256, digest};
use serde_json::Value;

use super::extract::{Path, Payload};
use super::view::Receipt;
use super::{App, Problem, submit};
use crate::config::{Config, Hook, Verify};
use crate::engine::compared;
use crate::json::Tree;
use crate::pipeline::{Refusal, Submission, json_text, private_key};
pub use strangers::Strangers;
use verify::{header, verify};

/// The hook that a request is for. It may then bring a body, though it has no token.
pub fn named_by<'a>(config: &Config, method: &Method, path: &'a str) -> Option<&'a str> {
    path.strip_prefix("/hooks/")
        .filter(|name| method == Method::POST && config.hooks.contains_key(*name))
}

/// Take a webhook
///
/// It is verified as its `[hooks.NAME]` says, and becomes a job whose request is `{"event", "data"}`.
#[utoipa::path(post, path = "/hooks/{name}", tag = "hooks",
    params(("name" = String, Path, description = "A hook in the config")),
    request_body(content = serde_json::Value, description = "Any JSON, of up to 1 MiB"),
    responses(
        (status = 202, description = "The job is stored", body = Receipt),
        (status = 200, description = "It is a repeat, or has merged into a job", body = Receipt),
        (status = 204, description = "It is GitHub's ping, which makes no job"),
        (status = 400, description = "The body is not JSON"),
        (status = 401, description = "The signature, its time or the login is missing or wrong"),
        (status = 404, description = "There is no such hook"),
        (status = 408, description = "The body came too slowly"),
        (status = 409, description = "Another request's unfinished job holds the `unique_by` value"),
        (status = 413, description = "The body is too large"),
        (status = 422, description = "Its key belongs to another body, or a value that the hook or its pipeline points to is missing"),
        (status = 429, description = "The host or the owner has too many unfinished jobs"),
        (status = 503, description = "It cannot be stored just now"),
    ),
)]
pub(super) async fn take_webhook(
    app: App,
    Path(name): Path<String>,
    headers: HeaderMap,
    body: Option<Extension<Payload>>,
) -> Result<Response, Problem> {
    let config = app.status.config();
    let (Some(hook), Some(Extension(Payload(body)))) = (config.hooks.get(&name), body) else {
        return Err(Problem::not_found("there is no such hook"));
    };
    if let Err(why) = verify(hook, &headers, &body) {
        app.strangers.note(&name, &why);
        return Ok(challenge(hook, why));
    }
    let submit = async {
        let Some((request, key)) = read(&name, hook, &headers, &body)? else {
            tracing::info!(hook = %name, "GitHub's ping has arrived");
            return Ok(StatusCode::NO_CONTENT.into_response());
        };
        let given = Submission {
            pipeline: hook.pipeline.clone(),
            body: request.as_bytes(),
            private_key: Some(private_key(&format!("hooks.{name}"), &key)),
            trace: submit::trace(&headers),
            ..Submission::default()
        };
        Ok(submit::receipt(&app, app.intake.submit("hook", given).await?, Vec::new()))
    };
    // Not every sender tries again, or shows its answers to anyone.
    submit.await.map_err(|refusal: Refusal| {
        let refusal = in_its_terms(hook, refusal);
        app.intake.count_refusal("hook");
        tracing::warn!(hook = %name, why = refusal.to_string(), "a genuine webhook was refused");
        match refusal {
            Refusal::Trouble(trouble) => Problem::unavailable(trouble.what),
            Refusal::Store(_) => Problem::unavailable("the store is unavailable"),
            other => other.into(),
        }
    })
}

/// Its sender gave no `Idempotency-Key`.
fn in_its_terms(hook: &Hook, refusal: Refusal) -> Refusal {
    let Refusal::KeyReused(job) = refusal else { return refusal };
    let (same, other) = match hook.verify {
        Verify::Standard => ("webhook-id", "body"),
        Verify::Github => ("body", "event"),
        Verify::Basic => ("value at key_by", "body"),
    };
    Refusal::Unusable(format!("a webhook with this {same} made job {job}, from another {other}"))
}

/// Some senders give their login only when they are asked for it.
fn challenge(hook: &Hook, why: String) -> Response {
    let scheme =
        if hook.verify == Verify::Basic { r#"Basic realm="drainline""# } else { "Signature" };
    let mut response = Problem::new(StatusCode::UNAUTHORIZED, why).into_response();
    response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static(scheme));
    response
}

/// The job's request and its key. None for a ping.
fn read(
    name: &str,
    hook: &Hook,
    headers: &HeaderMap,
    raw: &[u8],
) -> Result<Option<(String, String)>, Refusal> {
    let header = |name| header(headers, name).map_err(Refusal::Malformed);
    let body =
        if hook.verify == Verify::Github { github_payload(headers, raw)? } else { raw.into() };
    let data = json_text(&body, None)?;
    let event = match hook.verify {
        Verify::Github => Value::from(header("x-github-event")?),
        Verify::Standard | Verify::Basic => {
            let given = compared::exact(Tree::parse(data).as_ref(), "/type").ok().flatten();
            given.filter(Value::is_string).unwrap_or_else(|| name.into())
        }
    };
    let request = format!(r#"{{"event":{event},"data":{data}}}"#);
    let key = match hook.verify {
        Verify::Github if event == "ping" => return Ok(None),
        // Its delivery's id is not signed.
        Verify::Github => hex::encode(digest(&SHA256, raw)),
        Verify::Standard => header("webhook-id")?.into(),
        Verify::Basic => {
            let at = hook.key_by.as_deref().unwrap_or_default();
            let missing = || {
                Refusal::Unusable(format!("the request needs a value at {at}, this hook's key_by"))
            };
            compared::text(Tree::parse(&request).as_ref(), at)
                .map_err(Refusal::Unusable)?
                .ok_or_else(missing)?
        }
    };
    Ok(Some((request, key)))
}

/// GitHub's default is a form, with the JSON in its field `payload`.
fn github_payload<'a>(headers: &HeaderMap, body: &'a [u8]) -> Result<Cow<'a, [u8]>, Refusal> {
    let media_type =
        header(headers, CONTENT_TYPE.as_str()).unwrap_or_default().to_ascii_lowercase();
    if !media_type.starts_with("application/x-www-form-urlencoded") {
        return Ok(body.into());
    }
    let field = url::form_urlencoded::parse(body).find(|(name, _)| name == "payload");
    let (_, payload) =
        field.ok_or_else(|| Refusal::Malformed("the form has no field `payload`".into()))?;
    Ok(payload.into_owned().into_bytes().into())
}
