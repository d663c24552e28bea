//! Finds artifacts, and the parts that are still needed.

use anyhow::Result;
use tokio_postgres::Row;
use tokio_postgres::types::Json;

use super::rows::{self, ArtifactRow};
use super::session::Database;
use crate::engine::{ArtifactId, CheckpointInfo, ItemId, JobId, Output};
use crate::store::{Artifact, PartsInUse};

fn read(job: JobId, found: &[Row]) -> Result<Vec<Artifact>> {
    let file = |row: &Row| Ok(row.try_get::<_, Json<ArtifactRow>>(0)?.0);
    rows::artifacts(job, found.iter().map(file).collect::<Result<_>>()?).into_iter().collect()
}

pub async fn one(db: &Database, id: ArtifactId) -> Result<Option<Artifact>> {
    let (job, item, number) = (id.item.job, i64::from(id.item.number), i64::from(id.number));
    let found = db.query(include_str!("sql/artifact.sql"), &[&job, &item, &number]).await?;
    Ok(read(job, &found)?.pop())
}

pub async fn inherited(db: &Database, item: ItemId) -> Result<Vec<Artifact>> {
    let number = i64::from(item.number);
    read(item.job, &db.query(include_str!("sql/inherited.sql"), &[&item.job, &number]).await?)
}

pub async fn parts_in_use(db: &Database, item: ItemId) -> Result<PartsInUse> {
    let number = i64::from(item.number);
    let Some(row) = db.query(include_str!("sql/parts.sql"), &[&item.job, &number]).await?.pop()
    else {
        return Ok(PartsInUse::default());
    };
    let mut parts = Vec::new();
    if let Some(info) = row.try_get("checkpoint_info")? {
        let info: CheckpointInfo = serde_json::from_str(info)?;
        parts.extend(info.files.into_iter().flat_map(|file| file.parts));
    }
    for output in row.try_get::<_, Vec<&str>>("outputs")? {
        parts.extend(serde_json::from_str::<Output>(output)?.parts);
    }
    Ok(PartsInUse {
        parts,
        running: row.try_get::<_, Option<i64>>("running")?.map(|run| run as u64),
    })
}
