//! Reads what each stage did in each minute, ten minutes or hour.

use std::collections::BTreeMap;

use anyhow::Result;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::book::{Series, Tally};
use crate::engine::compared::is_storable;
use crate::engine::timestamp;
use crate::pipeline::Status;

/// A week of hours, for 30 stages on four hosts.
const ROWS_AT_ONCE: u32 = 20_160;

#[derive(Clone, Copy, Default, Serialize, Deserialize, ToSchema, clap::ValueEnum)]
pub enum Step {
    #[default]
    #[serde(rename = "1m")]
    #[value(name = "1m")]
    Minute,
    #[serde(rename = "10m")]
    #[value(name = "10m")]
    TenMinutes,
    #[serde(rename = "1h")]
    #[value(name = "1h")]
    Hour,
}

/// One stage during one step, on all hosts.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct Point {
    pub stage: String,
    /// When the step begins.
    pub at: Timestamp,
    #[serde(flatten)]
    pub tally: Tally,
}

impl Status {
    /// Oldest first. If there are too many it gives the newest, and the time before which the rest are.
    pub async fn history(
        &self,
        stage: Option<String>,
        step: Step,
        (since, before): (Timestamp, Timestamp),
    ) -> Result<(Vec<Point>, Option<Timestamp>)> {
        let series = match step {
            Step::Minute => Series::Minutes,
            Step::TenMinutes => Series::TenMinutes,
            Step::Hour => Series::Hours,
        };
        if !stage.as_deref().is_none_or(is_storable) {
            return Ok(Default::default());
        }
        let times = series.round_down(since.as_millisecond())..before.as_millisecond();
        let rows = super::read::<Tally>(&self.0, (series, stage), times, ROWS_AT_ONCE).await?;
        // Of the oldest step, some rows may be missing.
        let cut = rows.get(ROWS_AT_ONCE as usize - 1).map(|(row, _)| row.at);
        let cut = cut.filter(|at| rows.first().is_some_and(|(newest, _)| newest.at > *at));
        let mut sums = BTreeMap::<_, Tally>::new();
        for (row, tally) in rows.into_iter().filter(|(row, _)| Some(row.at) != cut) {
            sums.entry((row.at, row.name)).or_default().add(&tally.unwrap_or_default());
        }
        let points =
            sums.into_iter().map(|((at, stage), tally)| Point { stage, at: timestamp(at), tally });
        Ok((points.collect(), cut.map(|at| timestamp(at + series.length()))))
    }
}
