//! What the rules can ask of a store about single jobs, and its answers.

use std::sync::Arc;

use crate::engine::{ItemRow, QueueRow, State};

/// A row of the table `marks`: a text that a job keeps under a name, until it is erased.
#[derive(Clone, Debug, PartialEq)]
pub struct Mark {
    pub seq: i64,
    /// ASCII.
    pub name: String,
    pub body: String,
}

/// A job's first `most` marks that come after one name and before another, by their bytes.
#[derive(Clone, Debug)]
pub struct MarkRange {
    pub seq: i64,
    pub after: String,
    pub before: String,
    pub most: u32,
}

impl MarkRange {
    /// Those whose name is `prefix` and then a text that sorts after `after`.
    pub(in crate::engine) fn within(seq: i64, prefix: &str, after: &str, most: u32) -> Self {
        Self { seq, after: format!("{prefix}{after}"), before: format!("{prefix}\u{7f}"), most }
    }
}

/// In a commit, it is only about jobs whose rows are locked, and it locks the queue rows that it reads.
#[derive(Debug, Default)]
pub struct JobQuery {
    /// By `seq` and name.
    pub marks: Vec<(i64, String)>,
    pub range: Option<MarkRange>,
    /// Counts of these jobs' items.
    pub tallies: Vec<i64>,
    /// By key, whether they have ended or not.
    pub items: Vec<i64>,
    /// So many of a job's queue rows, from a key on. Those that are locked are skipped.
    pub stretch: Option<(i64, u32)>,
    /// From the stash, by key and number.
    pub values: Vec<(i64, u32)>,
    /// Of these unfinished items.
    pub sizes: Vec<i64>,
}

#[derive(Default)]
pub struct JobFound {
    /// In any order.
    pub marks: Vec<Mark>,
    /// By name.
    pub range: Vec<Mark>,
    /// Every unfinished item counts as queued. A job, stage and state may come twice.
    pub tallies: Vec<(i64, Arc<str>, State, u32)>,
    /// For `items`, and by key for `stretch`.
    pub rows: Vec<QueueRow>,
    pub ended: Vec<ItemRow>,
    /// Whether another transaction has one of `items`.
    pub is_locked: bool,
    /// One for each that was asked for.
    pub values: Vec<Option<String>>,
    /// A key, and the bytes of its input and of its job's request. A first item's input counts as none.
    pub sizes: Vec<(i64, u64, u64)>,
}
