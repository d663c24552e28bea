//! Sets, pauses and removes schedules.

use std::sync::Arc;

use super::cards::{Schedule, Template};
use super::{Draft, Edited, Remover, content_of};
use crate::config::Timetable;
use crate::engine::board::Board;
use crate::engine::board::cards::named;
use crate::engine::ledger::Ledger;
use crate::engine::{compared, millis};

/// A last tick that is further ahead than this was made by a clock that was wrong.
const LONGEST_STEP_BACK: i64 = 3 * 3_600_000;

pub fn set(ledger: &mut Ledger<'_>, board: &mut Board, name: &Arc<str>, draft: &Draft) -> Edited {
    let before = board.schedules.read(&named(name));
    if before.is_configured && draft.configured.is_none() {
        return Edited::Configured;
    }
    let (timetable, spread) = draft.cadence.timetable().ok().unzip();
    let had = before.cadence.timetable().ok().map(|(timetable, _)| timetable);
    let stays_paused = before.paused && before.is_configured;
    let keeps_ticks = had == timetable && !before.paused;
    let mut schedule = Schedule {
        pipeline: draft.pipeline.clone(),
        cadence: draft.cadence.clone(),
        owner: draft.owner.clone(),
        content: content_of(&draft.pipeline, &draft.request),
        paused: draft.paused.unwrap_or(stays_paused),
        is_configured: draft.configured.is_some(),
        set_at: ledger.now,
        offset: offset(name, spread.map_or(0, millis)),
        ..before.clone()
    };
    if !keeps_ticks {
        restart(&mut schedule, timetable, ledger.wall);
    } else if before.due_at() > Some(ledger.wall)
        && let Some((timetable, next)) = timetable.zip(schedule.next)
    {
        // Those that a shorter spread makes overdue have not been missed.
        let overdue = timetable.last(next, ledger.wall - schedule.offset, 1).pop();
        schedule.owed_until = schedule.owed_until.max(overdue.unwrap_or(0));
    }
    ledger.events.ticks_changed |= schedule.due_at() != before.due_at();
    board.schedules.change(&named(name), |card| *card = schedule);
    board.templates.remove(&Template::name(&before.owner, name));
    let template =
        Template { request: draft.request.clone(), configured: draft.configured.clone() };
    board.templates.change(&Template::name(&draft.owner, name), |card| *card = template);
    Edited::Done
}

/// The same for one name on every host and in every release.
fn offset(name: &str, spread: i64) -> i64 {
    let hash = i64::from_str_radix(&compared::digest(name)[..15], 16).unwrap_or(0);
    hash.checked_rem(spread).unwrap_or(0)
}

/// It goes on from now, owes nothing, and repeats no tick.
fn restart(schedule: &mut Schedule, timetable: Option<Timetable>, wall: i64) {
    let from =
        if schedule.last > wall + LONGEST_STEP_BACK { wall } else { wall.max(schedule.last) };
    (schedule.next, schedule.owed_until) = (timetable.and_then(|it| it.after(from)), 0);
}

pub fn pause(ledger: &mut Ledger<'_>, board: &mut Board, name: &Arc<str>, paused: bool) -> Edited {
    board.schedules.change(&named(name), |schedule| {
        if *schedule == Schedule::default() {
            return Edited::NotFound;
        } else if std::mem::replace(&mut schedule.paused, paused) && !paused {
            restart(schedule, schedule.cadence.timetable().ok().map(|it| it.0), ledger.wall);
            ledger.events.ticks_changed = true;
        }
        Edited::Done
    })
}

pub fn remove(board: &mut Board, name: &Arc<str>, by: Remover) -> Edited {
    let schedule = board.schedules.read(&named(name));
    let may = match by {
        Remover::Api if schedule.is_configured => return Edited::Configured,
        Remover::Api => schedule != Schedule::default(),
        Remover::Config => schedule.is_configured,
        Remover::Erasure => is_being_erased(board, &schedule),
    };
    if !may {
        return Edited::NotFound;
    }
    board.schedules.remove(&named(name));
    board.templates.remove(&Template::name(&schedule.owner, name));
    Edited::Done
}

pub fn is_being_erased(board: &Board, schedule: &Schedule) -> bool {
    let owner = board.owners.get(&named(&schedule.owner)).filter(|it| it.erasing.is_some());
    !schedule.is_configured && owner.is_some_and(|owner| schedule.set_at <= owner.erased_at)
}

/// For when a change of its pipeline's `owner_by` has given its request another owner.
pub fn hand_to(board: &mut Board, name: &Arc<str>, schedule: &mut Schedule, owner: &str) {
    if *schedule.owner != *owner {
        let template = board.templates.remove(&Template::name(&schedule.owner, name));
        board.templates.change(&Template::name(owner, name), |card| *card = template);
        schedule.owner = owner.into();
    }
}
