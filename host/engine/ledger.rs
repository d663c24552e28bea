//! The rows of one commit while the rules work on them, and the writes that this adds up to.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::{Checkpoint, JobId, JobRow, NewJob, Output, QueueRow, State, Ticket};
use super::{item_key, item_range, job_seq, stash};

/// What a store writes, in the order of the fields.
#[derive(Default)]
pub struct Changes<'a> {
    pub pauses: BTreeMap<&'a str, bool>,
    pub changed_jobs: Vec<JobRow>,
    pub new_jobs: Vec<(JobRow, &'a NewJob)>,
    pub checkpoints: Vec<(i64, &'a Checkpoint)>,
    pub dropped_checkpoints: Vec<i64>,
    pub stashed: Vec<Stashed<'a>>,
    /// Each with its new history, if it has one.
    pub changed_items: Vec<(QueueRow, Option<&'a str>)>,
    /// Each with its input, or what names that in the stash. A job's first item has the request.
    pub new_items: Vec<(QueueRow, Cow<'a, str>)>,
    /// Ended items that go back to the queue, with their input and their history `renewed`.
    pub revived: Vec<QueueRow>,
    /// Failed items that become cancelled ones.
    pub voided: Vec<i64>,
    /// These leave the queue, and keep their input.
    pub ended: Vec<Ended<'a>>,
    pub artifacts: Vec<NewArtifact<'a>>,
    /// These leave the queue, and go nowhere. Their checkpoints may be left for the purge too.
    pub erased_items: Vec<i64>,
    /// None has an item left in the queue. Their other rows, which nothing can reach any more, are
    /// left for `Store::purge`.
    pub erased_jobs: Vec<JobRow>,
    /// To add to the counts of jobs, and of each stage's items.
    pub job_counts: Counts,
    pub item_counts: BTreeMap<Arc<str>, Counts>,
}

pub struct Ended<'a> {
    pub row: QueueRow,
    pub state: State,
    /// None to keep the one that it has.
    pub history: Option<&'a str>,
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
    fn add(&mut self, state: State, count: i64) {
        match state {
            State::Queued | State::Running => self.unfinished += count,
            State::Succeeded => self.succeeded += count,
            State::Failed => self.failed += count,
            State::Cancelled => self.cancelled += count,
        }
    }
}

pub(super) struct Ledger<'a> {
    pub now: i64,
    pub wall: i64,
    jobs: BTreeMap<i64, JobEntry<'a>>,
    queue: BTreeMap<i64, Entry<'a>>,
    pub changes: Changes<'a>,
}

struct JobEntry<'a> {
    row: JobRow,
    changed: bool,
    new: Option<&'a NewJob>,
}

pub(super) struct Entry<'a> {
    pub row: QueueRow,
    pub origin: Origin<'a>,
    pub history: Option<&'a str>,
}

#[derive(Clone, Copy)]
pub(super) enum Origin<'a> {
    Untouched,
    Changed,
    Revived,
    New(Birth<'a>),
}

/// All that is needed to run an item which this commit makes.
#[derive(Clone, Copy)]
pub(super) struct Birth<'a> {
    pub job: JobId,
    pub request: &'a Arc<str>,
    pub input: &'a Arc<str>,
    /// Its number among its parent's values, if those are stashed.
    pub stashed_as: Option<u32>,
}

impl<'a> Ledger<'a> {
    pub fn new(
        (now, wall): (i64, i64),
        jobs: Vec<JobRow>,
        queue: impl Iterator<Item = QueueRow>,
    ) -> Self {
        let job = |row: JobRow| (row.seq, JobEntry { row, changed: false, new: None });
        let item =
            |row: QueueRow| (row.key, Entry { row, origin: Origin::Untouched, history: None });
        Self {
            now,
            wall,
            jobs: jobs.into_iter().map(job).collect(),
            queue: queue.map(item).collect(),
            changes: Changes::default(),
        }
    }

    pub fn job(&self, seq: i64) -> Option<&JobRow> {
        self.jobs.get(&seq).map(|entry| &entry.row)
    }

    pub fn change_job(&mut self, seq: i64, change: impl FnOnce(&mut JobRow)) {
        let Some(entry) = self.jobs.get_mut(&seq) else { return };
        let before = entry.row.state;
        change(&mut entry.row);
        entry.changed = true;
        if entry.row.state != before {
            entry.row.finished_at = entry.row.state.has_ended().then_some(self.wall);
            self.changes.job_counts.add(before, -1);
            self.changes.job_counts.add(entry.row.state, 1);
        }
    }

    pub fn add_job(&mut self, seq: i64, id: JobId, job: &'a NewJob) {
        let row = JobRow {
            seq,
            id,
            state: State::Queued,
            finished_at: None,
            items: 0,
            unfinished: 0,
            has_failed: false,
            has_files: false,
        };
        self.jobs.insert(seq, JobEntry { row, changed: true, new: Some(job) });
        self.changes.job_counts.add(State::Queued, 1);
        let birth = Birth { job: id, request: &job.request, input: &job.request, stashed_as: None };
        self.add_item(seq, QueueRow { stage: job.stage.clone(), ..QueueRow::default() }, birth);
    }

    pub fn erase_job(&mut self, seq: i64) {
        if let Some(JobEntry { row, .. }) = self.jobs.remove(&seq) {
            self.changes.job_counts.add(row.state, -1);
            self.changes.erased_jobs.push(row);
            let own = self.changes.ended.extract_if(.., |item| job_seq(item.row.key) == seq);
            self.changes.erased_items.extend(own.map(|item| item.row.key));
            self.changes.dropped_checkpoints.retain(|key| job_seq(*key) != seq);
        }
    }

    pub fn entries(&self) -> impl Iterator<Item = &Entry<'a>> {
        self.queue.values()
    }

    /// Those that were loaded.
    pub fn unfinished_of(&self, seq: i64) -> impl Iterator<Item = &QueueRow> {
        let (first, last) = item_range(seq);
        self.queue.range(first..=last).map(|(_, entry)| &entry.row)
    }

    pub fn item(&self, key: i64) -> Option<&QueueRow> {
        self.queue.get(&key).map(|entry| &entry.row)
    }

    pub fn honours(&self, ticket: Ticket) -> bool {
        self.item(ticket.key).is_some_and(|row| row.hold.is_some() && row.run == ticket.run)
    }

    pub fn change_item(&mut self, key: i64) -> Option<&mut Entry<'a>> {
        let entry = self.queue.get_mut(&key)?;
        if matches!(entry.origin, Origin::Untouched) {
            entry.origin = Origin::Changed;
            // The time keeps it rising through an end and a retry.
            entry.row.revision = self.now.max(entry.row.revision + 1);
        }
        Some(entry)
    }

    /// `row` gives its stage, and its parent if it has one.
    pub fn add_item(&mut self, seq: i64, row: QueueRow, birth: Birth<'a>) {
        let Some(number) = self.job(seq).map(|job| job.items) else { return };
        self.change_job(seq, |job| job.items += 1);
        self.enqueue(QueueRow { key: item_key(seq, number), ..row }, Origin::New(birth));
    }

    pub fn enqueue(&mut self, row: QueueRow, origin: Origin<'a>) {
        let row = QueueRow { born_at: self.now, due_at: self.now, revision: self.now, ..row };
        self.change_job(job_seq(row.key), |job| job.unfinished += 1);
        self.count(&row.stage).unfinished += 1;
        self.queue.insert(row.key, Entry { row, origin, history: None });
    }

    pub fn drop_checkpoint(&mut self, key: i64) {
        if self.change_item(key).and_then(|entry| entry.row.checkpoint_digest.take()).is_some() {
            self.changes.dropped_checkpoints.push(key);
        }
    }

    pub fn end_item(&mut self, key: i64, state: State, emitted: Option<String>) {
        self.drop_checkpoint(key);
        let Some(Entry { row, history, .. }) = self.queue.remove(&key) else { return };
        self.change_job(job_seq(key), |job| {
            job.unfinished = job.unfinished.saturating_sub(1);
        });
        let counts = self.count(&row.stage);
        counts.unfinished -= 1;
        if state != State::Cancelled {
            counts.add(state, 1);
        }
        self.changes.ended.push(Ended { row, state, history, emitted });
    }

    pub fn add_artifacts(&mut self, key: i64, all: &'a [Output], published: bool, ttl: Duration) {
        for (number, output) in (0..).zip(all) {
            self.changes.artifacts.push(NewArtifact { item: key, number, output, published, ttl });
            self.change_job(job_seq(key), |job| job.has_files = true);
        }
    }

    fn count(&mut self, stage: &Arc<str>) -> &mut Counts {
        self.changes.item_counts.entry(stage.clone()).or_default()
    }

    pub fn close(self) -> Changes<'a> {
        let mut changes = self.changes;
        for JobEntry { row, changed, new } in self.jobs.into_values() {
            match new {
                Some(job) => changes.new_jobs.push((row, job)),
                None if changed => changes.changed_jobs.push(row),
                None => {}
            }
        }
        for Entry { row, origin, history } in self.queue.into_values() {
            match origin {
                Origin::Untouched => {}
                Origin::Changed => changes.changed_items.push((row, history)),
                Origin::Revived => changes.revived.push(row),
                Origin::New(Birth { input, stashed_as, .. }) => {
                    changes.new_items.push((row, stash::stored_input(input, stashed_as)));
                }
            }
        }
        changes
    }
}

impl Changes<'_> {
    pub fn is_empty(&self) -> bool {
        self.pauses.is_empty()
            && self.changed_items.is_empty()
            && self.item_counts.is_empty()
            && self.erased_jobs.is_empty()
    }
}
