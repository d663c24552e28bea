//! Counts what happened, so that a run in which nothing did cannot pass.

use std::collections::BTreeMap;
use std::fmt;

pub const EXPECTED: [&str; 29] = [
    "calls",
    "calls asked to give way",
    "calls beside a slow suspect",
    "calls claimed ahead",
    "calls that waited for a turn",
    "changes of rules",
    "checks for idle slots",
    "commits that met a lock",
    "crashes",
    "freezes and thaws",
    "holds",
    "items failed without a call",
    "items seen waiting at a cap",
    "items seen waiting for a limit",
    "items seen waiting for a time",
    "items seen waiting in a debounce",
    "items seen waiting in order",
    "jobs woken",
    "lost answers",
    "orderly stops",
    "refused commits",
    "reloads",
    "requests paced",
    "stages drained",
    "steps back of the clock",
    "steps forward of the clock",
    "submissions merged",
    "suspects run alone",
    "turns that were void",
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

    pub fn assert_happened(&self, expected: &[&str]) {
        for what in expected {
            assert!(self.count(what) >= 10, "too few {what}");
        }
    }
}

impl fmt::Display for Totals {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|(what, count)| writeln!(f, "{count:>12} {what}"))
    }
}
