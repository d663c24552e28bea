//! `drainline stages`

use anyhow::Result;
use jiff::Timestamp;
use reqwest::Method;
use serde::Serialize;

use super::client::Client;
use super::connect::Remote;
use super::input::moment;
use super::output::{Output, headed, span, time};
use super::terminal::printable;
use crate::api::control::StageSwitch;
use crate::api::deployment::{Stage, Stats};
use crate::api::history::History;
use crate::pipeline::journal::{Point, Step};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    remote: Remote,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the stages, with their backlog and where they lead
    List,
    /// Start none of a stage's items, on any host. Running ones finish
    Pause { stage: String },
    /// Let a paused stage's items start again
    Resume { stage: String },
    /// Count calls, waits and backlog over time, for up to a week
    History(Period),
}

#[derive(clap::Args, Serialize)]
struct Period {
    /// Only this stage
    stage: Option<String>,
    /// A time, or a duration such as 2d [default: 1h]
    #[arg(long, value_parser = moment, value_name = "WHEN")]
    since: Option<Timestamp>,
    /// What a row covers
    #[arg(long, default_value = "1m")]
    step: Step,
}

pub async fn run(args: Args) -> Result<()> {
    let (client, out) = args.remote.connect()?;
    let (stage, verb) = match args.action {
        Action::List => {
            let stats: Stats = client.fetch(client.get("stats")).await?;
            return out.print(&stats, || table(stats.stages.iter()));
        }
        Action::History(period) => return history(&client, out, &period).await,
        Action::Pause { stage } => (stage, "pause"),
        Action::Resume { stage } => (stage, "resume"),
    };
    let switch: StageSwitch =
        client.fetch(client.named(Method::POST, "stages", &stage, &[verb])?).await?;
    out.print(&switch, || format!("{} {verb}d", printable(&switch.name)))
}

pub fn table<'a>(stages: impl Iterator<Item = &'a Stage>) -> String {
    let rows = stages.map(|it| {
        let state = match it {
            Stage { gone: true, .. } => "gone",
            Stage { paused: true, .. } => "paused",
            Stage { problem: Some(_), .. } => "stuck",
            _ => "active",
        };
        let next = it
            .next
            .iter()
            .cloned()
            .chain(it.on_failure.iter().map(|to| format!("{to} on failure")));
        [
            it.name.clone(),
            state.into(),
            it.queued.to_string(),
            it.running.to_string(),
            it.oldest_age_ms.map_or("-".into(), span),
            Vec::from_iter(next).join(", "),
        ]
    });
    headed(["STAGE", "STATE", "QUEUED", "RUNNING", "OLDEST", "NEXT"], rows)
}

async fn history(client: &Client, out: Output, period: &Period) -> Result<()> {
    let mut all = History { points: Vec::new(), next_before: None };
    loop {
        let get = client.get("history").query(period).query(&[("before", all.next_before)]);
        let later = std::mem::replace(&mut all, client.fetch(get).await?).points;
        all.points.extend(later);
        if all.next_before.is_none() {
            break;
        }
    }
    let rows = all.points.iter().map(|Point { stage, at, tally }| {
        let (calls, reasons) =
            (tally.calls, tally.reasons.iter().map(|(why, count)| format!("{why} {count}")));
        [
            time(*at),
            stage.clone(),
            calls.succeeded.to_string(),
            calls.failed.to_string(),
            (calls.total() - calls.succeeded - calls.failed).to_string(),
            tally.queued.to_string(),
            tally.waited_ms.checked_div(calls.total()).map_or("-".into(), span),
            Vec::from_iter(reasons).join(", "),
        ]
    });
    let head = ["TIME", "STAGE", "SUCCEEDED", "FAILED", "OTHER", "QUEUED", "MEAN WAIT", "REASONS"];
    out.print(&all, || {
        if all.points.is_empty() {
            "no calls or items in that time".into()
        } else {
            headed(head, rows)
        }
    })
}
