//! Jobs as people read them.

use bytesize::ByteSize;

use crate::api::Expired;
use crate::api::view::{Item, Job};
use crate::cli::output::{clipped, facts, headed, span, time, version, word};
use crate::cli::terminal::{one_line, printable};
use crate::engine::shapes::callbacks;
use crate::engine::waiting::Reason;
use crate::engine::{Priority, State};
use crate::pipeline::Waiting;

/// A job with more is also shown as counts.
const FEW_ITEMS: usize = 10;

/// What most needs saying about an item.
fn status(item: &Item) -> Option<String> {
    let progress = item.progress.map(|progress| match progress.total {
        Some(total) => format!("{}/{total}", progress.done),
        None => progress.done.to_string(),
    });
    match item.state {
        State::Queued | State::Failed => {
            let start = item.due_at.map(|at| format!("not before {}", time(at)));
            item.blocked
                .clone()
                .or(item.error.clone())
                .or(progress)
                .or(start.filter(|_| item.attempts.is_empty()))
        }
        _ => progress,
    }
}

/// The jobs are brief.
pub fn table(jobs: &[Job]) -> String {
    let rows = jobs.iter().map(|job| {
        let item = job.items.first();
        let note = item.map(|item| match status(item) {
            Some(status) if item.state == State::Failed && !job.state.has_ended() => {
                format!("{} failed: {status}", item.stage)
            }
            Some(status) => format!("{}: {status}", item.stage),
            None => item.stage.clone(),
        });
        [
            job.id.to_string(),
            job.pipeline.clone(),
            word(job.state),
            clipped(job.owner.as_deref().unwrap_or("-")),
            time(job.created_at),
            clipped(&note.unwrap_or_default()),
        ]
    });
    headed(["ID", "PIPELINE", "STATE", "OWNER", "CREATED", "STATUS"], rows)
}

pub fn job(job: &Job, expired: Option<Expired>) -> String {
    let head = facts([
        ("Job", Some(job.id.to_string())),
        ("Pipeline", Some(job.pipeline.clone())),
        ("State", Some(word(job.state))),
        ("Owner", job.owner.clone()),
        ("Priority", Some(job.priority).filter(|it| *it != Priority::Normal).map(word)),
        ("Created", Some(time(job.created_at))),
        ("Run at", job.run_at.map(time)),
        ("Schedule", job.schedule.as_ref().map(|it| format!("{}, at {}", it.name, time(it.tick)))),
        ("Finished", job.finished_at.map(time)),
        ("Status page", job.status_url.clone()),
        ("Request", Some(one_line(job.request.as_ref().map_or("null", |it| it.text())))),
    ]);
    let mut sections = vec![head];
    sections.extend(job.items.iter().map(item));
    sections.extend((job.items.len() > FEW_ITEMS).then(|| item_counts(job)));
    sections.extend(job.artifacts().iter().map(|artifact| {
        let (size, until) = (ByteSize(artifact.size), time(artifact.expires_at));
        let (name, url) = (printable(&artifact.name), printable(&artifact.url));
        format!("{name} ({size}, until {until})\n  {url}")
    }));
    sections.extend(expired.map(|Expired { count, at }| {
        format!(
            "files that have expired: {count}{}",
            at.map(|at| format!(", at {}", time(at))).unwrap_or_default()
        )
    }));
    let rest = "the rest is left out; `jobs items` lists the items, and --save takes every file";
    sections.extend(job.truncated.then(|| rest.into()));
    sections.join("\n\n")
}

fn item_counts(job: &Job) -> String {
    let rows = job.item_counts.iter().map(|(stage, it)| {
        let [a, b, c, d, e] =
            [it.queued, it.running, it.succeeded, it.failed, it.cancelled].map(|it| it.to_string());
        [stage.clone(), a, b, c, d, e]
    });
    headed(["STAGE", "QUEUED", "RUNNING", "SUCCEEDED", "FAILED", "CANCELLED"], rows)
}

fn waiting(Waiting { reason, name, until }: &Waiting) -> Option<String> {
    let what = match (reason, name) {
        (Reason::Paused, Some(owner)) => format!("its owner {owner}, who is paused"),
        (Reason::Order, Some(job)) => format!("its turn in order, behind job {job}"),
        (Reason::Order, None) => "its turn in order, behind a call that is stopping".into(),
        (Reason::Debounce, Some(job)) => format!("the end of job {job}, which it follows"),
        (Reason::Debounce, None) => "a pause in the submissions that merge into it".into(),
        (Reason::Signal, Some(names)) => {
            let until = until.map(|at| format!(", until {}", time(at)));
            let what = match names == callbacks::SHOWN {
                true => "a post to its callback_url".into(),
                false => format!("the signal {}", names.replace(", ", " or ")),
            };
            what + &until.unwrap_or_default()
        }
        (Reason::Batch, _) => "its batch to fill".into(),
        (Reason::Suspect, Some(item)) => format!("the crash suspect {item}"),
        (Reason::Limit, Some(limit)) => {
            let until = until.map(|at| format!(", until {} at least", time(at)));
            format!("the limit {limit}{}", until.unwrap_or_default())
        }
        (Reason::OwnerConcurrency, _) => {
            "one of its owner's calls to end (concurrency_per_owner)".into()
        }
        (Reason::Slot, _) => "a free slot".into(),
        _ => return None,
    };
    Some(printable(&format!("  waits for {what}")))
}

pub fn item(item: &Item) -> String {
    let status = status(item).map(|status| format!(": {status}")).unwrap_or_default();
    let mut lines = vec![printable(&format!("{} {}{status}", item.stage, word(item.state)))];
    let awaits = item.waiting.as_ref().is_some_and(|it| it.reason == Reason::Signal);
    let next_try = item.due_at.filter(|_| !item.attempts.is_empty() && !awaits);
    lines.extend(next_try.map(|at| format!("  next try at {}", time(at))));
    lines.extend(item.waiting.as_ref().filter(|_| item.blocked.is_none()).and_then(waiting));
    let name = item.waiting.as_ref().and_then(|it| it.name.as_deref());
    lines.extend(
        (awaits && name != Some(callbacks::SHOWN))
            .then(|| format!("  to signal it alone, add --item {}", printable(&item.id))),
    );
    let wear = [("crashes", item.crashes), ("interruptions", item.interruptions)];
    let wear = wear.iter().filter(|(_, count)| *count > 0);
    lines.extend(wear.map(|(what, count)| format!("  {what}: {count}")));
    if !item.attempts.is_empty() {
        let rows = item.attempts.iter().map(|call| {
            [
                call.serial.max(call.attempt).to_string(),
                word(call.outcome),
                time(call.started_at),
                span(call.waited_ms),
                span(call.worked_ms),
                version(&call.plugin_digest),
                clipped(call.error.as_deref().unwrap_or_default()),
            ]
        });
        let head = ["ATTEMPT", "OUTCOME", "STARTED", "WAITED", "WORKED", "PLUGIN", "ERROR"];
        lines.extend(headed(head, rows).lines().map(|line| format!("  {line}")));
    }
    if item.abridged {
        lines.push("  attempts and log left out; `jobs items` has them".into());
    }
    lines.extend(item.log.lines().map(|line| format!("  | {}", printable(line))));
    lines.join("\n")
}
