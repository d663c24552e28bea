//! How columns become values.

use anyhow::Result;
use jiff::Timestamp;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IntoDeserializer, value};
use tokio_postgres::Row;

use crate::engine::{ArtifactId, ItemId, JobId, State, duration};
use crate::store::Artifact;

pub fn timestamp(millis: Option<i64>) -> Result<Option<Timestamp>> {
    Ok(millis.map(Timestamp::from_millisecond).transpose()?)
}

pub fn state(row: &Row) -> Result<State> {
    let name: value::StrDeserializer<'_, value::Error> =
        row.try_get::<_, &str>("state")?.into_deserializer();
    Ok(State::deserialize(name)?)
}

pub fn state_name(state: State) -> &'static str {
    match state {
        State::Queued => "queued",
        State::Running => "running",
        State::Succeeded => "succeeded",
        State::Failed => "failed",
        State::Cancelled => "cancelled",
    }
}

/// Records are kept as text, since `jsonb` refuses `\u0000`.
pub fn record<T: DeserializeOwned>(row: &Row, column: &str) -> Result<T> {
    Ok(serde_json::from_str(row.try_get(column)?)?)
}

#[derive(Deserialize)]
pub struct ArtifactRow {
    item: u32,
    number: u32,
    output: String,
    published: bool,
    ttl: i64,
    expires_at: Option<i64>,
    expired: bool,
}

/// Those that have not expired. Each may be unreadable by itself.
pub fn artifacts(job: JobId, rows: Vec<ArtifactRow>) -> Vec<Result<Artifact>> {
    let artifact = |row: ArtifactRow| {
        Ok(Artifact {
            id: ArtifactId { item: ItemId { job, number: row.item }, number: row.number },
            output: serde_json::from_str(&row.output)?,
            published: row.published,
            ttl: duration(row.ttl),
            expires_at: timestamp(row.expires_at)?,
        })
    };
    rows.into_iter().filter(|row| !row.expired).map(artifact).collect()
}
