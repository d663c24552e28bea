//! The model's judgement of a commit's claims: each may run, and none that should go first is left.

use super::memory::Lock;
use super::model::{Item, Model};
use crate::engine::*;

impl Model {
    pub fn take(&mut self, batch: &Batch, outcome: &Outcome, lock: Option<Lock>) {
        for claim in &outcome.claims {
            let want = batch.wants.iter().find(|want| want.stage == claim.stage);
            self.take_one(batch, want.expect("a claim that was not wanted"), claim, outcome.now);
        }
        let is_suspect = |claim: &&Claim| {
            matches!(claim.purpose, Purpose::Alone | Purpose::Fail(Doom::Crashed(_)))
        };
        let count = |stage: Option<&str>, purpose: Purpose| {
            let claims =
                outcome.claims.iter().filter(|it| stage.is_none_or(|stage| *it.stage == *stage));
            claims.filter(|claim| claim.purpose == purpose).count() as u32
        };
        let suspects = outcome.claims.iter().filter(is_suspect).count();
        let ordinary = count(None, Purpose::Run) + count(None, Purpose::Ahead);
        assert!(
            suspects == 0 || (suspects, ordinary) == (1, 0),
            "a suspect is claimed with others"
        );

        for want in &batch.wants {
            assert!(count(Some(&want.stage), Purpose::Run) <= want.slots);
            assert!(count(Some(&want.stage), Purpose::Ahead) <= want.ahead);
            let is_taken = |item: &Item| {
                item.hold.is_some_and(|it| (it.host, it.serial) == (batch.host, batch.serial))
            };
            let is_locked = |id: ItemId| lock.is_some_and(|lock| lock.items && lock.job == id.job);
            let line = self.items().filter(|(id, item)| {
                let is_young = duration(outcome.now - item.born_at) < want.give_up_after;
                item.stage == want.stage && is_young && !item.is_suspect() && !is_locked(*id)
            });
            let mut line = Vec::from_iter(
                line.map(|(_, item)| item).filter(|it| it.is_free() || is_taken(it)),
            );
            line.sort_by_key(|item| item.due_at);
            let in_order = line.is_sorted_by_key(|item| item.is_free());
            assert!(in_order || !want.look, "an item was claimed ahead of an older one: {line:#?}");
        }
    }

    fn take_one(&mut self, batch: &Batch, want: &Want, claim: &Claim, now: i64) {
        let paused = self.paused.contains(&claim.stage);
        let job = self.place(claim.ticket.item.job).expect("a claim of a job that is not there");
        assert_eq!(claim.request, self.jobs[job].given.request);
        let item = self.item(claim.ticket.item).expect("a claim of an item that is not there");
        assert!(item.is_free() && item.stage == claim.stage, "{claim:?} takes {item:?}");
        let may = match &claim.purpose {
            purpose if duration(now - item.born_at) >= want.give_up_after => {
                *purpose == Purpose::Fail(Doom::Expired)
            }
            _ if paused => false,
            purpose if item.crashes_in_a_row >= 6 => {
                *purpose == Purpose::Fail(Doom::Crashed(item.crashes_in_a_row))
            }
            purpose if item.is_suspect() => *purpose == Purpose::Alone && !want.no_suspects,
            Purpose::Run => item.due_at <= now,
            Purpose::Ahead => item.due_at <= now && !item.was_in_crash && item.checkpoint.is_none(),
            _ => false,
        };
        assert!(may, "at {now}, {claim:?} may not take {item:?}");

        item.run += 1;
        let started = claim.purpose == Purpose::Run;
        item.hold = Some(Hold { host: batch.host, serial: batch.serial, started });
        let checkpoint = claim.checkpoint.clone().map(|saved| (saved.state, saved.emitted));
        assert_eq!(
            (claim.ticket.run, &claim.input, &checkpoint),
            (item.run, &item.input, &item.checkpoint)
        );
        assert_eq!(claim.history, History::parse(&item.history).unwrap());
        assert_eq!(claim.history.failures, item.failures, "only a failure spends an attempt");
    }
}
