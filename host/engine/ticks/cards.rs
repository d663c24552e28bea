//! The cards of schedules. Like all cards they are a stored format. Their times are on the wall clock.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::config::{Cadence, Missed, Overlap};
use crate::engine::board::cards::named;
use crate::engine::board::{Card, Name, Pile};
use crate::engine::records::is_default;
use crate::engine::{JobId, compared};

pub const RECENT: usize = 10;

/// All of a schedule but its request, which is seldom written and may be large.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Schedule {
    pub pipeline: String,
    pub cadence: Cadence,
    /// Empty if its request has none.
    pub owner: Arc<str>,
    /// Differs if the pipeline or the request does.
    pub content: String,
    #[serde(skip_serializing_if = "is_default")]
    pub paused: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub is_configured: bool,
    /// When it was last set, on the steady clock.
    pub set_at: i64,
    /// The first tick that has not been dealt with, and the last that has.
    pub next: Option<i64>,
    pub last: i64,
    /// How long after each tick its job is made.
    #[serde(skip_serializing_if = "is_default")]
    pub offset: i64,
    /// The ticks up to this one were missed, and are to make jobs all the same.
    #[serde(skip_serializing_if = "is_default")]
    pub owed_until: i64,
    /// The `seq` of its last job, and whether that is unfinished.
    pub job: Option<(i64, bool)>,
    /// Newest first.
    pub recent: Vec<TickRecord>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TickRecord {
    pub tick: i64,
    pub fate: Fate,
    /// The job that it made or merged into, or that was in its way.
    #[serde(default, skip_serializing_if = "is_default")]
    pub job: Option<JobId>,
    /// Why it was `Unusable`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub detail: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub by_hand: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fate {
    Submitted,
    Merged,
    Missed,
    Overlap,
    /// An unfinished job holds its `unique_by` value.
    Duplicate,
    Full,
    OwnerFull,
    Unusable,
}

/// What came of a tick.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum TickOutcome {
    Submitted,
    /// Into a job of its pipeline's `debounce`.
    Merged,
    /// By `missed` or `overlap`.
    Skipped,
    /// As a POST would have been.
    Refused,
}

impl Fate {
    pub fn outcome(self) -> TickOutcome {
        match self {
            Self::Submitted => TickOutcome::Submitted,
            Self::Merged => TickOutcome::Merged,
            Self::Missed | Self::Overlap => TickOutcome::Skipped,
            Self::Duplicate | Self::Full | Self::OwnerFull | Self::Unusable => TickOutcome::Refused,
        }
    }

    pub fn reason(self) -> Option<&'static str> {
        Some(match self {
            Self::Submitted | Self::Merged => return None,
            Self::Missed => "missed: no host was running",
            Self::Overlap => "overlap: its last job was unfinished",
            Self::Duplicate => "another job held its unique_by value",
            Self::Full => "max_unfinished_jobs was reached",
            Self::OwnerFull => "its owner had reached max_unfinished_per_owner",
            Self::Unusable => "its pipeline is gone, or refuses its request",
        })
    }
}

impl TickRecord {
    pub fn new(tick: i64, fate: Fate) -> Self {
        Self { tick, fate, job: None, detail: None, by_hand: false }
    }
}

/// How far a schedule has come. A tick is made only for a host that has read this as it stands. A
/// commit takes its time and its jobs' numbers before it waits for the board, so one that was sent
/// sooner would date the job, and list it, before the last tick's.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Mark {
    last: i64,
    is_busy: bool,
}

impl Schedule {
    pub fn mark(&self) -> Mark {
        Mark { last: self.last, is_busy: self.must_not_overlap() }
    }

    pub fn due_at(&self) -> Option<i64> {
        let next = self.next.filter(|_| !self.paused && !self.awaits_its_job());
        next.map(|tick| tick.saturating_add(self.offset))
    }

    pub fn must_not_overlap(&self) -> bool {
        self.cadence.overlap == Overlap::Skip && self.job.is_some_and(|(_, unfinished)| unfinished)
    }

    /// Whether it is running its missed ticks in turn, and the next must wait.
    pub fn awaits_its_job(&self) -> bool {
        let is_owed = self.next.is_some_and(|tick| tick <= self.owed_until);
        is_owed && self.cadence.missed == Missed::All && self.must_not_overlap()
    }

    pub fn record(&mut self, record: TickRecord) {
        self.recent.insert(0, record);
        self.recent.truncate(RECENT);
    }

    pub(super) fn by_time() -> Pile {
        Pile::new("ticks", &Arc::default())
    }
}

impl Card for Schedule {
    const KIND: &str = "schedule";
    const IS_SCOPED: bool = false;

    /// Its one tick records that it must be set again.
    fn stand_in() -> Option<Self> {
        Some(Self { next: Some(0), ..Self::default() })
    }

    fn place(&self, _: &Name) -> Option<(Pile, i64)> {
        Some((Self::by_time(), self.due_at()?))
    }
}

/// A schedule's request. One owner's are one range of ids.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Template {
    pub request: Arc<str>,
    /// The fingerprint of its section, if it comes from a config.
    #[serde(skip_serializing_if = "is_default")]
    pub configured: Option<String>,
}

impl Template {
    pub(super) fn prefix(owner: &str) -> String {
        compared::digest(owner) + "/"
    }

    pub(super) fn name(owner: &str, schedule: &str) -> Name {
        named(&(Self::prefix(owner) + schedule).into())
    }

    pub(super) fn schedule_of(name: &Name) -> Arc<str> {
        name.text.split_once('/').unwrap_or_default().1.into()
    }

    pub(super) fn from_configs() -> Pile {
        Pile::new("configured", &Arc::default())
    }
}

impl Card for Template {
    const KIND: &str = "template";
    const IS_SCOPED: bool = false;

    fn stand_in() -> Option<Self> {
        Some(Self::default())
    }

    fn place(&self, _: &Name) -> Option<(Pile, i64)> {
        self.configured.as_ref().map(|_| (Self::from_configs(), 0))
    }
}

/// The one card that says whether any host has been making ticks.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Watch {
    /// When one was last made, and since when that has gone on without a gap.
    pub at: i64,
    pub since: i64,
    /// When the oldest host had started, of those that have made them.
    pub started: i64,
}

impl Card for Watch {
    const KIND: &str = "watch";
    const IS_SCOPED: bool = false;

    fn stand_in() -> Option<Self> {
        Some(Self::default())
    }
}
