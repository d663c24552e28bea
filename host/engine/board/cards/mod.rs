//! Each kind of card. Ids, piles and JSON are part of the stored format: add fields with defaults,
//! and never rename or drop one. Times are milliseconds on the steady clock unless they say otherwise.

mod lines;

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::deck::{Card, Name, Pile};
use crate::engine::records::is_default;
use crate::engine::{CLASSES, Credit, Lane};
pub use lines::{Burst, Line, Place, Stopping};

/// The pile of the owners that are being erased. A card's rank there is a job's `seq`.
pub const ERASING: &str = "erasing//";
/// With a host's id after it, the pile of its cancelled calls, ranked by their holds' serials.
pub const STOPPING: &str = "stopping/";

/// Of a gate's rank. They last until the year 2527.
const TIME_BITS: u32 = 44;

fn scoped(scope: &Arc<str>, key: &Arc<str>) -> Name {
    Name { scope: scope.clone(), key: key.clone(), ..Name::default() }
}

/// For a card that is named by one text.
pub fn named(text: &Arc<str>) -> Name {
    Name { text: text.clone(), ..Name::default() }
}

/// One for each stage that has had an owner's item, or a limit. It is read without the board's lock,
/// to learn whether that is needed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Desk {
    /// It follows the least `used` among the turns that are ready, and never falls.
    pub clock: i64,
    /// The greatest `used` of any turn.
    pub peak: i64,
    /// Whether jobs with no owner were left waiting by the last commit that went by turns.
    pub plain_waits: bool,
    /// Where the next owner joins, unless the clock has passed it.
    pub tail: i64,
    /// The length of its calls, in microseconds.
    pub mean: i64,
    /// No turn or gate of the stage is due before this.
    pub due_at: Option<i64>,
    /// Nothing is to be tidied before this.
    pub tidy_at: Option<i64>,
    /// No line opens before this.
    #[serde(skip_serializing_if = "is_default")]
    pub line_at: Option<i64>,
    /// Gates of an earlier one are all due, since the limits have changed.
    pub generation: i64,
    /// The fingerprint of the limits that this generation's gates were set under; -1 if several.
    pub limits: Option<i64>,
}

impl Card for Desk {
    const KIND: &str = "desk";
}

/// An owner's place among those who share a stage. Its times may be too early, but never too late.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Turn {
    /// Microseconds of slot time, over the owner's weight. The least goes next.
    pub used: i64,
    /// For each class, when the first item with no limit key is due.
    pub heads: [Option<i64>; CLASSES],
    /// The same for its keyed lanes that are not parked.
    #[serde(skip_serializing_if = "is_default")]
    pub keyed: [Option<i64>; CLASSES],
    #[serde(skip_serializing_if = "is_default")]
    pub is_ready: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub is_paused: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub credit: Credit,
    /// The length of its calls, in microseconds.
    #[serde(skip_serializing_if = "is_default")]
    pub mean: Option<i64>,
    /// While it has nothing queued: when its lead over the clock is forgotten.
    #[serde(skip_serializing_if = "is_default")]
    pub forget_at: Option<i64>,
}

impl Turn {
    pub fn name(stage: &Arc<str>, owner: &Arc<str>) -> Name {
        Name { scope: stage.clone(), key: Arc::default(), text: owner.clone() }
    }

    pub fn due_at(&self) -> Option<i64> {
        self.heads.iter().chain(&self.keyed).flatten().min().copied()
    }

    pub fn ready(stage: &Arc<str>) -> Pile {
        Pile::new("ready", stage)
    }

    pub fn asleep(stage: &Arc<str>) -> Pile {
        Pile::new("asleep", stage)
    }

    pub fn idle(stage: &Arc<str>) -> Pile {
        Pile::new("idle", stage)
    }

    pub fn paused(owner: &Arc<str>) -> Pile {
        Pile { kind: "paused", scope: Arc::default(), text: owner.clone() }
    }
}

impl Card for Turn {
    const KIND: &str = "turn";

    fn stand_in() -> Option<Self> {
        Some(Self { heads: [Some(0); CLASSES], keyed: [Some(0); CLASSES], ..Self::default() })
    }

    fn place(&self, name: &Name) -> Option<(Pile, i64)> {
        match self.due_at() {
            None => Some((Self::idle(&name.scope), self.forget_at?)),
            Some(_) if self.is_paused => Some((Self::paused(&name.text), 0)),
            Some(_) if self.is_ready => Some((Self::ready(&name.scope), self.used)),
            Some(due_at) => Some((Self::asleep(&name.scope), due_at)),
        }
    }
}

/// A lane that has a limit key, or that is parked.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct LaneCard {
    /// When its first item is due, or earlier.
    pub head: Option<i64>,
    /// The key of the gate that it waits at, and since when.
    #[serde(skip_serializing_if = "is_default")]
    pub parked: Option<(Arc<str>, i64)>,
}

impl LaneCard {
    pub fn name(lane: &Lane) -> Name {
        let key = format!("{}{}", lane.class, lane.key).into();
        Name { scope: lane.stage.clone(), key, text: lane.owner.clone() }
    }

    pub fn lane(name: &Name) -> Lane {
        let key = name.key.get(1..).unwrap_or_default().into();
        Lane { stage: name.scope.clone(), owner: name.text.clone(), class: class_in(name), key }
    }

    /// The lanes of a turn that are not parked.
    pub fn open(turn: &Name, class: usize) -> Pile {
        let kind = ["lanes0", "lanes1", "lanes2", "lanes3"][class];
        Pile { kind, scope: turn.scope.clone(), text: turn.text.clone() }
    }

    pub fn parked_at(gate: &Name) -> Pile {
        Pile { kind: "parked", scope: gate.scope.clone(), text: gate.key.clone() }
    }
}

fn class_in(lane: &Name) -> usize {
    lane.key.bytes().next().map_or(0, usize::from) % CLASSES
}

impl Card for LaneCard {
    const KIND: &str = "lane";

    fn place(&self, name: &Name) -> Option<(Pile, i64)> {
        match &self.parked {
            Some((key, since)) => Some((Self::parked_at(&scoped(&name.scope, key)), *since)),
            None => Some((Self::open(name, class_in(name)), self.head?)),
        }
    }
}

/// A limit key at which lanes of one stage are parked.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Gate {
    /// Its desk's generation, and below that when it may open: see `rank`.
    pub rank: Option<i64>,
}

impl Gate {
    pub fn name(stage: &Arc<str>, key: &Arc<str>) -> Name {
        scoped(stage, key)
    }

    pub fn all(stage: &Arc<str>) -> Pile {
        Pile::new("gates", stage)
    }

    pub fn rank(desk: &Desk, opens_at: i64) -> i64 {
        desk.generation << TIME_BITS | opens_at.clamp(0, (1 << TIME_BITS) - 1)
    }

    pub fn opens_at(desk: &Desk, rank: i64) -> i64 {
        rank.saturating_sub(desk.generation << TIME_BITS).max(0)
    }
}

impl Card for Gate {
    const KIND: &str = "gate";

    fn stand_in() -> Option<Self> {
        Some(Self { rank: Some(0) })
    }

    fn place(&self, name: &Name) -> Option<(Pile, i64)> {
        Some((Self::all(&name.scope), self.rank?))
    }
}

/// What one key of a limit has used.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Meter {
    /// In nanoseconds: its last turn, the time up to which its rate is spent, and a turn's length.
    pub spent_at: i64,
    pub spent_to: i64,
    pub interval: i64,
    /// Where the rate counts requests, the same for the items that were started to make them.
    #[serde(skip_serializing_if = "is_default")]
    pub promised_to: i64,
    /// The end of a hold, until an item has gone first after it.
    #[serde(skip_serializing_if = "is_default")]
    pub held_until: Option<i64>,
    /// That item's key, and when it began.
    #[serde(skip_serializing_if = "is_default")]
    pub scout: Option<(i64, i64)>,
    /// The stage that tidies it away, and when.
    pub forget: Option<(Arc<str>, i64)>,
}

impl Meter {
    pub fn name(limit: &Arc<str>, key: &Arc<str>) -> Name {
        scoped(limit, key)
    }

    pub fn spent(stage: &Arc<str>) -> Pile {
        Pile::new("spent", stage)
    }
}

impl Card for Meter {
    const KIND: &str = "meter";

    fn stand_in() -> Option<Self> {
        Some(Self::default())
    }

    fn place(&self, _: &Name) -> Option<(Pile, i64)> {
        self.forget.as_ref().map(|(stage, at)| (Self::spent(stage), *at))
    }
}

/// An owner with settings or unfinished jobs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Owner {
    /// None for 1.
    #[serde(skip_serializing_if = "is_default")]
    pub weight: Option<u32>,
    #[serde(skip_serializing_if = "is_default")]
    pub paused: bool,
    /// Their jobs up to this `seq` are to be erased.
    #[serde(skip_serializing_if = "is_default")]
    pub erasing: Option<i64>,
    /// And their schedules that were set by this time.
    #[serde(skip_serializing_if = "is_default")]
    pub erased_at: i64,
    /// Their jobs, by pipeline.
    pub unfinished: BTreeMap<Arc<str>, u64>,
}

impl Owner {
    pub fn is_stopped(&self) -> bool {
        self.paused || self.erasing.is_some()
    }

    pub fn unfinished_jobs(&self) -> u64 {
        self.unfinished.values().fold(0, |sum, count| sum.saturating_add(*count))
    }

    pub(in crate::engine) fn busiest() -> Pile {
        Pile::new("busiest", &Arc::default())
    }

    pub(in crate::engine) fn being_erased() -> Pile {
        Pile::new("erasing", &Arc::default())
    }
}

impl Card for Owner {
    const KIND: &str = "owner";
    const IS_SCOPED: bool = false;

    fn place(&self, _: &Name) -> Option<(Pile, i64)> {
        let busy = (Self::busiest(), 0i64.saturating_sub_unsigned(self.unfinished_jobs()));
        Some(self.erasing.map_or(busy, |seq| (Self::being_erased(), seq)))
    }
}
