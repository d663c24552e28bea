//! Posts a notice as a signed Standard Webhook.

mod signature;

use drainline_notifier::{Download, Lifetime, SignalLinks, delivered, trimmed};
use drainline_sdk::http::{Request, status_failure};
use drainline_sdk::{Failure, Item, Notice, OrFail, Outcome, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, value::RawValue};
use std::time::{Duration, UNIX_EPOCH};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Config {
    url: String,
    secret: String,
    #[serde(default)]
    signals: Vec<String>,
    #[serde(default)]
    pass_on: bool,
    #[serde(default)]
    signal_lifetime: Lifetime,
}

#[derive(Serialize)]
struct Payload {
    r#type: String,
    timestamp: String,
    data: Data,
}

#[derive(Serialize)]
struct Data {
    #[serde(flatten)]
    notice: Map<String, Value>,
    job_id: String,
    /// Verbatim, so that no number loses digits.
    request: Box<RawValue>,
    artifacts: Vec<Download>,
}

fn run(item: &Item) -> Result<Outcome> {
    let config: Config = item.config()?;
    let notice: Notice = item.input()?;
    let now = UNIX_EPOCH.elapsed().transient("cannot read the clock")?.as_secs();
    let first_try: Option<u64> = item.last_checkpoint()?;
    let time = UNIX_EPOCH + Duration::from_secs(first_try.unwrap_or(now));
    let mut data = fields(notice.data);
    if notice.event == Notice::WAIT_TIMEOUT || notice.event.starts_with(Notice::SIGNAL_PREFIX) {
        data.extend(item.input::<Map<_, _>>()?.remove_entry("input"));
    }
    let signal_urls = SignalLinks::of(item, config.signal_lifetime).named(&config.signals)?;
    if !signal_urls.is_empty() {
        data.insert("signal_urls".into(), Value::from_iter(signal_urls));
    }
    let payload = Payload {
        r#type: notice.event,
        timestamp: humantime::format_rfc3339_seconds(time).to_string(),
        data: Data {
            notice: data,
            job_id: item.job_id(),
            request: item.request()?,
            artifacts: Download::list(item, true),
        },
    };
    let body = serde_json::to_string(&payload).permanent("cannot write the payload")?;

    let id = format!("msg_{}", item.key());
    let signature = signature::sign(trimmed(&config.secret), &id, now, &body)?;
    let request = Request::post(trimmed(&config.url))
        .header("webhook-id", id)
        .header("webhook-timestamp", now.to_string())
        .header("webhook-signature", signature)
        .body("application/json", body);
    let sent = request.send().and_then(|response| match response.is_success() {
        true => delivered(item, config.pass_on),
        false => Err(refusal(response.status(), response.retry_after(), response.describe())),
    });
    // The event's time stays the same on later tries. A first success needs no write for that.
    if sent.is_err() && first_try.is_none() {
        item.checkpoint(&now)?;
    }
    sent
}

/// The notice's data as fields, less any that would repeat a name in [`Data`].
fn fields(data: Value) -> Map<String, Value> {
    let mut fields = match data {
        Value::Object(fields) => fields,
        Value::Null => Map::new(),
        value => Map::from_iter([("value".to_owned(), value)]),
    };
    fields.retain(|name, _| !matches!(name.as_str(), "job_id" | "request" | "artifacts"));
    fields
}

/// Only 410 means stop. A receiver that is mid-deployment or has the wrong secret answers with
/// other 4xx codes, and can be mended.
fn refusal(status: u16, after: Option<Duration>, message: String) -> Failure {
    match status {
        410 | 429 => status_failure(status, after, message),
        _ => Failure::Transient { message, after },
    }
}

drainline_sdk::plugin!(run);

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn data_holds_the_notice_and_the_exact_request() {
        let data = |notice| {
            let data = Data {
                notice: fields(notice),
                job_id: "j".into(),
                request: drainline_sdk::from_json("request", r#"{"n":123456789012345678901234}"#)
                    .unwrap(),
                artifacts: Vec::new(),
            };
            serde_json::to_string(&data).unwrap()
        };
        let rest = r#""job_id":"j","request":{"n":123456789012345678901234},"artifacts":[]}"#;
        assert_eq!(data(json!({"a": 1, "request": 2})), format!(r#"{{"a":1,{rest}"#));
        assert_eq!(data(json!([1])), format!(r#"{{"value":[1],{rest}"#));
        assert_eq!(data(json!(null)), format!("{{{rest}"));
    }

    #[test]
    fn only_gone_is_permanent() {
        let wait = Duration::from_secs(9);
        let refusal = |status| refusal(status, Some(wait), "m".into());
        assert_eq!(refusal(410), Failure::permanent("m"));
        assert_eq!(refusal(429), Failure::Throttled(wait));
        for status in [302, 400, 401, 404, 500, 503] {
            assert_eq!(
                refusal(status),
                Failure::Transient { message: "m".into(), after: Some(wait) }
            );
        }
    }
}
