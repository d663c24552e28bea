//! Joins. A scope counts its items by stage, and what those can reach is judged afresh each time, so a
//! reload cannot put the counts out of balance.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::graph::JoinRule;
use super::{Chore, Flow, Gathering, Scope, Sender, Trail, arrivals, ending};
use crate::engine::ledger::Ledger;
use crate::engine::{QueueRow, item_key, item_number, job_seq};

/// For an item that is about to end. If its stage is a scope, it heads one from now on.
pub fn sender(ledger: &mut Ledger<'_>, key: i64, has_outputs: bool) -> Option<Sender> {
    let (row, number) = (ledger.item(key)?, item_number(key));
    let mut sender =
        Sender { number, stage: row.stage.clone(), trail: row.trail.clone(), has_outputs };
    if ledger.shapes.is_scope(&row.stage) && !row.scopes().contains(&number) {
        let (stage, scopes) = (row.stage.clone(), [row.scopes(), &[number]].concat());
        let trail = Trail { path: sender.path(), scopes, ..Trail::default() };
        let own = row.trail.as_deref().cloned().unwrap_or_default();
        sender.trail =
            Some(Trail { path: trail.path.clone(), scopes: trail.scopes.clone(), ..own }.into());
        let counts = [(stage.clone(), [1, 0])].into();
        ledger.scopes.insert(key, Scope { stage, trail, counts, joins: BTreeMap::new() });
        ledger.change_item(key)?.row.trail.clone_from(&sender.trail);
    }
    Some(sender)
}

/// The one among `scopes` in which values arrive at this join. None for the job.
fn scope_for(ledger: &Ledger<'_>, seq: i64, scopes: &[u32], join: &JoinRule) -> Option<u32> {
    let stage = join.scope.as_ref()?;
    let is_it = |number: &u32| {
        ledger.scopes.get(&item_key(seq, *number)).is_some_and(|it| it.stage == *stage)
    };
    scopes.iter().copied().rfind(is_it)
}

fn gatherings<'a>(
    ledger: &'a Ledger<'_>,
    seq: i64,
    scope: Option<u32>,
) -> Option<&'a BTreeMap<Arc<str>, Gathering>> {
    match scope {
        Some(number) => Some(&ledger.scopes.get(&item_key(seq, number))?.joins),
        None => Some(&ledger.flow(seq)?.joins),
    }
}

fn change_gathering(
    ledger: &mut Ledger<'_>,
    (seq, scope): (i64, Option<u32>),
    join: &Arc<str>,
    change: impl FnOnce(&mut Gathering),
) {
    match scope.and_then(|number| ledger.scopes.get_mut(&item_key(seq, number))) {
        Some(scope) => change(scope.joins.entry(join.clone()).or_default()),
        None => ledger.change_flow(seq, |flow| change(flow.joins.entry(join.clone()).or_default())),
    }
}

/// Whether the join that this item's values would arrive at has made its item.
pub(super) fn has_run(ledger: &Ledger<'_>, row: &QueueRow, join: &JoinRule) -> bool {
    let (seq, own) = (job_seq(row.key), item_number(row.key));
    let opens_its_own = join.scope.as_ref() == Some(&row.stage) && !row.scopes().contains(&own);
    let all = gatherings(ledger, seq, scope_for(ledger, seq, row.scopes(), join));
    !opens_its_own && all.and_then(|all| all.get(&join.stage)?.item).is_some()
}

/// Whether a join that an item of this stage and these scopes could reach has made its item.
pub fn is_too_late(ledger: &Ledger<'_>, key: i64, stage: &str, scopes: &[u32]) -> bool {
    let scopes = scopes.iter().copied().map(Some).chain([None]);
    let mut all = scopes.filter_map(|scope| gatherings(ledger, job_seq(key), scope)).flatten();
    // Whatever is in a join's own stage, or was made after its item, is past it.
    let is_before = |it: &Gathering| it.item.is_some_and(|item| item > item_number(key));
    all.any(|(join, it)| {
        is_before(it)
            && **join != *stage
            && ledger.shapes.join(join).is_some_and(|it| it.upstream.contains(stage))
    })
}

/// Counts an arrival, and gives what its mark begins with.
pub(super) fn arrive(
    ledger: &mut Ledger<'_>,
    seq: i64,
    sender: &Sender,
    join: &JoinRule,
) -> String {
    let scope = scope_for(ledger, seq, sender.scopes(), join);
    change_gathering(ledger, (seq, scope), &join.stage, |it| it.arrived += 1);
    ledger.change_flow(seq, |flow| flow.has_arrivals = true);
    arrivals::marks(scope, &join.stage)
}

/// Inner scopes go first, since their joins' items count in the outer ones.
pub(super) fn follow(ledger: &mut Ledger<'_>, seq: i64) {
    let Some(fence) = ledger.job(seq).map(|job| job.fence) else { return };
    if ledger.flow(seq).is_none_or(|flow| flow.is_damaged) {
        return;
    }
    let numbers = ledger.scopes_of(seq).rev().filter(|number| *number >= fence);
    for scope in Vec::from_iter(numbers.map(Some).chain((fence == 0).then_some(None))) {
        for (place, join) in (0..).zip(candidates(ledger, seq, scope)) {
            if let Some(failed) = failures_if_complete(ledger, seq, scope, &join) {
                make_item(ledger, (seq, scope), (place, &join), failed);
            }
        }
    }
}

/// Each comes after those that feed it. First are any that a reload has removed since their arrivals.
fn candidates(ledger: &Ledger<'_>, seq: i64, scope: Option<u32>) -> Vec<Arc<str>> {
    let (Some(begun), Some(flow)) = (gatherings(ledger, seq, scope), ledger.flow(seq)) else {
        return Vec::new();
    };
    let stage = scope.and_then(|number| Some(&ledger.scopes.get(&item_key(seq, number))?.stage));
    let belongs = |join: &&JoinRule| {
        let is_on_its_way = || flow.tally.keys().any(|stage| join.upstream.contains(stage));
        begun.contains_key(&join.stage) || (join.scope.as_ref() == stage && is_on_its_way())
    };
    let removed = begun.keys().filter(|join| ledger.shapes.join(join).is_none());
    removed
        .chain(ledger.shapes.joins.iter().filter(belongs).map(|join| &join.stage))
        .cloned()
        .collect()
}

/// None if the join must not make its item now.
fn failures_if_complete(
    ledger: &Ledger<'_>,
    seq: i64,
    scope: Option<u32>,
    join: &str,
) -> Option<u32> {
    let gathering = gatherings(ledger, seq, scope)?.get(join).copied().unwrap_or_default();
    let flow = ledger.flow(seq)?;
    let counts: Vec<_> = match scope {
        Some(number) => {
            let counts = ledger.scopes.get(&item_key(seq, number))?.counts.iter();
            counts.map(|(stage, counts)| (stage, *counts)).collect()
        }
        None => flow
            .tally
            .iter()
            .map(|(stage, [open, _, failed, _])| (stage, [*open, *failed]))
            .collect(),
    };
    let upstream = counts.into_iter().filter(|(stage, _)| ledger.shapes.may_reach(stage, join));
    let [open, failed] =
        upstream.fold([0u32; 2], |sum, (_, it)| [0, 1].map(|at| sum[at].saturating_add(it[at])));
    let rule = ledger.shapes.join(join);
    let is_complete = gathering.item.is_none()
        && open == 0
        && !is_spooled_for(ledger, flow, scope, join)
        && (failed == 0 || rule.is_some_and(|rule| rule.bears_failures))
        && (gathering.arrived > 0 || rule.is_some_and(|rule| rule.runs_empty));
    is_complete.then_some(failed)
}

/// It goes by the routes that the values have taken, which a reload may since have removed.
fn is_spooled_for(ledger: &Ledger<'_>, flow: &Flow, scope: Option<u32>, join: &str) -> bool {
    flow.chores.iter().any(|chore| {
        let Chore::HandOver { sender, targets, .. } = chore else { return false };
        scope.is_none_or(|number| sender.scopes().contains(&number))
            && targets.iter().any(|it| **it == *join || ledger.shapes.may_reach(it, join))
    })
}

fn make_item(
    ledger: &mut Ledger<'_>,
    (seq, scope): (i64, Option<u32>),
    (place, join): (u32, &Arc<str>),
    failed: u32,
) {
    let (number, mut count) = (ledger.job(seq).map(|job| job.items), 0);
    change_gathering(ledger, (seq, scope), join, |it| (count, it.item) = (it.arrived, number));
    let outer = scope.and_then(|number| ledger.scopes.get(&item_key(seq, number)));
    let Trail { path, scopes, .. } = outer.map(|scope| scope.trail.clone()).unwrap_or_default();
    // What it emits comes after all else from its scope.
    let path = format!("{path}~{place:03x}");
    let trail = Trail {
        path,
        scopes,
        arrivals: Some(arrivals::marks(scope, join).into()),
        ..Trail::default()
    };
    let row = QueueRow {
        parent: scope,
        stage: join.clone(),
        trail: Some(trail.into()),
        ..QueueRow::default()
    };
    let input =
        format!(r#"{{"event":"items.joined","data":{{"count":{count},"failed":{failed}}}}}"#);
    ending::make_notice(ledger, seq, row, input);
}
