//! Jobs as tables for people and JSON for scripts. No text in either can steer a terminal.

use std::io::{ErrorKind, Write};
use std::time::Duration;

use anyhow::Result;
use bytesize::ByteSize;
use comfy_table::Table;
use jiff::Timestamp;
use serde::Serialize;

use super::Page;
use crate::api::view::{Item, Job};
use crate::cli::terminal::{one_line, printable};
use crate::engine::State;
use crate::pipeline::Reason;

/// Characters of a cell in a list, where one long value would widen every row.
const CELL_WIDTH: usize = 60;

#[derive(Clone, Copy)]
pub struct Output {
    pub json: bool,
}

impl Output {
    pub fn print(self, value: &impl Serialize, for_people: impl FnOnce() -> String) -> Result<()> {
        let as_json = || {
            let mut json = Vec::new();
            crate::json::write(&mut json, value)?;
            anyhow::Ok(one_line(str::from_utf8(&json)?))
        };
        let text = if self.json { as_json()? } else { for_people() };
        match writeln!(std::io::stdout(), "{text}") {
            // A reader such as `head` has had enough.
            Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
            written => Ok(written?),
        }
    }
}

/// A state or an outcome, as the API spells it.
pub fn word(value: impl std::fmt::Debug) -> String {
    format!("{value:?}").to_lowercase()
}

fn table<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) -> String {
    let mut table = Table::new();
    table.load_preset(comfy_table::presets::NOTHING);
    table.add_rows(rows.into_iter().map(|row| row.map(|cell| printable(&cell))));
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 1)));
    table.trim_fmt()
}

fn headed<const N: usize>(head: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    table(std::iter::once(head.map(String::from)).chain(rows))
}

fn time(at: Timestamp) -> String {
    format!("{at:.0}")
}

fn span(milliseconds: u64) -> String {
    let rounded = if milliseconds < 10_000 { milliseconds } else { milliseconds / 1000 * 1000 };
    humantime::format_duration(Duration::from_millis(rounded)).to_string()
}

fn clipped(text: &str) -> String {
    match text.char_indices().nth(CELL_WIDTH) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// What most needs saying about an item.
fn status(item: &Item) -> Option<String> {
    let progress = item.progress.map(|progress| match progress.total {
        Some(total) => format!("{}/{total}", progress.done),
        None => progress.done.to_string(),
    });
    match item.state {
        State::Queued | State::Failed => item.blocked.clone().or(item.error.clone()).or(progress),
        _ => progress,
    }
}

pub fn page(page: &Page) -> String {
    if page.jobs.is_empty() {
        return "no jobs match".into();
    }
    let rows = page.jobs.iter().map(|job| {
        let item =
            job.items.iter().find(|it| it.state == job.state && it.state != State::Succeeded);
        let note = item.map(|item| match status(item) {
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
    let table = headed(["ID", "PIPELINE", "STATE", "OWNER", "CREATED", "STATUS"], rows);
    match &page.next_cursor {
        Some(cursor) => format!("{table}\nfor older jobs, add --cursor {}", printable(cursor)),
        None => table,
    }
}

pub fn job(job: &Job) -> String {
    let facts = [
        ("Job", Some(job.id.to_string())),
        ("Pipeline", Some(job.pipeline.clone())),
        ("State", Some(word(job.state))),
        ("Owner", job.owner.clone()),
        ("Created", Some(time(job.created_at))),
        ("Finished", job.finished_at.map(time)),
        ("Request", Some(one_line(job.request.text()))),
    ];
    let facts =
        facts.into_iter().filter_map(|(name, it)| Some(format!("{name:9} {}", printable(&it?))));
    let mut sections = vec![Vec::from_iter(facts).join("\n")];
    sections.extend(job.items.iter().map(item));
    sections.extend(job.artifacts.iter().map(|artifact| {
        let (size, until) = (ByteSize(artifact.size), time(artifact.expires_at));
        let (name, url) = (printable(&artifact.name), printable(&artifact.url));
        format!("{name} ({size}, until {until})\n  {url}")
    }));
    sections.join("\n\n")
}

fn item(item: &Item) -> String {
    let status = status(item).map(|status| format!(": {status}")).unwrap_or_default();
    let mut lines = vec![printable(&format!("{} {}{status}", item.stage, word(item.state)))];
    lines.extend(item.due_at.map(|at| format!("  next try at {}", time(at))));
    lines.extend(item.waiting.as_ref().and_then(|waiting| match (waiting.reason, &waiting.name) {
        (Reason::Suspect, Some(name)) => {
            Some(format!("  waits for the crash suspect {}", printable(name)))
        }
        (Reason::Slot, _) => Some("  waits for a free slot".into()),
        _ => None,
    }));
    let wear = [("crashes", item.crashes), ("interruptions", item.interruptions)];
    let wear = wear.iter().filter(|(_, count)| *count > 0);
    lines.extend(wear.map(|(what, count)| format!("  {what}: {count}")));
    if !item.attempts.is_empty() {
        let rows = item.attempts.iter().map(|call| {
            [
                call.attempt.to_string(),
                word(call.outcome),
                time(call.started_at),
                span(call.waited_ms),
                span(call.worked_ms),
                call.plugin_digest.trim_start_matches("sha256:").chars().take(12).collect(),
                clipped(call.error.as_deref().unwrap_or_default()),
            ]
        });
        let head = ["ATTEMPT", "OUTCOME", "STARTED", "WAITED", "WORKED", "PLUGIN", "ERROR"];
        lines.extend(headed(head, rows).lines().map(|line| format!("  {line}")));
    }
    if item.abridged {
        lines.push("  attempts and log left out; GET /api/v1/jobs/ID/items has them".into());
    }
    lines.extend(item.log.lines().map(|line| format!("  | {}", printable(line))));
    lines.join("\n")
}
