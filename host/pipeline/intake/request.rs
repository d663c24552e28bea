//! Checks a request, and reads from it the values that its pipeline names.

use std::fmt::Display;

use serde_json::Value;

use super::Refusal;
use crate::engine::compared::{self, MAX_VALUE_SIZE, is_storable};
use crate::json::{self, Tree};

pub fn idempotency_key(key: &[u8]) -> Result<String, Refusal> {
    let printable = key.iter().all(|byte| (b' '..=b'~').contains(byte));
    if printable && (1..=MAX_VALUE_SIZE).contains(&key.len()) {
        return Ok(String::from_utf8_lossy(key).into_owned());
    }
    Err(Refusal::Malformed("an Idempotency-Key is 1 to 255 printable ASCII characters".into()))
}

/// A body's text, as it came. `if_empty` stands in for none.
pub fn json_text<'a>(body: &'a [u8], if_empty: Option<&'a str>) -> Result<&'a str, Refusal> {
    let text = str::from_utf8(body)
        .map_err(|error| Refusal::Malformed(format!("the body is not UTF-8: {error}")))?
        .trim_start_matches('\u{feff}');
    let text = if_empty.filter(|_| text.trim_ascii().is_empty()).unwrap_or(text);
    json::check(text).map_err(|what| Refusal::Malformed(format!("the body is {what}")))?;
    Ok(text.trim_ascii())
}

pub fn object_text(body: &[u8]) -> Result<&str, Refusal> {
    let object = Some(json_text(body, None)?).filter(|text| text.starts_with('{'));
    object.ok_or_else(|| Refusal::Malformed("the body must be a JSON object".into()))
}

/// An empty name is as good as none, but is still shown.
pub fn owner(
    request: Option<&Tree<'_>>,
    at: &str,
    is_required: bool,
) -> Result<Option<String>, Refusal> {
    let name = match compared::exact(request, at).map_err(Refusal::Unusable)? {
        None => None,
        Some(Value::Number(number)) => Some(number.to_string()),
        Some(Value::String(name)) if is_storable(&name) => Some(name),
        Some(_) => {
            return Err(Refusal::Unusable(format!(
                "the owner at {at} must be a number, or a string of up to 255 bytes with no NUL"
            )));
        }
    };
    if is_required && name.as_deref().is_none_or(str::is_empty) {
        let detail =
            format!("the request needs an owner at {at}, since this pipeline has owner_required");
        return Err(Refusal::Unusable(detail));
    }
    Ok(name)
}

/// `what` names the option that has the pointer.
pub fn needed(request: Option<&Tree<'_>>, at: &str, what: impl Display) -> Result<String, Refusal> {
    let missing = || Refusal::Unusable(format!("the request needs a value at {at}, {what}"));
    compared::text(request, at).map_err(Refusal::Unusable)?.ok_or_else(missing)
}
