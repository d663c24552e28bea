//! What the holder of a claim writes, and what becomes of a claim whose holder is gone.

use std::sync::Arc;

use super::ledger::{Birth, Entry, Ledger};
use super::loaded::Busy;
use super::{Answer, Command, MAX_ITEMS_PER_JOB, NextStep, QueueRow, Recovery, Report};
use super::{SUSPECT_AFTER_CRASHES, SettleResult, Settlement, Stashed, State, Ticket, Wait, Why};
use super::{job_seq, millis, stash};

pub(super) fn apply<'a>(
    ledger: &mut Ledger<'a>,
    busy: &Busy,
    ticket: Ticket,
    command: &'a Command,
) -> Answer {
    if busy.items.contains(&ticket.key) {
        return Answer::Busy;
    }
    if let Command::Settle(settlement) = command {
        return settle(ledger, busy, settlement);
    } else if !ledger.honours(ticket) {
        return Answer::Done(false);
    }
    let Some(entry) = ledger.change_item(ticket.key) else { return Answer::Done(false) };
    // Whatever else its holder says, it says that the call has begun.
    entry.row.hold.iter_mut().for_each(|hold| hold.started = true);
    match command {
        Command::Release(_) => ledger.free(ticket.key, None),
        Command::Report(_, report) => show(entry, report),
        Command::Checkpoint(_, checkpoint) => {
            clear_of_crashes(&mut entry.row);
            entry.row.digest = Some(checkpoint.info.digest.as_str().into());
            entry.row.checkpoint_digest.clone_from(&entry.row.digest);
            ledger.changes.checkpoints.push((ticket.key, checkpoint));
        }
        Command::Stash(_, piece) => put_in_stash(ledger, ticket.key, piece.first, &piece.values),
        _ => {}
    }
    Answer::Done(true)
}

fn put_in_stash<'a>(ledger: &mut Ledger<'a>, item: i64, first: u32, values: &'a [Arc<str>]) {
    ledger.changes.stashed.push(Stashed { item, first, values });
}

fn show<'a>(entry: &mut Entry<'a>, report: &'a Report) {
    entry.row.digest = Some(report.digest.clone());
    entry.history = Some(&report.history);
}

fn clear_of_crashes(row: &mut QueueRow) {
    (row.crashes_in_a_row, row.suspect) = (0, false);
}

fn settle<'a>(ledger: &mut Ledger<'a>, busy: &Busy, settlement: &'a Settlement) -> Answer {
    let Settlement { ticket, request, report, next_step, is_stashed, child_keys, was_paced } =
        settlement;
    let (key, seq, now) = (ticket.key, job_seq(ticket.key), ledger.now);
    if !ledger.honours(*ticket) {
        return Answer::Settled(SettleResult::Lost);
    } else if busy.jobs.contains(&seq) && !matches!(next_step, NextStep::Requeue { .. }) {
        return Answer::Busy;
    } else if !fits(ledger, seq, next_step) {
        return Answer::Settled(SettleResult::JobFull);
    }
    if let Some(entry) = ledger.change_item(key) {
        show(entry, report);
        clear_of_crashes(&mut entry.row);
        if let NextStep::Requeue { wait, .. } = next_step {
            entry.row.why = if let Wait::Backoff(_) = wait { Why::Backoff } else { Why::Delay };
            if let Wait::Delay(after) | Wait::Backoff(after) = wait {
                entry.row.due_at = now + millis(*after);
            }
        }
    }
    ledger.free(key, Some(*was_paced));

    let (parent, mut child_keys) = (Some(ticket.item.number), child_keys.iter().cloned());
    let mut add_child = |ledger: &mut Ledger<'a>, stage, input, stashed_as, is_notice| {
        let limit_key = child_keys.next().unwrap_or_default();
        let row = QueueRow { parent, stage, is_notice, limit_key, ..QueueRow::default() };
        ledger.add_item(seq, row, Birth { job: ticket.item.job, request, input, stashed_as });
    };
    match next_step {
        NextStep::Requeue { keep_checkpoint: true, .. } => {}
        NextStep::Requeue { keep_checkpoint: false, .. } => ledger.drop_checkpoint(key),
        NextStep::Fail { notice } => {
            if let Some(notice) = notice {
                add_child(ledger, notice.stage.clone(), &notice.input, None, true);
            }
            end(ledger, key, State::Failed, None);
        }
        NextStep::Succeed { emitted, next, outputs, publish, ttl } => {
            let in_stash = *is_stashed || stash::is_bulky(emitted);
            if in_stash && !is_stashed {
                put_in_stash(ledger, key, 0, emitted);
            }
            for (number, value) in (0..).zip(emitted) {
                for stage in next {
                    add_child(ledger, stage.clone(), value, in_stash.then_some(number), false);
                }
            }
            ledger.add_artifacts(key, outputs, *publish, *ttl);
            let array = (!in_stash).then(|| format!("[{}]", emitted.join(",")));
            end(ledger, key, State::Succeeded, array);
        }
    }
    Answer::Settled(SettleResult::Done)
}

fn fits(ledger: &Ledger<'_>, seq: i64, next_step: &NextStep) -> bool {
    let NextStep::Succeed { emitted, next, .. } = next_step else { return true };
    let (items, children) =
        (ledger.job(seq).map_or(0, |job| job.items), emitted.len() * next.len());
    children == 0 || items as usize + children <= MAX_ITEMS_PER_JOB as usize
}

/// Ends the job too, if this was its last unfinished item.
fn end(ledger: &mut Ledger<'_>, key: i64, state: State, emitted: Option<String>) {
    ledger.end_item(key, state, emitted);
    ledger.change_job(job_seq(key), |job| {
        job.has_failed |= state == State::Failed;
        if job.unfinished == 0 {
            job.state = if job.has_failed { State::Failed } else { State::Succeeded };
        }
    });
}

/// Each item goes back to where it stood in its queue.
pub(super) fn recover(ledger: &mut Ledger<'_>, busy: &Busy, recovery: &Recovery) -> Answer {
    let named = ledger.entries().map(|entry| &entry.row).filter(|row| recovery.names(row));
    let keys = Vec::from_iter(named.map(|row| row.key));
    let is_witness =
        |key: &i64| ledger.item(*key).is_some_and(|row| row.is_running() && !row.suspect);
    let in_company = keys.iter().any(is_witness);
    for key in &keys {
        let Some(Entry { row, .. }) = ledger.change_item(*key) else { continue };
        if recovery.crashed && row.is_running() {
            row.crashes += 1;
            // Beside other calls a suspect may be innocent, so only every second crash tells against it.
            row.crashes_in_a_row += u32::from(!(row.suspect && in_company) || row.crashes % 2 == 1);
            row.suspect = row.crashes_in_a_row >= SUSPECT_AFTER_CRASHES;
        }
        row.wary |= recovery.crashed;
        ledger.free(*key, None);
    }
    match busy.recoveries.contains(recovery) {
        true => Answer::Busy,
        false => Answer::Recovered(keys.len() as u32),
    }
}

impl Recovery {
    pub fn names(&self, row: &QueueRow) -> bool {
        row.hold.is_some_and(|hold| hold.host == self.host && self.serials.contains(&hold.serial))
    }
}
