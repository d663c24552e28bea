//! `drainline status`: whether anything is wrong, and since when, in one screen.

use std::cmp::Reverse;
use std::time::Duration;

use anyhow::Result;
use serde::Serialize;

use super::client::{Client, is_busy};
use super::connect::Remote;
use super::output::{clipped, time};
use super::terminal::printable;
use super::{ExitStatus, failures, hosts, stages};
use crate::api::deployment::Stats;
use crate::api::history::Events;
use crate::api::owners::{Owner, OwnerList};
use crate::pipeline::journal::{Event, EventKind};
use crate::pipeline::{AlertLevel, Failures};

/// A frozen host must not hang a script.
const PATIENCE: Duration = Duration::from_secs(10);
/// These keep it to a screen.
const MOST_STAGES: usize = 8;
const MOST_OF_A_KIND: usize = 3;

/// Each is its exit status.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Verdict {
    Ok = 0,
    Problem = 3,
    Failing = 4,
}

#[derive(Serialize)]
struct Report {
    verdict: Verdict,
    stats: Stats,
    failures: Failures,
    events: Vec<Event>,
    /// Of the busiest.
    paused_owners: Vec<Owner>,
}

pub async fn run(remote: Remote) -> Result<()> {
    let (client, out) = remote.connect()?;
    let verdict = match Report::read(&client).await {
        Ok(report) => out.print(&report, || report.text()).map(|()| report.verdict)?,
        Err(error) if is_busy(&error) => {
            let report =
                serde_json::json!({"verdict": Verdict::Problem, "error": error.to_string()});
            out.print(&report, || format!("PROBLEM: {error}")).map(|()| Verdict::Problem)?
        }
        Err(error) => return Err(error),
    };
    if verdict == Verdict::Ok { Ok(()) } else { Err(ExitStatus(verdict as i32).into()) }
}

impl Report {
    async fn read(client: &Client) -> Result<Self> {
        let get = |route| client.get(route).timeout(PATIENCE);
        let stats: Stats = client.fetch(get("stats")).await?;
        let failures: Failures = client.fetch(get("failures")).await?;
        let Events { events } = client.fetch(get("events")).await?;
        let OwnerList { owners: mut paused_owners, .. } = client.fetch(get("owners")).await?;
        paused_owners.retain(|owner| owner.paused && owner.unfinished_jobs > 0);
        let verdict = match () {
            () if stats.alerts.iter().any(|alert| alert.level != AlertLevel::Notice) => {
                Verdict::Problem
            }
            () if failures.spells.iter().any(|spell| !spell.is_over) => Verdict::Failing,
            () => Verdict::Ok,
        };
        Ok(Self { verdict, stats, failures, events, paused_owners })
    }

    fn text(&self) -> String {
        let Self { verdict, stats, failures, events, paused_owners } = self;
        let mut lines = vec![String::from(match verdict {
            Verdict::Ok => "OK: the host takes jobs, and no stage is failing now",
            Verdict::Problem => "PROBLEM: something needs an operator",
            Verdict::Failing => "FAILING: the host takes jobs, but calls are failing",
        })];
        lines.extend(stats.alerts.iter().map(|alert| printable(&alert.text)));
        let mut spells = Vec::from_iter(&failures.spells);
        spells.sort_by_key(|spell| spell.is_over);
        lines.extend(spells.into_iter().take(MOST_OF_A_KIND).map(failures::spell));
        let paused = |it: &Owner| {
            format!(
                "the owner {} is paused (unfinished jobs: {})",
                clipped(&it.name),
                it.unfinished_jobs
            )
        };
        lines.extend(
            paused_owners.iter().take(MOST_OF_A_KIND).map(|owner| printable(&paused(owner))),
        );
        let crash = events.iter().position(|event| event.kind == EventKind::Crash);
        let notable =
            events.iter().enumerate().filter(|(place, _)| *place == 0 || Some(*place) == crash);
        lines.extend(notable.map(|(_, it)| {
            printable(&format!("{} {} at {}", it.host, hosts::what(it), time(it.at)))
        }));

        let jobs = stats.jobs;
        lines.push(format!(
            "\njobs: {} queued, {} running, {} succeeded, {} failed, {} cancelled\n",
            jobs.queued, jobs.running, jobs.succeeded, jobs.failed, jobs.cancelled
        ));
        let mut all = Vec::from_iter(&stats.stages);
        all.sort_by_key(|it| {
            Reverse((it.paused || it.gone || it.problem.is_some(), it.queued + it.running))
        });
        lines.push(stages::table(all.iter().copied().take(MOST_STAGES)));
        let rest = all.len().saturating_sub(MOST_STAGES);
        lines.extend((rest > 0).then(|| format!("and {rest} more: drainline stages list")));
        lines.extend(failures::causes(failures, MOST_OF_A_KIND).map(|table| format!("\n{table}")));
        lines.join("\n")
    }
}
