//! What the commands have done that the later rules must hear of.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::engine::{JobId, JobRow, QueueRow};

#[derive(Default)]
pub struct Events {
    /// To add to the counts of unfinished jobs, by owner and pipeline.
    pub owned: BTreeMap<(Arc<str>, Arc<str>), i64>,
    /// Of the jobs that have a line: those with new work from outside, and those that have ended.
    pub joined: Vec<i64>,
    pub left: Vec<JobRow>,
    /// Those of `joined` that are due at another time than before.
    pub retimed: BTreeSet<i64>,
    /// Of the jobs that schedules made: those that have ended, and with true, those that were retried.
    pub ticked: Vec<(Arc<str>, i64, bool)>,
    pub ticks_changed: bool,
    /// Items that were cancelled while a host held them, each with its job's lines.
    pub cut: Vec<(QueueRow, Vec<Arc<str>>)>,
    /// Calls that are over, in the stages that have a cap or a limit.
    pub freed: Vec<Freed>,
    /// The jobs with a flow whose joins or end may have come.
    pub flowed: BTreeSet<i64>,
    /// The jobs that have got their first chore, with their ids, or lost their last.
    pub chores: BTreeMap<i64, Option<JobId>>,
}

pub struct Freed {
    pub item: i64,
    pub stage: Arc<str>,
    pub limit_key: Arc<str>,
    /// None unless it was settled.
    pub was_paced: Option<bool>,
}

impl Events {
    pub(super) fn count(&mut self, job: &JobRow, is_unfinished: bool) {
        if !job.owner.is_empty() || job.is_nobodys {
            let count = self.owned.entry((job.owner.clone(), job.pipeline.clone())).or_default();
            *count += if is_unfinished { 1 } else { -1 };
        }
    }

    pub(super) fn end_or_reopen(&mut self, job: &JobRow, is_unfinished: bool) {
        self.count(job, is_unfinished);
        if job.lines().next().is_some() && !is_unfinished {
            self.left.push(job.clone());
        }
        self.ticked
            .extend(job.tick.as_ref().map(|it| (it.schedule.clone(), job.seq, is_unfinished)));
    }

    pub fn join(&mut self, job: &JobRow) {
        self.joined.extend(job.lines().next().map(|_| job.seq));
    }

    /// For a job that has never been claimed.
    pub fn retime(&mut self, job: &JobRow) {
        if job.line.is_some() {
            self.retimed.insert(job.seq);
            self.joined.push(job.seq);
        }
    }
}
