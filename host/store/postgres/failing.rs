//! Finds and counts the items that have failed, or are being tried again.

use anyhow::Result;
use tokio_postgres::Row;

use super::session::Database;
use crate::engine::causes::Failure;
use crate::store::{FailingCounts, FailingItem};

pub async fn items(
    db: &Database,
    ranges: Vec<(i64, i64)>,
    stage: Option<String>,
    most: u32,
) -> Result<Vec<FailingItem>> {
    let in_stage = if stage.is_some() { "stage = $3" } else { "$3::text IS NULL" };
    let sql = format!(
        "SELECT key, job.id, has_failed, history FROM unnest($1::bigint[], $2::bigint[]) AS ranges (low, high), LATERAL (
            (SELECT item, true, (SELECT history FROM items WHERE id = item) FROM failures
             WHERE item BETWEEN low AND high AND {in_stage} ORDER BY item DESC LIMIT $4)
            UNION ALL
            (SELECT id, false, history FROM queue
             WHERE why = 1 AND id BETWEEN low AND high AND {in_stage} ORDER BY id DESC LIMIT $4)
         ) AS found (key, has_failed, history), LATERAL (SELECT id FROM jobs WHERE seq = job_of(key) OFFSET 0) AS job"
    );
    let ((lows, highs), mut found): ((Vec<_>, Vec<_>), _) =
        (ranges.into_iter().unzip(), Vec::new());
    let read = |row: Row| {
        let failure = Failure::of(row.try_get::<_, Option<&str>>(3)?.unwrap_or_default());
        let (key, job, has_failed) = (row.try_get(0)?, row.try_get(1)?, row.try_get(2)?);
        found.push(FailingItem { key, job, has_failed, failure });
        Ok(())
    };
    db.session().await?.each(&sql, &[&lows, &highs, &stage, &i64::from(most)], read).await?;
    Ok(found)
}

pub async fn counts(db: &Database) -> Result<Vec<FailingCounts>> {
    let sql = "SELECT stage, sum(failed)::bigint, sum(retrying)::bigint FROM (
            SELECT stage, count(*) AS failed, 0 AS retrying FROM failures GROUP BY stage
            UNION ALL
            SELECT stage, -1, 0 FROM erased, LATERAL (SELECT stage FROM failures WHERE belongs(item, seq) OFFSET 0) AS gone
            UNION ALL
            SELECT stage, 0, count(*) FROM queue WHERE why = 1 GROUP BY stage
        ) AS counts GROUP BY stage HAVING sum(failed + retrying) > 0 ORDER BY stage";
    let read = |row: &Row| {
        let count = |column| row.try_get::<_, i64>(column).map(|count| count as u64);
        Ok(FailingCounts { stage: row.try_get(0)?, failed: count(1)?, retrying: count(2)? })
    };
    db.query(sql, &[]).await?.iter().map(read).collect()
}
