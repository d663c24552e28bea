//! Checks a webhook's signature or login, on its raw bytes and in constant time.

use axum::http::HeaderMap;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use jiff::Timestamp;
use ring::hmac;
use subtle::ConstantTimeEq;

use crate::api::auth;
use crate::config::{Hook, Verify};

const MOST_SKEW_SECONDS: u64 = 300;

/// The error is in words for its sender.
pub fn verify(hook: &Hook, headers: &HeaderMap, body: &[u8]) -> Result<(), String> {
    match hook.verify {
        Verify::Standard => standard(hook, headers, body),
        Verify::Github => {
            let given = header(headers, "x-hub-signature-256")?.strip_prefix("sha256=");
            signed(hook, &[body], &Vec::from_iter(given.and_then(|it| hex::decode(it).ok())))
        }
        Verify::Basic => {
            let given = auth::credentials(headers, "Basic").and_then(|it| STANDARD.decode(it).ok());
            let given = given.ok_or("send the user and password as `Authorization: Basic`")?;
            let fits = hook.keys().any(|key| key.ct_eq(&given).into());
            fits.then_some(()).ok_or_else(|| "the user or the password is wrong".into())
        }
    }
}

pub fn header<'a>(headers: &'a HeaderMap, name: &str) -> Result<&'a str, String> {
    let value = headers.get(name).and_then(|value| value.to_str().ok()).filter(|it| !it.is_empty());
    value.ok_or_else(|| format!("the header {name} is missing"))
}

fn standard(hook: &Hook, headers: &HeaderMap, body: &[u8]) -> Result<(), String> {
    let (id, sent) = (header(headers, "webhook-id")?, header(headers, "webhook-timestamp")?);
    let given = header(headers, "webhook-signature")?.split(' ');
    let given =
        Vec::from_iter(given.filter_map(|it| STANDARD.decode(it.strip_prefix("v1,")?).ok()));
    signed(hook, &[id.as_bytes(), b".", sent.as_bytes(), b".", body], &given)?;
    match sent.parse().map(|sent| Timestamp::now().as_second().abs_diff(sent)) {
        Ok(..=MOST_SKEW_SECONDS) => Ok(()),
        Ok(skew) => Err(format!(
            "webhook-timestamp is {skew} s from this host's clock, and may be 5 minutes"
        )),
        Err(_) => Err("webhook-timestamp must be whole seconds since 1970".into()),
    }
}

/// The body is hashed once for each secret, however many signatures came.
fn signed(hook: &Hook, parts: &[&[u8]], given: &[Vec<u8>]) -> Result<(), String> {
    let fits = |key: Vec<u8>| {
        let mut mac = hmac::Context::with_key(&hmac::Key::new(hmac::HMAC_SHA256, &key));
        parts.iter().for_each(|part| mac.update(part));
        let expected = mac.sign();
        given.iter().any(|signature| signature.ct_eq(expected.as_ref()).into())
    };
    hook.keys()
        .any(fits)
        .then_some(())
        .ok_or_else(|| "the signature does not fit this hook's secret and the body".into())
}
