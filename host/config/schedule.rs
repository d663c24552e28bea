//! A schedule's settings, which are the same in the config and in the API.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::timetable::{Timetable, parse_cron, parse_zone};
use super::values::{any_case, parse_duration, table_as_json};
use super::{Secret, YEAR};

const UTC: &str = "UTC";

#[derive(Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Schedule {
    pub pipeline: String,
    /// As JSON text.
    #[serde(default = "no_fields", deserialize_with = "table_as_json")]
    pub request: Secret,
    cron: Option<String>,
    every: Option<String>,
    timezone: Option<String>,
    #[serde(default, deserialize_with = "any_case")]
    missed: Missed,
    #[serde(default, deserialize_with = "any_case")]
    overlap: Overlap,
    spread: Option<String>,
}

fn no_fields() -> Secret {
    Secret::new("{}")
}

/// When a schedule makes jobs, as it was written. It is stored in this form.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Cadence {
    pub cron: Option<String>,
    pub every: Option<String>,
    pub timezone: Option<String>,
    pub missed: Missed,
    pub overlap: Overlap,
    pub spread: Option<String>,
}

/// What becomes of the ticks that fell while no host ran.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema, clap::ValueEnum,
)]
#[serde(rename_all = "lowercase")]
pub enum Missed {
    /// The last of them makes a job
    #[default]
    Latest,
    /// None makes a job
    Skip,
    /// Each of the last 100 makes a job, in order
    All,
}

/// What becomes of a tick while the schedule's last job is unfinished.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema, clap::ValueEnum,
)]
#[serde(rename_all = "lowercase")]
pub enum Overlap {
    /// It makes no job
    #[default]
    Skip,
    /// It makes a job all the same
    Allow,
}

impl Schedule {
    pub fn cadence(&self) -> Cadence {
        let Self { cron, every, timezone, missed, overlap, spread, .. } = self.clone();
        Cadence { cron, every, timezone, missed, overlap, spread }
    }
}

/// The field at fault, and what is wrong with it.
type Mistake = (&'static str, String);

impl Cadence {
    pub fn zone(&self) -> &str {
        self.timezone.as_deref().unwrap_or(UTC)
    }

    /// With its `spread`.
    pub fn timetable(&self) -> Result<(Timetable, Duration), Mistake> {
        let zone = parse_zone(self.zone()).map_err(|why| ("timezone", why))?;
        let timetable = match (&self.cron, &self.every) {
            (Some(cron), None) => {
                Timetable::Cron(parse_cron(cron).map_err(|why| ("cron", why))?.into(), zone)
            }
            (None, Some(_)) if zone.iana_name() != Some(UTC) => {
                let why =
                    "has no meaning with `every`, which counts from the Unix epoch; use `cron`";
                return Err(("timezone", why.into()));
            }
            (None, Some(every)) => match parse_duration(every).map_err(|why| ("every", why))? {
                short if short.as_secs() < 1 => {
                    return Err(("every", "must be at least 1s".into()));
                }
                period => Timetable::Every(period.as_millis() as i64),
            },
            (Some(_), Some(_)) => return Err(("every", "give it or `cron`, not both".into())),
            (None, None) => return Err(("cron", "give it or `every`".into())),
        };
        match self.spread.as_deref().map_or(Ok(Duration::ZERO), parse_duration) {
            Ok(spread) if spread <= YEAR => Ok((timetable, spread)),
            Ok(_) => Err(("spread", "may be a year at most".into())),
            Err(why) => Err(("spread", why)),
        }
    }
}
