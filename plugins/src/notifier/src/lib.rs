//! What the notifiers share: the facts of a notice, its wording, and escaping for each medium.

mod facts;
mod medium;
#[cfg(feature = "post")]
mod post;
mod signals;
mod templates;

pub use facts::{Download, Facts};
pub use medium::{Medium, shorten};
#[cfg(feature = "post")]
pub use post::verdict;
pub use signals::{Lifetime, SignalLinks, delivered, without_signal_links};
pub use templates::{Audience, Message, Templates};

/// A setting as its author meant it: one read from a file may have a BOM and a line ending.
pub fn trimmed(setting: &str) -> &str {
    setting.trim_start_matches('\u{feff}').trim()
}
