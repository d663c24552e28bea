//! The ledger's flows, scopes and marks. A job with no flow is left as it is.

use std::borrow::Cow;
use std::sync::Arc;

use super::Ledger;
use crate::engine::shapes::{Chore, Scope, stored};
use crate::engine::{Flow, Mark, State, item_key, item_number, item_range, job_seq};

impl<'a> Ledger<'a> {
    pub fn flow(&self, seq: i64) -> Option<&Flow> {
        self.job(seq)?.flow.as_deref()
    }

    pub fn change_flow(&mut self, seq: i64, change: impl FnOnce(&mut Flow)) {
        let Some(entry) = self.jobs.get_mut(&seq) else { return };
        if let Some(flow) = &mut entry.row.flow {
            change(flow);
            entry.changed = true;
            self.events.flowed.insert(seq);
        }
    }

    pub fn change_chores(&mut self, seq: i64, change: impl FnOnce(&mut Vec<Chore>)) {
        let has_any = |ledger: &Self| ledger.flow(seq).is_some_and(|flow| !flow.chores.is_empty());
        let had_any = has_any(self);
        self.change_flow(seq, |flow| change(&mut flow.chores));
        if has_any(self) != had_any {
            self.events.chores.insert(seq, self.job(seq).map(|job| job.id).filter(|_| !had_any));
        }
    }

    /// Adds to the count of items in this stage and state, in the job and in these of its scopes.
    pub fn tally(
        &mut self,
        key: i64,
        (stage, scopes): (&Arc<str>, &[u32]),
        state: State,
        more: i32,
    ) {
        self.change_flow(job_seq(key), |flow| flow.count(stage, state, more));
        let more = [State::Queued, State::Failed].map(|it| if it == state { more } else { 0 });
        self.count_in_scopes(job_seq(key), scopes, stage, more);
    }

    /// A cancel loads no scope, since none of them matters after it.
    fn count_in_scopes(&mut self, seq: i64, scopes: &[u32], stage: &Arc<str>, more: [i32; 2]) {
        for number in scopes {
            let Some(scope) = self.scopes.get_mut(&item_key(seq, *number)) else { continue };
            let counts = scope.counts.remove(stage).unwrap_or_default();
            let counts = [0, 1].map(|at| counts[at].saturating_add_signed(more[at]));
            scope.counts.extend((counts != [0, 0]).then(|| (stage.clone(), counts)));
        }
    }

    /// For a notice that a retry has voided. If it heads a scope it has failed, and there it stays so,
    /// or the joins that it held back would run.
    pub fn fail_scope(&mut self, key: i64) {
        if let Some(Scope { stage, counts, .. }) = self.scopes.get_mut(&key) {
            counts.insert(stage.clone(), [0, 1]);
        }
    }

    /// Takes in those of the marks that are scopes, unless it knows them better.
    pub fn admit_scopes(&mut self, marks: &[Mark]) {
        for Mark { seq, name, body } in marks {
            let Some(number) = Scope::named_by(name) else { continue };
            match serde_json::from_str(body) {
                Ok(scope) => drop(self.scopes.entry(item_key(*seq, number)).or_insert(scope)),
                Err(_) => self.change_flow(*seq, |flow| flow.is_damaged = true),
            }
        }
    }

    /// The numbers of those that are loaded, outermost first.
    pub fn scopes_of(&self, seq: i64) -> impl DoubleEndedIterator<Item = u32> {
        let (first, last) = item_range(seq);
        self.scopes.range(first..=last).map(|(key, _)| item_number(*key))
    }

    pub fn put_mark(&mut self, seq: i64, name: String, body: impl Into<Cow<'a, str>>) {
        self.changes.marks.insert((seq, name), Some(body.into()));
    }

    pub fn drop_mark(&mut self, seq: i64, name: String) {
        self.changes.marks.insert((seq, name), None);
    }

    pub(super) fn write_scopes(&mut self) {
        for (key, scope) in std::mem::take(&mut self.scopes) {
            if self.jobs.contains_key(&job_seq(key)) {
                self.put_mark(job_seq(key), Scope::mark(item_number(key)), stored(&scope));
            }
        }
    }
}
