//! Fills an empty database from another store. Until that is finished no host can join, and
//! beginning again discards what was copied.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use serde_json::json;

use super::address::Address;
use super::schema::{self, IMPORT_LOCK};
use super::session::{Database, Session};
use crate::config::Config;
use crate::engine::{CardRow, Mark, item_key};
use crate::store::Identity;
use crate::store::transfer::{ArtifactRow, ItemRow, Row};

const BATCH_BYTES: usize = 1 << 20;
const PATIENCE: Duration = Duration::from_secs(300);

pub struct Target {
    /// The source's key, so that its links stay good, and an id of its own, so that neither
    /// store ever tidies the other's files.
    pub identity: Identity,
    /// Holds `IMPORT_LOCK`.
    session: Session,
    jobs: Batch,
    queue: Batch,
    items: Batch,
    artifacts: Batch,
    stash: Batch,
    marks: Batch,
    merged_keys: Batch,
    cards: Batch,
    journal: Batch,
}

/// Rows for one table, as JSON objects.
struct Batch {
    sql: &'static str,
    rows: String,
}

impl Batch {
    fn new(sql: &'static str) -> Self {
        Self { sql, rows: String::new() }
    }

    async fn add(&mut self, session: &mut Session, row: impl Serialize) -> Result<()> {
        self.rows.push(if self.rows.is_empty() { '[' } else { ',' });
        self.rows += &serde_json::to_string(&row)?;
        if self.rows.len() >= BATCH_BYTES { self.send(session).await } else { Ok(()) }
    }

    async fn send(&mut self, session: &mut Session) -> Result<()> {
        if !self.rows.is_empty() {
            session.query(self.sql, &[&(std::mem::take(&mut self.rows) + "]")]).await?;
        }
        Ok(())
    }
}

macro_rules! batch_for {
    ($table:literal) => {
        Batch::new(concat!(
            "INSERT INTO ",
            $table,
            " SELECT * FROM json_populate_recordset(NULL::",
            $table,
            ", $1::text::json)"
        ))
    };
}

impl Target {
    pub async fn open(config: &Config, source: &Identity) -> Result<Self> {
        let db = Database::new(&Address::new(config)?, 1)?;
        Self::begin(&db, source).await.context("cannot copy into the database")
    }

    async fn begin(db: &Database, source: &Identity) -> Result<Self> {
        let schema::Opened { transaction, identity, importing } = schema::open(db).await?;
        let mut session = transaction.waiting(PATIENCE);
        let sql = "SELECT pg_try_advisory_lock($1), EXISTS (SELECT FROM jobs),
            EXISTS (SELECT FROM hosts WHERE NOT closed AND renewed_at + lease > now_ms())";
        let found = session.one(sql, &[&IMPORT_LOCK]).await?;
        ensure!(found.try_get::<_, bool>(0)?, "another `drainline migrate` is filling it");
        ensure!(!found.try_get::<_, bool>(2)?, "a host is using it: stop that first");
        ensure!(importing || !found.try_get::<_, bool>(1)?, "it already holds jobs");
        session
            .script("TRUNCATE jobs, queue, items, failures, artifacts, stash, marks, merged_keys, erased, cards, journal, tallies, stages, plugins, shutdowns")
            .await?;
        session
            .query("UPDATE identity SET key = $1, importing = true", &[&&source.key[..]])
            .await?;
        session.commit().await?;
        Ok(Self {
            identity: Identity { id: identity.id, key: source.key },
            session,
            jobs: batch_for!("jobs"),
            queue: batch_for!("queue"),
            items: batch_for!("items"),
            artifacts: batch_for!("artifacts"),
            stash: batch_for!("stash"),
            marks: batch_for!("marks"),
            merged_keys: batch_for!("merged_keys"),
            cards: batch_for!("cards"),
            journal: batch_for!("journal"),
        })
    }

    pub async fn add(&mut self, row: Row) -> Result<()> {
        let session = &mut self.session;
        match row {
            Row::Job(job) => self.jobs.add(session, job).await?,
            Row::Item(item) if item.state.has_ended() => {
                self.items.add(session, item_columns(item)?).await?
            }
            Row::Item(item) => self.queue.add(session, item_columns(item)?).await?,
            Row::Artifact(ArtifactRow { seq, item, number, published, ttl, output }) => {
                let columns = json!({
                    "item": item_key(seq, item.number), "number": number, "published": published, "ttl": ttl,
                    "expired": output.is_none(), "output": serde_json::to_string(&output)?,
                });
                self.artifacts.add(session, columns).await?;
            }
            Row::Stashed { item, number, value } => {
                self.stash
                    .add(session, json!({"item": item, "number": number, "value": value}))
                    .await?;
            }
            Row::MergedKey { pipeline, key, seq, request } => {
                let columns =
                    json!({"pipeline": pipeline, "key": key, "seq": seq, "request": request});
                self.merged_keys.add(session, columns).await?;
            }
            Row::Mark(Mark { seq, name, body }) => {
                self.marks.add(session, json!({"seq": seq, "name": name, "body": body})).await?;
            }
            Row::Journal(row) => self.journal.add(session, row).await?,
            Row::Card(CardRow { id, place, body }) => {
                let (pile, rank) = place.unzip();
                self.cards
                    .add(session, json!({"id": id, "pile": pile, "rank": rank, "body": body}))
                    .await?;
            }
            // The databases' clocks may differ, so this one's steady clock goes on from the other's.
            Row::Clock(now) => {
                session
                    .query("UPDATE clock SET ahead = $1 - now_ms(), reached = $1", &[&now])
                    .await?;
            }
            Row::Stage { name, paused, succeeded, failed } => {
                let sql = "WITH stage AS (INSERT INTO stages VALUES ($1, $2))
                    INSERT INTO tallies (stage, slot, succeeded, failed) VALUES ($1, 0, $3, $4)";
                session.query(sql, &[&name, &paused, &succeeded, &failed]).await?;
            }
            Row::Plugin { digest, wasm } => {
                session
                    .query("INSERT INTO plugins VALUES ($1, now_ms(), $2)", &[&digest, &wasm])
                    .await?;
            }
            Row::Shutdown { report } => {
                session.query("INSERT INTO shutdowns (report) VALUES ($1)", &[&report]).await?;
            }
        }
        Ok(())
    }

    /// Opens the database to hosts.
    pub async fn finish(mut self) -> Result<()> {
        let Self {
            jobs, queue, items, artifacts, stash, marks, merged_keys, cards, journal, ..
        } = self;
        for mut batch in [jobs, queue, items, artifacts, stash, marks, merged_keys, cards, journal]
        {
            batch.send(&mut self.session).await?;
        }
        self.session.script(include_str!("sql/end_import.sql")).await
    }
}

/// Those of both `queue` and `items`: each takes the ones it has.
fn item_columns(item: ItemRow) -> Result<serde_json::Value> {
    let saved = item.checkpoint.as_ref();
    Ok(json!({
        "id": item_key(item.seq, item.id.number),
        "parent": item.parent,
        "stage": item.stage,
        "state": item.state,
        "is_notice": item.is_notice,
        "born_at": item.born_at,
        "due_at": item.due_at,
        "run": item.run,
        "crashes": item.crashes,
        "crashes_in_a_row": item.crashes_in_a_row,
        "suspect": item.suspect,
        "wary": item.wary,
        "owner": item.owner,
        "priority": item.priority,
        "limit_key": item.limit_key,
        "in_line": item.in_line,
        "why": item.why,
        "trail": item.trail,
        "started": false,
        "revision": 0,
        "digest": item.digest,
        "history": item.history.as_deref().unwrap_or("{}"),
        "emitted": item.emitted,
        "input": item.input,
        "checkpoint_digest": saved.map(|saved| &saved.info.digest),
        "checkpoint_info": saved.map(|saved| serde_json::to_string(&saved.info)).transpose()?,
        "checkpoint_state": saved.map(|saved| format!("\\x{}", hex::encode(&saved.state))),
        "checkpoint_emitted": saved.map(|saved| &saved.emitted),
    }))
}
