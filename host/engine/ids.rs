//! The names of jobs, items and artifacts. Each extends the one before, so any of them
//! leads back to its job.

use std::fmt;
use std::str::FromStr;

use anyhow::Context;
use uuid::Uuid;

/// A version 7 UUID, so ids sort by age.
pub type JobId = Uuid;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ItemId {
    pub job: JobId,
    /// From 0, in the order the job's items were made: a parent's is lower than its children's.
    pub number: u32,
}

impl fmt::Display for ItemId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.job, self.number)
    }
}

impl FromStr for ItemId {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> anyhow::Result<Self> {
        let (job, number) = text.rsplit_once('-').context("not an item id")?;
        Ok(Self { job: job.parse()?, number: number.parse()? })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ArtifactId {
    pub item: ItemId,
    /// From 0, in the order the item opened its outputs.
    pub number: u32,
}

impl fmt::Display for ArtifactId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.item, self.number)
    }
}

impl FromStr for ArtifactId {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> anyhow::Result<Self> {
        let (item, number) = text.rsplit_once('-').context("not an artifact id")?;
        Ok(Self { item: item.parse()?, number: number.parse()? })
    }
}

/// New at each start of a host.
pub type HostId = Uuid;

/// A store numbers its jobs with a `seq`, and an item's key packs that above the item's number.
/// So a job's items are one range of keys.
pub const ITEM_BITS: u32 = 24;

pub fn item_key(seq: i64, number: u32) -> i64 {
    seq << ITEM_BITS | i64::from(number)
}

pub fn item_number(key: i64) -> u32 {
    (key & ((1 << ITEM_BITS) - 1)) as u32
}

pub fn job_seq(key: i64) -> i64 {
    key >> ITEM_BITS
}

/// The first and last key that a job's items can have.
pub fn item_range(seq: i64) -> (i64, i64) {
    (seq << ITEM_BITS, ((seq + 1) << ITEM_BITS) - 1)
}

/// The first or last hex digits of a job's id, or all of them.
#[derive(Clone, Debug, PartialEq)]
pub struct ShortId(String);

impl ShortId {
    pub fn digits(&self) -> &str {
        &self.0
    }

    pub fn whole(&self) -> Option<JobId> {
        self.0.parse().ok()
    }

    /// The least and the greatest id that begins with it.
    pub fn range(&self) -> (JobId, JobId) {
        let parse = |padded: String| padded.parse().unwrap_or_default();
        (parse(format!("{:0<32}", self.0)), parse(format!("{:f<32}", self.0)))
    }
}

/// The id of an item or an artifact stands for its job's.
impl FromStr for ShortId {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim();
        let longer =
            || text.split_at_checked(36).filter(|(_, rest)| rest.starts_with('-'))?.0.parse().ok();
        let digits = match text.parse::<JobId>().ok().or_else(longer) {
            Some(id) => id.simple().to_string(),
            None => text.replace('-', "").to_ascii_lowercase(),
        };
        ((4..=32).contains(&digits.len()) && digits.bytes().all(|it| it.is_ascii_hexdigit()))
            .then_some(Self(digits))
            .ok_or("expected a job's id, or at least its first or last 4 hex digits")
    }
}
