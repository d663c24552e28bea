//! What a `wait` stage does with an item, in place of a plugin's call.

use std::time::Duration;

use humantime::format_duration;

use crate::config::{OnTimeout, Waiting, YEAR};
use crate::engine::{CallEnd, Claim, Doom, GuestExit};

/// The signals to look for. A reload may have changed them since the item began to wait.
pub fn names(wait: &Waiting, claim: &Claim) -> Vec<String> {
    let mut names =
        Vec::from_iter(wait.signals.iter().flatten().chain(&claim.history.awaited).cloned());
    names.sort_unstable();
    names.dedup();
    names
}

/// `signal` is the name and body of the earliest. An item that has waited and finds none has timed out.
pub fn pass(wait: &Waiting, claim: &Claim, signal: Option<(String, String)>) -> CallEnd {
    let emit =
        |value| CallEnd::Returned(GuestExit::Done { emitted: vec![value], outputs: Vec::new() });
    let event = |name: &str, data: &str| {
        emit(format!(r#"{{"event":"{name}","data":{data},"input":{}}}"#, claim.input))
    };
    let timeout = wait.timeout.unwrap_or(YEAR);
    let left =
        if claim.history.has_waited { Duration::ZERO } else { timeout.saturating_sub(claim.age) };
    match (signal, &wait.signals) {
        (Some((name, body)), _) => event(&format!("signal.{name}"), &body),
        (None, names) if !left.is_zero() => CallEnd::Returned(GuestExit::Awaiting {
            names: names.clone().unwrap_or_default(),
            timeout: left,
        }),
        (None, None) => emit(claim.input.to_string()),
        (None, Some(_)) if wait.on_timeout == Some(OnTimeout::Emit) => event("wait.timeout", "{}"),
        (None, Some(names)) => CallEnd::Doomed(Doom::NoSignal(format!(
            "timeout: no signal {} came within {}",
            names.join(" or "),
            format_duration(timeout)
        ))),
    }
}
