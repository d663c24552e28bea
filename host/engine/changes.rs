//! The writes that a commit adds up to.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::{CardRow, Checkpoint, JobId, JobRow, NewJob, Output, QueueRow, State};

/// What a store writes, in the order of the fields.
#[derive(Default)]
pub struct Changes<'a> {
    pub pauses: BTreeMap<&'a str, bool>,
    /// Each with its `run_at`, on the wall clock.
    pub new_jobs: Vec<(JobRow, &'a NewJob, Option<i64>)>,
    /// A refused job is among both.
    pub changed_jobs: Vec<JobRow>,
    /// These leave the inbox. Each whose id names no job of its own has an alias: the job that it leads to.
    pub admitted_rows: Vec<JobId>,
    pub aliases: Vec<(JobId, JobId)>,
    pub checkpoints: Vec<(i64, &'a Checkpoint)>,
    pub dropped_checkpoints: Vec<i64>,
    pub stashed: Vec<Stashed<'a>>,
    /// Each with its new history, if it has one.
    pub changed_items: Vec<(QueueRow, Option<&'a str>)>,
    /// Those of them whose `owner`, `in_line`, `born_at` or `trail` has changed too.
    pub moved_items: Vec<QueueRow>,
    /// Each with its input, or what names that in the stash. A job's first item has the request.
    pub new_items: Vec<(QueueRow, Cow<'a, str>)>,
    pub merged: Vec<Merged<'a>>,
    /// Each replaces any that an erased job has left.
    pub merged_keys: Vec<MergedKey<'a>>,
    /// Ended items that go back to the queue, with their input and their history `renewed`.
    pub revived: Vec<QueueRow>,
    /// Failed items that become cancelled ones.
    pub voided: Vec<i64>,
    /// These leave the queue, and keep their input.
    pub ended: Vec<Ended<'a>>,
    pub artifacts: Vec<NewArtifact<'a>>,
    /// By `seq` and name. Each replaces any of its name, or with none removes that.
    pub marks: BTreeMap<(i64, String), Option<Cow<'a, str>>>,
    /// These leave the queue, and go nowhere. Their checkpoints may be left for the purge too.
    pub erased_items: Vec<i64>,
    /// None has an item left in the queue. Their other rows, which nothing can reach any more, are
    /// left for `Store::purge`.
    pub erased_jobs: Vec<JobRow>,
    /// To add to the counts of jobs, and of each stage's items.
    pub job_counts: Counts,
    pub item_counts: BTreeMap<Arc<str>, Counts>,
    /// Each replaces any of its id.
    pub cards: Vec<CardRow>,
    pub dropped_cards: Vec<String>,
}

/// A debounced job's new request. With it, the job's `priority` and `line` may have changed, and its
/// first item's `priority` and `limit_key`.
pub struct Merged<'a> {
    pub job: JobRow,
    pub limit_key: Arc<str>,
    pub request: &'a str,
}

/// An idempotency key that leads to a debounced job or to one that it repeated, and the request that came with it.
pub struct MergedKey<'a> {
    pub seq: i64,
    pub pipeline: &'a str,
    pub key: &'a str,
    pub request: &'a str,
}

pub struct Ended<'a> {
    pub row: QueueRow,
    pub state: State,
    /// None to keep the one that it has.
    pub history: Option<Cow<'a, str>>,
    /// A JSON array, if it succeeded and its values are not stashed.
    pub emitted: Option<String>,
}

/// Replaces an item's stashed values from the number `first` on. An item has one in a commit.
pub struct Stashed<'a> {
    pub item: i64,
    pub first: u32,
    pub values: &'a [Arc<str>],
}

pub struct NewArtifact<'a> {
    pub item: i64,
    pub number: u32,
    pub output: &'a Output,
    pub published: bool,
    pub ttl: Duration,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Counts {
    pub unfinished: i64,
    pub succeeded: i64,
    pub failed: i64,
    pub cancelled: i64,
}

impl Counts {
    pub(super) fn add(&mut self, state: State, count: i64) {
        match state {
            State::Queued | State::Running => self.unfinished += count,
            State::Succeeded => self.succeeded += count,
            State::Failed => self.failed += count,
            State::Cancelled => self.cancelled += count,
        }
    }
}

impl Changes<'_> {
    pub fn is_empty(&self) -> bool {
        self.pauses.is_empty()
            && self.changed_jobs.is_empty()
            && self.admitted_rows.is_empty()
            && self.merged_keys.is_empty()
            && self.changed_items.is_empty()
            && self.marks.is_empty()
            && self.item_counts.is_empty()
            && self.erased_jobs.is_empty()
            && self.cards.is_empty()
            && self.dropped_cards.is_empty()
    }
}
