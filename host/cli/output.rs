//! Tables for people and JSON for scripts. No text in either can steer a terminal.

use std::io::{ErrorKind, Write};
use std::time::Duration;

use anyhow::Result;
use comfy_table::Table;
use jiff::Timestamp;
use serde::Serialize;

use super::terminal::{one_line, printable};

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

pub fn time(at: Timestamp) -> String {
    format!("{at:.0}")
}

pub fn span(milliseconds: u64) -> String {
    let rounded = if milliseconds < 10_000 { milliseconds } else { milliseconds / 1000 * 1000 };
    humantime::format_duration(Duration::from_millis(rounded)).to_string()
}

/// Enough of a plugin's digest.
pub fn version(digest: &str) -> String {
    digest.trim_start_matches("sha256:").chars().take(12).collect()
}

/// A line for each that has a value.
pub fn facts<const N: usize>(all: [(&str, Option<String>); N]) -> String {
    let line = |(name, it): (&str, Option<String>)| Some(format!("{name:9} {}", printable(&it?)));
    Vec::from_iter(all.into_iter().filter_map(line)).join("\n")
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

pub fn headed<const N: usize>(head: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    table(std::iter::once(head.map(String::from)).chain(rows))
}

pub fn clipped(text: &str) -> String {
    match text.char_indices().nth(CELL_WIDTH) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}
