//! Brings the schema up to date. Hosts that start together take turns.

use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::session::{Database, Session};
use crate::store::Identity;

/// The table `migrations` lists those that have been applied, from 1.
pub const MIGRATIONS: &[&str] =
    &[include_str!("migrations/001.sql"), include_str!("migrations/002.sql")];

/// Keys of advisory locks. The first four bytes spell "drln".
const SCHEMA_LOCK: i64 = 0x6472_6c6e_0000_0001;
/// A host of schema 001 takes this, alone, to give a job an idempotency key or a unique value.
pub const KEYS_LOCK: i64 = SCHEMA_LOCK + 1;
pub const IMPORT_LOCK: i64 = SCHEMA_LOCK + 2;
/// A commit takes this before it reads a card that it may change, and no other lock that waits after it.
pub const BOARD_LOCK: i64 = SCHEMA_LOCK + 3;
/// A commit tries this before it admits rows of the inbox.
pub const INBOX_LOCK: i64 = SCHEMA_LOCK + 4;
/// The first halves of two-part keys: for a guard, and for a host's commit.
pub const GUARD_LOCKS: i32 = 0x6472_6c6e;
pub const COMMIT_LOCKS: i32 = GUARD_LOCKS + 1;

/// A migration may rewrite a large table.
const MIGRATION_TIME: Duration = Duration::from_secs(3600);

pub struct Opened {
    /// Until it commits, no other host starts.
    pub transaction: Session,
    pub identity: Identity,
    pub importing: bool,
}

pub async fn open(db: &Database) -> Result<Opened> {
    let mut tx = db.begin().await?;
    // On a busy machine the first statements of a new connection are slow.
    tx.script("SET LOCAL idle_in_transaction_session_timeout = '10s'").await?;
    tx.query("SELECT pg_advisory_xact_lock($1)", &[&SCHEMA_LOCK]).await?;
    // Asking first lets a role with no right to create schemas use one that was made for it.
    let found = "SELECT current_setting('server_encoding'),
        EXISTS (SELECT FROM pg_namespace WHERE nspname = 'drainline'),
        EXISTS (SELECT FROM pg_tables WHERE schemaname = 'drainline' AND tablename = 'migrations')";
    let found = tx.one(found, &[]).await?;
    let encoding: &str = found.try_get(0)?;
    ensure!(matches!(encoding, "UTF8" | "SQL_ASCII"), "its encoding is {encoding}, not UTF8");
    if !found.try_get(1)? {
        tx.script("CREATE SCHEMA drainline").await?;
    }
    if !found.try_get(2)? {
        tx.script("CREATE TABLE drainline.migrations (version integer PRIMARY KEY)").await?;
    }

    let applied = applied(&mut tx).await?;
    for (version, migration) in (1i32..).zip(MIGRATIONS).skip(applied) {
        tx = tx.waiting(MIGRATION_TIME);
        tx.script("SET LOCAL statement_timeout = 0").await?;
        tx.script(migration).await.with_context(|| format!("migration {version} failed"))?;
        tx.query("INSERT INTO migrations VALUES ($1)", &[&version]).await?;
    }
    if applied == 0 {
        let Identity { id, key } = Identity::generate()?;
        tx.query("INSERT INTO identity (id, key) VALUES ($1, $2)", &[&id, &&key[..]]).await?;
    }

    let (identity, importing) = identity(&mut tx).await?;
    Ok(Opened { transaction: tx, identity, importing })
}

/// How many migrations. It refuses a schema that is newer than this program.
pub async fn applied(tx: &mut Session) -> Result<usize> {
    let applied = tx.one("SELECT coalesce(max(version), 0) FROM migrations", &[]).await?;
    let (applied, known) = (applied.try_get::<_, i32>(0)? as usize, MIGRATIONS.len());
    ensure!(
        applied <= known,
        "its schema is version {applied}, and this drainline knows only up to {known}: upgrade drainline"
    );
    Ok(applied)
}

/// Also whether an import is unfinished.
pub async fn identity(tx: &mut Session) -> Result<(Identity, bool)> {
    let row = tx.one("SELECT id, key, importing FROM identity", &[]).await?;
    let identity = Identity { id: row.try_get(0)?, key: row.try_get::<_, &[u8]>(1)?.try_into()? };
    Ok((identity, row.try_get(2)?))
}
