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
