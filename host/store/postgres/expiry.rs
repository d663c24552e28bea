//! Finds what is past its time.

use std::time::Duration;

use anyhow::Result;
use tokio_postgres::Row;

use super::Member;
use crate::engine::{ItemId, JobId, millis};
use crate::store::{PLUGIN_KEPT_FOR, Pipelines};

/// Its rows can be a megabyte each. No commit waits for it.
const PURGE_PATIENCE: Duration = Duration::from_secs(60);
const WHILE_ANOTHER_PURGES: Duration = Duration::from_millis(20);

impl Member {
    pub async fn expire_artifacts(&self, limit: u32) -> Result<Vec<ItemId>> {
        let due = "SELECT ARRAY(SELECT seq FROM jobs WHERE finished_at + files_ttl <= now_ms()
            ORDER BY finished_at + files_ttl LIMIT $1 FOR UPDATE SKIP LOCKED)";
        let (mut tx, limit) = (self.db.begin().await?, i64::from(limit));
        let jobs: Vec<i64> = tx.one(due, &[&limit]).await?.try_get(0)?;
        let rows = tx.query(include_str!("sql/expire_artifacts.sql"), &[&jobs, &limit]).await?;
        tx.commit().await?;
        let item = |row: &Row| {
            Ok(ItemId { job: row.try_get("job")?, number: row.try_get::<_, i32>("number")? as u32 })
        };
        rows.iter().map(item).collect()
    }

    pub async fn expired_jobs(
        &self,
        of: &Pipelines,
        ttl: Duration,
        limit: u32,
    ) -> Result<Vec<(JobId, u32)>> {
        // One pipeline's jobs are looked through by themselves, since the others' may be kept far longer.
        let (due, names) = match of {
            Pipelines::Only(name) => (include_str!("sql/expired_in_pipeline.sql"), std::slice::from_ref(name)),
            Pipelines::AllBut(names) => (
                "SELECT id, items FROM jobs WHERE finished_at <= now_ms() - $2 AND files_ttl IS NULL
                    AND pipeline <> ALL ($3) ORDER BY finished_at LIMIT $1 FOR UPDATE SKIP LOCKED",
                &names[..],
            ),
        };
        let due = self.db.query(due, &[&i64::from(limit), &millis(ttl), &names]).await?;
        due.iter().map(|row| Ok((row.try_get(0)?, row.try_get::<_, i32>(1)? as u32))).collect()
    }

    pub async fn purge(&self) -> Result<bool> {
        let mut session = self.db.session().await?.waiting(PURGE_PATIENCE);
        let row = session.one(include_str!("sql/purge.sql"), &[]).await?;
        let (any_left, all_taken) = (row.try_get(0)?, row.try_get(1)?);
        drop(session);
        if any_left && all_taken {
            tokio::time::sleep(WHILE_ANOTHER_PURGES).await;
        }
        Ok(any_left)
    }

    pub async fn expire_plugins(&self) -> Result<()> {
        let unused = "DELETE FROM plugins WHERE digest IN (
            SELECT digest FROM plugins WHERE kept_at < now_ms() - $1
                AND NOT EXISTS (SELECT FROM queue WHERE checkpoint_digest = plugins.digest OFFSET 0)
            FOR UPDATE SKIP LOCKED)";
        self.db.query(unused, &[&millis(PLUGIN_KEPT_FOR)]).await.map(drop)
    }
}
