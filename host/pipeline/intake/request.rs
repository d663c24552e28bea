//! Checks a request, and reads from it the values that its pipeline names.

use ring::digest::{SHA256, digest};
use serde_json::Value;

use super::Refusal;
use crate::engine::is_exact;

/// Half of what JSON parsers commonly take, since a request travels inside other documents.
const MAX_NESTING: usize = 64;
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

/// The request's text, which is stored as it came so that no number loses digits, and its value.
pub fn parse(body: &[u8]) -> Result<(&str, Value), Refusal> {
    let text = str::from_utf8(body)
        .map_err(|error| Refusal::Malformed(format!("the body is not UTF-8: {error}")))?
        .trim_start_matches('\u{feff}');
    let too_deep = || format!("the body is nested deeper than {MAX_NESTING} levels");
    Err(Refusal::Malformed(match serde_json::from_str::<Value>(text) {
        Ok(value) if nesting(&value) > MAX_NESTING => too_deep(),
        Ok(value) if value.is_object() => return Ok((text.trim_ascii(), value)),
        Ok(_) => "the body must be a JSON object".into(),
        Err(error) if error.to_string().starts_with("recursion limit") => too_deep(),
        Err(error) => format!("the body is not valid JSON: {error}"),
    }))
}

fn nesting(value: &Value) -> usize {
    match value {
        Value::Array(values) => 1 + values.iter().map(nesting).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(nesting).max().unwrap_or(0),
        _ => 0,
    }
}

/// Whether the store can hold this as an owner, a key or a unique value.
pub fn is_storable(text: &str) -> bool {
    text.len() <= MAX_VALUE_SIZE && !text.contains('\0')
}

/// The value that tells one user from another, so it must not have been rounded.
fn identity<'a>(request: &'a Value, at: &str) -> Result<Option<&'a Value>, Refusal> {
    match request.pointer(at) {
        Some(value) if !is_exact(value) => Err(Refusal::Unusable(format!(
            "a number at {at} is too long to compare; send it as a string"
        ))),
        value => Ok(value.filter(|value| !value.is_null())),
    }
}

pub fn owner(request: &Value, at: &str) -> Result<Option<String>, Refusal> {
    match identity(request, at)? {
        None => Ok(None),
        Some(Value::Number(number)) => Ok(Some(number.to_string())),
        Some(Value::String(name)) if is_storable(name) => Ok(Some(name.clone())),
        Some(_) => Err(Refusal::Unusable(format!(
            "the owner at {at} must be a number, or a string of up to 255 bytes with no NUL"
        ))),
    }
}

pub fn unique(request: &Value, at: &str) -> Result<String, Refusal> {
    let text = match identity(request, at)?.cloned() {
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
