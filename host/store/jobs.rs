//! What reads of a store return.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::engine::causes::Failure;
use crate::engine::{
    ArtifactId, Flow, History, ItemId, JobId, Output, Part, Priority, State, Tick, Why,
};

#[derive(Clone, Debug, PartialEq)]
pub struct Job {
    pub id: JobId,
    pub pipeline: String,
    pub state: State,
    pub owner: Option<String>,
    pub priority: Priority,
    /// Its pipeline and the digest of its `order_by` value.
    pub line: Option<Arc<str>>,
    /// The same for its `debounce` value.
    pub debounce: Option<Arc<str>>,
    pub run_at: Option<Timestamp>,
    pub tick: Option<Tick>,
    /// Empty in a summary.
    pub request: String,
    pub flow: Option<Box<Flow>>,
    pub created_at: Timestamp,
    pub finished_at: Option<Timestamp>,
    /// By number.
    pub items: Vec<Item>,
    /// Whether its span has left out later items, or artifacts.
    pub is_cut: bool,
    /// By stage. A page of items has neither these nor artifacts.
    pub item_counts: BTreeMap<String, JobCounts>,
    /// Those that have not been expired, by id.
    pub artifacts: Vec<Artifact>,
}

/// The arguments of one `drainline.submit`, unchecked. One that is too long is cut, but stays too long.
pub struct InboxRow {
    pub id: JobId,
    pub pipeline: Vec<u8>,
    pub request: Vec<u8>,
    pub idempotency_key: Option<Vec<u8>>,
    pub priority: Option<Vec<u8>>,
    pub run_at: Option<Timestamp>,
    pub traceparent: Option<Vec<u8>>,
}

/// Which of a job's artifacts to read.
#[derive(Clone, Debug)]
pub enum Files {
    /// Of these items, in this order.
    Of(Vec<u32>),
    /// The published ones by id, from this item and number on.
    Published(u32, u32),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Item {
    pub id: ItemId,
    pub parent: Option<u32>,
    pub stage: String,
    pub state: State,
    /// Whether it carries its parent's `item.failed` notice.
    pub is_notice: bool,
    pub crashes: u32,
    pub suspect: bool,
    pub digest: Option<String>,
    /// For a queued item that is not yet due: how long until it is.
    pub due_in: Option<Duration>,
    pub standing: Standing,
    /// None if it is larger than its span shows, or an earlier release has dropped it.
    pub input: Option<String>,
    /// A JSON array, empty until it has succeeded. None past its job's `MAX_EMITTED_SHOWN`.
    pub emitted: Option<String>,
    pub history: History,
    /// Whether its log and calls are left out, past its job's `MAX_HISTORY_SHOWN`.
    pub abridged: bool,
}

/// What else may keep a queued item waiting.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Standing {
    pub limit_key: Arc<str>,
    pub in_line: bool,
    pub why: Why,
}

/// Differs after any change to an unfinished job, and is far cheaper to read.
#[derive(Clone, Debug, PartialEq)]
pub struct Revision {
    pub owner: Option<Arc<str>>,
    pub has_ended: bool,
    /// See `Flow::is_mid_control`.
    pub is_mid_control: bool,
    pub items: i64,
    pub unfinished: i64,
    /// Of the `revision` of each unfinished item. Past `CUT_AT` of them, only of those that are held.
    pub sum: i64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Artifact {
    pub id: ArtifactId,
    pub output: Output,
    pub published: bool,
    /// How long it is kept after its job ends.
    pub ttl: Duration,
    /// None while its job is unfinished.
    pub expires_at: Option<Timestamp>,
}

/// An item that has failed, or is in backoff or in the attempt after it.
#[derive(Clone, Debug, PartialEq)]
pub struct FailingItem {
    pub key: i64,
    pub job: JobId,
    pub has_failed: bool,
    pub failure: Failure,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct FailingCounts {
    pub stage: String,
    /// Items that have failed for good, and have been neither retried nor deleted.
    pub failed: u64,
    /// Items that are in backoff, or in the attempt after it.
    pub retrying: u64,
}

/// Some of the pipelines that the store has jobs of.
#[derive(Clone, Debug)]
pub enum Pipelines {
    Only(String),
    AllBut(Vec<String>),
}

/// Which of an item's parts are still needed, read in one snapshot.
#[derive(Debug, Default, PartialEq)]
pub struct PartsInUse {
    /// Those of its checkpoint and of its artifacts that have not expired.
    pub parts: Vec<Part>,
    /// Its current run, if a host holds it.
    pub running: Option<u64>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Stats {
    pub jobs: JobCounts,
    /// Every stage that has ever had an item or been paused, by name.
    pub stages: Vec<StageStats>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct JobCounts {
    pub queued: u64,
    pub running: u64,
    pub succeeded: u64,
    pub failed: u64,
    pub cancelled: u64,
}

impl JobCounts {
    pub fn of(&mut self, state: State) -> &mut u64 {
        match state {
            State::Queued => &mut self.queued,
            State::Running => &mut self.running,
            State::Succeeded => &mut self.succeeded,
            State::Failed => &mut self.failed,
            State::Cancelled => &mut self.cancelled,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct StageStats {
    pub name: String,
    pub paused: bool,
    pub queued: u64,
    pub running: u64,
    /// These two only rise: deleting or retrying a job takes nothing off.
    pub succeeded: u64,
    pub failed: u64,
    /// The age of its oldest unfinished item, of those that have one.
    pub oldest: Option<Duration>,
}
