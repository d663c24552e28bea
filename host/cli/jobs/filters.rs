//! The flags that choose jobs.

use jiff::Timestamp;
use serde::Serialize;

use crate::cli::input::moment;
use crate::engine::waiting::Reason;
use crate::engine::{Priority, State};

#[derive(clap::Args, Serialize)]
pub struct Filters {
    /// Only jobs in this state
    #[arg(long, ignore_case = true)]
    pub state: Option<State>,
    /// Only this pipeline's jobs
    #[arg(long)]
    pipeline: Option<String>,
    /// Only jobs with an item in this stage
    #[arg(long)]
    pub stage: Option<String>,
    /// Only jobs with this value at their pipeline's owner_by
    #[arg(long)]
    pub owner: Option<String>,
    /// Only jobs created since a time (2030-01-31T09:00:00Z) or within a duration (2h)
    #[arg(long, value_parser = moment, value_name = "WHEN")]
    since: Option<Timestamp>,
    /// Only jobs created before a time, or more than a duration ago
    #[arg(long, value_parser = moment, value_name = "WHEN")]
    before: Option<Timestamp>,
    /// Only jobs of this priority
    #[arg(long, ignore_case = true)]
    priority: Option<Priority>,
    /// Only jobs that this schedule made
    #[arg(long, value_name = "NAME")]
    schedule: Option<String>,
    /// Only jobs that were submitted with this key
    #[arg(long, value_name = "KEY")]
    idempotency_key: Option<String>,
    /// Only jobs whose id begins or ends with these hex digits
    #[arg(long, value_name = "DIGITS")]
    id: Option<String>,
    /// Only jobs with an item that has failed or is in backoff, even if they are unfinished
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub failing: Option<bool>,
    /// Only jobs that are failing for this cause, from `drainline failures`
    #[arg(long)]
    pub cause: Option<String>,
    /// Only jobs with an item that waits for this reason
    #[arg(long, ignore_case = true, value_name = "REASON")]
    waiting: Option<Reason>,
}
