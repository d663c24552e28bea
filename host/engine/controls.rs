//! What is done to whole jobs: cancel, retry, wake, delete and expiry.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::ledger::{Entry, Ledger, Origin};
use super::loaded::Busy;
use super::submit::Gate;
use super::{Answer, Cancelled, Command, JobId, JobRow, MAX_ITEMS_PER_JOB, Past, QueueRow};
use super::{Retried, State, Stretch, Why, Woken, item_key, item_number, millis};

/// If the next stretch of a retry never comes, the item that waits for it runs after this.
pub const HELD_BACK_FOR: Duration = Duration::from_secs(30);

pub(super) struct Controls {
    seqs: BTreeMap<JobId, i64>,
    pasts: BTreeMap<JobId, Past>,
    /// A job takes one control in a commit, so that no row is written twice.
    used: BTreeSet<JobId>,
}

impl Controls {
    pub fn new(jobs: &[JobRow], pasts: BTreeMap<JobId, Past>) -> Self {
        let seqs = jobs.iter().map(|job| (job.id, job.seq)).collect();
        Self { seqs, pasts, used: BTreeSet::new() }
    }

    pub fn apply(
        &mut self,
        ledger: &mut Ledger<'_>,
        gate: &mut Gate,
        busy: &Busy,
        id: JobId,
        command: &Command,
    ) -> Answer {
        if busy.whole_jobs.contains(&id) {
            return Answer::Busy;
        } else if !self.used.insert(id) {
            return Answer::Later;
        }
        let job = self.seqs.get(&id).and_then(|seq| ledger.job(*seq)).cloned();
        let ended_by = |ttl| ledger.wall - millis(ttl);
        match (command, job) {
            (Command::Cancel(_), job) => {
                Answer::Cancelled(job.map_or(Cancelled::NotFound, |job| cancel(ledger, &job)))
            }
            (Command::Wake(_), job) => {
                Answer::Woken(job.map_or(Woken::NotFound, |job| wake(ledger, &job)))
            }
            (Command::Retry(..), None) => Answer::Retried(Retried::NotFound),
            (Command::Retry(_, stretch), Some(job)) => {
                let past = self.pasts.remove(&id).unwrap_or_default();
                if past.guard.as_ref().is_some_and(|(guard, _)| gate.busy_guards.contains(guard)) {
                    return Answer::Busy;
                }
                Answer::Retried(retry(ledger, gate, &job, past, *stretch))
            }
            (Command::Expire(_, ttl), Some(job))
                if job.finished_at.is_none_or(|at| at > ended_by(*ttl)) =>
            {
                Answer::Done(false)
            }
            (_, Some(job)) => {
                cancel_items(ledger, job.seq);
                ledger.erase_job(job.seq);
                Answer::Done(true)
            }
            (_, None) => Answer::Done(false),
        }
    }
}

fn cancel(ledger: &mut Ledger<'_>, job: &JobRow) -> Cancelled {
    match job.state {
        State::Succeeded | State::Failed => return Cancelled::AlreadyEnded(job.state),
        State::Cancelled => {}
        State::Queued | State::Running => {
            cancel_items(ledger, job.seq);
            ledger.change_job(job.seq, |job| job.state = State::Cancelled);
        }
    }
    Cancelled::Done
}

fn wake(ledger: &mut Ledger<'_>, job: &JobRow) -> Woken {
    if job.state.has_ended() {
        return Woken::AlreadyEnded(job.state);
    }
    let now = ledger.now;
    let waiting =
        ledger.unfinished_of(job.seq).filter(|row| row.hold.is_none() && row.due_at > now);
    let waiting = Vec::from_iter(waiting.map(|row| (row.key, row.is_unbegun())));
    for &(key, is_unbegun) in &waiting {
        ledger.move_item(key, |row| (row.due_at, row.born_at) = (now, row.born_at.min(now)));
        if is_unbegun {
            ledger.events.retime(job);
        }
    }
    if waiting.is_empty() { Woken::NotWaiting } else { Woken::Done }
}

fn cancel_items(ledger: &mut Ledger<'_>, seq: i64) {
    for key in Vec::from_iter(ledger.unfinished_of(seq).map(|row| row.key)) {
        ledger.end_item(key, State::Cancelled, None);
    }
}

fn retry(
    ledger: &mut Ledger<'_>,
    gate: &mut Gate,
    job: &JobRow,
    past: Past,
    stretch: Stretch,
) -> Retried {
    let state = |ledger: &Ledger<'_>, stored| {
        let runs = ledger.unfinished_of(job.seq).any(QueueRow::is_running);
        if runs { State::Running } else { stored }
    };
    if let Some(held) = stretch.held {
        set_due(ledger, item_key(job.seq, held), Duration::ZERO);
    }
    let whole = RetryPlan::new(ledger, job.seq, &past, Stretch { most: u32::MAX, ..stretch });
    let holder = past.guard.as_ref().and_then(|(guard, _)| gate.holder(guard));
    if job.state == State::Cancelled || whole.rerun.is_empty() {
        return Retried::NothingFailed(state(ledger, job.state));
    } else if !whole.rerun.is_disjoint(&whole.bereft) {
        return Retried::ArtifactsGone;
    } else if let Some(other) = holder.filter(|holder| *holder != job.id) {
        return Retried::Conflict(other);
    }

    let plan = RetryPlan::new(ledger, job.seq, &past, stretch);
    let outdated = |key: &i64| plan.outdated.contains(&item_number(*key));
    for key in Vec::from_iter(ledger.unfinished_of(job.seq).map(|row| row.key).filter(outdated)) {
        ledger.end_item(key, State::Cancelled, None);
    }
    for item in past.ended {
        if outdated(&item.key) {
            ledger.changes.voided.push(item.key);
        } else if plan.rerun.contains(&item_number(item.key)) {
            let row = QueueRow {
                key: item.key,
                parent: item.parent,
                stage: item.stage,
                is_notice: item.is_notice,
                run: item.run,
                crashes: item.crashes,
                digest: item.digest,
                limit_key: item.limit_key,
                ..QueueRow::default()
            };
            ledger.enqueue(row, Origin::Revived);
        }
    }
    ledger.change_job(job.seq, |job| {
        (job.state, job.has_failed) = (State::Queued, plan.leaves_failed)
    });
    ledger.events.join(job);
    gate.reopen(job.id, state(ledger, State::Queued), past.guard);
    let Some(&first) = whole.rerun.difference(&plan.rerun).next() else { return Retried::Done };
    let held = plan.rerun.last().copied();
    held.into_iter().for_each(|held| set_due(ledger, item_key(job.seq, held), HELD_BACK_FOR));
    Retried::Partly(Stretch { first, held, ..stretch })
}

fn set_due(ledger: &mut Ledger<'_>, key: i64, wait: Duration) {
    let due_at = ledger.now + millis(wait);
    if ledger.item(key).is_some_and(|row| row.hold.is_none()) {
        let entry = ledger.change_item(key).into_iter();
        for Entry { row, .. } in entry {
            (row.due_at, row.why) =
                (due_at, if row.why == Why::Backoff { Why::Delay } else { row.why });
        }
    }
}

/// What a retry does to a job's items, by number.
#[derive(Default)]
struct RetryPlan {
    rerun: BTreeSet<u32>,
    /// Unsent notices of the failures that the retry undoes.
    outdated: BTreeSet<u32>,
    /// Those with an ancestor whose artifacts are gone.
    bereft: BTreeSet<u32>,
    leaves_failed: bool,
}

impl RetryPlan {
    fn new(ledger: &Ledger<'_>, seq: i64, past: &Past, stretch: Stretch) -> Self {
        let ended = past.ended.iter().map(|it| (it.key, it.parent, it.is_notice, it.state));
        let unfinished =
            ledger.unfinished_of(seq).map(|it| (it.key, it.parent, it.is_notice, State::Queued));
        let mut items = Vec::from_iter(ended.chain(unfinished));
        items.sort_unstable_by_key(|(key, ..)| *key);

        let mut plan = Self::default();
        for (key, parent, is_notice, state) in items {
            let number = item_number(key);
            let parent_in = |set: &BTreeSet<u32>| parent.is_some_and(|it| set.contains(&it));
            if parent_in(&past.expired) || parent_in(&plan.bereft) {
                plan.bereft.insert(number);
            }
            let outdated = is_notice && (parent_in(&plan.rerun) || parent_in(&plan.outdated));
            match state {
                State::Succeeded | State::Cancelled => {}
                _ if outdated => drop(plan.outdated.insert(number)),
                State::Failed
                    if number < stretch.first || plan.rerun.len() as u32 >= stretch.most =>
                {
                    plan.leaves_failed = true;
                }
                State::Failed => drop(plan.rerun.insert(number)),
                State::Queued | State::Running => {}
            }
        }
        plan
    }
}

/// The first few of these jobs, each given with its count of items, that one quick commit can erase.
pub fn erasable_at_once(jobs: Vec<(JobId, u32)>) -> Vec<(JobId, u32)> {
    let mut items = 0;
    let has_room = |(_, count): &(JobId, u32)| {
        let before = items;
        items += count;
        before < MAX_ITEMS_PER_JOB
    };
    jobs.into_iter().take_while(has_room).collect()
}
