//! What must hold of the hosts, besides the model's checks of each commit.

use std::time::Duration;

use super::calls::Call;
use super::host::Host;
use super::model::Item;
use super::world::World;
use crate::engine::{ALONE_FOR, Claim, Purpose};

/// Polls make up for any wake-up that a fault has lost.
const CALM_AFTER: Duration = Duration::from_millis(1300);
/// A commit that takes longer is a fault. A quicker one makes a timer late by at most this.
pub const SLOW_COMMIT: Duration = Duration::from_millis(40);

impl World {
    pub fn check_start(&mut self, place: usize, claim: &Claim) {
        let host = &self.hosts[place];
        assert!(!host.stopped.contains(&claim.stage), "a stopped stage starts {claim:?}");
        self.totals.note(match claim.purpose {
            Purpose::Run => "calls",
            Purpose::Ahead => "calls claimed ahead",
            Purpose::Alone => "suspects run alone",
            Purpose::Fail(_) => return self.totals.note("items failed without a call"),
        });
        assert!(!host.paused.contains(&claim.stage), "a paused stage starts {claim:?}");
        assert!(!host.revoked.contains(&claim.ticket.item.job), "a cancelled job starts {claim:?}");
        let running = host.running().filter(|call| call.claim.stage == claim.stage).count() as u32;
        assert!(running < host.config[&claim.stage].concurrency, "no slot is free for {claim:?}");
        let is_alone = host.running().any(|call| call.is_alone(self.now));
        assert!(!is_alone, "a suspect is joined by {claim:?}");
        if host.running().any(|call| call.alone) {
            self.totals.note("calls beside a slow suspect");
        }
        if claim.purpose == Purpose::Alone {
            assert!(host.running().next().is_none(), "a suspect joins other calls");
            let has_waited = claim.waited >= Duration::from_secs(10);
            assert!(host.calls.is_empty() || has_waited, "a suspect overtakes unstored results");
            let item =
                self.model.item(claim.ticket.item).filter(|item| item.run == claim.ticket.run);
            let hold = item.and_then(|item| item.hold);
            assert!(
                hold.is_none_or(|hold| hold.started),
                "a crash would not count against {claim:?}"
            );
        }
    }

    pub fn is_calm(&self) -> bool {
        self.lock.is_none()
            && self.broken_stage.is_none()
            && self.last_fault.is_none_or(|at| self.now > at + CALM_AFTER)
    }

    /// An item that a host with a free slot should have taken by now.
    fn overlooked(&self, host: &Host, stage: &str) -> Option<&Item> {
        let is_late = |item: &Item| {
            let slack = if item.delayed { SLOW_COMMIT.as_millis() as i64 } else { 0 };
            let is_passed_over =
                host.passed_suspects_at.is_some_and(|at| self.now < at + CALM_AFTER);
            item.due_at + slack <= self.clock() && !(item.is_suspect() && is_passed_over)
        };
        let mut items = self.model.items().map(|(_, item)| item);
        let found = items.find(|item| *item.stage == *stage && item.is_free() && is_late(item));
        found.filter(|_| !self.model.paused.contains(stage))
    }

    /// For a moment when no host has anything to commit.
    pub fn check_at_rest(&mut self) {
        if !self.is_calm() {
            return;
        }
        self.totals.note("checks for idle slots");
        for host in self.hosts.iter().filter(|host| !host.frozen && host.stop.is_none()) {
            let suspect = host.coordinator.suspect();
            let is_up = |call: &&Call| self.now > call.since + ALONE_FOR + SLOW_COMMIT;
            let overstays = host
                .running()
                .filter(is_up)
                .any(|it| Some(it.claim.ticket.item) == suspect && it.alone);
            assert!(!overstays, "a suspect keeps host {} to itself", host.id);
            let has_suspect = suspect.is_some();
            for (name, stage) in host.config.iter().filter(|_| !has_suspect) {
                let taken = host.calls.values().filter(|call| call.claim.stage == *name).count();
                if let Some(item) =
                    self.overlooked(host, name).filter(|_| (taken as u32) < stage.concurrency)
                {
                    panic!("a slot of host {} is idle beside {item:?}", host.id);
                }
            }
            for call in host.running().filter(|call| self.now > call.since + SLOW_COMMIT) {
                let ticket = call.claim.ticket;
                let same = |(id, item): &(_, &Item)| *id == ticket.item && item.run == ticket.run;
                let hold = self.model.items().find(same).and_then(|(_, item)| item.hold);
                assert!(hold.is_none_or(|hold| hold.started), "a long call shows as queued");
            }
        }
    }

    /// Work that came from another host may be unheard of, so this is for a host that is alone.
    pub fn check_drained(&mut self, place: usize, stage: &str) {
        if self.hosts.len() == 1 && self.is_calm() && self.hosts[place].config.contains_key(stage) {
            self.totals.note("stages drained");
            let left = self.overlooked(&self.hosts[place], stage);
            assert!(left.is_none(), "stage {stage} has ended beside {left:?}");
        }
    }

    pub fn check_left(&self, place: usize) {
        let id = self.hosts[place].id;
        let held = self.model.items().find(|(_, item)| item.hold.is_some_and(|it| it.host == id));
        assert!(held.is_none(), "a host has stopped in order, and holds {held:?}");
    }
}
