//! What is stored of a job's shape. These are JSON: add fields with defaults, and never rename or drop one.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::config::DEFAULT_MAX_ITEMS;
use crate::engine::State;
use crate::engine::records::is_default;

/// What a job keeps of its pipeline's config.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Terms {
    #[serde(skip_serializing_if = "is_default")]
    pub max_items: Option<u32>,
    #[serde(skip_serializing_if = "is_default")]
    pub on_end: Option<Arc<str>>,
    /// The limit keys that its request gives to its joins and its `on_end`, by stage.
    #[serde(skip_serializing_if = "is_default")]
    pub keys: BTreeMap<Arc<str>, Arc<str>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Flow {
    #[serde(skip_serializing_if = "is_default")]
    pub terms: Terms,
    /// By stage: its items that are unfinished, have succeeded, have failed and were cancelled.
    pub tally: BTreeMap<Arc<str>, [u32; 4]>,
    /// Those whose scope is the job, by stage.
    #[serde(skip_serializing_if = "is_default")]
    pub joins: BTreeMap<Arc<str>, Gathering>,
    /// The number of its `job.ended` notice.
    #[serde(skip_serializing_if = "is_default")]
    pub ending: Option<u32>,
    /// It does not end while it has any.
    #[serde(skip_serializing_if = "is_default")]
    pub chores: Vec<Chore>,
    /// The shortest among its artifacts', in milliseconds.
    #[serde(skip_serializing_if = "is_default")]
    pub files_ttl: Option<i64>,
    #[serde(skip_serializing_if = "is_default")]
    pub has_arrivals: bool,
    /// Some of this, or of its marks, could not be read. No join runs, and the job fails.
    #[serde(skip_serializing_if = "is_default")]
    pub is_damaged: bool,
}

/// One join in one scope.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Gathering {
    pub arrived: u64,
    /// Its item's number, once that is made.
    #[serde(skip_serializing_if = "is_default")]
    pub item: Option<u32>,
}

/// An item that has ended in some join's scope stage, with its descendants. It is a mark.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Scope {
    pub stage: Arc<str>,
    /// Its item's, which is in this scope too.
    pub trail: Trail,
    /// By stage: its items that are unfinished, and those that have failed.
    pub counts: BTreeMap<Arc<str>, [u32; 2]>,
    pub joins: BTreeMap<Arc<str>, Gathering>,
}

/// What few items need besides their row's columns.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Trail {
    /// It sorts in emit order, depth first. Only an item on the way to a join has one.
    #[serde(skip_serializing_if = "is_default")]
    pub path: String,
    /// The scopes that count it, outermost first, by their items' numbers.
    #[serde(skip_serializing_if = "is_default")]
    pub scopes: Vec<u32>,
    /// For a join's item: what the marks of its arrivals begin with.
    #[serde(skip_serializing_if = "is_default")]
    pub arrivals: Option<Arc<str>>,
    /// The largest batch that it may be in, since it was in one that broke.
    #[serde(skip_serializing_if = "is_default")]
    pub batch: Option<u32>,
    #[serde(skip_serializing_if = "is_default")]
    pub is_damaged: bool,
}

/// The mark of a failed item. These let a retry find a big job's few.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Failure {
    #[serde(skip_serializing_if = "is_default")]
    pub trail: Option<Arc<Trail>>,
    #[serde(skip_serializing_if = "is_default")]
    pub notice: Option<u32>,
}

/// Work on a job that takes several commits.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Chore {
    /// The children are spooled in `pages` marks. `promised` of those left will be items.
    HandOver {
        sender: Sender,
        targets: Vec<Arc<str>>,
        page: u32,
        pages: u32,
        promised: u32,
    },
    /// For the waiters whose marks have this prefix, and then sort after `after`.
    Signal {
        name: String,
        prefix: String,
        after: String,
    },
    /// Each from the item `next` on.
    Wake {
        next: u32,
    },
    Cancel {
        next: u32,
        erases: bool,
    },
}

/// An item that has ended, as its children need it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sender {
    pub number: u32,
    pub stage: Arc<str>,
    pub trail: Option<Arc<Trail>>,
    pub has_outputs: bool,
}

pub(in crate::engine) fn stored(record: &impl Serialize) -> String {
    // Only a map with keys that are not strings can fail.
    serde_json::to_string(record).unwrap_or_default()
}

impl Flow {
    pub fn parse(stored: &str) -> Box<Self> {
        serde_json::from_str(stored)
            .unwrap_or_else(|_| Self { is_damaged: true, ..Self::default() }.into())
    }

    pub fn stored(&self) -> String {
        stored(self)
    }

    pub fn max_items(&self) -> u32 {
        self.terms.max_items.unwrap_or(DEFAULT_MAX_ITEMS)
    }

    pub fn count(&mut self, stage: &Arc<str>, state: State, more: i32) {
        let column = match state {
            State::Queued | State::Running => 0,
            State::Succeeded => 1,
            State::Failed => 2,
            State::Cancelled => 3,
        };
        let count = &mut self.tally.entry(stage.clone()).or_default()[column];
        *count = count.saturating_add_signed(more);
    }

    /// Whether a cancel, delete, wake or signal has steps left.
    pub fn is_mid_control(&self) -> bool {
        self.chores.first().is_some_and(|chore| !matches!(chore, Chore::HandOver { .. }))
    }

    /// Items that are spooled, and not yet made.
    pub(super) fn promised(&self) -> u32 {
        let of = |chore: &Chore| {
            if let Chore::HandOver { promised, .. } = chore { *promised } else { 0 }
        };
        self.chores.iter().map(of).fold(0, u32::saturating_add)
    }
}

impl Trail {
    pub fn parse(stored: &str) -> Arc<Self> {
        serde_json::from_str(stored)
            .unwrap_or_else(|_| Self { is_damaged: true, ..Self::default() }.into())
    }

    pub fn stored(&self) -> String {
        stored(self)
    }
}

impl Scope {
    const MARKS: &str = "scope/";

    pub(in crate::engine) fn mark(number: u32) -> String {
        format!("{}{number}", Self::MARKS)
    }

    pub(in crate::engine) fn named_by(mark: &str) -> Option<u32> {
        mark.strip_prefix(Self::MARKS)?.parse().ok()
    }
}

impl Failure {
    pub(in crate::engine) const MARKS: &str = "failed/";

    pub(in crate::engine) fn mark(number: u32) -> String {
        format!("{}{number:06x}", Self::MARKS)
    }

    pub(in crate::engine) fn named_by(mark: &str) -> Option<u32> {
        u32::from_str_radix(mark.strip_prefix(Self::MARKS)?, 16).ok()
    }
}

impl Sender {
    /// An item with none is the first on the way to a join, or was made before a reload put it there.
    pub(super) fn path(&self) -> String {
        let own = self.trail.as_ref().map(|trail| &trail.path).filter(|path| !path.is_empty());
        own.cloned().unwrap_or_else(|| format!("{:06x}", self.number))
    }

    pub(super) fn scopes(&self) -> &[u32] {
        self.trail.as_ref().map_or(&[], |trail| &trail.scopes)
    }
}
