//! When a schedule ticks. Times are milliseconds since the Unix epoch.

use croner::parser::{CronParser, FixedTimeRule};
use croner::{Cron, JobType};
use jiff::Timestamp;
use jiff::civil::{DateTime, date};
use jiff::tz::{AmbiguousOffset, TimeZone};

const LONGEST_CRON: usize = 255;
const SHORTHANDS: [&str; 7] =
    ["@yearly", "@annually", "@monthly", "@weekly", "@daily", "@midnight", "@hourly"];
/// Each with its values, and the longest step that has a meaning.
const FIELDS: [(&str, &str, u32); 5] = [
    ("minute", "0-59", 60),
    ("hour", "0-23", 24),
    ("day of month", "1-31", 31),
    ("month", "1-12 or jan-dec", 12),
    ("day of week", "0-7 or mon-sun", 7),
];
/// The parser knows only the first three letters of each.
const NAMES: &str = "monday tuesday wednesday thursday friday saturday sunday january february \
    march april june july august september october november december";

#[derive(Clone, Debug, PartialEq)]
pub enum Timetable {
    Every(i64),
    Cron(Box<Cron>, TimeZone),
}

pub fn parse_zone(name: &str) -> Result<TimeZone, String> {
    TimeZone::get(name.trim()).ok().filter(|zone| !zone.is_unknown()).ok_or_else(|| {
        format!(
            "the time zone \"{name:.60}\" is unknown; expected a name such as \"Europe/Berlin\""
        )
    })
}

pub fn parse_cron(text: &str) -> Result<Cron, String> {
    if text.len() > LONGEST_CRON {
        return Err(format!("may have {LONGEST_CRON} characters"));
    }
    let text = text.to_lowercase();
    let fields = Vec::from_iter(text.split_whitespace());
    match fields[..] {
        [_, _, _, _, _] => {}
        [word] if SHORTHANDS.contains(&word) => {}
        [word, ..] if word.starts_with('@') => {
            return Err(format!("the shorthands are {}", SHORTHANDS.join(", ")));
        }
        _ => {
            let hint = if fields.len() == 6 { "; for seconds, use `every`" } else { "" };
            return Err(format!(
                "expected five fields (minute, hour, day of month, month, day of week) with spaces \
                 only between them, and found {}{hint}",
                fields.len()
            ));
        }
    }
    let cron = read(&fields).ok_or_else(|| unreadable(&fields))?;
    for (given, (name, _, longest)) in fields.iter().zip(FIELDS) {
        let mut steps =
            given.split(',').filter_map(|part| part.split_once('/')?.1.parse::<u32>().ok());
        if steps.any(|step| step > longest) {
            return Err(format!(
                "the {name} {given:?} has a step that never comes round; use `every`"
            ));
        }
    }
    match cron.find_next_occurrence(&date(2000, 1, 1).at(0, 0, 0, 0), true) {
        Ok(_) => Ok(cron),
        Err(_) => Err(format!("{:?} names a date that never comes", fields.join(" "))),
    }
}

/// The library's own message names no field.
fn unreadable(fields: &[&str]) -> String {
    let is_at_fault = |place: &usize| {
        let mut alone = ["*"; 5];
        alone[*place] = fields[*place];
        read(&alone).is_none()
    };
    let place = (0..fields.len()).find(is_at_fault).unwrap_or(0);
    let (given, (name, values, _)) = (fields[place], FIELDS[place]);
    format!(
        "cannot read the {name} {given:?}: expected {values}, alone or in lists, rising ranges and steps"
    )
}

fn read(fields: &[&str]) -> Option<Cron> {
    let text = NAMES.split(' ').fold(fields.join(" "), |text, name| text.replace(name, &name[..3]));
    let parser =
        CronParser::builder().sloppy_ranges(true).fixed_time_rule(FixedTimeRule::NoWildcard);
    parser.build().parse(&text).ok()
}

impl Timetable {
    /// The first tick that is later than `time`.
    pub fn after(&self, time: i64) -> Option<i64> {
        let (cron, zone) = match self {
            Self::Every(period) => return (time.div_euclid(*period) + 1).checked_mul(*period),
            Self::Cron(cron, zone) => (cron, zone),
        };
        let from = Timestamp::from_second(time.div_euclid(1000)).ok()?;
        if cron.determine_job_type() == JobType::IntervalWildcard {
            let found = cron.find_next_occurrence(&from.to_zoned_datetime(zone.clone()), false);
            return Some(found.ok()?.timestamp().as_millisecond());
        }
        // Given the zone, the library would drop a time in a gap that ends on a day which does not match.
        let mut local = cron.iter_after(zone.to_datetime(from));
        local
            .find_map(|local| instant(zone, local).filter(|at| *at > from))
            .map(|at| at.as_millisecond())
    }

    /// From the tick `first` on.
    pub fn from(&self, first: Option<i64>) -> impl Iterator<Item = i64> {
        std::iter::successors(first, |tick| self.after(*tick))
    }

    /// The last `most` ticks from the tick `first` up to `end`, at a cost that does not grow with that span.
    pub fn last(&self, first: i64, end: i64, most: usize) -> Vec<i64> {
        let mut span = 1000 * most as i64;
        loop {
            let start = end.saturating_sub(span);
            let from = if start < first { Some(first) } else { self.after(start) };
            let mut ticks = Vec::from_iter(self.from(from).take_while(|tick| *tick <= end));
            if start < first || ticks.len() >= most {
                return ticks.split_off(ticks.len().saturating_sub(most));
            }
            span = span.saturating_mul(4);
        }
    }
}

/// A time that the clock shows twice is its first, and one that it skips is the end of the gap.
fn instant(zone: &TimeZone, local: DateTime) -> Option<Timestamp> {
    let found = zone.to_ambiguous_timestamp(local);
    let is_skipped = matches!(found.offset(), AmbiguousOffset::Gap { .. });
    let earlier = found.earlier().ok()?;
    if is_skipped { Some(zone.following(earlier).next()?.timestamp()) } else { Some(earlier) }
}

#[cfg(test)]
mod tests;
