//! `drainline jobs`: the API from a terminal or a script.

mod change;
mod filters;
mod ids;
mod items;
mod lines;
mod list;
mod output;
mod show;

use std::path::PathBuf;

use anyhow::{Context, Result};
use reqwest::Method;
use serde::Serialize;

use super::connect::Remote;
use super::input;
use crate::api::signals::SignalReceipt;
use crate::config::check_signal_name;
use crate::engine::{Priority, ShortId};
use change::{Chosen, Verb};
use show::{Follow, show};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    remote: Remote,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Submit a job and print its id
    #[command(
        after_help = "Example:\n  drainline jobs submit dump '{\"user\": \"alice\"}' --save ."
    )]
    Submit {
        /// A pipeline in the host's config
        pipeline: String,
        /// A JSON object, @FILE to read one from a file, or - to read it from stdin
        #[arg(default_value = "{}")]
        request: String,
        /// Submit a job for each line of this file of JSON objects, or of stdin for -
        #[arg(long, value_name = "FILE", conflicts_with_all = ["request", "Follow"])]
        lines: Option<PathBuf>,
        /// Submitting again with the same key gives the same job. With --lines, a line's is KEY:NUMBER
        #[arg(long, value_name = "KEY")]
        idempotency_key: Option<String>,
        #[command(flatten)]
        options: Options,
        #[command(flatten)]
        follow: Follow,
    },
    /// List jobs, newest first
    List(list::Args),
    /// Show a job with its attempts, logs and artifacts
    Show {
        /// The job's id, or enough of its start or end
        id: ShortId,
        #[command(flatten)]
        follow: Follow,
    },
    /// List a job's items, oldest first
    Items(items::Args),
    /// Run the failed items of jobs again
    Retry {
        #[command(flatten)]
        chosen: Chosen,
        /// Only this stage's failed items. --stage by itself chooses jobs, and reruns all that failed in them
        #[arg(long, value_name = "STAGE", conflicts_with = "stage")]
        item_stage: Option<String>,
    },
    /// End the waits of jobs that are delayed, debounced, asleep or in backoff
    Wake(Chosen),
    /// Send a job a signal, for the items that wait for it now or later
    #[command(after_help = "Example:\n  drainline jobs signal ID approved '{\"by\": \"alice\"}'")]
    Signal {
        /// The job's id, or enough of its start or end
        id: ShortId,
        /// The signal's name
        #[arg(value_parser = signal_name)]
        name: String,
        /// Any JSON, @FILE to read it from a file, or - to read it from stdin
        #[arg(default_value = "{}")]
        body: String,
        /// Only for the item with this id or number, and its descendants
        #[arg(long)]
        item: Option<String>,
    },
    /// Stop jobs, running plugins included
    Cancel(Chosen),
    /// Cancel jobs and erase their files, checkpoints, logs and keys
    Delete(Chosen),
}

#[derive(clap::Args, Serialize)]
struct Options {
    /// Among its owner's jobs
    #[arg(long, ignore_case = true)]
    priority: Option<Priority>,
    /// Start it no sooner than this from now, such as 10m or 3d
    #[arg(long, value_name = "DURATION", conflicts_with = "run_at")]
    delay: Option<String>,
    /// Start it no sooner than this time, such as 2030-01-31T09:00:00Z
    #[arg(long, value_name = "TIME")]
    run_at: Option<String>,
}

fn signal_name(name: &str) -> Result<String, &'static str> {
    check_signal_name(name).map(|()| name.into())
}

pub async fn run(args: Args) -> Result<()> {
    let (client, out) = args.remote.connect()?;
    match args.action {
        Action::Submit { pipeline, lines: Some(file), idempotency_key, options, .. } => {
            lines::submit((&client, out), &pipeline, &file, idempotency_key, &options).await
        }
        Action::Submit { pipeline, request, idempotency_key, options, follow, .. } => {
            let request =
                input::read(&request).with_context(|| format!("cannot read {request}"))?;
            let receipt =
                client.submit(&pipeline, request, idempotency_key.as_deref(), &options).await?;
            if !follow.waits() {
                return out.print(&receipt, || receipt.id.to_string());
            }
            eprintln!("waiting for job {}", receipt.id);
            show(&client, out, receipt.id, follow).await
        }
        Action::List(args) => list::run(&client, out, args).await,
        Action::Show { id, follow } => {
            show(&client, out, ids::whole(&client, &id).await?, follow).await
        }
        Action::Items(args) => items::run(&client, out, args).await,
        Action::Retry { chosen, item_stage } => {
            change::run((&client, out), Verb::Retry, chosen, item_stage).await
        }
        Action::Wake(chosen) => change::run((&client, out), Verb::Wake, chosen, None).await,
        Action::Cancel(chosen) => change::run((&client, out), Verb::Cancel, chosen, None).await,
        Action::Delete(chosen) => change::run((&client, out), Verb::Delete, chosen, None).await,
        Action::Signal { id, name, body, item } => {
            let id = ids::whole(&client, &id).await?;
            let body = input::read(&body).with_context(|| format!("cannot read {body}"))?;
            let post =
                client.request(Method::POST, &["v1", "jobs", &id.to_string(), "signals", &name]);
            let receipt: SignalReceipt =
                client.fetch(post.query(&[("item", item)]).body(body)).await?;
            let verb = if receipt.repeated { "already had" } else { "has" };
            out.print(&receipt, || format!("{id} {verb} the signal {name}"))
        }
    }
}
