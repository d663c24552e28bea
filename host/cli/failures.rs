//! `drainline failures`

use anyhow::Result;
use jiff::Timestamp;

use super::connect::Remote;
use super::input::moment;
use super::output::{clipped, headed, time};
use super::terminal::printable;
use crate::pipeline::Failures;
use crate::pipeline::journal::Spell;

#[derive(clap::Args)]
pub struct Args {
    /// How far back to list spells of failure that are over [default: 24h]
    #[arg(long, value_parser = moment, value_name = "WHEN")]
    since: Option<Timestamp>,
    #[command(flatten)]
    remote: Remote,
}

pub async fn run(args: Args) -> Result<()> {
    let (client, out) = args.remote.connect()?;
    let failures: Failures =
        client.fetch(client.get("failures").query(&[("since", args.since)])).await?;
    out.print(&failures, || {
        let now =
            causes(&failures, usize::MAX).unwrap_or("no item has failed or is in backoff".into());
        Vec::from_iter([now].into_iter().chain(failures.spells.iter().map(spell))).join("\n")
    })
}

/// None if there is none.
pub fn causes(failures: &Failures, most: usize) -> Option<String> {
    let rows = failures.causes.iter().take(most).map(|it| {
        let count =
            |count: u64| format!("{count}{}", if it.is_sample && count > 0 { "+" } else { "" });
        let last = it.last_at.map_or("-".into(), time);
        [
            it.stage.clone(),
            count(it.failed),
            count(it.retrying),
            last,
            it.cause.clone(),
            clipped(&it.error),
        ]
    });
    let table = headed(["STAGE", "FAILED", "RETRYING", "LAST", "CAUSE", "ERROR"], rows);
    let hint = "for their jobs: drainline jobs list --stage STAGE --cause CAUSE";
    (!failures.causes.is_empty()).then(|| format!("{table}\n{hint}"))
}

pub fn spell(Spell { stage, from, to, failed_calls, is_over, error, .. }: &Spell) -> String {
    let when = match is_over {
        true => format!("was failing from {} to {}", time(*from), time(*to)),
        false => format!("is failing since {}", time(*from)),
    };
    let error = error.as_deref().map(|error| format!(": {}", clipped(error))).unwrap_or_default();
    printable(&format!("{stage} {when} (failed calls: {failed_calls}){error}"))
}
