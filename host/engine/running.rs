//! Counts the calls that caps and limits bound. They are counted afresh from the claims each time,
//! so no counter can drift, and a reload needs no repair.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::board::{Board, Name};
use super::rules::Rule;
use super::{HeldItem, Query, Rules, Why, compared};

#[derive(Default)]
pub(super) struct Running {
    by_owner: BTreeMap<(Arc<str>, Arc<str>), u32>,
    by_meter: BTreeMap<Name, u32>,
    /// The stage of each cancelled call, and the digest of its owner.
    stopping: Vec<(Arc<str>, String)>,
}

impl Running {
    /// Asks for all that the rules of these stages must count.
    pub fn ask<'a>(
        rules: &Rules,
        stages: impl Iterator<Item = &'a Arc<str>>,
        board: &mut Board,
    ) -> Query {
        let mut counted = BTreeSet::new();
        for (stage, policy) in stages.filter_map(|stage| Some((stage, rules.get(stage)?))) {
            counted.extend(policy.per_owner.map(|_| stage.clone()));
            let bounded = policy.limits.iter().filter(|rule| rule.limit.concurrency.is_some());
            counted.extend(bounded.flat_map(|rule| rules.sharing(rule)).cloned());
        }
        if !counted.is_empty() {
            board.stopping.want_range("", None, u32::MAX);
        }
        Query { held_in: counted.into_iter().collect(), ..Query::default() }
    }

    /// Cancelled calls count too, until they have stopped.
    pub fn count(rules: &Rules, held: impl Iterator<Item = HeldItem>, board: &Board) -> Self {
        let mut running = Self::default();
        let calls = held.filter(|it| it.why != Why::Along);
        calls.for_each(|it| running.add(rules, (&it.stage, &it.owner, &it.limit_key), 1));
        for (_, it) in board.stopping.all() {
            running.add_to_limits(rules, (&it.stage, &it.limit_key), 1);
            running.stopping.push((it.stage.clone(), it.owner.clone()));
        }
        running
    }

    pub fn add(
        &mut self,
        rules: &Rules,
        (stage, owner, key): (&Arc<str>, &Arc<str>, &Arc<str>),
        calls: i32,
    ) {
        if rules.get(stage).is_some_and(|policy| policy.per_owner.is_some()) {
            let count = self.by_owner.entry((stage.clone(), owner.clone())).or_default();
            *count = count.saturating_add_signed(calls);
        }
        self.add_to_limits(rules, (stage, key), calls);
    }

    fn add_to_limits(&mut self, rules: &Rules, (stage, key): (&Arc<str>, &Arc<str>), calls: i32) {
        for rule in rules.limits_of(stage).iter().filter(|rule| rule.limit.concurrency.is_some()) {
            let count = self.by_meter.entry(rule.meter(key)).or_default();
            *count = count.saturating_add_signed(calls);
        }
    }

    pub fn is_capped(&self, rules: &Rules, stage: &Arc<str>, owner: &Arc<str>) -> bool {
        let Some(most) = rules.get(stage).and_then(|policy| policy.per_owner) else { return false };
        let held = self.by_owner.get(&(stage.clone(), owner.clone())).copied().unwrap_or(0);
        let digest = LazyCell::new(|| compared::digest(owner));
        held as usize + self.stopping.iter().filter(|it| it.0 == *stage && it.1 == *digest).count()
            >= most as usize
    }

    pub fn under(&self, rule: &Rule, stored_key: &Arc<str>) -> u32 {
        self.by_meter.get(&rule.meter(stored_key)).copied().unwrap_or(0)
    }

    /// When the limit lets an item with this key start, in nanoseconds. None until a call ends.
    pub fn next_start(&self, board: &Board, rule: &Rule, stored_key: &Arc<str>) -> Option<i64> {
        rule.reading(board, stored_key).next_start(self.under(rule, stored_key))
    }
}
