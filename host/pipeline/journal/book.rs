//! One host's notes, until they are saved. Their JSON is stored: add fields with defaults, and never
//! rename or drop one. Times are milliseconds since the Unix epoch.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::engine::{CallOutcome, CallRecord, HostId, ItemId, JobId};
use crate::store::{JournalQuery, JournalRow, StageStats};

pub const MINUTE: i64 = 60_000;
/// A failure after a longer pause begins a new spell.
pub const LONGEST_LULL: i64 = 5 * MINUTE;
/// The same while nothing has succeeded since a failure that is tried again, which may take an hour.
const LONGEST_BACKOFF: i64 = 90 * MINUTE;
const SAVED_AT_ONCE: usize = 2000;
/// While the store is down, the oldest tallies beyond these are dropped.
const MOST_UNSAVED: usize = 50_000;

/// The numbers are stored. The highest are saved first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Series {
    Minutes = 1,
    TenMinutes = 2,
    Hours = 3,
    Spells = 4,
    Changes = 5,
    Pulses = 6,
}

impl Series {
    pub const ALL: [Self; 6] =
        [Self::Minutes, Self::TenMinutes, Self::Hours, Self::Spells, Self::Changes, Self::Pulses];

    /// What one of its tallies covers.
    pub fn length(self) -> i64 {
        match self {
            Self::Minutes => MINUTE,
            Self::TenMinutes => 10 * MINUTE,
            _ => 60 * MINUTE,
        }
    }

    pub fn round_down(self, at: i64) -> i64 {
        at - at.rem_euclid(self.length())
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Tally {
    /// Those that ended, by outcome.
    pub calls: CallCounts,
    /// The failed calls, by reason.
    pub reasons: BTreeMap<String, u64>,
    /// From when each call's item was due to its claim, added up.
    pub waited_ms: u64,
    pub longest_wait_ms: u64,
    /// The most items that were seen queued.
    pub queued: u64,
    /// The greatest age that an unfinished item was seen to have.
    pub oldest_age_ms: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct CallCounts {
    pub succeeded: u64,
    pub failed: u64,
    pub suspended: u64,
    pub saved: u64,
    pub interrupted: u64,
}

impl CallCounts {
    pub fn total(&self) -> u64 {
        self.succeeded + self.failed + self.suspended + self.saved + self.interrupted
    }
}

impl Tally {
    fn of(call: &CallRecord) -> Self {
        let is = |outcome| u64::from(call.outcome == outcome);
        let calls = CallCounts {
            succeeded: is(CallOutcome::Succeeded),
            failed: is(CallOutcome::Failed),
            suspended: is(CallOutcome::Suspended),
            saved: is(CallOutcome::Saved),
            interrupted: is(CallOutcome::Interrupted),
        };
        let reasons = call.reason.iter().map(|reason| (reason.clone(), 1)).collect();
        let waited_ms = call.waited_ms;
        Self { calls, reasons, waited_ms, longest_wait_ms: waited_ms, ..Self::default() }
    }

    pub fn add(&mut self, other: &Self) {
        let (own, more) = (&mut self.calls, other.calls);
        own.succeeded += more.succeeded;
        own.failed += more.failed;
        own.suspended += more.suspended;
        own.saved += more.saved;
        own.interrupted += more.interrupted;
        for (reason, count) in &other.reasons {
            *self.reasons.entry(reason.clone()).or_default() += count;
        }
        self.waited_ms += other.waited_ms;
        self.longest_wait_ms = self.longest_wait_ms.max(other.longest_wait_ms);
        self.queued = self.queued.max(other.queued);
        self.oldest_age_ms = self.oldest_age_ms.max(other.oldest_age_ms);
    }
}

/// Failed calls of one stage, with no long pause between them.
#[derive(Clone, Serialize, Deserialize)]
pub struct Streak {
    pub from: i64,
    pub to: i64,
    pub calls: u64,
    /// The item that failed last. Its message stays with it, and goes when its job is deleted.
    pub last: (JobId, u32),
    /// Whether a call has succeeded since.
    pub has_recovered: bool,
    /// Whether that item had attempts left.
    pub is_retried: bool,
}

impl Streak {
    /// Whether a failure at this time belongs to it.
    pub fn lasts_until(&self, at: i64) -> bool {
        let is_waiting = self.is_retried && !self.has_recovered;
        at - self.to <= if is_waiting { LONGEST_BACKOFF } else { LONGEST_LULL }
    }
}

pub struct Book {
    host: HostId,
    /// By minute and stage. A call adds only to this.
    fresh: BTreeMap<(i64, Arc<str>), Tally>,
    sums: BTreeMap<(Series, i64, Arc<str>), Tally>,
    /// Each stage's latest, and whether it has changed.
    streaks: BTreeMap<Arc<str>, (Streak, bool)>,
    unsaved: BTreeMap<(i16, i64, String), String>,
}

impl Book {
    pub fn new(host: HostId) -> Self {
        let (fresh, sums, streaks, unsaved) = Default::default();
        Self { host, fresh, sums, streaks, unsaved }
    }

    pub fn note_call(&mut self, stage: &Arc<str>, item: ItemId, call: &CallRecord, now: i64) {
        self.add(stage.clone(), &Tally::of(call), now);
        match (call.outcome, self.streaks.get_mut(stage)) {
            (CallOutcome::Succeeded, Some((streak, has_changed))) => {
                *has_changed |= !std::mem::replace(&mut streak.has_recovered, true);
            }
            (CallOutcome::Failed, known) => {
                let going = known.filter(|(it, _)| it.lasts_until(now));
                let (from, calls) = going.map_or((now, 0), |(it, _)| (it.from, it.calls));
                if calls == 0 {
                    self.sum_up(now);
                }
                let last = (item.job, item.number);
                let is_retried = matches!(call.reason.as_deref(), Some("transient" | "timeout"));
                let streak = Streak {
                    from,
                    to: now,
                    calls: calls + 1,
                    last,
                    has_recovered: false,
                    is_retried,
                };
                self.streaks.insert(stage.clone(), (streak, true));
            }
            _ => {}
        }
    }

    pub fn note_backlogs(&mut self, stages: &[StageStats], now: i64) {
        for stage in stages.iter().filter(|stage| stage.queued + stage.running > 0) {
            let oldest_age_ms = stage.oldest.unwrap_or_default().as_millis() as u64;
            let seen = Tally { queued: stage.queued, oldest_age_ms, ..Tally::default() };
            self.add(stage.name.as_str().into(), &seen, now);
        }
    }

    fn add(&mut self, stage: Arc<str>, tally: &Tally, now: i64) {
        self.fresh.entry((Series::Minutes.round_down(now), stage)).or_default().add(tally);
    }

    pub fn put(&mut self, series: Series, at: i64, name: &str, body: &impl Serialize) {
        // Only a map with keys that are not strings can fail.
        let body = serde_json::to_string(body).unwrap_or_default();
        self.unsaved.insert((series as i16, at, name.into()), body);
        if self.unsaved.len() > MOST_UNSAVED {
            self.unsaved.pop_first();
        }
    }

    /// Turns all that has changed into rows.
    fn sum_up(&mut self, now: i64) {
        for ((minute, stage), tally) in std::mem::take(&mut self.fresh) {
            for series in [Series::Minutes, Series::TenMinutes, Series::Hours] {
                let at = series.round_down(minute);
                let sum = self.sums.entry((series, at, stage.clone())).or_default();
                sum.add(&tally);
                let sum = sum.clone();
                self.put(series, at, &stage, &sum);
            }
        }
        // Kept a little longer, in case the clock steps back.
        self.sums.retain(|(series, at, _), _| at + series.length() + LONGEST_LULL > now);
        let changed = self.streaks.iter_mut().filter_map(|(stage, (streak, has_changed))| {
            std::mem::take(has_changed).then(|| (stage.clone(), streak.clone()))
        });
        for (stage, streak) in Vec::from_iter(changed) {
            self.put(Series::Spells, streak.from, &stage, &streak);
        }
    }

    fn row(&self, ((series, at, name), body): (&(i16, i64, String), &String)) -> JournalRow {
        JournalRow {
            series: *series,
            at: *at,
            name: name.clone(),
            host: self.host,
            body: body.clone(),
        }
    }

    pub fn next_to_save(&mut self, now: i64) -> Vec<JournalRow> {
        self.sum_up(now);
        self.unsaved.iter().rev().take(SAVED_AT_ONCE).map(|entry| self.row(entry)).collect()
    }

    /// Those that have changed again meanwhile stay.
    pub fn mark_saved(&mut self, rows: &[JournalRow]) {
        for row in rows {
            let key = (row.series, row.at, row.name.clone());
            if self.unsaved.get(&key) == Some(&row.body) {
                self.unsaved.remove(&key);
            }
        }
    }

    pub fn unsaved_among(&mut self, query: &JournalQuery, now: i64) -> Vec<JournalRow> {
        self.sum_up(now);
        let matches = |(series, at, name): &(i16, i64, String)| {
            *series == query.series
                && query.times.contains(at)
                && query.name.as_ref().is_none_or(|only| only == name)
        };
        self.unsaved.iter().filter(|(key, _)| matches(key)).map(|entry| self.row(entry)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn note(book: &mut Book, outcome: CallOutcome, now: i64) {
        let (error, digest) = (Some("a secret".into()), String::new());
        let reason = (outcome == CallOutcome::Failed).then(|| "transient".into());
        let call = CallRecord {
            attempt: 1,
            outcome,
            error,
            reason,
            digest,
            started_ms: 0,
            waited_ms: 7,
            worked_ms: 0,
        };
        book.note_call(&"a".into(), ItemId { job: JobId::nil(), number: 0 }, &call, now);
    }

    #[test]
    fn a_long_backoff_is_no_recovery() {
        let mut book = Book::new(HostId::nil());
        for minutes in [0, 20, 80] {
            note(&mut book, CallOutcome::Failed, minutes * MINUTE);
        }
        note(&mut book, CallOutcome::Succeeded, 81 * MINUTE);
        note(&mut book, CallOutcome::Failed, 90 * MINUTE);
        let rows = book.next_to_save(90 * MINUTE).into_iter();
        let spells = rows.filter(|row| row.series == Series::Spells as i16).map(|row| row.at);
        assert_eq!(Vec::from_iter(spells), [90 * MINUTE, 0]);
    }

    #[test]
    fn each_series_adds_up_to_the_same_calls_however_saves_fall_or_fail() {
        let (mut random, mut book) = (fastrand::Rng::with_seed(1), Book::new(HostId::nil()));
        let (mut stored, mut now, mut failed) = (BTreeMap::new(), 0, 0);
        for step in 0..3000 {
            now += if random.u8(..100) == 0 { 20 * MINUTE } else { random.i64(0..9000) };
            let rows = book.next_to_save(now);
            let outcome = if random.bool() { CallOutcome::Failed } else { CallOutcome::Succeeded };
            if step < 2999 {
                failed += u64::from(outcome == CallOutcome::Failed);
                note(&mut book, outcome, now);
            }
            if step == 2999 || random.u8(..4) == 0 {
                book.mark_saved(&rows);
                stored.extend(rows.into_iter().map(|row| ((row.series, row.at), row.body)));
            }
        }
        assert!(
            book.next_to_save(now).is_empty() && stored.values().all(|it| !it.contains("secret"))
        );
        let bodies = |series: Series| {
            stored.range((series as i16, 0)..(series as i16 + 1, 0)).map(|it| it.1)
        };
        for series in [Series::Minutes, Series::TenMinutes, Series::Hours] {
            let mut sum = Tally::default();
            bodies(series).for_each(|body| sum.add(&serde_json::from_str(body).unwrap()));
            assert_eq!((sum.calls.total(), sum.waited_ms), (2999, 7 * 2999));
            assert_eq!([sum.calls.failed, sum.reasons["transient"]], [failed; 2]);
        }
        let streaks = Vec::from_iter(
            bodies(Series::Spells).map(|it| serde_json::from_str::<Streak>(it).unwrap()),
        );
        assert_eq!(streaks.iter().map(|it| it.calls).sum::<u64>(), failed);
        assert!(
            streaks.len() > 1 && streaks.windows(2).all(|it| it[1].from - it[0].to > LONGEST_LULL)
        );
    }
}
