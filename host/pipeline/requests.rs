//! Keeps one copy of a job's request, however many commits have claimed its items.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use crate::engine::{Claim, JobId};

/// A smaller one costs less to copy than to look up.
const WORTH_SHARING: usize = 4096;

#[derive(Default)]
pub struct Requests(HashMap<JobId, Weak<str>>);

impl Requests {
    pub fn share(&mut self, claims: &mut [Claim]) {
        // A weak pointer keeps the allocation.
        self.0.retain(|_, request| request.strong_count() > 0);
        for claim in claims {
            self.share_own(claim);
            claim.along.iter_mut().for_each(|claim| self.share_own(claim));
        }
    }

    fn share_own(&mut self, claim: &mut Claim) {
        if claim.request.len() >= WORTH_SHARING {
            let job = claim.ticket.item.job;
            match self.0.get(&job).and_then(Weak::upgrade) {
                Some(shared) => claim.request = shared,
                None => drop(self.0.insert(job, Arc::downgrade(&claim.request))),
            }
        }
    }
}
