//! What a stage tells a notifier.

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Something that happened, such as `{"event": "dump.ready", "data": {"articles": 19}}`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Notice {
    pub event: String,
    #[serde(default)]
    pub data: Value,
}

impl Notice {
    /// A dump has published its zip.
    pub const DUMP_READY: &str = "dump.ready";
    /// An item has failed for good. The host writes this one.
    pub const ITEM_FAILED: &str = "item.failed";
    /// The input of a join's item. The host writes this one.
    pub const ITEMS_JOINED: &str = "items.joined";
    /// What a pipeline's `on_end` gets. The host writes this one.
    pub const JOB_ENDED: &str = "job.ended";
    /// No signal came to a `wait` stage in time. The host writes this one.
    pub const WAIT_TIMEOUT: &str = "wait.timeout";
    /// With the signal's name after it, the event of a signal that ended a wait.
    pub const SIGNAL_PREFIX: &str = "signal.";

    pub fn new(event: impl Into<String>, data: Value) -> Self {
        Self { event: event.into(), data }
    }
}
