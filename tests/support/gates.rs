//! Holds a scripted call at a known step until the test lets it go on.

use super::{Site, Value, json};

/// The line that lets a stage see its site's `gates`.
pub const GATES: &str = "grants.read.\"/gates\" = \"gates\"";

/// `config` ends in a stage, which is granted the site's `gates`.
pub fn gated_site(config: &str) -> Site {
    let site = Site::new(&format!("{config}\n{GATES}\n"));
    site.write("gates/.keep", "");
    site
}

/// Waits until the host that runs it has the file `gates/open`.
pub fn gate() -> Value {
    gate_named("open")
}

pub fn gate_named(name: &str) -> Value {
    json!({"do": "wait_for_file", "path": format!("/gates/{name}")})
}

/// Shows in the host's log how far a call has come.
pub fn log(text: &str) -> Value {
    json!({"do": "log", "text": text})
}
