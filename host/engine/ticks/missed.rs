//! Tells the ticks that fell while no host ran from those that are only late, and applies `missed`.

use std::time::Duration;

use super::cards::{Fate, RECENT, Schedule, TickRecord, Watch};
use crate::config::{Missed, Timetable};
use crate::engine::millis;

const MOST_MISSED: usize = 100;
/// While ticks are due, hosts that run make one far more often than this. The shorter is for a host
/// that has started since the last.
const GAP: i64 = 5000;
const GAP_AT_A_START: i64 = 1000;
/// A lone tick that a stall or a step of the clock has made this late is not yet missed.
const GRACE: i64 = 60_000;
/// However busy the hosts are, they fall no further behind.
const LONGEST_LAG: i64 = 600_000;

impl Watch {
    pub(super) fn note_tick(&mut self, wall: i64, uptime: Duration) {
        let started = wall - millis(uptime);
        let longest = if started > self.at { GAP_AT_A_START } else { GAP };
        if wall.abs_diff(self.at) > longest as u64 {
            (self.since, self.started) = (wall, wall);
        }
        self.started = self.started.min(started);
        (self.at, self.since) = (wall, self.since.clamp(wall - LONGEST_LAG, wall));
    }
}

/// Leaves `next` at the first tick that is to make a job.
pub fn sort_out(schedule: &mut Schedule, timetable: &Timetable, watch: &Watch) {
    let Some(first) = schedule.next.filter(|tick| *tick > schedule.owed_until) else { return };
    let (due_at, end) = (first + schedule.offset, watch.since - schedule.offset);
    let is_alone = timetable.after(first).is_none_or(|second| second > end);
    if first <= end && !(is_alone && due_at >= watch.started.max(watch.since - GRACE)) {
        miss(schedule, timetable, first, end);
    }
}

/// For the ticks from `first` up to `end`.
fn miss(schedule: &mut Schedule, timetable: &Timetable, first: i64, end: i64) {
    let kept = match schedule.cadence.missed {
        Missed::Skip => 0,
        Missed::Latest => 1,
        Missed::All => MOST_MISSED,
    };
    let ticks = timetable.last(first, end, kept + RECENT);
    let (dropped, owed) = ticks.split_at(ticks.len().saturating_sub(kept));
    pass_over(schedule, timetable, dropped, Fate::Missed);
    schedule.owed_until = owed.last().copied().unwrap_or(0);
}

/// The ticks that came while the missed ones ran in turn have all overlapped those, unless the hosts
/// were down once more.
pub fn end_catching_up(schedule: &mut Schedule, timetable: &Timetable, watch: &Watch) {
    match schedule.next.filter(|_| schedule.must_not_overlap()) {
        Some(first) if first + schedule.offset <= watch.started => {
            miss(schedule, timetable, first, watch.started - schedule.offset);
        }
        Some(first) => {
            let ticks = timetable.last(first, watch.at - schedule.offset, RECENT - 1);
            pass_over(schedule, timetable, &ticks, Fate::Overlap);
        }
        None => {}
    }
}

fn pass_over(schedule: &mut Schedule, timetable: &Timetable, ticks: &[i64], fate: Fate) {
    ticks.iter().for_each(|tick| schedule.record(TickRecord::new(*tick, fate)));
    if let Some(&last) = ticks.last() {
        (schedule.last, schedule.next) = (last, timetable.after(last));
    }
}
