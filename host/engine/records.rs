//! Values that every database stores as JSON without looking inside. Their serde form is part
//! of the stored format: add fields with defaults, and never rename or drop one.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub(super) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// What has happened to an item. Only the holder of its claim writes it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct History {
    /// Attempts spent since the item was made or retried by hand.
    #[serde(skip_serializing_if = "is_default")]
    pub failures: u32,
    /// Those that it had begun before it was last retried by hand.
    #[serde(skip_serializing_if = "is_default")]
    pub earlier_attempts: u32,
    /// Calls that a stop cut short, whether they saved first or not.
    #[serde(skip_serializing_if = "is_default")]
    pub interruptions: u32,
    /// The running time of the current attempt so far, which counts toward `timeout`.
    #[serde(skip_serializing_if = "is_default")]
    pub worked_ms: u64,
    /// Calls in a row that suspended unasked with no new checkpoint.
    #[serde(skip_serializing_if = "is_default")]
    pub idle_suspensions: u32,
    /// Whether it gave way with no checkpoint, so that the rest of its attempt is not sliced.
    #[serde(skip_serializing_if = "is_default")]
    pub unsliced: bool,
    /// Calls in a row that sent requests, and were ended for want of a turn with no new checkpoint.
    #[serde(skip_serializing_if = "is_default")]
    pub stalls: u32,
    /// The signals that it last waited for.
    #[serde(skip_serializing_if = "is_default")]
    pub awaited: Vec<String>,
    /// Whether its `wait` stage has set its time running.
    #[serde(skip_serializing_if = "is_default")]
    pub has_waited: bool,
    /// Whether its last call broke a limit in a used instance.
    #[serde(skip_serializing_if = "is_default")]
    pub needs_fresh: bool,
    /// The serial number of the last attempt that got its `timeout` anew, to take a callback.
    #[serde(skip_serializing_if = "is_default")]
    pub overtime_for: u32,
    /// The last failure's message.
    #[serde(skip_serializing_if = "is_default")]
    pub error: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub progress: Option<Progress>,
    /// The tail of the guest's stdout and stderr.
    #[serde(skip_serializing_if = "is_default")]
    pub log: String,
    /// The latest calls that ended, oldest first.
    #[serde(skip_serializing_if = "is_default")]
    pub calls: Vec<CallRecord>,
}

impl History {
    /// The attempt that is running, comes next, or succeeded.
    pub fn attempt(&self) -> u32 {
        self.failures.saturating_add(1)
    }

    /// Tells that attempt from all others, even after a retry by hand.
    pub fn attempt_serial(&self) -> u32 {
        self.earlier_attempts.saturating_add(self.attempt())
    }

    /// Whether it would only send the same requests for ever, unless it may wait longer for turns.
    pub fn is_stalled(&self) -> bool {
        self.stalls >= 2
    }

    /// From its stored form, which is empty for an item that has none yet.
    pub fn parse(stored: &str) -> Result<Self, String> {
        if stored.is_empty() {
            return Ok(Self::default());
        }
        serde_json::from_str(stored).map_err(|error| format!("its history is unreadable: {error}"))
    }

    pub fn stored(&self) -> String {
        // Only a map with keys that are not strings can fail.
        serde_json::to_string(self).unwrap_or_default()
    }

    /// A stored history with a fresh budget, for a retry by hand.
    pub fn renewed(stored: &str) -> String {
        let old = Self::parse(stored).unwrap_or_default();
        let (failures, worked_ms, idle_suspensions, unsliced, progress) = Default::default();
        let (awaited, has_waited) = Default::default();
        Self {
            earlier_attempts: old.attempt_serial(),
            failures,
            worked_ms,
            idle_suspensions,
            unsliced,
            progress,
            awaited,
            has_waited,
            ..old
        }
        .stored()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Progress {
    pub done: u64,
    pub total: Option<u64>,
}

/// One call of a plugin. An attempt takes several if it is suspended or interrupted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CallRecord {
    pub attempt: u32,
    pub outcome: CallOutcome,
    #[serde(default, skip_serializing_if = "is_default")]
    pub error: Option<String>,
    /// Of a call that failed. Schema 001 kept none.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reason: Option<String>,
    pub digest: String,
    /// Milliseconds since the Unix epoch.
    pub started_ms: i64,
    /// From when the item was due to when it was claimed.
    pub waited_ms: u64,
    pub worked_ms: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum CallOutcome {
    Succeeded,
    Failed,
    /// The plugin asked to be called again later.
    Suspended,
    /// The plugin suspended because the host asked it to.
    Saved,
    /// The host ended the call, through no fault of the item's.
    Interrupted,
}

/// All of a checkpoint but the plugin's state and emitted values.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CheckpointInfo {
    /// The plugin version that wrote it.
    pub digest: String,
    /// A hash of the stage's `plugin` and `config`: see `Settings`.
    pub settings: String,
    pub attempt: u32,
    pub worked_ms: u64,
    pub files: Vec<SavedFile>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SavedFile {
    pub name: String,
    /// None for a scratch file.
    pub media_type: Option<String>,
    pub parts: Vec<Part>,
}

/// A piece of a file, written once. A file is its parts, joined.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Part {
    /// The run of the item that wrote it.
    pub run: u64,
    /// Unique within that run.
    pub number: u32,
    pub size: u64,
    /// The CRC-32 of each 256 KiB, big-endian, in base64. Parts written under schema 001 have none.
    #[serde(default, skip_serializing_if = "is_default")]
    pub crcs: String,
}

/// An output file of a succeeded item.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Output {
    pub name: String,
    pub media_type: String,
    pub size: u64,
    pub sha256: String,
    pub parts: Vec<Part>,
}

/// The timeline of one stop.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ShutdownReport {
    /// `SIGTERM`, `SIGINT`, or `fatal` after an error in the host.
    pub signal: String,
    pub host: String,
    pub started_at: Timestamp,
    pub grace_ms: u64,
    /// Whether a second signal cut the stop short.
    pub hurried: bool,
    pub api_stopped_after_ms: u64,
    /// They stop beside the API. It is left out if there are none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sources: Vec<SourceReport>,
    /// In the order they stopped.
    pub stages: Vec<StageReport>,
    /// When the store was given its last write, which is this report. Null in an earlier release's.
    #[serde(default)]
    pub store_stopped_after_ms: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct SourceReport {
    pub name: String,
    pub stopped_after_ms: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct StageReport {
    pub name: String,
    /// Calls that ran to their own end after the signal.
    pub finished: u64,
    /// Calls that suspended when asked.
    pub saved: u64,
    /// Calls cut off at the deadline.
    pub interrupted: u64,
    pub stopped_after_ms: u64,
}

/// What a running host says of itself.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HostInfo {
    /// New at every start.
    pub id: uuid::Uuid,
    pub name: String,
    pub version: String,
    pub started_at: Timestamp,
    /// Plugin name to digest.
    pub plugins: BTreeMap<String, String>,
    /// Stage name to the hash of its `Settings`.
    #[serde(default)]
    pub settings: BTreeMap<String, String>,
    /// The fingerprint of each schedule in its config.
    #[serde(default, skip_serializing_if = "is_default")]
    pub schedules: BTreeMap<String, String>,
    /// Why it takes no jobs just now.
    #[serde(default, skip_serializing_if = "is_default")]
    pub refusing: Option<String>,
}
