//! Sends an ended item's values on: each becomes an item, or arrives at a join. Too many for one
//! commit are spooled in marks, and a chore sends those.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Chore, Sender, Trail, arrivals, joins, stored};
use crate::config::DEFAULT_MAX_ITEMS;
use crate::engine::ledger::{Birth, Ledger};
use crate::engine::{Notice, QueueRow, SettleResult, Settlement, job_seq, stash};

/// One value on one route.
#[derive(Serialize, Deserialize)]
pub struct Child {
    #[serde(rename = "v")]
    value: u32,
    #[serde(rename = "t")]
    target: u32,
    /// The value's, in bytes.
    #[serde(rename = "s")]
    size: u32,
    /// Whether no earlier value goes to its target.
    #[serde(rename = "f", default, skip_serializing_if = "std::ops::Not::not")]
    is_first: bool,
    #[serde(rename = "k", default, skip_serializing_if = "str::is_empty")]
    limit_key: Arc<str>,
}

pub fn spool_mark(sender: u32, page: u32) -> String {
    format!("spool/{sender}/{page}")
}

/// How many of its children are items, or else why it cannot be stored.
pub fn check(ledger: &Ledger<'_>, settlement: &Settlement) -> Result<u32, SettleResult> {
    let key = settlement.ticket.key;
    let (Some(job), Some(row)) = (ledger.job(job_seq(key)), ledger.item(key)) else { return Ok(0) };
    let mut items = 0;
    for (_, target) in settlement.children() {
        let stage = &settlement.targets()[target as usize];
        match ledger.shapes.join(stage) {
            None => items += 1,
            Some(join) if joins::has_run(ledger, row, join) => {
                return Err(SettleResult::JoinOver(target));
            }
            Some(_) => {}
        }
    }
    let (most, promised) = job
        .flow
        .as_ref()
        .map_or((DEFAULT_MAX_ITEMS, 0), |flow| (flow.max_items(), flow.promised()));
    let fits =
        items == 0 || u64::from(job.items) + u64::from(promised) + u64::from(items) <= most.into();
    if fits { Ok(items) } else { Err(SettleResult::JobFull(most)) }
}

pub fn is_spooled(ledger: &Ledger<'_>, settlement: &Settlement) -> bool {
    settlement.count_children() > ledger.shapes.at_once as usize
}

/// `items` is what `check` gave.
pub fn send_all<'a>(
    ledger: &mut Ledger<'a>,
    settlement: &'a Settlement,
    sender: Sender,
    (items, in_stash): (u32, bool),
) {
    let Settlement { ticket, request, child_keys, .. } = settlement;
    let (seq, emitted, targets) = (job_seq(ticket.key), settlement.emitted(), settlement.targets());
    let (mut keys, mut reached) = (child_keys.iter().cloned(), BTreeSet::new());
    let mut children = settlement.children().map(|(value, target)| Child {
        value,
        target,
        size: emitted[value as usize].len() as u32,
        is_first: sender.has_outputs && reached.insert(target),
        limit_key: keys.next().unwrap_or_default(),
    });
    if !is_spooled(ledger, settlement) {
        for child in children {
            let (input, stashed_as) =
                (&emitted[child.value as usize], in_stash.then_some(child.value));
            let birth = Birth { job: ticket.item.job, request, input, stashed_as };
            send(ledger, seq, &sender, (targets, child), Some(birth));
        }
        return;
    }
    let (step, mut pages) = (ledger.shapes.step() as usize, 0);
    loop {
        let page = Vec::from_iter(children.by_ref().take(step));
        if page.is_empty() {
            break;
        }
        ledger.put_mark(seq, spool_mark(sender.number, pages), stored(&page));
        pages += 1;
    }
    let chore =
        Chore::HandOver { sender, targets: targets.into(), page: 0, pages, promised: items };
    ledger.change_chores(seq, |chores| chores.push(chore));
}

/// With no `birth`, the value is in the stash. True if it made an item.
pub fn send<'a>(
    ledger: &mut Ledger<'a>,
    seq: i64,
    sender: &Sender,
    (targets, child): (&[Arc<str>], Child),
    birth: Option<Birth<'a>>,
) -> bool {
    let Some(stage) = targets.get(child.target as usize) else { return false };
    let path = || format!("{}{:05x}{:03x}", sender.path(), child.value, child.target);
    let input = || match birth {
        Some(birth) => stash::stored_input(birth.input, birth.stashed_as),
        None => stash::stored_input("", Some(child.value)),
    };
    if let Some(join) = ledger.shapes.join(stage) {
        let marks = joins::arrive(ledger, seq, sender, join);
        let body = arrivals::body(sender.number, child.is_first, child.size, &input());
        ledger.put_mark(seq, format!("{marks}{}-{}", path(), sender.number), body);
        return false;
    }
    let row = row_for(ledger, sender, stage, path);
    let row = QueueRow { limit_key: child.limit_key.clone(), ..row };
    match birth {
        Some(birth) => ledger.add_item(seq, row, birth),
        None => ledger.make_item(seq, row, input().into()),
    }
    true
}

pub fn send_notice<'a>(
    ledger: &mut Ledger<'a>,
    settlement: &'a Settlement,
    sender: &Sender,
    notice: &'a Notice,
) {
    let Settlement { ticket, request, child_keys, .. } = settlement;
    // Its failures come in turn, and before what the item emits once it is mended.
    let number = ledger.job(job_seq(ticket.key)).map_or(0, |job| job.items);
    let row = row_for(ledger, sender, &notice.stage, || format!("{}+{number:06x}", sender.path()));
    let row = QueueRow {
        is_notice: true,
        limit_key: child_keys.first().cloned().unwrap_or_default(),
        ..row
    };
    let birth = Birth { job: ticket.item.job, request, input: &notice.input, stashed_as: None };
    ledger.add_item(job_seq(ticket.key), row, birth);
}

/// All of a scope's items are counted, since a reload may give any of them a way to its joins.
fn row_for(
    ledger: &Ledger<'_>,
    sender: &Sender,
    stage: &Arc<str>,
    path: impl Fn() -> String,
) -> QueueRow {
    let has_trail = !sender.scopes().is_empty() || ledger.shapes.leads_to_join(stage);
    let trail =
        || Trail { path: path(), scopes: sender.scopes().into(), ..Trail::default() }.into();
    QueueRow {
        parent: Some(sender.number),
        stage: stage.clone(),
        trail: has_trail.then(trail),
        ..QueueRow::default()
    }
}
