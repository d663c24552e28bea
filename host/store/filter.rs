//! Which jobs to list, and a page of them.

use jiff::Timestamp;

use crate::engine::{JobId, Priority, ShortId, State};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Filter {
    pub state: Option<State>,
    pub pipeline: Option<String>,
    /// Jobs with an item in this stage. That is the failing one if any is asked for, and else with
    /// `state` it is in the same state.
    pub stage: Option<String>,
    pub owner: Option<String>,
    /// Jobs created at or after this.
    pub since: Option<Timestamp>,
    /// Jobs created before this.
    pub before: Option<Timestamp>,
    pub priority: Option<Priority>,
    pub schedule: Option<String>,
    /// Their own, or one that has merged into them.
    pub idempotency_key: Option<String>,
    pub id: Option<ShortId>,
    pub failing: Option<Failing>,
    /// With no `state`: jobs, and the item in `stage`, that are queued or running.
    pub unfinished: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Failing {
    /// An item has failed or is in backoff.
    Any,
    /// An item has failed.
    ForGood,
    Not,
}

impl Filter {
    pub fn texts(&self) -> impl Iterator<Item = &String> {
        let Self { pipeline, stage, owner, schedule, idempotency_key, .. } = self;
        [pipeline, stage, owner, schedule, idempotency_key].into_iter().flatten()
    }

    /// Whether it names a few jobs outright.
    pub(super) fn names_jobs(&self) -> bool {
        self.id.is_some() || self.idempotency_key.is_some()
    }

    pub(super) fn wants_failing(&self) -> bool {
        self.failing.is_some_and(|it| it != Failing::Not)
    }
}

#[derive(Debug, Default)]
pub struct Page {
    /// Newest first, each with the cursor of those after it.
    pub jobs: Vec<(i64, JobId)>,
    pub more: bool,
}

impl Page {
    /// From up to one more than `limit`.
    pub(super) fn new(mut jobs: Vec<(i64, JobId)>, limit: u32) -> Self {
        let more = jobs.len() > limit as usize;
        jobs.truncate(limit as usize);
        Self { jobs, more }
    }

    /// The cursor of the next page, if there is one.
    pub fn next(&self) -> Option<i64> {
        self.jobs.last().filter(|_| self.more).map(|(cursor, _)| *cursor)
    }
}
