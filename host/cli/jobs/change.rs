//! Retries, wakes, cancels or deletes jobs: those named, or all that match.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use reqwest::Method;
use serde::{Deserialize, Serialize};

use super::filters::Filters;
use super::ids;
use crate::api::bulk::BulkBody;
use crate::api::view::Job;
use crate::cli::client::Client;
use crate::cli::output::{Output, word};
use crate::cli::terminal::printable;
use crate::config::ConfigError;
use crate::engine::ShortId;

#[derive(clap::Args)]
pub struct Chosen {
    /// The jobs' ids, or enough of the start or end of each
    #[arg(required_unless_present = "all", conflicts_with_all = ["all", "Filters", "dry_run", "ask"])]
    ids: Vec<ShortId>,
    /// Every job that it applies to and that matches the filters
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    filters: Filters,
    /// With --all, only count
    #[arg(long)]
    dry_run: bool,
    /// With --all, count and ask first, then act on those jobs alone. cancel and delete do so unless told --yes
    #[arg(long, conflicts_with = "yes")]
    ask: bool,
    /// With --all, do not ask
    #[arg(long)]
    yes: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verb {
    Retry,
    Wake,
    Cancel,
    Delete,
}

#[derive(Serialize, Deserialize)]
struct Counts {
    matched: u64,
    /// One count, whose name depends on the verb.
    #[serde(flatten)]
    done: BTreeMap<String, u64>,
    #[serde(default)]
    passed_over: BTreeMap<String, u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    counted: Option<String>,
}

pub async fn run(
    (client, out): (&Client, Output),
    verb: Verb,
    chosen: Chosen,
    item_stage: Option<String>,
) -> Result<()> {
    let only = [("item_stage", item_stage)];
    if chosen.all {
        return in_bulk((client, out), verb, chosen, &only).await;
    }
    let change = async |id| {
        let id = ids::whole(client, id).await?.to_string();
        if verb == Verb::Delete {
            client.send(client.request(Method::DELETE, &["v1", "jobs", &id])).await?;
            return out.print(&serde_json::json!({ "id": id, "deleted": true }), || {
                format!("{id} deleted")
            });
        }
        let job: Job = client
            .fetch(client.request(Method::POST, &["v1", "jobs", &id, &word(verb)]).query(&only))
            .await?;
        out.print(&job, || format!("{id} {}", word(job.state)))
    };
    if let [id] = &chosen.ids[..] {
        return change(id).await;
    }
    // One job's refusal does not keep the others from their turn.
    let mut refused = 0;
    for id in &chosen.ids {
        if let Err(error) = change(id).await {
            eprintln!("{}: {error:#}", id.whole().map_or(id.digits().into(), |id| id.to_string()));
            refused += 1;
        }
    }
    ensure!(refused == 0, "{refused} of {} jobs were not changed", chosen.ids.len());
    Ok(())
}

async fn in_bulk(
    (client, out): (&Client, Output),
    verb: Verb,
    chosen: Chosen,
    only: &impl Serialize,
) -> Result<()> {
    let Filters { state, stage, failing, cause, .. } = &chosen.filters;
    let is_by_item = *failing == Some(true) || cause.is_some();
    let (did, jobs) = match verb {
        Verb::Retry => ("retried", "failed jobs"),
        Verb::Wake => ("woke", "unfinished jobs"),
        Verb::Cancel => ("cancelled", "unfinished jobs"),
        Verb::Delete if stage.is_some() && !is_by_item => {
            ("deleted", "jobs with an unfinished item in that stage")
        }
        Verb::Delete => ("deleted", "jobs"),
    };
    let jobs = if state.is_some() { "jobs" } else { jobs };
    match verb {
        Verb::Retry if stage.is_some() && !is_by_item => {
            eprintln!(
                "note: all that failed in these jobs runs again; --item-stage reruns one stage alone"
            );
        }
        Verb::Wake if stage.is_some() => {
            eprintln!("note: these jobs' items in other stages are woken too")
        }
        _ => {}
    }
    let post = || {
        client
            .request(Method::POST, &["v1", "jobs", &word(verb)])
            .query(&chosen.filters)
            .query(only)
    };
    let send = async |dry_run, counted| {
        let post = post().query(&[("all", true), ("dry_run", dry_run)]);
        client.fetch::<Counts>(post.json(&BulkBody { counted })).await
    };
    let asks = !chosen.dry_run
        && (chosen.ask || (matches!(verb, Verb::Cancel | Verb::Delete) && !chosen.yes));
    let mut counts = send(chosen.dry_run || asks, None).await?;
    if asks && counts.matched > 0 {
        let request = post().build()?;
        let filters = Vec::from_iter(
            request.url().query_pairs().map(|(name, value)| format!("{name} = {value}")),
        );
        let filters =
            if filters.is_empty() { "no filter".into() } else { printable(&filters.join(", ")) };
        agree(format!("{jobs} that match ({filters}): {}; {} them?", counts.matched, word(verb)))
            .await?;
        counts = send(false, counts.counted).await?;
    }
    let Counts { matched, done, passed_over, .. } = &counts;
    out.print(&counts, || match chosen.dry_run {
        _ if *matched == 0 && verb == Verb::Retry && is_by_item => {
            "no job with a failed item matches; for items in backoff, use `jobs wake`".into()
        }
        _ if *matched == 0 && verb == Verb::Retry => {
            "no failed job matches; `jobs list --state failed` shows those there are".into()
        }
        true => format!("{jobs} that match: {matched}"),
        false => {
            let over = passed_over.iter().filter(|(_, count)| **count > 0);
            let over =
                over.map(|(why, count)| format!("\n  passed over {count}: {}", explain(why)));
            format!(
                "{did} {} of {matched} {jobs}{}",
                done.values().sum::<u64>(),
                String::from_iter(over)
            )
        }
    })
}

async fn agree(question: String) -> Result<()> {
    eprint!("{question} [y/N] ");
    let answer =
        tokio::task::spawn_blocking(|| std::io::stdin().lines().next()).await?.transpose()?;
    let answer =
        answer.ok_or_else(|| ConfigError("there was no answer; in a script, add --yes".into()))?;
    ensure!(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"), "nothing was changed");
    Ok(())
}

fn explain(cause: &str) -> String {
    printable(match cause {
        "conflict" => "another unfinished job holds their unique_by value",
        "artifacts_expired" => "the files that they need have expired",
        "joins_over" => "their joins have run without the failed items",
        "refused" => "they were refused as they came in",
        "cancelled" => "they were cancelled",
        "nothing_failed" => "they have just been retried or deleted",
        "not_waiting" => "they wait for no time",
        "ended" => "they have ended",
        "gone" => "they were already gone",
        "changed" => "they no longer match",
        other => other,
    })
}
