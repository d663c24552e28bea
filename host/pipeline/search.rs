//! Finds jobs: by what the store can filter, and then by what only the rules can tell.

use std::collections::BTreeSet;

use anyhow::Result;

use super::{Allowed, Jobs};
use crate::engine::compared::is_storable;
use crate::engine::waiting::{Holdups, Reason};
use crate::engine::{JobId, item_range, job_seq};
use crate::store::{Failing, Filter, Page};

/// A sift looks at a job's first queued items, or its last failing ones.
pub(super) const ITEMS_OF_A_JOB: u32 = 1000;
const SIFTED_AT_ONCE: u32 = 100;
/// One search stops after either.
const MOST_JOBS: u32 = 2000;
const MOST_ITEMS: usize = 20_000;

#[derive(Clone, Default, PartialEq)]
pub struct Search {
    pub filter: Filter,
    /// An item waits for this reason: in the filter's stage, if it has one.
    pub waiting: Option<Reason>,
    /// Likewise, an item is failing for this cause.
    pub cause: Option<String>,
}

impl Search {
    /// Whether it may give up before it has filled a page.
    pub fn sifts(&self) -> bool {
        self.waiting.is_some() || self.cause.is_some()
    }

    /// With what follows from the rest, so that there is less to sift.
    fn narrowed(&self) -> Filter {
        let is_failing = self.cause.is_some() || self.waiting == Some(Reason::Backoff);
        Filter {
            unfinished: self.filter.unfinished || self.waiting.is_some(),
            failing: self.filter.failing.or(is_failing.then_some(Failing::Any)),
            ..self.filter.clone()
        }
    }
}

#[derive(Default)]
pub struct Hits {
    /// Newest first, each with the cursor of those after it.
    pub jobs: Vec<(i64, JobId)>,
    /// Where to go on, if there may be more.
    pub next: Option<i64>,
}

impl Jobs {
    pub async fn search(
        &self,
        allowed: Allowed<'_>,
        search: &Search,
        cursor: Option<i64>,
        limit: u32,
    ) -> Result<Hits> {
        let filter = search.narrowed();
        if !search.sifts() {
            let page = self.list_among(allowed, &filter, cursor, limit).await?;
            return Ok(Hits { next: page.next(), jobs: page.jobs });
        }
        let (mut hits, mut items) = (Hits { jobs: Vec::new(), next: cursor }, 0);
        for _ in 0..MOST_JOBS / SIFTED_AT_ONCE {
            let mut page = self.list_among(allowed, &filter, hits.next, SIFTED_AT_ONCE).await?;
            hits.next = page.next();
            items += self.sift(search, &mut page.jobs).await?;
            hits.jobs.extend(page.jobs);
            if hits.jobs.len() > limit as usize {
                hits.jobs.truncate(limit as usize);
                hits.next = hits.jobs.last().map(|(seq, _)| *seq);
            }
            if hits.next.is_none() || hits.jobs.len() == limit as usize || items >= MOST_ITEMS {
                break;
            }
        }
        Ok(hits)
    }

    /// Keeps the jobs that match, and says how many items it looked at.
    async fn sift(&self, search: &Search, jobs: &mut Vec<(i64, JobId)>) -> Result<usize> {
        let (store, stage, mut count) = (&self.0.store, &search.filter.stage, 0);
        let ranges =
            |jobs: &[(i64, JobId)]| Vec::from_iter(jobs.iter().map(|(seq, _)| item_range(*seq)));
        if let Some(cause) = search.cause.as_ref().filter(|_| !jobs.is_empty()) {
            let mut items = store.failing(ranges(jobs), stage.clone(), ITEMS_OF_A_JOB).await?;
            count += items.len();
            let takes_all = search.filter.failing != Some(Failing::ForGood);
            items.retain(|item| (item.has_failed || takes_all) && item.failure.cause() == *cause);
            keep_those_of(jobs, items.iter().map(|item| item.key));
        }
        if let Some(reason) = search.waiting.filter(|_| !jobs.is_empty()) {
            let found = store.queued(ranges(jobs), ITEMS_OF_A_JOB).await?;
            count += found.len();
            let found = found
                .into_iter()
                .filter(|(_, item)| stage.as_ref().is_none_or(|it| *it == *item.stage));
            let (keys, items): (Vec<_>, Vec<_>) = found.unzip();
            let holdups =
                Holdups::read(&mut store.clone(), self.stage_holdups().await?, &items).await?;
            let waiting = keys
                .into_iter()
                .zip(&items)
                .filter(|(_, it)| holdups.of(it, None).reason == reason);
            keep_those_of(jobs, waiting.map(|(key, _)| key));
        }
        Ok(count)
    }

    async fn list_among(
        &self,
        allowed: Allowed<'_>,
        filter: &Filter,
        cursor: Option<i64>,
        limit: u32,
    ) -> Result<Page> {
        let (store, mut all) = (&self.0.store, Page::default());
        // The store is not asked about text that it cannot hold.
        if !filter.texts().all(|text| is_storable(text)) {
            return Ok(all);
        }
        let Some(names) = allowed.0 else { return store.list(filter.clone(), cursor, limit).await };
        let is_asked_for = |name: &&String| filter.pipeline.as_ref().is_none_or(|it| it == *name);
        for name in BTreeSet::from_iter(names.iter().filter(is_asked_for)) {
            let filter = Filter { pipeline: Some(name.clone()), ..filter.clone() };
            let page = store.list(filter, cursor, limit).await?;
            all.jobs.extend(page.jobs);
            all.more |= page.more || all.jobs.len() > limit as usize;
            all.jobs.sort_unstable_by(|a, b| b.cmp(a));
            all.jobs.truncate(limit as usize);
        }
        Ok(all)
    }
}

fn keep_those_of(jobs: &mut Vec<(i64, JobId)>, keys: impl Iterator<Item = i64>) {
    let seqs = BTreeSet::from_iter(keys.map(job_seq));
    jobs.retain(|(seq, _)| seqs.contains(seq));
}
