//! A schedule as clients give and see it. These fields are a public contract: add, but never rename or drop.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::ToSchema;
use uuid::Uuid;

use crate::api::view::AnyObject;
use crate::config::{Cadence, Missed, Overlap, any_case};
use crate::engine::ticks::cards::{TickOutcome, TickRecord};
use crate::engine::ticks::read::Stored;
use crate::engine::timestamp;
use crate::json::Verbatim;

const SHOWN_ONLY: [&str; 6] = ["name", "source", "owner", "offset_ms", "upcoming", "recent"];

/// What is left out takes its default. The other fields of a `Schedule` are ignored.
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ScheduleSettings {
    pub pipeline: String,
    /// The body of each job, of up to 64 KiB. The default is `{}`.
    #[schema(schema_with = <AnyObject as utoipa::PartialSchema>::schema, required = false)]
    #[serde(default = "no_fields")]
    pub request: Box<RawValue>,
    /// Five fields, or a shorthand such as `@daily`. Give this or `every`.
    #[schema(example = "30 2 * * *")]
    pub cron: Option<String>,
    /// A duration of at least 1s, counted from the Unix epoch.
    pub every: Option<String>,
    /// For `cron`. The default is `UTC`.
    pub timezone: Option<String>,
    #[serde(default, deserialize_with = "any_case")]
    pub missed: Missed,
    #[serde(default, deserialize_with = "any_case")]
    pub overlap: Overlap,
    /// A duration. Each job is made a fixed part of it after its tick.
    pub spread: Option<String>,
    #[serde(default)]
    pub paused: bool,
}

fn no_fields() -> Box<RawValue> {
    RawValue::from_string("{}".into()).unwrap_or_default()
}

impl ScheduleSettings {
    pub(super) fn parse(object: &str) -> anyhow::Result<Self> {
        let mut fields: BTreeMap<String, &RawValue> = serde_json::from_str(object)?;
        // So that a schedule which was read can be put back.
        fields.retain(|name, _| !SHOWN_ONLY.contains(&name.as_str()));
        let text = serde_json::to_string(&fields)?;
        Ok(serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(&text))?)
    }

    pub fn cadence(&self) -> Cadence {
        let Self { cron, every, timezone, missed, overlap, spread, .. } = self;
        let [cron, every, timezone, spread] = [cron, every, timezone, spread].map(Clone::clone);
        Cadence { cron, every, timezone, missed: *missed, overlap: *overlap, spread }
    }
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Schedule {
    pub name: String,
    pub source: ScheduleSource,
    pub pipeline: String,
    /// The request's value at the pipeline's `owner_by`.
    pub owner: Option<String>,
    // Null if its stored form is damaged.
    #[schema(schema_with = <AnyObject as utoipa::PartialSchema>::schema)]
    pub request: Verbatim,
    pub cron: Option<String>,
    pub every: Option<String>,
    pub timezone: String,
    pub missed: Missed,
    pub overlap: Overlap,
    pub spread: String,
    /// How long after each tick its job is made: this schedule's part of `spread`.
    pub offset_ms: i64,
    pub paused: bool,
    /// The next five ticks; none while it is paused.
    pub upcoming: Vec<Timestamp>,
    /// The last ten ticks and runs by hand, newest first.
    pub recent: Vec<RecentTick>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum ScheduleSource {
    Api,
    Config,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct RecentTick {
    pub tick: Timestamp,
    pub outcome: TickOutcome,
    /// The job that it made or merged into.
    pub job: Option<Uuid>,
    /// Why it was skipped or refused.
    pub reason: Option<String>,
    pub by_hand: bool,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct SchedulePage {
    /// By name.
    pub schedules: Vec<Schedule>,
    /// Null on the last page.
    pub next_cursor: Option<String>,
}

impl From<Stored> for Schedule {
    fn from(stored: Stored) -> Self {
        let upcoming = stored.upcoming().into_iter().map(timestamp).collect();
        let Stored { name, schedule, request, .. } = stored;
        let timezone = schedule.cadence.zone().into();
        let Cadence { cron, every, missed, overlap, spread, .. } = schedule.cadence;
        Self {
            name: name.to_string(),
            source: if schedule.is_configured {
                ScheduleSource::Config
            } else {
                ScheduleSource::Api
            },
            pipeline: schedule.pipeline,
            owner: Some(schedule.owner.to_string()).filter(|owner| !owner.is_empty()),
            request: Verbatim::new(request.to_string()).unwrap_or_else(|_| Verbatim::null()),
            cron,
            every,
            timezone,
            missed,
            overlap,
            spread: spread.unwrap_or("0s".into()),
            offset_ms: schedule.offset,
            paused: schedule.paused,
            upcoming,
            recent: schedule.recent.into_iter().map(RecentTick::from).collect(),
        }
    }
}

impl From<TickRecord> for RecentTick {
    fn from(TickRecord { tick, fate, job, detail, by_hand }: TickRecord) -> Self {
        let reason = detail.or(fate.reason().map(|why| match job {
            Some(other) => format!("{why}: job {other}"),
            None => why.into(),
        }));
        let job = job.filter(|_| reason.is_none());
        Self { tick: timestamp(tick), outcome: fate.outcome(), job, reason, by_hand }
    }
}
