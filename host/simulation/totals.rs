//! Counts what happened, so that a run in which nothing did cannot pass.

use std::collections::BTreeMap;
use std::fmt;

const EXPECTED: [&str; 15] = [
    "calls",
    "calls beside a slow suspect",
    "calls claimed ahead",
    "checks for idle slots",
    "commits that met a lock",
    "crashes",
    "freezes and thaws",
    "items failed without a call",
    "lost answers",
    "orderly stops",
    "refused commits",
    "reloads",
    "stages drained",
    "steps back of the clock",
    "suspects run alone",
];

#[derive(Default)]
pub struct Totals(BTreeMap<&'static str, u64>);

impl Totals {
    pub fn note(&mut self, what: &'static str) {
        *self.0.entry(what).or_default() += 1;
    }

    pub fn count(&self, what: &str) -> u64 {
        self.0.get(what).copied().unwrap_or(0)
    }

    pub fn add(&mut self, more: &Self) {
        more.0.iter().for_each(|(what, count)| *self.0.entry(what).or_default() += count);
    }

    pub fn assert_everything_happened(&self) {
        for what in EXPECTED {
            assert!(self.count(what) >= 10, "too few {what}");
        }
    }
}

impl fmt::Display for Totals {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|(what, count)| writeln!(f, "{count:>12} {what}"))
    }
}
