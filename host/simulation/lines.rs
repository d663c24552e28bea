//! The model's lines. Which job a line takes next, and when, is read from the store and then judged.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::model::{Job, Model};
use crate::engine::*;

const DEBOUNCE: usize = 0;
const ORDER: usize = 1;

/// How far a job has come through its two lines.
#[derive(Default)]
pub struct Journey {
    /// Its place among the commands of the commit under way, if that made or retried it.
    entered: Option<usize>,
    spots: [Option<Spot>; 2],
    is_head: [bool; 2],
    /// Its rows were locked when it became a head.
    is_stuck: bool,
    is_past_debounce: bool,
}

#[derive(Clone, Copy, Debug)]
struct Spot {
    at: i64,
    /// None if it joined ahead of time. Otherwise the latest time that any commit had had.
    latest: Option<i64>,
    commit: u64,
    within: Option<usize>,
}

/// What the store has after a commit.
pub struct Seen {
    pub heads: BTreeMap<Arc<str>, JobId>,
    /// Only for a store whose rows can be locked: the jobs in a line, and whether that is a debounce's.
    pub held: Option<BTreeMap<JobId, bool>>,
}

impl Spot {
    fn is_before(&self, other: &Self) -> bool {
        let came_first = self.commit < other.commit
            || self.commit == other.commit
                && self.within.zip(other.within).is_some_and(|(a, b)| a < b);
        match (self.latest, other.latest) {
            (Some(_), Some(_)) => came_first,
            (None, None) => self.at < other.at || (self.at == other.at && came_first),
            (None, Some(_)) => self.at <= other.at,
            (Some(latest), None) => latest < other.at,
        }
    }
}

impl Journey {
    pub fn begin(within: Option<usize>) -> Self {
        Self { entered: within, ..Self::default() }
    }

    /// For a job that is due at another time now.
    pub fn retime(&mut self) {
        self.spots[ORDER].take_if(|_| !self.is_head[ORDER]);
    }
}

pub fn lines_of(job: &NewJob) -> [Option<Arc<str>>; 2] {
    [job.debounce_line(), job.line()]
}

impl Job {
    pub fn follows(&self) -> bool {
        self.given.debounce_line().is_some() && !self.journey.is_past_debounce
    }
}

impl Model {
    /// The unfinished jobs that have joined one of this job's lines.
    fn members(&self, job: &Job, which: usize) -> impl Iterator<Item = (&Job, Spot)> {
        let line = lines_of(&job.given)[which].clone();
        let same = self.jobs.iter().filter(move |it| lines_of(&it.given)[which] == line);
        same.filter(|it| !it.state().has_ended())
            .filter_map(move |it| Some((it, it.journey.spots[which]?)))
    }

    fn has_no_head(&self, job: &Job, which: usize) -> bool {
        let line = &lines_of(&job.given)[which];
        !self.members(job, which).any(|(it, _)| it.journey.is_head[which])
            && !self.bounds.stopping.iter().any(|call| lines_of(&call.job)[which] == *line)
    }

    fn is_next(&self, job: &Job, which: usize) -> bool {
        job.journey.spots[which].is_some_and(|own| {
            self.has_no_head(job, which)
                && !self.members(job, which).any(|(_, it)| it.is_before(&own))
        })
    }

    /// Whether nothing but a lock or its own time has kept the job in its last line.
    pub fn is_to_be_let_out(&self, job: &Job) -> bool {
        let last = if job.given.order_value.is_some() { ORDER } else { DEBOUNCE };
        job.journey.is_head[last] || self.is_next(job, last)
    }

    pub fn advance_lines(&mut self, seen: &Seen, locked: Option<JobId>, now: i64) {
        (self.commits, self.latest) = (self.commits + 1, self.latest.max(now));
        let has_lines =
            |job: &Job| lines_of(&job.given) != [None, None] && !job.state().has_ended();
        let places = Vec::from_iter((0..self.jobs.len()).filter(|it| has_lines(&self.jobs[*it])));
        for which in [DEBOUNCE, ORDER] {
            places.iter().for_each(|place| self.join(*place, which, now));
            places.iter().for_each(|place| self.promote(*place, which, seen, locked));
            for job in places.iter().map(|place| &self.jobs[*place]) {
                let is_due = job.journey.spots[which].is_some_and(|spot| spot.latest.is_some());
                assert!(!(is_due && self.has_no_head(job, which)), "a line stalls at {}", job.id);
            }
            for place in &places {
                let Job { id, journey, given, .. } = &mut self.jobs[*place];
                let held = seen.held.as_ref().and_then(|held| held.get(id));
                if journey.is_head[which] && (which == ORDER || !journey.is_past_debounce) {
                    journey.is_stuck &= held == Some(&(which == DEBOUNCE));
                }
                if which == DEBOUNCE {
                    journey.is_past_debounce |= given.debounce_line().is_none()
                        || (journey.is_head[which] && !journey.is_stuck);
                }
            }
        }
        for place in places {
            let Job { journey, given, items, .. } = &mut self.jobs[place];
            let is_through = journey.is_past_debounce
                && (given.order_value.is_none() || (journey.is_head[ORDER] && !journey.is_stuck));
            journey.entered = None;
            for item in items.iter_mut().filter(|item| item.end.is_none()) {
                if std::mem::replace(&mut item.in_line, !is_through) && is_through {
                    item.due_at = item.due_at.max(now);
                    item.born_at = if item.is_unbegun() { item.due_at } else { now };
                }
            }
        }
    }

    fn join(&mut self, place: usize, which: usize, now: i64) {
        let Job { journey, given, items, .. } = &mut self.jobs[place];
        let [debounce, order] = lines_of(given).map(|line| line.is_some());
        let (may, at, within) = match which {
            DEBOUNCE => (debounce, now, journey.entered),
            _ => {
                let at = if items[0].is_unbegun() { items[0].due_at.max(now) } else { now };
                (order && journey.is_past_debounce, at, journey.entered.filter(|_| !debounce))
            }
        };
        if may {
            let latest = (at == now).then_some(self.latest);
            journey.spots[which].get_or_insert(Spot { at, latest, commit: self.commits, within });
        }
    }

    fn promote(&mut self, place: usize, which: usize, seen: &Seen, locked: Option<JobId>) {
        let job = &self.jobs[place];
        let Some(line) = &lines_of(&job.given)[which] else { return };
        let is_head = seen.heads.get(line) == Some(&job.id);
        if is_head != job.journey.is_head[which] {
            assert!(is_head && self.is_next(job, which), "{} may not lead or leave {line}", job.id);
            assert!(job.journey.spots[which].unwrap().at <= self.latest, "{} joins early", job.id);
            let Job { id, journey, .. } = &mut self.jobs[place];
            (journey.is_head[which], journey.is_stuck) = (true, locked == Some(*id));
        }
    }
}
