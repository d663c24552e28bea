//! `drainline owners`

use std::time::Duration;

use anyhow::Result;
use reqwest::Method;

use super::connect::Remote;
use super::output::{clipped, headed};
use super::terminal::printable;
use crate::api::MAX_LIMIT;
use crate::api::owners::{Owner, OwnerList, OwnerSettings};
use crate::engine::owners::MAX_WEIGHT;

const POLL_INTERVAL: Duration = Duration::from_millis(200);

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    remote: Remote,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the owners with the most unfinished jobs
    List {
        /// List those whose names start with this instead, by name
        #[arg(long)]
        prefix: Option<String>,
        /// The same in any letter case, among all who have a stored job
        #[arg(long, value_name = "TEXT", conflicts_with = "prefix")]
        like: Option<String>,
        /// The most owners to list
        #[arg(long, default_value_t = 50, value_parser = clap::value_parser!(u32).range(1..=i64::from(MAX_LIMIT)))]
        limit: u32,
    },
    /// Show an owner's settings and unfinished jobs
    Show { owner: String },
    /// Set an owner's share of each stage's time
    Weight {
        owner: String,
        /// From 1, the default, to 1000
        #[arg(value_parser = clap::value_parser!(u32).range(1..=i64::from(MAX_WEIGHT)))]
        weight: u32,
    },
    /// Start none of an owner's items. Their jobs are still accepted
    Pause { owner: String },
    /// Let a paused owner's items start again
    Resume { owner: String },
    /// Stop an owner's work, and erase all their jobs, files, schedules and settings
    Erase {
        owner: String,
        /// Return only once all is gone
        #[arg(long)]
        wait: bool,
    },
}

pub async fn run(args: Args) -> Result<()> {
    let (client, out) = args.remote.connect()?;
    let route = |method, owner: &str| client.named(method, "owners", owner, &[]);
    let set = |owner, weight, paused| {
        anyhow::Ok(route(Method::PUT, owner)?.json(&OwnerSettings { weight, paused }))
    };
    let request = match &args.action {
        Action::List { prefix, like, limit } => {
            let get = client.get("owners").query(&[("limit", limit)]);
            let list: OwnerList =
                client.fetch(get.query(&[("prefix", prefix), ("like", like)])).await?;
            let running =
                list.running.iter().map(|(name, count)| format!("{} {count}", clipped(name)));
            let running = printable(&Vec::from_iter(running).join(", "));
            return out.print(&list, || match running.is_empty() {
                true => table(&list.owners),
                false => format!(
                    "{}\nof {} running items: {running}",
                    table(&list.owners),
                    list.all_running
                ),
            });
        }
        Action::Show { owner } => route(Method::GET, owner),
        Action::Weight { owner, weight } => set(owner, Some(*weight), None),
        Action::Pause { owner } => set(owner, None, Some(true)),
        Action::Resume { owner } => set(owner, None, Some(false)),
        Action::Erase { owner, .. } => route(Method::DELETE, owner),
    };
    let mut owner: Owner = client.fetch(request?).await?;
    while owner.erasing && matches!(args.action, Action::Erase { wait: true, .. }) {
        tokio::time::sleep(POLL_INTERVAL).await;
        owner = client.fetch(route(Method::GET, &owner.name)?).await?;
    }
    out.print(&owner, || table(std::slice::from_ref(&owner)))
}

fn table(owners: &[Owner]) -> String {
    if owners.is_empty() {
        return "no owner matches; only those with unfinished jobs or settings are listed".into();
    }
    let rows = owners.iter().map(|owner| {
        let state = match owner {
            Owner { erasing: true, .. } => "erasing",
            Owner { paused: true, .. } => "paused",
            _ => "active",
        };
        let pipelines = owner.pipelines.iter().map(|(name, count)| format!("{name} {count}"));
        [
            clipped(&owner.name),
            owner.weight.to_string(),
            state.into(),
            owner.unfinished_jobs.to_string(),
            Vec::from_iter(pipelines).join(", "),
        ]
    });
    headed(["OWNER", "WEIGHT", "STATE", "UNFINISHED", "PIPELINES"], rows)
}
