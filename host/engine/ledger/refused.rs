//! A job that has failed as it is made. No other rule hears of it.

use super::Ledger;
use crate::engine::{Ended, JobId, JobRow, NewJob, QueueRow, REFUSED, State, item_key};

impl<'a> Ledger<'a> {
    pub fn add_refused(&mut self, seq: i64, id: JobId, job: &'a NewJob, history: String) {
        let row = JobRow {
            seq,
            id,
            state: State::Failed,
            finished_at: Some(self.wall),
            items: 1,
            unfinished: 0,
            has_failed: true,
            has_files: false,
            pipeline: job.pipeline.as_str().into(),
            owner: job.owner().into(),
            is_nobodys: false,
            priority: job.priority,
            line: None,
            debounce: None,
            tick: None,
            flow: None,
            fence: 0,
            trace: None,
        };
        let item = QueueRow { key: item_key(seq, 0), stage: REFUSED.into(), ..QueueRow::default() };
        self.count(&item.stage).failed += 1;
        let changes = &mut self.changes;
        changes.job_counts.failed += 1;
        changes.new_jobs.push((row.clone(), job, None));
        changes.changed_jobs.push(row);
        changes.new_items.push((item.clone(), (*job.request).into()));
        let history = Some(history.into());
        changes.ended.push(Ended { row: item, state: State::Failed, history, emitted: None });
    }
}
