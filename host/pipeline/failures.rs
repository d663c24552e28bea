//! What is failing now, grouped by cause, and what was.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Status;
use super::journal::Spell;
use super::search::ITEMS_OF_A_JOB;
use crate::engine::timestamp;
use crate::store::{FailingCounts, FailingItem};

/// The failed items that are looked at, shared among the stages; and as many in backoff.
const SAMPLE: u32 = 2000;
const CAUSES_OF_A_STAGE: usize = 20;

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Failures {
    /// Exact counts, for the stages that have any.
    pub stages: Vec<FailingCounts>,
    /// The commonest first, and up to 20 for a stage.
    pub causes: Vec<Cause>,
    /// The last to fail comes first.
    pub spells: Vec<Spell>,
}

/// The items of one stage whose last errors differ only in numbers, ids, paths and quoted text.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct Cause {
    pub stage: String,
    /// For the `cause` of a list or a bulk action.
    pub cause: String,
    /// The latest error, with its reason and its job.
    pub error: String,
    pub reason: Option<String>,
    pub job: uuid::Uuid,
    pub failed: u64,
    pub retrying: u64,
    pub jobs: u64,
    /// Whether only the stage's newest items were looked at, so that there may be more.
    pub is_sample: bool,
    /// The earliest and the latest of its items' last failures.
    pub first_at: Option<Timestamp>,
    pub last_at: Option<Timestamp>,
}

impl Status {
    /// `since` bounds only the spells that are over.
    pub async fn failures(&self, since: Timestamp) -> Result<Failures> {
        let (stages, mut causes) = (self.0.store.failing_counts().await?, Vec::new());
        for counts in &stages {
            let most = (SAMPLE / stages.len() as u32).clamp(1, ITEMS_OF_A_JOB);
            let items = self.0.store.failing(vec![(0, i64::MAX)], Some(counts.stage.clone()), most);
            let mut groups = BTreeMap::<_, Vec<_>>::new();
            for item in items.await? {
                groups.entry(item.failure.cause()).or_default().push(item);
            }
            let mut groups = Vec::from_iter(groups);
            groups.sort_by_key(|(_, items)| Reverse(items.len()));
            let is_sample = counts.failed.max(counts.retrying) > most.into();
            let cause =
                |(cause, items): (_, Vec<_>)| Cause::of(&counts.stage, cause, &items, is_sample);
            causes.extend(groups.into_iter().take(CAUSES_OF_A_STAGE).filter_map(cause));
        }
        causes.sort_by_key(|cause| Reverse(cause.failed + cause.retrying));
        let mut spells = self.spells(since, &stages).await?;
        // Its last job is deleted, and others still fail.
        for spell in spells.iter_mut().filter(|spell| !spell.is_over && spell.job.is_none()) {
            let own = causes.iter().filter(|cause| cause.stage == spell.stage);
            let latest = own.max_by_key(|cause| cause.last_at);
            (spell.job, spell.error) = latest.map(|it| (it.job, it.error.clone())).unzip();
        }
        Ok(Failures { spells, stages, causes })
    }
}

impl Cause {
    fn of(stage: &str, cause: String, items: &[FailingItem], is_sample: bool) -> Option<Self> {
        let latest = items.iter().max_by_key(|item| item.failure.at)?;
        let failed = items.iter().filter(|item| item.has_failed).count() as u64;
        Some(Self {
            stage: stage.into(),
            cause,
            error: latest.failure.message.clone(),
            reason: latest.failure.reason.clone(),
            job: latest.job,
            failed,
            retrying: items.len() as u64 - failed,
            jobs: BTreeSet::from_iter(items.iter().map(|item| item.job)).len() as u64,
            is_sample,
            first_at: items.iter().filter_map(|item| item.failure.at).min().map(timestamp),
            last_at: latest.failure.at.map(timestamp),
        })
    }
}
