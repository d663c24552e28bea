//! The jobs that hold guards, and how much of their requests a commit reads to compare them.
//!
//! A small submission can meet a large request, and a commit has thousands. So it reads only those that
//! are about as long as what they are compared with: the same JSON differs only in spacing and escapes.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Command, Guard, JobId, MAX_BULK_JOBS, MAX_REQUEST_SIZE, NewJob, State};
use crate::json;

/// The slack that a bulk's jobs share.
const SPARE: usize = 8 << 20;

pub struct Rival {
    pub seq: i64,
    pub id: JobId,
    /// `Running` if one of its items is.
    pub state: State,
    /// That of its request, or for a `MergedKey` of the one which came with the key.
    pub size: usize,
    /// None if it is larger than was asked for.
    pub request: Option<Arc<str>>,
}

/// By how many bytes an earlier request may be longer than a job's, and still be the same.
#[derive(Clone, Copy)]
pub(super) struct Slack(usize);

impl Slack {
    /// For each of so many jobs that come together. One alone is compared with any request.
    pub fn among(jobs: usize) -> Self {
        Self((SPARE / jobs.max(1)).min(MAX_REQUEST_SIZE))
    }
}

impl Rival {
    pub(super) fn new(seq: i64, id: JobId, state: State, request: Arc<str>) -> Self {
        Self { seq, id, state, size: request.len(), request: Some(request) }
    }

    /// None if this commit has not read enough to tell.
    pub(super) fn is_same_as(&self, job: &NewJob, Slack(slack): Slack) -> Option<bool> {
        Some(
            self.size <= job.request.len() + slack
                && json::same(self.request.as_ref()?, &job.request),
        )
    }
}

/// Each guard, with the most bytes to read of its holder's request. The first bulk and the first few
/// single jobs have all their slack, so those that must wait for a later commit get their turn.
pub(super) fn wanted(commands: &[Command]) -> BTreeMap<Guard, usize> {
    let (mut guards, mut spent) = (BTreeMap::<Guard, usize>::new(), [0; 2]);
    for command in commands {
        let spent = &mut spent[usize::from(matches!(command, Command::Bulk(_)))];
        let jobs = if *spent < SPARE { command.new_jobs().count() } else { MAX_BULK_JOBS };
        let Slack(slack) = Slack::among(jobs);
        for job in command.new_jobs() {
            for guard in job.guards() {
                let most = guards.entry(guard).or_default();
                (*most, *spent) = ((*most).max(job.request.len() + slack), *spent + slack);
            }
        }
    }
    guards
}
