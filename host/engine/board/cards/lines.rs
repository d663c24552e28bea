//! The cards that keep jobs behind one another.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::named;
use crate::engine::board::{Card, Name, Pile};
use crate::engine::records::is_default;
use crate::engine::{HostId, JobId};

/// The unfinished jobs of one pipeline and `order_by` value, or one owner's of a `debounce` value.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Line {
    /// The one that may run.
    pub head: Option<(i64, JobId)>,
    /// The number of the last to join behind it, and a count of those that took a place ahead of time.
    #[serde(skip_serializing_if = "is_default")]
    pub last: i64,
    #[serde(skip_serializing_if = "is_default")]
    pub timed: i64,
    /// While it has no head: the stage of the next job, and when that joins. It is cleared to have
    /// the line looked at again.
    #[serde(skip_serializing_if = "is_default")]
    pub opens: Option<(Arc<str>, i64)>,
    /// Cancelled calls that may still be running.
    #[serde(skip_serializing_if = "is_default")]
    pub stopping: u32,
    /// The head's stage, if its rows were locked when its time came.
    #[serde(skip_serializing_if = "is_default")]
    pub stuck_in: Option<Arc<str>>,
    /// That head's `Place::then`.
    #[serde(skip_serializing_if = "is_default")]
    pub then: Option<Arc<str>>,
}

impl Line {
    pub fn stuck(stage: &Arc<str>) -> Pile {
        Pile::new("stuck", stage)
    }

    pub fn timed(stage: &Arc<str>) -> Pile {
        Pile::new("timed", stage)
    }
}

impl Card for Line {
    const KIND: &str = "line";
    const IS_SCOPED: bool = false;

    fn place(&self, _: &Name) -> Option<(Pile, i64)> {
        let stuck = self.stuck_in.as_ref().map(|stage| (Self::stuck(stage), 0));
        stuck.or(self.opens.as_ref().map(|(stage, at)| (Self::timed(stage), *at)))
    }
}

/// A job that waits in a line.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Place {
    pub line: Arc<str>,
    pub number: i64,
    pub job: (i64, JobId),
    pub stage: Arc<str>,
    /// The line that it must pass after this one.
    #[serde(skip_serializing_if = "is_default")]
    pub then: Option<Arc<str>>,
}

impl Place {
    pub fn name(seq: i64) -> Name {
        named(&seq.to_string().into())
    }

    pub fn waiting_in(line: &Arc<str>) -> Pile {
        Pile { kind: "waiting", scope: Arc::default(), text: line.clone() }
    }
}

impl Card for Place {
    const KIND: &str = "place";
    const IS_SCOPED: bool = false;

    fn place(&self, _: &Name) -> Option<(Pile, i64)> {
        Some((Self::waiting_in(&self.line), self.number))
    }
}

/// The submissions for one `debounce` line that are merging. It is named as the line is.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Burst {
    /// The `seq` of the line's newest job, which may have been claimed since.
    pub job: Option<i64>,
    /// The end of its `max`.
    pub until: i64,
}

impl Card for Burst {
    const KIND: &str = "burst";
    const IS_SCOPED: bool = false;

    fn stand_in() -> Option<Self> {
        Some(Self::default())
    }
}

/// A call whose item was cancelled, until its host has stopped it or is gone.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Stopping {
    pub host: HostId,
    pub serial: i64,
    pub item: i64,
    pub stage: Arc<str>,
    /// A digest, since its job may have been deleted.
    pub owner: String,
    pub limit_key: Arc<str>,
    pub lines: Vec<Arc<str>>,
}

impl Stopping {
    pub fn name(item: i64, run: u64) -> Name {
        named(&format!("{item}-{run}").into())
    }

    pub fn of(host: HostId) -> Pile {
        Pile::new("stopping", &host.to_string().into())
    }
}

impl Card for Stopping {
    const KIND: &str = "call";
    const IS_SCOPED: bool = false;

    fn place(&self, _: &Name) -> Option<(Pile, i64)> {
        Some((Self::of(self.host), self.serial))
    }
}
