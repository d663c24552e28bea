//! Tells the ticks that fell while no host ran from those that are only late, and applies `missed`.

use std::time::Duration;

use super::cards::{Fate, RECENT, Schedule, TickRecord, Watch};
use crate::config::{Missed, Timetable};
use crate::engine::millis;

const MOST_MISSED: usize = 100;
/// While ticks are due, hosts that run make one far more often than this.
const GAP: i64 = 2000;
/// A lone tick that a stall or a step of the clock has made this late is not yet missed.
const GRACE: i64 = 60_000;
/// However busy the hosts are, they fall no further behind.
const LONGEST_LAG: i64 = 600_000;

impl Watch {
    pub(super) fn note_tick(&mut self, wall: i64, uptime: Duration) {
        if wall.abs_diff(self.at) > GAP as u64 {
            (self.since, self.started) = (wall, wall);
        }
        self.started = self.started.min(wall - millis(uptime));
        (self.at, self.since) = (wall, self.since.clamp(wall - LONGEST_LAG, wall));
    }
}

/// Leaves `next` at the first tick that is to make a job.
pub fn sort_out(schedule: &mut Schedule, timetable: &Timetable, watch: &Watch) {
    let Some(first) = schedule.next.filter(|tick| *tick > schedule.owed_until) else { return };
    let (due_at, end) = (first + schedule.offset, watch.since - schedule.offset);
    let is_alone = timetable.after(first).is_none_or(|second| second > end);
    if first > end || (is_alone && due_at >= watch.started.max(watch.since - GRACE)) {
        return;
    }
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

/// The ticks that came while the missed ones ran in turn have all overlapped those.
pub fn end_catching_up(schedule: &mut Schedule, timetable: &Timetable, wall: i64) {
    if let Some(first) = schedule.next.filter(|_| schedule.must_not_overlap()) {
        let ticks = timetable.last(first, wall - schedule.offset, RECENT - 1);
        pass_over(schedule, timetable, &ticks, Fate::Overlap);
    }
}

fn pass_over(schedule: &mut Schedule, timetable: &Timetable, ticks: &[i64], fate: Fate) {
    ticks.iter().for_each(|tick| schedule.record(TickRecord::new(*tick, fate)));
    if let Some(&last) = ticks.last() {
        (schedule.last, schedule.next) = (last, timetable.after(last));
    }
}
