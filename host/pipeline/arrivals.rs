//! Reads what has arrived at a join, with the senders' outputs.

use anyhow::Result;

use super::Host;
use crate::engine::shapes::arrivals::{self, MOST_IN_PAGE};
use crate::engine::{ItemId, Ticket, job_seq};
use crate::plugin::{Arrival, Arrivals};
use crate::store::{Artifact, Files};

/// As many as one item may write, so a page always has room for its first sender's.
const MOST_OUTPUTS: usize = 1000;

/// `marks` is the join's item's `Claim::arrivals`.
pub async fn page(
    host: &Host,
    (ticket, marks): (Ticket, &str),
    cursor: &str,
    most: u32,
) -> Result<Arrivals> {
    let (job, store) = (ticket.item.job, &mut host.store.clone());
    let (found, mut has_more) =
        arrivals::page(store, (job_seq(ticket.key), marks), cursor, most).await?;
    let senders = found.iter().filter(|it| it.brings_outputs).map(|it| it.sender).collect();
    let outputs = store.artifacts(job, Files::Of(senders), MOST_OUTPUTS as u32 + 1).await?;
    let left_out = outputs.get(MOST_OUTPUTS).map(|file| file.id.item.number);
    let (mut outputs, mut page) = (outputs.into_iter().peekable(), Arrivals::default());
    for arrived in found {
        if arrived.brings_outputs && left_out == Some(arrived.sender) {
            has_more = true;
            break;
        }
        let sender = ItemId { job, number: arrived.sender };
        let own = std::iter::from_fn(|| {
            outputs.next_if(|it| arrived.brings_outputs && it.id.item == sender)
        });
        page.arrivals.push(Arrival { outputs: own.collect(), value: arrived.value, sender });
        page.next = Some(arrived.cursor);
    }
    page.next.take_if(|_| !has_more);
    Ok(page)
}

pub async fn first_outputs(host: &Host, join: (Ticket, &str)) -> Result<Vec<Artifact>> {
    let (mut outputs, mut cursor) = (Vec::new(), Some(String::new()));
    while let Some(after) = cursor.filter(|_| outputs.len() < MOST_OUTPUTS) {
        let Arrivals { arrivals, next } = page(host, join, &after, MOST_IN_PAGE).await?;
        outputs.extend(arrivals.into_iter().flat_map(|arrival| arrival.outputs));
        cursor = next;
    }
    outputs.truncate(MOST_OUTPUTS);
    Ok(outputs)
}
