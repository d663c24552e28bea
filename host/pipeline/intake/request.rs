//! Checks a request, and reads from it the values that its pipeline names.

use ring::digest::{SHA256, digest};
use serde_json::Value;

use super::Refusal;
use crate::json::{self, Tree};

/// The store's bound on an owner, a key and a unique value, in bytes.
const MAX_VALUE_SIZE: usize = 255;
const HASHED: &str = "sha256:";

pub fn idempotency_key(key: &[u8]) -> Result<String, Refusal> {
    let printable = key.iter().all(|byte| (b' '..=b'~').contains(byte));
    if printable && (1..=MAX_VALUE_SIZE).contains(&key.len()) {
        return Ok(String::from_utf8_lossy(key).into_owned());
    }
    Err(Refusal::Malformed("an Idempotency-Key is 1 to 255 printable ASCII characters".into()))
}

/// The request's text, which is stored as it came.
pub fn text(body: &[u8]) -> Result<&str, Refusal> {
    let text = str::from_utf8(body)
        .map_err(|error| Refusal::Malformed(format!("the body is not UTF-8: {error}")))?
        .trim_start_matches('\u{feff}');
    json::check(text).map_err(|what| Refusal::Malformed(format!("the body is {what}")))?;
    let object = Some(text.trim_ascii()).filter(|text| text.starts_with('{'));
    object.ok_or_else(|| Refusal::Malformed("the body must be a JSON object".into()))
}

/// Whether the store can hold this as an owner, a key or a unique value.
pub fn is_storable(text: &str) -> bool {
    text.len() <= MAX_VALUE_SIZE && !text.contains('\0')
}

/// The value that tells one user from another, so it must not have been rounded.
fn identity(request: Option<&Tree<'_>>, at: &str) -> Result<Option<Value>, Refusal> {
    let Some(tree) = request.and_then(|request| request.at(at)) else { return Ok(None) };
    let value = tree.exact_value().ok_or_else(|| {
        Refusal::Unusable(format!(
            "the value at {at} cannot be compared: it holds a number that is too long (send it as a \
             string), or half of a surrogate pair"
        ))
    })?;
    Ok(Some(value).filter(|value| !value.is_null()))
}

pub fn owner(request: Option<&Tree<'_>>, at: &str) -> Result<Option<String>, Refusal> {
    match identity(request, at)? {
        None => Ok(None),
        Some(Value::Number(number)) => Ok(Some(number.to_string())),
        Some(Value::String(name)) if is_storable(&name) => Ok(Some(name)),
        Some(_) => Err(Refusal::Unusable(format!(
            "the owner at {at} must be a number, or a string of up to 255 bytes with no NUL"
        ))),
    }
}

pub fn unique(request: Option<&Tree<'_>>, at: &str) -> Result<String, Refusal> {
    let text = match identity(request, at)? {
        None => {
            let detail = format!("the request needs a value at {at}, this pipeline's unique_by");
            return Err(Refusal::Unusable(detail));
        }
        Some(Value::String(text)) => text,
        Some(mut other) => {
            other.sort_all_objects();
            other.to_string()
        }
    };
    // A value that looks like a hash is hashed too, so it cannot stand in for another.
    if is_storable(&text) && !text.starts_with(HASHED) {
        return Ok(text);
    }
    Ok(format!("{HASHED}{}", hex::encode(digest(&SHA256, text.as_bytes()))))
}
