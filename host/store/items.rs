//! Gathers a job's items, a row at a time, within a budget of bytes.

use anyhow::Result;
use serde_json::value::RawValue;

use super::{Artifact, Item, Job};
use crate::engine::{History, ItemId, JobId, State, duration};

/// A job's items together may have emitted, and logged, more than fits in memory.
pub const MAX_EMITTED_SHOWN: usize = 32 << 20;
pub const MAX_HISTORY_SHOWN: usize = 16 << 20;
/// A page, of items or of jobs, ends once it holds this many bytes.
pub const PAGE_BUDGET: usize = 8 << 20;

/// Which of a job's items to read.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Span {
    Whole,
    /// From this number on, with nothing of any item left out.
    Page {
        first: u32,
        limit: u32,
    },
}

impl Span {
    /// The first number, and how many rows to offer the reader.
    pub(super) fn bounds(self) -> (u32, i64) {
        match self {
            Self::Whole => (0, i64::MAX),
            Self::Page { first, limit } => (first, i64::from(limit) + 1),
        }
    }
}

pub(super) struct StoredItem<'a> {
    pub number: u32,
    pub parent: Option<u32>,
    pub stage: String,
    pub state: State,
    pub is_notice: bool,
    pub crashes: u32,
    pub digest: Option<String>,
    /// In milliseconds, if it is unfinished.
    pub due_in: Option<i64>,
    pub history: &'a str,
}

pub(super) struct ItemReader {
    job: JobId,
    span: Span,
    items: Vec<Item>,
    more: bool,
    emitted_bytes: usize,
    history_bytes: usize,
}

impl ItemReader {
    pub fn new(job: JobId, span: Span) -> Self {
        Self { job, span, items: Vec::new(), more: false, emitted_bytes: 0, history_bytes: 0 }
    }

    /// Whether further rows would change nothing.
    pub fn is_full(&self) -> bool {
        self.more
    }

    /// `emitted` is the size of its emitted values, which are read only if they will be shown.
    /// What cannot be parsed is named in the item's error, and fails no read.
    pub fn push(
        &mut self,
        row: StoredItem<'_>,
        emitted: Option<usize>,
        read_emitted: impl FnOnce() -> Result<String>,
    ) -> Result<()> {
        if let Span::Page { limit, .. } = self.span {
            let bytes = self.emitted_bytes + self.history_bytes;
            self.more = self.items.len() >= limit as usize || bytes >= PAGE_BUDGET;
        }
        if self.more {
            return Ok(());
        }
        self.emitted_bytes += emitted.unwrap_or(0);
        self.history_bytes += row.history.len();
        let mut history = History::parse(row.history)
            .unwrap_or_else(|why| History { error: Some(why), ..History::default() });
        let abridged = self.span == Span::Whole && self.history_bytes > MAX_HISTORY_SHOWN;
        if abridged {
            (history.log, history.calls) = Default::default();
        }
        let emitted = match emitted {
            None => Some(Vec::new()),
            Some(_) if self.emitted_bytes > MAX_EMITTED_SHOWN => None,
            Some(_) => split_values(&read_emitted()?)
                .map_err(|why| {
                    history.error = Some(format!("what it emitted is unreadable: {why}"))
                })
                .ok(),
        };
        self.items.push(Item {
            id: ItemId { job: self.job, number: row.number },
            parent: row.parent,
            stage: row.stage,
            state: row.state,
            is_notice: row.is_notice,
            crashes: row.crashes,
            digest: row.digest,
            due_in: row.due_in.filter(|ms| *ms > 0 && row.state == State::Queued).map(duration),
            emitted,
            history,
            abridged,
        });
        Ok(())
    }

    /// `job` has its stored state, and no items yet.
    pub fn into_job(self, job: Job) -> Job {
        let running = self.items.iter().any(|item| item.state == State::Running);
        let state = if running { State::Running } else { job.state };
        Job { state, items: self.items, more_items: self.more, ..job }
    }
}

/// The values of a JSON array, each as it was written.
fn split_values(array: &str) -> serde_json::Result<Vec<String>> {
    let values: Vec<&RawValue> = serde_json::from_str(array)?;
    Ok(values.iter().map(|value| value.get().to_owned()).collect())
}

pub(super) fn readable(job: JobId, artifacts: Vec<Result<Artifact>>) -> Vec<Artifact> {
    let warn = |error| tracing::warn!(%job, "one of its artifacts is unreadable: {error:#}");
    artifacts.into_iter().filter_map(|artifact| artifact.map_err(warn).ok()).collect()
}
