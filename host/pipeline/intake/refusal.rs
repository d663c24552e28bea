//! Why a job is not taken, in words for its sender.

use std::fmt;

use crate::alarm::Trouble;
use crate::engine::JobId;

#[derive(Debug)]
pub enum Refusal {
    // The host takes no job just now.
    Stopping,
    Trouble(Trouble),
    Store(anyhow::Error),
    /// This stage cannot claim. Only a check of readiness says so: jobs are still taken.
    Stuck(String),
    /// It has `max_unfinished_jobs`.
    Full(u64),
    /// The owner has the pipeline's `max_unfinished_per_owner`.
    OwnerFull(u32),
    /// Jobs come in faster than they can be stored.
    Crowded,

    // It will never take this one.
    NoPipeline {
        name: String,
        known: Vec<String>,
    },
    NoSchedule,
    Malformed(String),
    TooLarge,
    /// A value that the pipeline names is missing, or of no use.
    Unusable(String),

    // Another job is in the way.
    /// Another host has admitted its row.
    Taken,
    KeyReused(JobId),
    Conflict {
        job: JobId,
        at: String,
    },
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Stopping => write!(f, "the host is stopping"),
            Self::Trouble(trouble) => trouble.fmt(f),
            Self::Crowded => {
                write!(f, "too many jobs are waiting to be stored; this one is not among them")
            }
            Self::Store(error) => write!(f, "the store is unavailable: {error:#}"),
            Self::Stuck(stage) => {
                write!(f, "stage {stage} cannot claim its items; /api/v1/stats has the cause")
            }
            Self::Full(most) => write!(f, "max_unfinished_jobs ({most}) is reached"),
            Self::OwnerFull(most) => {
                write!(f, "this owner has reached the pipeline's max_unfinished_per_owner ({most})")
            }
            Self::NoPipeline { name, known } => {
                write!(f, "there is no pipeline {name:?}; this host has: {}", known.join(", "))
            }
            Self::NoSchedule => write!(f, "there is no such schedule"),
            Self::TooLarge => write!(f, "the request is larger than 1 MiB"),
            Self::Taken => write!(f, "another host has admitted it"),
            Self::Malformed(why) | Self::Unusable(why) => f.write_str(why),
            Self::KeyReused(job) => {
                write!(f, "this Idempotency-Key made job {job}, from another body")
            }
            Self::Conflict { job, at } => {
                write!(f, "job {job} is unfinished and has the same value at {at}")
            }
        }
    }
}
