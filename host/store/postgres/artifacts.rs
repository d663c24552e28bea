//! Finds artifacts, and the parts that are still needed.

use anyhow::Result;
use tokio_postgres::Row;
use tokio_postgres::types::Json;

use super::queue::count;
use super::rows::{self, ArtifactRow};
use super::session::Database;
use crate::engine::{ArtifactId, CheckpointInfo, ItemId, JobId, Output};
use crate::store::{Artifact, Files, PartsInUse, readable};

fn read(job: JobId, found: &[Row]) -> Result<Vec<Result<Artifact>>> {
    let file = |row: &Row| Ok(row.try_get::<_, Json<ArtifactRow>>(0)?.0);
    Ok(rows::artifacts(job, found.iter().map(file).collect::<Result<_>>()?))
}

pub async fn one(db: &Database, id: ArtifactId) -> Result<Option<Artifact>> {
    let (job, item, number) = (id.item.job, i64::from(id.item.number), i64::from(id.number));
    let found = db.query(include_str!("sql/artifact.sql"), &[&job, &item, &number]).await?;
    read(job, &found)?.pop().transpose()
}

pub async fn some(db: &Database, job: JobId, which: &Files, most: u32) -> Result<Vec<Artifact>> {
    let most = i64::from(most);
    match which {
        Files::Of(items) if items.is_empty() => Ok(Vec::new()),
        Files::Of(items) => {
            let items = Vec::from_iter(items.iter().copied().map(i64::from));
            let found =
                db.query(include_str!("sql/artifacts_of.sql"), &[&job, &items, &most]).await?;
            read(job, &found)?.into_iter().collect()
        }
        &Files::Published(item, number) => {
            let (sql, item, number) =
                (include_str!("sql/published.sql"), i64::from(item), i64::from(number));
            Ok(readable(job, read(job, &db.query(sql, &[&job, &item, &number, &most]).await?)?))
        }
    }
}

pub async fn ancestors(db: &Database, item: ItemId) -> Result<Option<Vec<u32>>> {
    let rows =
        db.query(include_str!("sql/ancestors.sql"), &[&item.job, &i64::from(item.number)]).await?;
    rows.split_first()
        .map(|(_, rows)| rows.iter().rev().map(|row| count(row, 0)).collect())
        .transpose()
}

pub async fn inherited(db: &Database, item: ItemId) -> Result<Vec<Artifact>> {
    some(db, item.job, &Files::Of(ancestors(db, item).await?.unwrap_or_default()), u32::MAX).await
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

pub async fn expired(db: &Database, job: JobId) -> Result<(u64, Option<jiff::Timestamp>)> {
    let sql = "SELECT count(*), max(finished_at + ttl) FROM jobs,
        LATERAL (SELECT ttl, expired FROM artifacts WHERE belongs(item, seq) AND published OFFSET 0) AS files
        WHERE id = $1 AND (expired OR finished_at + ttl <= now_ms())";
    let row = db.session().await?.one(sql, &[&job]).await?;
    Ok((row.try_get::<_, i64>(0)? as u64, super::rows::timestamp(row.try_get(1)?)?))
}
