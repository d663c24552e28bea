//! One tick: a submit like any other, and the record of what came of it.

use std::sync::Arc;

use super::cards::{Fate, Schedule, TickRecord};
use super::{Edited, Offer, edit, missed};
use crate::config::Missed;
use crate::engine::board::cards::named;
use crate::engine::board::{Board, Name};
use crate::engine::ledger::Ledger;
use crate::engine::submit::Gate;
use crate::engine::{Answer, NewJob, Submitted, Tick};

pub fn tick<'a>(
    ledger: &mut Ledger<'a>,
    board: &mut Board,
    gate: &mut Gate,
    name: &Arc<str>,
    offer: &'a Offer,
) -> Answer {
    let (mut schedule, wall) = (board.schedules.read(&named(name)), ledger.wall);
    let is_due = |schedule: &Schedule| schedule.due_at().is_some_and(|at| at <= wall);
    if !is_due(&schedule) || schedule.content != offer.content {
        return Answer::Ticked(None);
    } else if edit::is_being_erased(board, &schedule) {
        // The erasure will come to it.
        board.schedules.change(&named(name), |schedule| schedule.paused = true);
        return Answer::Ticked(None);
    }
    let Ok((timetable, _)) = schedule.cadence.timetable() else {
        let detail = Some("its stored settings are unreadable: set it again".into());
        schedule.record(TickRecord { detail, ..TickRecord::new(wall, Fate::Unusable) });
        board.schedules.change(&named(name), |card| *card = Schedule { next: None, ..schedule });
        return Answer::Ticked(Some(Fate::Unusable));
    };
    let mut watch = board.watches.read(&Name::default());
    watch.note_tick(wall, offer.uptime);
    let first = schedule.next;
    missed::sort_out(&mut schedule, &timetable, &watch);
    board.watches.change(&Name::default(), |card| *card = watch);

    let mut answer = Answer::Ticked((schedule.next != first).then_some(Fate::Missed));
    if let Some(at) = schedule.next.filter(|_| is_due(&schedule)) {
        let record = match &offer.job {
            _ if schedule.must_not_overlap() => Ok(TickRecord::new(at, Fate::Overlap)),
            Ok(job) => submit(ledger, board, gate, (name, &mut schedule), at, job).map(|it| it.0),
            Err(why) => {
                Ok(TickRecord { detail: Some(why.clone()), ..TickRecord::new(at, Fate::Unusable) })
            }
        };
        answer = record.as_ref().map_or_else(|again| *again, |it| Answer::Ticked(Some(it.fate)));
        if let Ok(record) = record {
            schedule.record(record);
            (schedule.last, schedule.next) = (at, timetable.after(at));
            if at == schedule.owed_until && schedule.cadence.missed == Missed::All {
                missed::end_catching_up(&mut schedule, &timetable, wall);
            }
        }
    }
    board.schedules.change(&named(name), |card| *card = schedule);
    answer
}

pub fn run<'a>(
    ledger: &mut Ledger<'a>,
    board: &mut Board,
    gate: &mut Gate,
    name: &Arc<str>,
    job: &'a NewJob,
) -> Answer {
    let (mut schedule, wall) = (board.schedules.read(&named(name)), ledger.wall);
    if schedule == Schedule::default() || edit::is_being_erased(board, &schedule) {
        return Answer::Edited(Edited::NotFound);
    }
    match submit(ledger, board, gate, (name, &mut schedule), wall, job) {
        Ok((record, submitted @ (Submitted::Accepted(_) | Submitted::Merged(_)))) => {
            schedule.record(TickRecord { by_hand: true, ..record });
            board.schedules.change(&named(name), |card| *card = schedule);
            Answer::Submitted(submitted)
        }
        Ok((_, submitted)) => Answer::Submitted(submitted),
        Err(again) => again,
    }
}

/// The error is an answer that asks for another try.
fn submit<'a>(
    ledger: &mut Ledger<'a>,
    board: &mut Board,
    gate: &mut Gate,
    (name, schedule): (&Arc<str>, &mut Schedule),
    at: i64,
    job: &'a NewJob,
) -> Result<(TickRecord, Submitted), Answer> {
    let answer = gate.submit(ledger, board, job, Some(Tick { schedule: name.clone(), at }));
    let Answer::Submitted(submitted) = answer else { return Err(answer) };
    if let Submitted::Accepted(_) | Submitted::Merged(_) = submitted {
        edit::hand_to(board, name, schedule, job.owner());
    }
    let (fate, job) = match submitted {
        Submitted::Accepted(id) => {
            schedule.job = Some((gate.last_seq, true));
            (Fate::Submitted, Some(id))
        }
        Submitted::Merged(id) => (Fate::Merged, Some(id)),
        Submitted::Repeated(id, _) | Submitted::KeyReused(id) | Submitted::Conflict(id) => {
            (Fate::Duplicate, Some(id))
        }
        Submitted::Full => (Fate::Full, None),
        Submitted::OwnerFull => (Fate::OwnerFull, None),
    };
    Ok((TickRecord { job, ..TickRecord::new(at, fate) }, submitted))
}
