//! What runs next. It chooses among the head of each stage's queue and the items that the same
//! commit has just queued, so an item that can run at once is stored already claimed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use super::claim::Pick;
use super::ledger::{Ledger, Origin};
use super::{Batch, Doom, Hold, Purpose, QueueRow, SUSPECT_AFTER_CRASHES, Window};
use super::{duration, millis};

/// Few, since each is claimed with its input and its checkpoint.
pub const EXPIRY_BATCH: u32 = 32;

/// What a host can take of one stage.
#[derive(Clone, Debug, Default)]
pub struct Want {
    pub stage: Arc<str>,
    /// Shown as the digest of each claimed item that has no checkpoint.
    pub digest: Arc<str>,
    pub give_up_after: Duration,
    /// How many items it can start now, and how many more it expects to start very soon.
    pub slots: u32,
    pub ahead: u32,
    /// Whether the stored queue may hold work. If not, only this commit's items are considered.
    pub look: bool,
    /// Whether to look for items that are past `give_up_after`.
    pub expire: bool,
    /// Whether to leave suspects where they are, and go on with the other items.
    pub no_suspects: bool,
}

impl Want {
    pub fn ready_rows(&self) -> u32 {
        if self.look { self.slots + self.ahead } else { 0 }
    }

    pub fn born_by(&self, now: i64) -> Option<i64> {
        self.expire.then(|| now - millis(self.give_up_after))
    }

    fn may_take(&self, row: &QueueRow) -> bool {
        self.stage == row.stage && !(row.suspect && self.no_suspects)
    }

    fn doom(&self, row: &QueueRow, now: i64) -> Option<Doom> {
        if duration(now - row.born_at) >= self.give_up_after {
            return Some(Doom::Expired);
        }
        let crashes = row.crashes_in_a_row;
        (crashes >= 2 * SUSPECT_AFTER_CRASHES).then_some(Doom::Crashed(crashes))
    }
}

/// What a commit knows of the work that it left in a stage.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Outlook {
    /// How long until an item is due.
    pub due_in: Option<Duration>,
    /// The next item is one that is not claimed ahead.
    pub needs_slot: bool,
    /// More items may be past `give_up_after`.
    pub more_old: bool,
    pub paused: bool,
}

impl Outlook {
    fn expect(&mut self, wait: Duration) {
        self.due_in = Some(self.due_in.map_or(wait, |known| known.min(wait)));
    }
}

/// What a window says beyond its rows.
pub(super) struct Head {
    /// The last row of a full window. Unseen ones may come before any that is later.
    horizon: Option<Place>,
    /// When an unseen row may be due.
    next_due: Option<i64>,
    old: Vec<i64>,
}

/// A row's place in its queue.
type Place = (i64, i64);

fn place(row: &QueueRow) -> Place {
    (row.due_at, row.key)
}

impl Head {
    pub fn new((want, window): (&Want, &Window)) -> Self {
        let is_full = window.ready.len() as u32 >= want.ready_rows();
        let last = window.ready.last().filter(|_| is_full);
        let suspect = window.suspect.as_ref().filter(|row| want.may_take(row));
        Self {
            horizon: last.map(place),
            next_due: last.or(suspect).map(|row| row.due_at).or(window.next_due),
            old: window.old.iter().map(|row| row.key).collect(),
        }
    }
}

#[derive(Default)]
pub(super) struct Schedule {
    pub picks: Vec<Pick>,
    pub outlooks: BTreeMap<Arc<str>, Outlook>,
    pub news: BTreeSet<Arc<str>>,
}

pub(super) fn schedule(
    ledger: &mut Ledger<'_>,
    batch: &Batch,
    heads: &[Head],
    was_paused: &BTreeSet<Arc<str>>,
    may_claim: bool,
) -> Schedule {
    let mut chooser = Chooser { ledger, batch, chosen: Schedule::default() };
    let mut open = Vec::new();
    for (want, head) in batch.wants.iter().zip(heads).filter(|_| may_claim) {
        chooser.take_old(want, head);
        let switched = chooser.ledger.changes.pauses.get(&*want.stage).copied();
        if switched.unwrap_or_else(|| was_paused.contains(&want.stage)) {
            chooser.outlook(&want.stage).paused = true;
        } else if want.slots + want.ahead > 0 {
            open.push((want, head));
        }
    }
    if !chooser.take_suspect(&open) {
        open.iter().for_each(|(want, head)| chooser.take_ready(want, head));
    }
    chooser.look_ahead(&open);
    chooser.chosen
}

struct Chooser<'l, 'a> {
    ledger: &'l mut Ledger<'a>,
    batch: &'l Batch,
    chosen: Schedule,
}

impl Chooser<'_, '_> {
    fn outlook(&mut self, stage: &Arc<str>) -> &mut Outlook {
        self.chosen.outlooks.entry(stage.clone()).or_default()
    }

    fn free(&self) -> impl Iterator<Item = &QueueRow> {
        self.ledger.entries().map(|entry| &entry.row).filter(|row| row.hold.is_none())
    }

    /// Age takes no notice of delays or pauses.
    fn take_old(&mut self, want: &Want, head: &Head) {
        for key in &head.old {
            if self.ledger.item(*key).is_some_and(|row| row.hold.is_none()) {
                self.take(want, *key, Purpose::Fail(Doom::Expired));
            }
        }
        if head.old.len() as u32 >= EXPIRY_BATCH {
            self.outlook(&want.stage).more_old = true;
        }
    }

    /// A suspect comes before all other work, which would only have to make room for it.
    fn take_suspect(&mut self, open: &[(&Want, &Head)]) -> bool {
        let wanted = |row: &QueueRow| open.iter().find(|(want, _)| want.may_take(row));
        let suspects = self.free().filter(|row| row.suspect);
        let found = suspects.filter_map(|row| Some((row, wanted(row)?.0)));
        let Some((row, want)) = found.min_by_key(|(row, _)| place(row)) else { return false };
        let purpose = want.doom(row, self.ledger.now).map_or(Purpose::Alone, Purpose::Fail);
        self.take(want, row.key, purpose);
        self.outlook(&want.stage).expect(Duration::ZERO);
        true
    }

    /// Longest due first.
    fn take_ready(&mut self, want: &Want, head: &Head) {
        let now = self.ledger.now;
        let due = self.free().filter(|row| want.may_take(row) && row.due_at <= now);
        let mut line = Vec::from_iter(due.map(place));
        line.retain(|place| head.horizon.is_none_or(|horizon| *place <= horizon));
        line.sort_unstable();

        let (mut slots, mut ahead) = (want.slots, want.ahead);
        for (_, key) in line {
            let Some(row) = self.ledger.item(key).filter(|_| slots + ahead > 0) else { return };
            let purpose = if let Some(doom) = want.doom(row, now) {
                Purpose::Fail(doom)
            } else if slots > 0 {
                slots -= 1;
                Purpose::Run
            } else if row.wary || row.checkpoint_digest.is_some() {
                return self.outlook(&want.stage).needs_slot = true;
            } else {
                ahead -= 1;
                Purpose::Ahead
            };
            self.take(want, key, purpose);
        }
    }

    fn take(&mut self, want: &Want, key: i64, purpose: Purpose) {
        let (now, Batch { host, serial, .. }) = (self.ledger.now, self.batch);
        let Some(entry) = self.ledger.change_item(key) else { return };
        let row = &mut entry.row;
        row.run += 1;
        row.hold = Some(Hold { host: *host, serial: *serial, started: purpose == Purpose::Run });
        row.digest = Some(row.checkpoint_digest.as_ref().unwrap_or(&want.digest).clone());
        self.chosen.picks.push(Pick::new(entry, purpose, now));
    }

    /// Says when each stage is next worth a look, so that no wake-up is lost.
    fn look_ahead(&mut self, open: &[(&Want, &Head)]) {
        let now = self.ledger.now;
        let Schedule { outlooks, news, .. } = &mut self.chosen;
        let mut expect = |stage: &Arc<str>, due_at: i64| {
            outlooks.entry(stage.clone()).or_default().expect(duration(due_at - now));
        };
        for (want, head) in open {
            head.next_due.into_iter().for_each(|due_at| expect(&want.stage, due_at));
        }
        for entry in self.ledger.entries().filter(|entry| entry.row.hold.is_none()) {
            let (row, changed) = (&entry.row, !matches!(entry.origin, Origin::Untouched));
            if changed {
                news.insert(row.stage.clone());
            }
            if changed || open.iter().any(|(want, _)| want.may_take(row)) {
                expect(&row.stage, row.due_at);
            }
        }
        for (stage, _) in self.ledger.changes.pauses.iter().filter(|(_, paused)| !**paused) {
            let stage = Arc::from(*stage);
            expect(&stage, now);
            news.insert(stage);
        }
    }
}
