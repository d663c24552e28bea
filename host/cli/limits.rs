//! `drainline limits`

use anyhow::Result;

use super::connect::Remote;
use super::output::{headed, time};
use crate::api::limits::Limits;

pub async fn run(remote: Remote) -> Result<()> {
    let (client, out) = remote.connect()?;
    let all: Limits = client.fetch(client.get("limits")).await?;
    let rows = all.limits.iter().map(|it| {
        let bounds = [
            it.rate.clone(),
            it.concurrency.map(|most| format!("{most} at once")),
            it.by.as_ref().or(it.by_input.as_ref()).map(|at| format!("by {at}")),
        ];
        [
            it.name.clone(),
            Vec::from_iter(bounds.into_iter().flatten()).join(", "),
            it.stages.join(", "),
            it.running.to_string(),
            it.waiting.to_string(),
            format!("{} of {}", it.closed_keys, it.keys),
            it.held_until.map_or("-".into(), |at| format!("{} until {}", it.held_keys, time(at))),
        ]
    });
    let table =
        headed(["LIMIT", "ALLOWS", "STAGES", "RUNNING", "WAITING", "CLOSED KEYS", "HELD"], rows);
    out.print(
        &all,
        || if all.limits.is_empty() { "the config has no limits".into() } else { table },
    )
}
