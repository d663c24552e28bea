//! A chat service's verdict on a post.

use drainline_sdk::http::{Response, parse_retry_after, status_failure};
use drainline_sdk::{Failure, Result};
use serde_json::Value;
use std::time::{Duration, SystemTime};

/// The services' refusals are a line or two. Anything longer is some proxy's page.
const LONGEST_REFUSAL: u64 = 4096;

pub fn verdict(response: Response) -> Result<()> {
    if response.is_success() {
        return Ok(());
    }
    let (status, retry_after, summary) =
        (response.status(), response.retry_after(), response.describe());
    let body = response.bytes(LONGEST_REFUSAL).unwrap_or_default();
    Err(refusal(status, retry_after, summary, &String::from_utf8_lossy(&body)))
}

/// Quotes only the forms that the services use, since other error pages may echo the secret URL.
fn refusal(status: u16, retry_after: Option<Duration>, summary: String, body: &str) -> Failure {
    let json: Value = serde_json::from_str(body).unwrap_or_default();
    let slack =
        Some(body.trim()).filter(|code| code.bytes().all(|b| b.is_ascii_lowercase() || b == b'_'));
    let (discord, ntfy) = (json["message"].as_str(), json["error"].as_str());
    let reason = discord.or(ntfy).or(slack);
    // ntfy ends some errors with a link to its manual.
    let reason = reason.and_then(|reason| reason.split("; see ").next());
    let message = match reason.filter(|reason| !reason.is_empty() && !reason.contains('/')) {
        Some(reason) => format!("{summary}: {}", reason.escape_debug()),
        None => summary,
    };
    // Discord's body has the wait in seconds, with a fraction.
    let exact = parse_retry_after(&json["retry_after"].to_string(), SystemTime::now());
    status_failure(status, exact.or(retry_after), message)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_gives_the_reason_but_no_url() {
        for (body, message) in [
            ("channel_not_found", "404: channel_not_found"),
            (r#"{"message": "Unknown Webhook", "code": 10015}"#, "404: Unknown Webhook"),
            (r#"{"code": 40401, "error": "page not found"}"#, "404: page not found"),
            ("Cannot POST /services/secret", "404"),
            (r#"{"message": "no route for /services/secret"}"#, "404"),
            ("", "404"),
        ] {
            assert_eq!(refusal(404, None, "404".into(), body), Failure::permanent(message));
        }
    }

    #[test]
    fn throttling_takes_the_most_exact_wait() {
        let throttled = |body| refusal(429, Some(Duration::from_secs(3)), String::new(), body);
        assert_eq!(
            throttled(r#"{"retry_after": 2.5}"#),
            Failure::Throttled(Duration::from_millis(2500))
        );
        assert_eq!(throttled("rate_limited"), Failure::Throttled(Duration::from_secs(3)));
    }
}
