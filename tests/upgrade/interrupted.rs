//! A SIGKILL in the middle of the migration loses nothing.

use std::time::{Duration, Instant};

use super::*;

const COPIES: i64 = 30_000;
const INPUT: usize = 1000;

/// Adds `COPIES` queued jobs to the paused stage `dump`, far more than SQLite's cache holds.
fn enlarge(fixture: &Fixture) {
    fixture.deployment.execute(&format!(
        r#"BEGIN;
        WITH RECURSIVE copies (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM copies WHERE n < {COPIES})
        INSERT INTO jobs (seq, id, pipeline, created_at)
        SELECT 1000 + n, unhex(printf('%.20s%012x', hex(id), n)), 'dump', created_at
        FROM copies, (SELECT * FROM jobs ORDER BY seq DESC LIMIT 1);
        INSERT INTO items (key, stage, born_at, due_at, input)
        SELECT seq << 24, 'dump', created_at, created_at, printf('{{"padding":"%.*c"}}', {INPUT}, 'x')
        FROM jobs WHERE seq > 1000;
        UPDATE deployment SET unfinished = unfinished + {COPIES};
        UPDATE stages SET unfinished = unfinished + {COPIES} WHERE name = 'dump';
        COMMIT"#
    ));
}

#[tokio::test]
async fn on_sqlite() {
    let fixture = Fixture::load(Store::Sqlite).await;
    enlarge(&fixture);
    let (deployment, site) = (&fixture.deployment, &fixture.deployment.site);
    let unfinished = deployment.number("SELECT count(*) FROM items WHERE state < 3");
    let log_size = || site.path("data/drainline.db-wal").metadata().map_or(0, |log| log.len());
    assert_eq!(log_size(), 0);

    let (mut killed, began) = (Host::spawn(site.command(&["serve"])), Instant::now());
    // `until` looks too seldom to catch it.
    while log_size() < 1 << 20 {
        assert!(began.elapsed() < PATIENCE, "the migration never began");
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
    killed.kill().await;
    assert!(killed.events("listening").is_empty(), "the kill came too late");

    let host = deployment.start().await;
    fixture.assert_jobs_whole(&host).await;
    assert_eq!(fixture.schema_version(), 2);
    assert_eq!(deployment.number("SELECT count(*) FROM queue"), unfinished);
    let queued = fixture.answers["stats"]["jobs"]["queued"].as_i64().unwrap();
    assert_eq!(host.stats().await["jobs"]["queued"], queued + COPIES);
    let newest = host.get("/api/v1/jobs?limit=1").await.json["jobs"][0].take();
    assert_eq!(newest["request"], json!({"padding": "x".repeat(INPUT)}));
    let check = deployment.sqlite().query_row("PRAGMA integrity_check", (), |row| row.get(0));
    assert_eq!(check, Ok("ok".to_owned()));
}

#[tokio::test]
async fn on_postgres() {
    let fixture = Fixture::load(Store::Postgres).await;
    let deployment = &fixture.deployment;
    // The migration makes all its changes, and then waits to record its version.
    let session = deployment.cluster.as_ref().unwrap().connect().await;
    session.batch_execute("BEGIN; LOCK migrations IN SHARE MODE").await.unwrap();
    let mut killed = Host::spawn(deployment.site.command(&["serve"]));
    let waiting = "SELECT count(*) FROM pg_locks JOIN pg_database ON oid = database
        WHERE datname = current_database() AND relation = 'migrations'::regclass AND NOT granted";
    until("the migration to wait", async || deployment.number(waiting) > 0).await;
    killed.kill().await;
    assert_eq!(fixture.schema_version(), 1);
    session.batch_execute("ROLLBACK").await.unwrap();

    let host = deployment.start().await;
    fixture.assert_jobs_whole(&host).await;
    assert_eq!(fixture.schema_version(), 2);
    assert_eq!(host.stats().await["jobs"], fixture.answers["stats"]["jobs"]);
}
